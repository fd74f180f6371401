"""Compare cubins with cubin-diff in this process: starting Python for each pair would take most of a sweep's time."""

import argparse
import hashlib
import importlib.machinery
import importlib.util
import itertools
import re
import struct
from pathlib import Path
from typing import Any

import references
from cases import is_regenerated


def load_cubin_diff() -> Any:
    loader = importlib.machinery.SourceFileLoader("cubin_diff", str(references.TOOLS / "cubin-diff"))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(loader.name, loader))
    loader.exec_module(module)
    return module


cubin_diff = load_cubin_diff()
STB_WEAK = 2
CODE_DESCRIPTIONS = re.compile(r"section (\.nv\.merc\.rela|\.rela)?\.(debug_frame|debug_line|nv_debug_line_sass):")
CODE_OFFSETS = re.compile(r"section (\.rela\.debug_info: relocation|"
                          r"(\.rela)?\.(debug_frame|debug_line|nv_debug_line_sass|nv_debug_info_reg_sass):)")
# The low 12 bits of MEMBAR and ERRBAR.
BARRIERS = (0x992, 0x9AB)


def table_order(path: Path) -> str:
    """The order of sections, symbols and table entries, as testsuite/src/order.rs writes it for gpuld's output."""
    lines = []
    for section in cubin_diff.Cubin(path, None).sections[1:]:
        name = section.name.removeprefix(".nv.merc")
        has_entries = name.startswith((".rel", ".nv.info", ".nv.callgraph", ".nv.prototype")) and "debug_line" not in name
        lines.append(f"{section.name} {hashlib.sha1(section.data).hexdigest()[:8]}" if has_entries else section.name)
        lines += [f"  {symbol.name}" for symbol in section.symbols[1:]]
    return "\n".join(lines) + "\n"


def order_differences(reference: Any, ours: Any) -> list[str]:
    """The first place at which the sections, or the symbols of a table, come in another order."""
    tables = [("sections", reference.sections, ours.sections)]
    tables += [(left.name, left.symbols, right.symbols)
               for left, right in zip(reference.sections, ours.sections, strict=True)]
    misplaced = (f"order of {table}: number {index} is {left.name} in A and {right.name} in B"
                 for table, *sides in tables
                 for index, (left, right) in enumerate(zip(*sides, strict=False)) if left.name != right.name)
    return list(itertools.islice(misplaced, 1))


def described_functions(cubin: Any) -> list[str]:
    """The weak functions that .debug_frame has entries for, once for each entry."""
    return [symbol.name for table in cubin.sections if table.name == ".rela.debug_frame"
            for _, _, index, _ in struct.iter_unpack("<QIIq", table.data)
            if (symbol := cubin.symbol(table, index)).info >> 4 == STB_WEAK]


def differs_by_a_replaced_copy(reference: Any, ours: Any) -> bool:
    """From sm_100, nvlink can describe a weak function a second time, with the entries of a copy that it replaced.
    docs/cuda.md says why gpuld does not. It must still describe each function, and once."""
    theirs = described_functions(reference)
    return len(set(theirs)) < len(theirs) and sorted(set(theirs)) == sorted(described_functions(ours))


def kernels_with_other_barriers(reference: Any, ours: Any) -> list[str]:
    """From sm_100, in a link with -g or with any code for debugging, nvlink chooses the memory barriers before each
    kernel's exits anew. That takes code generation, so gpuld keeps the compiler's (docs/cuda.md)."""

    def barriers(cubin: Any) -> dict[str, int]:
        code = {section.name: section.data for section in cubin.sections if section.name.startswith(".text.")}
        kernels = [section.name.removeprefix(".nv.constant0.") for section in cubin.sections
                   if section.name.startswith(".nv.constant0.")]
        return {kernel: sum(word & 0xFFF in BARRIERS for word, in struct.iter_unpack("<H14x", code[f".text.{kernel}"]))
                for kernel in kernels}

    theirs = barriers(reference)
    return [kernel for kernel, count in barriers(ours).items() if theirs.get(kernel, count) != count]


def without_barriers(lines: list[str], kernels: list[str]) -> list[str]:
    """Leaves out those kernels' code, size and exits, and the debug sections that hold offsets into their code."""
    starts = tuple(start for kernel in kernels for start in (
        f"section .text.{kernel}:", f"section .nv.capmerc.text.{kernel}:", f"section .rela.text.{kernel}: relocation",
        f"section .nv.info.{kernel}: attribute 0x1c ", f"symbol {kernel}: section, value, size"))
    return [line for line in lines if not (line.startswith(starts) or kernels and CODE_OFFSETS.match(line))]


def differences(reference: Path, ours: Path, arch: str, has_debug: bool = False) -> list[str]:
    """How `ours` (B) differs from `reference` (A) in meaning, or else in the order of sections and symbols.
    `has_debug` says that the link had -g, or that an input was compiled for debugging."""
    options = argparse.Namespace(no_mercury=False, no_scoreboards=is_regenerated(arch),
                                 no_new_workaround=is_regenerated(arch))
    lines = list(cubin_diff.differences(*(cubin_diff.describe(path, options) for path in (reference, ours))))
    # What is missing comes first and debug sections last, since those mostly follow from the rest.
    lines.sort(key=lambda line: (": only in " not in line, "debug_" in line))
    cubins = [cubin_diff.Cubin(path, options) for path in (reference, ours)]
    if is_regenerated(arch) and differs_by_a_replaced_copy(*cubins):
        lines = [line for line in lines if not CODE_DESCRIPTIONS.match(line)]
    if is_regenerated(arch) and has_debug:
        lines = without_barriers(lines, kernels_with_other_barriers(*cubins))
    return lines or order_differences(*cubins)
