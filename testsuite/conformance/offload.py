"""What the live offload tests share: building the programs of cases/offload, and watching the build."""

import ctypes
import re
import shutil
from pathlib import Path

import references
from support import require, run

CASE = references.CASES / "offload"
GPU_SOURCES = [CASE / "gpu" / f"{name}.cu" for name in ("main", "util", "lib_used", "lib_unused")]
HIP = ["-x", "hip", "-nogpuinc", "-nogpulib", "-O1"]
OMP_RUNTIME = [f"-L{references.LLVM}/lib", f"-Wl,-rpath,{references.LLVM}/lib"]
REPLACED = re.compile(r"(ld\.lld|lld|nvlink|fatbinary|llvm-offload-binary|llvm-objcopy"
                      r"|clang-(linker-wrapper|nvlink-wrapper|offload-bundler|offload-packager))(-\d+)?")


class Build:
    """A folder in which commands run either with the reference tools or, traced, through the shims."""

    def __init__(self, folder: Path, shims: Path | None = None):
        self.folder, self.shims = folder, shims
        self.started: list[Path] = []
        folder.mkdir(exist_ok=True)

    def run(self, *command, env=None, status=0):
        if not self.shims:
            return run(*command, cwd=self.folder, env=env, status=status)
        trace = self.folder / "trace"
        tracer = [require("strace"), "-f", "--seccomp-bpf", "-qq", "-z", "-e", "trace=execve", "-o", trace]
        done = run(*tracer, *command, cwd=self.folder, env=env, status=status)
        self.started += [self.folder / path for path in re.findall(r'execve\("([^"]+)"', trace.read_text())]
        return done

    def clang(self, prefix: Path, *arguments, **options):
        shims = ["-B", self.shims] if self.shims else []
        return self.run(prefix / "bin" / "clang", "--driver-mode=g++", *shims, *arguments, **options)

    def archive(self):
        run("ar", "rcs", "libx.a", "lib_used.o", "lib_unused.o", cwd=self.folder)

    def mock(self, compiler="cc") -> Path:
        run(compiler, "-shared", "-fPIC", CASE / "mock" / "rt.c", "-o", "libmock.so", cwd=self.folder)
        return self.folder / "libmock.so"

    def log(self, *program) -> str:
        """What a program prints, less the hashes that the compiler makes of its command line."""
        return without_hashes(run(*program, cwd=self.folder, env={"OMP_TARGET_OFFLOAD": "MANDATORY"}).stdout)

    def replaced_tools(self) -> list[Path]:
        return [path for path in self.started if REPLACED.fullmatch(path.name) and path.resolve().name != "gpuld"]


def without_hashes(log: str) -> str:
    return re.sub(r"[0-9a-f]{10,}(_[0-9a-f]+)?|(?<=__)[0-9a-f]{8}", "HASH", log)


def assert_same_log(flow, tmp_path: Path, shims: Path, compile_once=None) -> Build:
    """`flow` builds and runs a program in a Build, and returns its log. `compile_once` does the slow
    part through the shims alone, and the reference link gets a copy of its objects."""
    ours = Build(tmp_path / "gpuld", shims)
    if compile_once:
        compile_once(ours)
        ours.archive()
        shutil.copytree(ours.folder, tmp_path / "reference")
    expected, log = flow(Build(tmp_path / "reference")), flow(ours)
    assert log == expected
    assert "UNREGISTERED" not in log
    assert ours.replaced_tools() == []
    assert any(REPLACED.fullmatch(path.name) for path in ours.started), "the build never called gpuld"
    return ours


def images(gpuld: Path, file: Path) -> list[Path]:
    """The device images in a file, taken out beside it."""
    folder = file.with_name(file.name + ".images")
    run(gpuld, "extract", file, "-o", folder)
    return sorted(path for path in folder.rglob("*") if path.is_file())


def exports_and_resources(image: Path) -> list[str]:
    """What a user can tell of an AMDGPU image without running it."""
    tools = references.LLVM / "bin"
    symbols = run(tools / "llvm-nm", "-D", "--defined-only", "--format=just-symbols", image).stdout.split()
    notes = run(tools / "llvm-readelf", "--notes", image).stdout
    kernels = re.split(r"^  - ", notes, flags=re.M)[1:]
    wanted = r"^ {0,4}\.(?:symbol|[asv]gpr_count|\w+_segment_fixed_size|uses_dynamic_stack):.*"
    return sorted(symbols) + sorted(filter(None, (" ".join(re.findall(wanted, it, re.M)) for it in kernels)))


def comgr_finds(program: Path, target_id: str) -> bytes:
    """The code object that AMD's own reader picks from a program's bundle; empty if there is none."""

    class Query(ctypes.Structure):
        _fields_ = [("isa", ctypes.c_char_p), ("size", ctypes.c_size_t), ("offset", ctypes.c_uint64)]

    section = program.with_name("section.hipfb")
    run("objcopy", "-O", "binary", "--only-section=.hip_fatbin", program, section)
    bundle, fatbin_kind = section.read_bytes(), 0x10
    comgr = ctypes.CDLL(str(require(references.ROCM / "lib" / "libamd_comgr.so")))
    data, query = ctypes.c_uint64(), Query(f"amdgcn-amd-amdhsa--{target_id}".encode())
    assert comgr.amd_comgr_create_data(fatbin_kind, ctypes.byref(data)) == 0
    assert comgr.amd_comgr_set_data(data, ctypes.c_size_t(len(bundle)), bundle) == 0
    assert comgr.amd_comgr_lookup_code_object(data, ctypes.byref(query), ctypes.c_size_t(1)) == 0
    return bundle[query.offset:query.offset + query.size]
