"""Loads a code object as ROCr does."""

import re
import struct
import subprocess
from pathlib import Path
from typing import Any

from .machine import IMAGE, M64, Fault, Unsupported


def unpack(data: bytes, at: int) -> tuple[Any, int]:
    """Reads one MessagePack value; returns it and the next offset."""

    def number(size: int) -> tuple[int, int]:
        return int.from_bytes(data[at : at + size], "big"), at + size

    tag, at = data[at], at + 1
    if tag < 0x80 or tag in (0xC2, 0xC3):
        return (tag if tag < 0x80 else tag == 0xC3), at
    if 0xCC <= tag <= 0xCF:
        return number(1 << tag - 0xCC)
    if tag < 0xC0:
        kind, count = ("str", tag & 31) if tag >= 0xA0 else ("list" if tag >= 0x90 else "map", tag & 15)
    elif 0xD9 <= tag <= 0xDB:
        kind, (count, at) = "str", number(1 << tag - 0xD9)
    elif 0xDC <= tag <= 0xDF:
        kind, (count, at) = "list" if tag < 0xDE else "map", number(2 << tag % 2)
    else:
        raise Unsupported(f"MessagePack tag {tag:#x}")
    if kind == "str":
        return data[at : at + count].decode(), at + count
    items = []
    for _ in range(count * (2 if kind == "map" else 1)):
        item, at = unpack(data, at)
        items.append(item)
    return (dict(zip(items[::2], items[1::2], strict=True)) if kind == "map" else items), at


def body(file: bytes, section: tuple[int, ...]) -> bytes:
    return file[section[4] : section[4] + section[5]]


class Image:
    """A code object in memory, placed and relocated by the rules of the ROCr loader."""

    def __init__(self, path: Path, llvm: Path) -> None:
        file = path.read_bytes()
        if file[:4] != b"\x7fELF" or file[18] != 224:
            raise Fault("load: not an AMDGPU code object")
        phoff, shoff, self.flags, _, _, phnum, _, shnum = struct.unpack_from("<QQI5H", file, 32)
        segments = list(struct.iter_unpack("<II6Q", file[phoff : phoff + 56 * phnum]))
        sections = list(struct.iter_unpack("<II4QIIQQ", file[shoff : shoff + 64 * shnum]))
        loads = [s for s in segments if s[0] == 1]
        if not loads:
            raise Fault("load: no PT_LOAD")
        first = loads[0][3]
        self.bias, self.bytes = IMAGE - first, bytearray(loads[-1][3] + loads[-1][6])
        for _, _, offset, address, _, size, _, _ in loads:
            if not 0 <= address - first <= len(self.bytes) - size:
                raise Fault("load: PT_LOADs out of order")
            self.bytes[address - first : address - first + size] = file[offset : offset + size]

        self.relocate(file, sections, first)
        self.read_metadata(file, sections)
        self.disassemble(path, llvm)

    def relocate(self, file: bytes, sections: list[Any], first: int) -> None:
        def symbols(section: tuple[int, ...]) -> list[tuple[str, int, int, int]]:
            names = body(file, sections[section[6]])
            return [
                (names[n : names.index(0, n)].decode(), info, index, value)
                for n, info, _, index, value, _ in struct.iter_unpack("<IBBHQQ", body(file, section))
            ]

        self.objects = {
            name: value + self.bias
            for s in sections
            if s[1] == 2
            for name, info, index, value in symbols(s)
            if info & 15 == 1 and info >> 4 and index
        }
        for section in (s for s in sections if s[1] == 4 and s[7] == 0):
            table = symbols(sections[section[6]])
            for place, kind, symbol, addend in struct.iter_unpack("<QIIq", body(file, section)):
                name, info, index, value = table[symbol]
                if kind == 13:
                    value = self.bias - first  # ROCr subtracts the first address twice
                elif kind != 3:
                    raise Unsupported(f"dynamic relocation of type {kind}")
                elif info & 15 == 0 or not index:
                    raise Fault(f"load: {name} is undefined or has no type")
                else:
                    value += self.bias
                struct.pack_into("<Q", self.bytes, place - first, value + addend & M64)

    def read_metadata(self, file: bytes, sections: list[Any]) -> None:
        self.kernels: dict[str, Any] = {}
        for notes in (body(file, s) for s in sections if s[1] == 7):
            while notes:
                namesize, size, kind = struct.unpack_from("<III", notes)
                start = 12 + (namesize + 3 & ~3)
                if kind == 32:
                    metadata = unpack(notes, start)[0]
                    self.processor = re.findall(r"gfx[\w-]+", metadata["amdhsa.target"])[0]
                    self.kernels |= {k[".name"]: k for k in metadata["amdhsa.kernels"]}
                notes = notes[start + (size + 3 & ~3) :]
        if not self.kernels:
            raise Fault("load: the metadata lists no kernel")
        for kernel in self.kernels.values():
            if kernel[".symbol"] not in self.objects:
                raise Fault(f"load: no symbol {kernel['.symbol']} in .symtab")

    def disassemble(self, path: Path, llvm: Path) -> None:
        self.generation = int(re.findall(r"gfx(1\d|\d)", self.processor)[0])
        if self.generation < 9:
            raise Unsupported(self.processor)
        halves = ["--mattr=+real-true16"] * (self.generation >= 11)  # else v1.h is shown as v129
        listing = subprocess.run(
            [llvm / "llvm-objdump", "-dz", *halves, path], capture_output=True, text=True, check=True
        ).stdout
        self.code, function = {}, "?"
        for line in listing.splitlines():
            if m := re.match(r"[0-9a-f]+ <(.*)>:", line):
                function = m[1]
            elif m := re.match(r"\s+(.*?)\s*// ([0-9A-F]+):((?: [0-9A-F]{8})+)", line):
                encoding = b"".join(bytes.fromhex(word)[::-1] for word in m[3].split())
                self.code[int(m[2], 16) + self.bias] = m[1], encoding, function
