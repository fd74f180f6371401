"""The benchmark's inputs, generated on first use and kept in the cache.

Each function returns a folder in which `inputs.txt` lists the files that the link reads.
"""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random

import gcc_amdgcn
import references
from workload_shapes import unit_tag

LLVM_BIN = references.LLVM / "bin"
GENERATORS = ["make-workload", "workload_shapes.py", "workloads.py", "gcc_amdgcn.py", "floor.c"]


def run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, env=references.environment(), check=True)


def cached(name: str, make: Callable[[Path], None]) -> Path:
    version = hashlib.sha1(b"".join((references.TOOLS / file).read_bytes() for file in GENERATORS)).hexdigest()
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
    return standard(kind, "large", f"--objects={objects}", *options)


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


def floor() -> Path:
    """The program of floor.c."""
    source = references.TOOLS / "floor.c"
    return cached("floor", lambda folder: run(folder, "cc", "-O2", "-static", source, "-o", "floor")) / "floor"
