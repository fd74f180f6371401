"""The CUDA cases, as linked by gpuld and by nvlink. A result must equal the one worked out from the source, and nvlink's."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .driver import Launch, run_apart
from .outcome import Outcome


class Check(NamedTuple):
    case: str
    expected: list[int]
    threads: int = 1
    dynamic_shared: int = 0
    script: str = ""
    # Further options for gpuld's link.
    options: tuple[str, ...] = ()
    # Kernels without parameters that run before `run`.
    before: tuple[str, ...] = ()
    # nvlink builds no constructor arrays and folds nothing, so there its result is not the expected one.
    nvlink_agrees: bool = True

    @property
    def name(self) -> str:
        return self.case + ("-scripted" if self.script else "") + "".join(self.options)


DATA, MIRRORED = [3, 30, 7, 2, 5, ord("l"), 9, 20], [4 * (31 - thread) for thread in range(32)]
REDUCED = [22, 22, 24, 3, 12, 12, 7]
CHECKS = [
    Check("barriers-registers", list(range(1, 65)), threads=64),
    Check("calls", [22, 101, 202, 13]),
    Check("constructors", [123456], before=("nvptx$device$init", "nvptx$device$fini"), nvlink_agrees=False),
    Check("data", DATA),
    Check("data", DATA, script="moved.ld"),
    Check("dead-code", [42]),
    Check("debug", [21]),
    Check("driver-symbols", [45]),
    Check("dynamic-parallelism", [7, 8, 9, 10]),
    Check("function-pointers", [9, 20, -1]),
    Check("leaf-kernels", [111]),
    Check("lineinfo", [19]),
    Check("math-switch", [14, 4, 3, 99]),
    Check("recursion", [55, 1]),
    Check("reductions", [*REDUCED, 1], options=("--icf=safe",)),
    Check("reductions", [*REDUCED, 0], options=("--icf=all",), nvlink_agrees=False),
    Check("reductions", [*REDUCED, 1], options=("--gc-sections",)),
    Check("reductions", [*REDUCED, 1], options=("--gc-variables",)),
    Check("shared-memory", MIRRORED, threads=32, dynamic_shared=128),
    Check("shared-memory", MIRRORED, threads=32, dynamic_shared=128, script="pinned.ld"),
    Check("virtual-calls", [25, 4, 12, 3]),
    Check("weak-templates", [6, 10, 2]),
]


def prepare(folder: Path, arch: str, gpuld: Path) -> None:
    import cases
    import references

    tools = cases.toolchain(arch)
    for check in CHECKS:
        case = cases.Case(references.CASES / "cuda" / check.case)
        arguments = [*tools.live_flags, *case.links(tools)[0].arguments, "--suppress-stack-size-warning", "-o"]
        script = ["-T", case.folder / check.script] if check.script else []
        linkers: dict[str, list[Any]] = {"nvlink": [*tools.linker], "gpuld": [gpuld, "link", *script, *check.options]}
        for name, linker in linkers.items():
            output = folder / f"{check.name}.{name}.cubin"
            subprocess.run([*linker, *arguments, output], cwd=case.inputs(tools), check=True)


def run(folder: Path) -> Iterator[Outcome]:
    for check in CHECKS:
        launches = [Launch(name, has_result=False) for name in check.before]
        launches.append(Launch("run", check.threads, check.dynamic_shared))
        results = (run_apart(folder / f"{check.name}.{linker}.cubin", launches) for linker in ("gpuld", "nvlink"))
        ours, theirs = (result if isinstance(result, str) else result[:len(check.expected)] for result in results)
        passed = ours == check.expected and (ours == theirs or not check.nvlink_agrees)
        yield Outcome(check.name, "ok" if passed else "FAIL",
                      f"expected {check.expected}\ngpuld    {ours}\nnvlink   {theirs}")
