"""Partitions, ThinLTO and the cache, with the real compilers."""

import os
import shutil

import pytest
import references
from offload import GPU_SOURCES, HIP, Build, images
from support import run

AMDGPU = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O2"]
LINK = ["-shared", "--no-undefined", "-plugin-opt=mcpu=gfx90a", "0.o", "1.o", "2.o"]
# LLVM cannot unroll this loop, and says so.
WARNS = """void opaque(void) { __asm__ volatile("" ::: "memory"); }
__attribute__((amdgpu_kernel)) void warns(volatile int *p) {
  _Pragma("clang loop unroll(full)") while (*p) opaque();
}"""


def compile_module(llvm, folder, number, lto, more=""):
    """Each has a kernel that calls a function of the next one."""
    (folder / f"{number}.c").write_text(f"""
        int scale{(number + 1) % 3}(int), factor{number} = {number};
        __attribute__((noinline)) int scale{number}(int x) {{ return x * factor{number}; }}
        __attribute__((amdgpu_kernel)) void run{number}(int *p) {{
          for (int i = 0; i < 8; i++) p[i] = scale{(number + 1) % 3}(p[i]);
        }}
        {more}""")
    run(llvm / "bin/clang", *AMDGPU, lto, "-c", f"{number}.c", cwd=folder)


class Project:
    def __init__(self, gpuld, llvm, folder, lto):
        self.gpuld, self.llvm, self.folder = gpuld, llvm, folder
        for number in range(3):
            compile_module(llvm, folder, number, lto)

    def link(self, *options, env=None):
        """The image, and the messages."""
        done = run(self.gpuld, "link", f"--llvm={self.llvm / 'bin/llvm-lto2'}", *LINK, *options, "-o", "out",
                   cwd=self.folder, env=env)
        return (self.folder / "out").read_bytes(), done.stderr

    def entries(self):
        return set((self.folder / "cache").iterdir())


@pytest.mark.parametrize("version", ["llvm", "llvm19"])
def test_partitions_are_llds_objects(request, gpuld, tmp_path, version):
    llvm = request.getfixturevalue(version)
    project = Project(gpuld, llvm, tmp_path, "-flto")
    options = ["--lto-partitions=4", "--save-temps=prelink", "-mllvm", "-unroll-threshold=1"]
    run(llvm / "bin/ld.lld", *LINK, *options, "-o", "lld", cwd=tmp_path)
    project.link("--no-repair", *options)
    ours, theirs = (sorted(tmp_path.glob(f"{name}.lto*.o")) for name in ("out", "lld"))
    assert len(ours) > 2 and [path.read_bytes() for path in ours] == [path.read_bytes() for path in theirs]
    if version == "llvm":
        run(references.TOOLS / "hsaco-diff", tmp_path / "lld", tmp_path / "out")


@pytest.mark.parametrize(("lto", "options"), [("-flto", ["--lto-partitions=3"]), ("-flto=thin", [])])
def test_threads_and_the_cache_change_nothing(gpuld, llvm, tmp_path, lto, options):
    project = Project(gpuld, llvm, tmp_path, lto)
    compile_module(llvm, tmp_path, 1, lto, WARNS)
    expected = project.link(*options, "--threads=1")
    assert "loop not unrolled" in expected[1]
    cached = [*options, "--threads=3", "--cache-dir=cache"]
    assert project.link(*cached) == project.link(*cached) == expected
    assert f'"{llvm}' not in project.link(*cached, "-v")[1]

    # The module with the warning stays as it is.
    compile_module(llvm, tmp_path, 0, lto, "int more;")
    assert project.link(*cached) == project.link(*options, "--threads=1")


def test_thinlto_compiles_only_what_has_changed(gpuld, llvm, tmp_path):
    project = Project(gpuld, llvm, tmp_path, "-flto=thin")

    def compiled(*options):
        """How many modules a link compiles. With this option LLVM prints as it does."""
        options = [*options, "--threads=1", "-mllvm", "-debug-pass=Arguments"]
        image, messages = project.link(*options, "--thinlto-cache-dir=cache")
        assert image == project.link(*options)[0]
        return messages.count("-amdgpu-lower-kernel-arguments")

    assert compiled() == 3
    compile_module(llvm, tmp_path, 0, "-flto=thin", "int more;")
    assert compiled() == 1
    # LLVM's own key leaves such an option out.
    assert compiled("-mllvm", "-amdgpu-load-store-vectorizer=0") == 3
    for entry in project.entries():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert compiled() == 3


