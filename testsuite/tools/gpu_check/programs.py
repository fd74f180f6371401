"""Whole programs from cases/hardware on the real CUDA runtime, and under NVIDIA's debugging tools."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .outcome import Outcome

SECONDS = 90


class Check(NamedTuple):
    name: str
    command: list[str]
    # What it has to print. A tool's exit status does not count, since its program is faulty on purpose.
    pattern: str = r"^ok$"


PROGRAMS = ["reference", "overlay", "dlink", "compressed", "shared-runtime", "archive", "pinned", "twins",
            "twins-folded", "twins-collected",
            "pinned-on-call", "by-address-overlay", "by-address-dlink", "clang-wrap", "clang-sealed", "clang-dlink"]
PROGRAMS += [f"mode-{mode}" for mode in ("speed", "balance", "size", "compact", "max")]
PROGRAMS += ["slim", "slim-arch", "slim-large", "slim-no-debug", "slim-relinked"]
CHECKS = [
    *(Check(name, [f"./{name}"]) for name in PROGRAMS),
    Check("slim-plugins", ["./load", "./slim-one.so", "./slim-two.so"]),
    Check("plugins", ["./load", "./one.so", "./two.so"]),
    *(Check(name, [f"./{name}"], r"^3 6 9 4 $") for name in ("across", "across-overlay", "across-clang")),
    Check("sanitizer", ["compute-sanitizer", "./fault-lineinfo"], r"callee\.cu:3"),
    Check("debugger", ["cuda-gdb", "-batch", "-ex", "set breakpoint pending on", "-ex", "break callee.cu:3",
                       "-ex", "run", "-ex", "backtrace", "./fault-debug"], r"in run.*main\.cu:3"),
    Check("profiler", ["ncu", "--clock-control", "none", "--section", "LaunchStats", "-k", "run", "./dlink"],
          r"Registers Per Thread"),
]


def prepare(folder: Path, arch: str, gpuld: Path) -> None:
    import references

    with tempfile.TemporaryDirectory() as scratch:
        variables = {"GPULD": gpuld, "ARCH": arch, "CUDA": references.cuda(), "CUDA_CLASSIC": references.CUDA_CLASSIC}
        subprocess.run([references.CASES / "hardware" / "build", folder], cwd=scratch, check=True,
                       env=references.environment() | {name: str(value) for name, value in variables.items()})


def run_check(check: Check, folder: Path) -> Outcome:
    is_tool = not check.command[0].startswith("./")
    if is_tool and not shutil.which(check.command[0]):
        return Outcome(check.name, "NOT RUN", f"{check.command[0]} is not on PATH")
    try:
        done = subprocess.run(check.command, cwd=folder, timeout=SECONDS, text=True, errors="replace",
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except subprocess.TimeoutExpired:
        return Outcome(check.name, "FAIL", "out of time")
    passed = re.search(check.pattern, done.stdout, re.M) and (is_tool or done.returncode == 0)
    return Outcome(check.name, "ok" if passed else "FAIL", done.stdout[-1000:])


def locate_a_variable(folder: Path) -> Outcome:
    """Given where the driver put one variable, `gpuld where` has to name another from its real address."""

    def output(*command: str) -> str:
        return subprocess.run(command, cwd=folder, timeout=SECONDS, text=True, input="\n",
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout

    printed = output("./where")
    addresses = dict(re.findall(r"^(\w+) (0x\w+)$", printed, re.M))
    if not {"first", "second"} <= addresses.keys():
        return Outcome("where", "FAIL", printed)
    images = json.loads(output("./gpuld", "inspect", "--json", "where"))["images"]
    linked = [image["index"] for image in images if image["linked"]][-1]
    answer = output("./gpuld", "where", "where", f"--image={linked}", f"--base=first={addresses['first']}",
                    addresses["second"])
    return Outcome("where", "ok" if "second+0x0" in answer else "FAIL", answer)


def run(folder: Path) -> Iterator[Outcome]:
    yield from (run_check(check, folder) for check in CHECKS)
    yield locate_a_variable(folder)
