"""The benchmark's inputs, generated on first use and kept in the cache.

Each function returns a folder in which `inputs.txt` lists the files that the link reads.
"""

import hashlib
import inspect
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random

import gcc_amdgcn
import references
from benchmarks.shapes import unit_tag

LLVM_BIN = references.LLVM / "bin"
GENERATORS = ["make-workload", "benchmarks/shapes.py", "gcc_amdgcn.py", "benchmarks/floor.c"]
ET_REL = b"\x01\x00"


def run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, env=references.environment(), check=True)


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills. It is made again when the text of `make` or of a generator changes."""
    sources = [inspect.getsource(make), *((references.TOOLS / file).read_text() for file in GENERATORS)]
    version = hashlib.sha1("".join(sources).encode()).hexdigest()
    folder = references.CACHE / "workloads" / name
    receipt = folder / "receipt"
    if not receipt.exists() or receipt.read_text() != version:
        print(f"generating {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        receipt.write_text(version)
    return folder


def inputs(folder: Path) -> list[str]:
    return (folder / "inputs.txt").read_text().splitlines()


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def make_workload(folder: Path, kind: str, size: str, *options: str) -> None:
    run(folder, references.TOOLS / "make-workload", kind, size, ".", *options)


def standard(kind: str, size: str, *options: str) -> Path:
    return cached(f"{kind}-{size}{''.join(options)}", lambda folder: make_workload(folder, kind, size, *options))


def of_size(kind: str, objects: int, *options: str) -> Path:
    """A workload with long names and without a limit on its size."""
    return standard(kind, "large", f"--objects={objects}", "--long-names", "--no-constants", *options)


def archive(kind: str, members: int) -> Path:
    """One object, and an archive of which it needs one member."""

    def make(folder: Path) -> None:
        make_workload(folder, kind, "large", f"--objects={members + 1}", "--shape=unneeded")
        core, *units = inputs(folder)
        write_lines(folder / "members.txt", units)
        run(folder, LLVM_BIN / "llvm-ar", "qcs", "units.a", "@members.txt")
        write_lines(folder / "inputs.txt", [core, "units.a"])

    return cached(f"{kind}-archive-{members}", make)


def scripted(kind: str, objects: int) -> Path:
    """`rules.ld` has rules for each object: by file, and for AMDGPU by exact name and by prefix too."""

    def make(folder: Path) -> None:
        make_workload(folder, kind, "large", f"--objects={objects}", "--no-constants")
        tags = [unit_tag(number) for number in reversed(range(objects - 1))]
        rules = {".nv.global.init": "obj/%s.cubin(.nv.global.init)", ".nv.global": "obj/%s.cubin(.nv.global)"}
        if kind == "amdgpu":
            rules = {".text": "*(.text._Z11leaf_%si)", ".data": "obj/%s.o(.data.*)", ".bss": "*(.bss.scratch_%s*)"}
        lines = [line for name, rule in rules.items()
                 for line in (f"{name} : {{", *(rule % tag for tag in tags), f"*({name} {name}.*) }}")]
        write_lines(folder / "rules.ld", ["SECTIONS {", *lines, "}"])

    return cached(f"{kind}-script-{objects}", make)


def with_lists(kind: str, objects: int) -> Path:
    """Beside the objects are files that have a line for each kernel or unit, and for AMDGPU `all.o`, their `ld -r`."""

    def make(folder: Path) -> None:
        make_workload(folder, kind, "large", f"--objects={objects}", "--long-names", "--no-constants")
        tags = [unit_tag(number) for number in range(objects - 1)]
        symbols = subprocess.check_output([LLVM_BIN / "llvm-nm", "-j", "--defined-only", "@inputs.txt"], cwd=folder, text=True)
        kernels = [name for name in symbols.split() if name.startswith("_Z10collective") and "." not in name]
        budgets = [*kernels, *(f'"collective<*unit_{tag}>"' for tag in tags)]
        write_lines(folder / "budgets.ld", [f'ASSERT(KERNEL_REGISTERS({name}) <= 512, "over")' for name in budgets])
        write_lines(folder / "used.txt", [f"-kernels-used=unit_{tag}" for tag in tags])
        if kind == "amdgpu":
            rules = [f"*(.text.*_{tag}*)" for tag in reversed(tags)]
            write_lines(folder / "wildcards.ld", ["SECTIONS { .text : {", *rules, "*(.text .text.*) } }"])
            run(folder, LLVM_BIN / "ld.lld", "-r", "@inputs.txt", "-o", "all.o")

    return cached(f"{kind}-lists-{objects}", make)


def many_images(images: int) -> Path:
    """`images.a` has a small object for each unit, and `places.txt` a place in each."""

    def make(folder: Path) -> None:
        make_workload(folder, "amdgpu", "large", f"--objects={images}", "--long-names", "--no-constants")
        symbols = subprocess.check_output([LLVM_BIN / "llvm-nm", "-j", "--defined-only", "@inputs.txt"], cwd=folder, text=True)
        kernels = [name for name in symbols.split() if name.startswith("_Z10collective") and "." not in name]
        write_lines(folder / "places.txt", [f"{name}+4" for name in kernels])
        run(folder, LLVM_BIN / "llvm-ar", "qcS", "images.a", "@inputs.txt")

    return cached(f"amdgpu-images-{images}", make)


def archive_mentions(members: int) -> Path:
    """`inputs.txt` names an archive of HIP objects once for every ten of its members."""

    def make(folder: Path) -> None:
        make_workload(folder, "hip-fat", "large", f"--objects={members + 1}", "--shape=unneeded")
        core, *units = inputs(folder)
        write_lines(folder / "members.txt", units)
        run(folder, LLVM_BIN / "llvm-ar", "qcs", "units.a", "@members.txt")
        write_lines(folder / "inputs.txt", [core, *["units.a"] * (members // 10)])

    return cached(f"hip-mentions-{members}", make)


def merged(objects: int) -> Path:
    """One object that `ld -r` has made of HIP objects."""

    def make(folder: Path) -> None:
        make_workload(folder, "hip-fat", "large", f"--objects={objects}", "--no-constants")
        run(folder, LLVM_BIN / "ld.lld", "-r", "@inputs.txt", "-o", "all.o")
        write_lines(folder / "inputs.txt", ["all.o"])

    return cached(f"hip-merged-{objects}", make)


def huge_image() -> Path:
    """A host object that holds one HIP image with 200 MB of random constants."""

    def make(folder: Path) -> None:
        make_workload(folder, "hip-fat", "small")
        src = folder / "src"
        (src / "blob").write_bytes(Random(0).randbytes(200_000_000))
        write_lines(src / "blob.s", [".rodata", ".globl blob", ".type blob,@object", 'blob: .incbin "blob"'])
        run(src, LLVM_BIN / "clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-c", "blob.s")
        run(src, LLVM_BIN / "ld.lld", "-r", "core.gfx90a.o", "blob.o", "-o", "image.o")
        run(src, LLVM_BIN / "llvm-offload-binary", "-o", "images",
            "--image=file=image.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip")
        run(src, LLVM_BIN / "llvm-objcopy", "--update-section=.llvm.offloading=images", "core.o", "../huge.o")
        shutil.rmtree(src)
        write_lines(folder / "inputs.txt", ["huge.o"])

    return cached("hip-huge-image", make)


def gcc() -> Path:
    """`program.txt` and `libraries.txt` hold the arguments of GCC's own link and of a link of everything."""

    def make(folder: Path) -> None:
        write_lines(folder / "program.txt", gcc_amdgcn.program(folder))
        write_lines(folder / "libraries.txt", gcc_amdgcn.WHOLE_LIBRARIES)
        names = ["gfortran", "m", "gcc", "c"]
        write_lines(folder / "inputs.txt", [f"{gcc_amdgcn.LIBRARIES}/lib{name}.a" for name in names])

    return cached("gcc", make)


