#!/usr/bin/env python3
"""Compare what the AMDGPU decoder reads from compiled functions with the compiler's own figures.

    scripts/isa/check.py                     the whole corpus on six processors
    scripts/isa/check.py --quick gfx950      a slice of it, on the processors named
    scripts/isa/check.py gfx1100/64          in wave64

The corpus is zstd (from Cargo's copy of zstd-sys), instances of the C++ library's templates, and
GPU idioms, at five optimization levels. The check fails if a figure is too low in silence.
"""

from __future__ import annotations

import argparse
import collections
import hashlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "testsuite" / "tools"))
import references

HERE = Path(__file__).resolve().parent
PROCESSORS = ["gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"]
QUICK = [("device.cpp", "-O2"), ("common/entropy_common.c", "-O0"), ("compress/huf_compress.c", "-O1")]
CORPUS = [
    *QUICK,
    ("device.cpp", "-O0"),
    ("library.cpp", "-O2"),
    ("library.cpp", "-O1 -fno-inline"),
    ("common/fse_decompress.c", "-O3"),
    ("compress/fse_compress.c", "-O3"),
    ("compress/zstd_compress.c", "-Os"),
    ("compress/zstd_ldm.c", "-O2"),
    ("decompress/zstd_decompress.c", "-O2"),
    ("dictBuilder/cover.c", "-O3"),
    ("compress/zstd_compress.c", "-O0"),
    ("dictBuilder/zdict.c", "-O0"),
    ("legacy/zstd_v05.c", "-O1"),
]
ARGUMENT_REGISTERS = (32, 0, 0)  # VGPRs, AGPRs, SGPRs
HOST_HEADERS = ["c++/12", "x86_64-linux-gnu/c++/12"], ["x86_64-linux-gnu", "."]


@dataclass(frozen=True)
class Figures:
    vgprs: int
    agprs: int
    sgprs: int
    frame: int


@dataclass(frozen=True)
class Usage:
    name: str
    figures: Figures
    vcc: bool
    exact_frame: bool
    indirect: bool
    readable: bool


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=references.ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def zstd_sources() -> Path:
    host = re.findall("host: (.*)", output("rustc", "-vV"))[0]
    packages = json.loads(output("cargo", "metadata", "--format-version=1", f"--filter-platform={host}"))["packages"]
    manifest = next(package["manifest_path"] for package in packages if package["name"] == "zstd-sys")
    return Path(manifest).parent / "zstd" / "lib"


def compiled(clang: Path, source: Path, level: str, processor: str, lanes: int) -> Path:
    """The cached assembly text of `source`; the object lies beside it."""
    target = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-w", f"-mcpu={processor}"]
    target += ["-mwavefrontsize64", "-DWAVE64"] if lanes == 64 else []
    key = hashlib.sha1(repr((clang, target, level, source.read_bytes())).encode()).hexdigest()[:12]
    assembly = references.CACHE / "isa" / f"{source.stem}-{processor}-{key}.s"
    if not assembly.with_suffix(".o").exists():
        # The host's C library serves for its declarations; it takes the GPU for a 32-bit machine.
        (assembly.parent / "gnu").mkdir(parents=True, exist_ok=True)
        (assembly.parent / "gnu" / "stubs-32.h").touch()
        flags = [*level.split(), "-DZSTD_NO_INTRINSICS", "-DZSTD_DISABLE_ASM", "-fno-exceptions", "-fmath-errno", f"-I{assembly.parent}"]
        flags += [f"-cxx-isystem/usr/include/{folder}" for folder in HOST_HEADERS[0]]
        flags += [f"-idirafter/usr/include/{folder}" for folder in HOST_HEADERS[1]]
        flags += ["-include", str(HERE / "corpus" / "host.h")]
        output(clang, *target, *flags, "-S", source, "-o", assembly)
        output(clang, *target, "-c", assembly, "-o", assembly.with_suffix(".o"))
    return assembly


