#!/usr/bin/env python3
"""Check the AMDGPU decoder against llvm-mc on random encodings, which compilers may never write.

    scripts/isa/random_encodings.py [--count N] [PROCESSOR ...]

Each valid encoding becomes a function of one instruction. The decoder has to find the same length
and no fewer registers, or else say that it cannot read the instruction.
"""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
from pathlib import Path

import check
from disassembler import PAD_WORD, Instruction, disassemble, tool
from generate import FAMILIES
from layouts import formats

WORDS = 5
# It is no instruction, so the decoder stumbles over a literal that it fails to take.
LITERAL = 0xFFFFFFFF
FAMILY_OF = {cpu: family for family, (_, cpus) in FAMILIES.items() for cpu in cpus}


def encodings(family: str, count: int) -> list[int]:
    """Few bits are set outside the opcode, since most formats have bits that must be zero."""
    source, result = random.Random(family), []
    for format_ in source.choices(formats(FAMILIES[family][0], family), k=count):
        bits = source.getrandbits(32 * WORDS)
        for _ in range(source.randrange(3)):
            bits &= source.getrandbits(32 * WORDS)
        bits ^= source.getrandbits(format_.opcode[1]) << format_.opcode[0]
        bits |= source.choice([0, 0, 0, 0xFF, 0xFA, 0xF9]) << source.choice([0, 32])
        spare = 32 - len(format_.prefix)
        result.append(bits & ~(0xFFFFFFFF >> spare << spare) | int(format_.prefix, 2) << spare)
    return result


def valid(cpu: str, lanes: int, candidates: list[int]) -> list[tuple[list[int], Instruction]]:
    """The words of each valid encoding: the fewest that llvm-mc takes as an instruction, and its literal."""
    found = []
    for length in range(1, WORDS + 1):
        cut = [bits & (1 << 32 * length) - 1 for bits in candidates]
        left = []
        for bits, answer in zip(candidates, disassemble(cpu, lanes, length, cut), strict=True):
            words = [bits >> 32 * index & 0xFFFFFFFF for index in range(length)]
            is_cut = length == 1 and bits >> 30 & 3 == 3
            if answer and not is_cut and (answer.length == 4 * length or f"{PAD_WORD:x}" in answer.text):
                found.append((words + [LITERAL] * (answer.length // 4 - length), answer))
            else:
                left.append(bits)
        candidates = left
    return found


def problems(cpu: str, lanes: int, count: int, folder: Path) -> tuple[int, list[str], list[str]]:
    """How many instructions were tried, those that are read too low, and those that are not read."""
    found = valid(cpu, lanes, encodings(FAMILY_OF[cpu], count))
    lines = (f".type f{n},@function\nf{n}: .long {str(words)[1:-1]}\n.size f{n},.-f{n}\n" for n, (words, _) in enumerate(found))
    (folder / "a.s").write_text("".join(lines))
    check.output(tool("llvm-mc"), "-triple=amdgcn-amd-amdhsa", f"-mcpu={cpu}", "-filetype=obj", folder / "a.s", "-o", folder / "a.o")
    low, unread = [], []
    for usage in check.decoded(folder / "a.o", lanes):
        words, instruction = found[int(usage.name[1:])]
        ours = {"v": usage.figures.vgprs, "a": usage.figures.agprs, "s": usage.figures.sgprs}
        # llvm-mc takes a reserved bit of memory instructions for the AGPR flag of later processors.
        has_agprs = cpu in ("gfx90a", "gfx942", "gfx950") or instruction.mnemonic.startswith("v_")
        most = {"v": 256, "a": 256 * has_agprs, "s": 102}
        text = f"{cpu}: {' '.join(f'{word:08x}' for word in words)}: {instruction.text}"
        if not usage.readable:
            unread.append(text)
        elif any(ours[it.file] < min(it.first + it.count, most[it.file]) for it in instruction.registers()):
            low.append(f"{text}: read as {usage.figures}")
    return len(found), low, unread


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("processors", metavar="PROCESSOR", nargs="*", default=list(FAMILY_OF))
    parser.add_argument("--count", type=int, default=20000, help="encodings for each processor and wave size")
    parser.add_argument("--verbose", action="store_true", help="list the instructions that are not read")
    args = parser.parse_args()

    check.build_reader()
    failed = False
    for cpu in args.processors:
        family = FAMILY_OF[cpu]
        for lanes in [64] if FAMILIES[family][0] < 10 else [32] if family == "Gfx125" else [32, 64]:
            with tempfile.TemporaryDirectory() as folder:
                tried, low, unread = problems(cpu, lanes, args.count, Path(folder))
            summary = f"{cpu}/{lanes}: {tried} instructions, {len(low)} too low, {len(unread)} not read"
            print(*low, *unread * args.verbose, summary, sep="\n", flush=True)
            failed |= bool(low) or len(unread) > tried // 20
    return failed


if __name__ == "__main__":
    sys.exit(main())