def nccl(arch: str, gpuld: Path) -> Path:
    """The 127 relocatable cubins that the released library still holds."""

    def make(folder: Path) -> None:
        extract = [gpuld, "extract", "--arch", arch, references.NCCL / "lib/libnccl.so.2"]
        names = subprocess.check_output(list(map(str, extract)), cwd=folder, text=True).split()
        relocatable = [name for name in names if (folder / name).read_bytes()[16:18] == ET_REL]
        for name in set(names) - set(relocatable):
            (folder / name).unlink()
        write_lines(folder / "inputs.txt", relocatable)

    return cached(f"nccl-{arch}", make)


def nccl_objects(arch: str, gpuld: Path) -> Path:
    """Each of those cubins, compressed as in NCCL's build, in a copy of nvcc's object for an empty source."""

    def make(folder: Path) -> None:
        cubins, tools = nccl(arch, gpuld), references.cuda() / "bin"
        (folder / "partNNN.cu").touch()
        run(folder, tools / "nvcc", "-dc", f"-arch={arch}", "partNNN.cu")
        template, objects = (folder / "partNNN.o").read_bytes(), []
        for number, cubin in enumerate(inputs(cubins)):
            name = f"part{number:03}"
            objects.append(f"{name}.o")
            (folder / objects[-1]).write_bytes(template.replace(b"partNNN", name.encode()))
            run(folder, tools / "fatbinary", "-64", "--compress-all", "--device-c", "--cmdline=--compile-only",
                f"--image3=kind=elf,sm={arch.removeprefix('sm_')},file={cubins / cubin}", "--create=fatbin")
            run(folder, LLVM_BIN / "llvm-objcopy", "--update-section=__nv_relfatbin=fatbin", objects[-1])
        write_lines(folder / "inputs.txt", objects)

    return cached(f"nccl-objects-{arch}", make)