def stated(assembly: str) -> dict[str, dict[str, int]]:
    """Each function's own figures: the first number of an expression that adds its callees'."""
    functions: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for name, key, expression in re.findall(r"^\t\.set (?:\.L)?(\S+)\.(\w+), (.*)", assembly, re.MULTILINE):
        own = re.match(r"(?:max\(|or\()?(\d+)", expression)
        functions[name][key] = int(own[1]) if own else 0
    return functions


def build_reader() -> None:
    # With the whole workspace's features, as `cargo test --workspace` has built it.
    output("cargo", "build", "--quiet", "--workspace", "--example=function-usage")


def decoded(file: Path, lanes: int) -> Iterator[Usage]:
    for line in output(references.TARGET / "debug" / "examples" / "function-usage", str(lanes), file).splitlines():
        name, vgprs, agprs, sgprs, vcc, frame, certainty, indirect, readable = line.split()
        figures = Figures(int(vgprs), int(agprs), int(sgprs), int(frame))
        yield Usage(name, figures, vcc == "true", certainty == "Exact", indirect == "true", readable == "true")


def compare(assembly: Path, lanes: int, tally: collections.Counter[str], verbose: bool) -> None:
    functions = stated(assembly.read_text())
    for usage in decoded(assembly.with_suffix(".o"), lanes):
        ours, own = usage.figures, functions[usage.name]
        theirs = Figures(own["num_vgpr"], own["num_agpr"], own["numbered_sgpr"], own["private_seg_size"])
        pairs = [(ours.vgprs, theirs.vgprs), (ours.agprs, theirs.agprs), (ours.sgprs, theirs.sgprs)]
        # The compiler also counts arguments that a function leaves in place, which its caller names.
        lower = [(b, most) for (a, b), most in zip(pairs, ARGUMENT_REGISTERS, strict=True) if a < b]
        findings = {
            "arguments passed on": any(count <= most for count, most in lower),
            "registers above": any(a > b for a, b in pairs),
            "registers below": any(count > most for count, most in lower),
            "frame above": ours.frame > theirs.frame,
            "frame below, flagged": ours.frame < theirs.frame and not usage.exact_frame,
            "frame below": ours.frame < theirs.frame and usage.exact_frame,
            "vcc missed": not usage.vcc and own["uses_vcc"] == 1,
            "unreadable": not usage.readable,
            "flagged": not usage.exact_frame,
            "indirect": usage.indirect,
        }
        found = [finding for finding, holds in findings.items() if holds]
        tally.update(["functions", *found, *["equal"] * (ours == theirs)])
        if verbose and found:
            print(assembly, usage.name, found, ours, theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("processors", metavar="PROCESSOR", nargs="*", default=PROCESSORS)
    parser.add_argument("--quick", action="store_true", help="a slice of the corpus")
    parser.add_argument("--verbose", action="store_true", help="list each function that differs")
    parser.add_argument("--clang", type=Path, default=references.LLVM / "bin" / "clang")
    args = parser.parse_args()

    build_reader()
    zstd, failed = zstd_sources(), False
    for name in args.processors:
        processor, _, wave = name.partition("/")
        lanes = int(wave) if wave else 32 if re.match(r"gfx1\d", processor) else 64
        tally: collections.Counter[str] = collections.Counter()
        for file, level in QUICK if args.quick else CORPUS:
            source = zstd / file if "/" in file else HERE / "corpus" / file
            compare(compiled(args.clang, source, level, processor, lanes), lanes, tally, args.verbose)
        counts = ", ".join(f"{count} {finding}" for finding, count in tally.most_common())
        print(f"{name}: {tally['equal'] / tally['functions']:.2%} equal: {counts}", flush=True)
        failed |= any(tally[finding] for finding in ("registers below", "frame below", "vcc missed", "unreadable"))
    return failed


if __name__ == "__main__":
    sys.exit(main())