def test_llvm_options_mean_what_they_mean_to_lld(gpuld, llvm, tmp_path):
    project = Project(gpuld, llvm, tmp_path, "-flto")
    on, off = (f"-mllvm=-amdgpu-load-store-vectorizer={value}" for value in (1, 0))
    assert project.link(off, on, off) == project.link(off) != project.link(on)
    for _ in range(2):
        project.link("-mllvm=-time-passes", "-mllvm=-info-output-file=times", "--cache-dir=cache")
        assert "Total Execution Time" in (tmp_path / "times").read_text()
        (tmp_path / "times").unlink()


def test_thinlto_keeps_to_the_jobserver(gpuld, llvm, tmp_path):
    project = Project(gpuld, llvm, tmp_path, "-flto=thin")
    os.mkfifo(tmp_path / "jobs")
    tokens = os.open(tmp_path / "jobs", os.O_RDWR)
    make = {"MAKEFLAGS": f"-j2 --jobserver-auth=fifo:{tmp_path / 'jobs'}"}
    assert '"-thinlto-threads=1"' in project.link("-v", "--thinlto-jobs=8", env=make)[1]
    os.close(tokens)
    assert '"-thinlto-threads=2"' in project.link("-v", "--threads=4", "--thinlto-jobs=2")[1]


@pytest.mark.parametrize("driver", ["--offload-new-driver", "--no-offload-new-driver"])
def test_hip_builds_reach_partitions_and_the_cache(gpuld, llvm, shims, tmp_path, driver):
    target = ["--offload-arch=gfx90a", "-fgpu-rdc", driver, "-O2"]
    reference, ours = Build(tmp_path / "reference"), Build(tmp_path / "gpuld", shims)
    reference.clang(llvm, *HIP, *target, "-c", *GPU_SOURCES)
    line = [*target, "-flto-partitions=3", "--hip-link", "-no-hip-rt", *sorted(reference.folder.glob("*.o"))]
    reference.clang(llvm, *line, reference.mock())
    for _ in range(2):
        ours.clang(llvm, *line, ours.mock(), "-Xoffload-linker", "--no-repair",
                   env={"GPULD_CACHE_DIR": tmp_path / "cache"})
        run(references.TOOLS / "hsaco-diff", *(images(gpuld, build.folder / "a.out")[0] for build in (reference, ours)))
    # The optimizer, the splitter and the parts.
    assert len(os.listdir(tmp_path / "cache")) > 3
    ours.clang(llvm, *line, ours.mock(), env={"GPULD_CACHE_DIR": tmp_path / "cache", "GPULD_VERIFY": tmp_path / "log"})
    assert (tmp_path / "log/verify.log").read_text().split()[0] in ("equal", "repaired")


def test_nvidias_steps_are_cached_in_dlink_and_the_overlay(gpuld, cuda13, tmp_path):
    for name in "kernel.cu", "scale.cu":
        shutil.copy(references.CASES / "offload/lto" / name, tmp_path)
    run(cuda13 / "bin/nvcc", "-arch=sm_80", "-dc", "-dlto", "kernel.cu", "scale.cu", cwd=tmp_path)
    run(gpuld, "shims", f"--cuda-overlay={cuda13}", tmp_path / "cuda")
    line = ["-arch=sm_80", "-dlto", "-Xptxas=-v", "-cubin", "kernel.o", "scale.o", "-o", "out"]
    for index, command in enumerate([[gpuld, "dlink", f"--cuda-path={cuda13}"], [tmp_path / "cuda/bin/nvcc", "-dlink"]]):
        cache, results = tmp_path / f"cache{index}", []
        for folder in "", cache, cache:
            messages = run(*command, *line, cwd=tmp_path, env={"GPULD_CACHE_DIR": folder}).stderr
            entries = {path: path.stat().st_ino for path in cache.glob("*")}
            results.append(((tmp_path / "out").read_bytes(), messages, entries))
        assert results[0][0] == results[1][0] and results[1] == results[2]
        assert "ptxas info" in results[2][1] and len(results[2][2]) == 2