def nvshmem(arch: str) -> Path:
    """A small program, and the device library that it calls."""

    def make(folder: Path) -> None:
        run(folder, references.cuda() / "bin/nvcc", "-dc", f"-arch={arch}", f"-I{references.NVSHMEM / 'include'}",
            references.CASES / "real-code/nvshmem.cu")
        libraries = [references.NVSHMEM / "lib/libnvshmem_device.a", references.cuda() / "lib/libcudadevrt.a"]
        write_lines(folder / "inputs.txt", ["nvshmem.o", *map(str, libraries)])

    return cached(f"nvshmem-{arch}", make)


def overlay(gpuld: Path) -> Path:
    """The toolkit in which nvcc uses this gpuld."""
    folder = references.CACHE / "workloads" / "overlay"
    run(references.ROOT, gpuld, "shims", f"--cuda-overlay={references.cuda()}", folder)
    return folder


def floor() -> Path:
    """The program of floor.c."""
    source = references.TOOLS / "benchmarks/floor.c"
    return cached("floor", lambda folder: run(folder, "cc", "-O2", "-static", source, "-o", "floor")) / "floor"


def bitcode(lto: str) -> Path:
    """32 files of 8 kernels, which call a function of the next file. `changed.o` is the first file after an edit."""

    def make(folder: Path) -> None:
        units = [(f"{unit}.o", unit, 1) for unit in range(32)]
        for name, unit, constant in [*units, ("changed.o", 0, 2)]:
            callee = f"step{(unit + 1) % len(units)}"
            kernels = [f"""
                __attribute__((amdgpu_kernel)) void relax{unit}_{number}(float *cells, int rounds) {{
                  float *row = cells + 64 * __builtin_amdgcn_workitem_id_x();
                  while (rounds--)
                    _Pragma("unroll") for (int i = 1; i < 9; i++)
                      row[i] = {callee}(row[i - 1] + {constant}) / (row[i + 1] + {number} + i);
                }}""" for number in range(8)]
            write_lines(folder / "unit.c", [f"float {callee}(float);", f"float step{unit}(float x) {{ return x * x + {unit}; }}", *kernels])
            run(folder, LLVM_BIN / "clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O2", f"-flto={lto}",
                "-c", "unit.c", "-o", name)
        write_lines(folder / "inputs.txt", [name for name, _, _ in units])
        write_lines(folder / "changed.txt", ["changed.o", *inputs(folder)[1:]])

    return cached(f"bitcode-{lto}", make)
