"""Asks llvm-mc what many encodings mean, in one run."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "testsuite" / "tools"))
import references

PAD_WORD, PAD_TEXT = 0xBF800007, "s_nop 7"
END_WORD, END_TEXT = 0xBF800009, "s_nop 9"
PAD_WORDS = 2
REGISTER = re.compile(r"(?<![\w.])([vas])(?:(\d+)|\[(\d+):(\d+)\])(\.h)?(?!\w)")


@dataclass(frozen=True)
class Register:
    file: str  # v, a or s
    first: int
    count: int
    high_half: bool
    position: int  # among the operands


@dataclass(frozen=True)
class Instruction:
    text: str
    length: int

    @property
    def mnemonic(self) -> str:
        return self.text.split()[0]

    def registers(self) -> list[Register]:
        found = []
        for match in REGISTER.finditer(self.text):
            first = int(match[2] or match[3])
            count = int(match[4]) - first + 1 if match[4] else 1
            position = self.text.count(",", 0, match.start())
            found.append(Register(match[1], first, count, bool(match[5]), position))
        return found


def tool(name: str) -> str:
    """An older LLVM, such as may be first on PATH, lacks the newer processors."""
    folder = os.environ.get("LLVM_BIN") or references.LLVM / "bin"
    return shutil.which(name, path=folder) or sys.exit(f"{name} is not in {folder}; set LLVM_BIN")


def block(value: int, words: int) -> str:
    """llvm-mc gives up on the rest of a bracketed block at the first word that it cannot read."""
    return "[0x" + value.to_bytes(4 * words, "little").hex(" ").replace(" ", " 0x") + "]\n"


def disassemble(cpu: str, lanes: int, words: int, encodings: list[int]) -> list[Instruction | None]:
    """Each encoding is `words` long, and is followed by padding from which it may take a literal."""
    padding = sum(PAD_WORD << 32 * (words + index) for index in range(PAD_WORDS))
    end = block(END_WORD, 1)
    text = "".join(block(bits | padding, words + PAD_WORDS) + end for bits in encodings)
    features = f"+wavefrontsize{lanes}" + (",+real-true16" if re.match("gfx1[12]", cpu) else "")
    command = [tool("llvm-mc"), "-triple=amdgcn-amd-amdhsa", f"-mcpu={cpu}", f"-mattr={features}"]
    output = subprocess.run(
        [*command, "-disassemble"],
        input=text,
        env={"LLVM_DISABLE_SYMBOLIZATION": "1", "LLVM_DISABLE_CRASH_REPORT": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        check=False,
    )
    answers = re.split(rf"^\t{END_TEXT}\b.*\n", output.stdout, flags=re.MULTILINE)[:-1]
    if len(answers) == len(encodings):
        return [parse(answer, words) for answer in answers]
    # The disassembler crashes on a few invalid encodings.
    if len(encodings) == 1:
        return [None]
    half = len(encodings) // 2
    parts = (encodings[:half], encodings[half:])
    return [answer for part in parts for answer in disassemble(cpu, lanes, words, part)]


def parse(answer: str, words: int) -> Instruction | None:
    lines = [line.strip() for line in answer.splitlines()]
    lines = [line for line in lines if line and not line.startswith((".", ";"))]
    if not lines or any(not line.startswith(PAD_TEXT) for line in lines[1:]):
        return None
    text = re.sub(r"/\*.*?\*/", "", lines[0]).split(";")[0]
    if text.startswith("image"):
        text = re.sub(r"(?<!,) a16\b(?!,)", "", text)  # a modifier, not an AGPR
    return Instruction(text, 4 * (words + PAD_WORDS - len(lines[1:])))
