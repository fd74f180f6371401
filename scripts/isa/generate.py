#!/usr/bin/env python3
"""Write the operand tables of the AMDGPU decoder by probing llvm-mc.

    scripts/isa/generate.py > formats/src/amdgpu/isa/tables.rs

For every opcode and variant, a known number is put into one field at a time. The register that
then appears in the disassembly tells the field's register file, scale and size.
"""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from disassembler import PAD_WORD, Instruction, disassemble
from layouts import Field, Format, Image, Layout, Split, Variants, formats

# Each family's generation, and processors that together have all of its instructions.
FAMILIES = {
    "Gfx8": (8, ["gfx803"]),
    "Gfx9": (9, ["gfx906", "gfx900"]),
    "Gfx908": (9, ["gfx908"]),
    "Gfx90a": (9, ["gfx90a"]),
    "Gfx942": (9, ["gfx942"]),
    "Gfx950": (9, ["gfx950"]),
    "Gfx101": (10, ["gfx1012"]),
    "Gfx103": (10, ["gfx1030"]),
    "Gfx11": (11, ["gfx1151"]),
    "Gfx12": (12, ["gfx1201"]),
    "Gfx125": (12, ["gfx1251"]),
}

# The instructions whose meaning matters to the analysis; the first match counts.
OPS = {
    r"s_get_?pc_[bi]64": "GetPc",
    r"s_set_?pc_[bi]64": "SetPc",
    r"s_swap_?pc_[bi]64": "SwapPc",
    r"s_add_pc_i64": "AddPc",
    r"s_call_[bi]64": "Call",
    r"s_branch": "Branch",
    r"s_cbranch_(scc|vcc|exec|cdbg).*|s_subvector_loop.*": "BranchIf",
    r"s_endpgm.*|s_code_end": "End",
    r"s_add(_co)?_[iu]32|v_add(_nc|_co)?_u32|[sv]_or_b32|v_add3_u32": "Add",
    r"s_addk(_co)?_i32": "AddShort",
    r"s_add_nc_u64": "AddPair",
    r"s_mov_b64|[sv]_mov_b32|v_readfirstlane_b32": "Move",
    r"s_movk_i32": "MoveShort",
    r"[sv]_and_b32": "And",
    r"s_lshr_b32|v_lshrrev_b32": "ShiftRight",
    r"v_lshlrev_b32": "ShiftLeft",
    r"v_lshl_(add_u|or_b)32": "ShiftAdd",
    r"s_load_(dwordx2|b64)": "LoadPair",
    r"v_writelane_b32": "WriteLane",
    r"v_readlane_b32": "ReadLane",
    r"buffer_(load|store)_.*": "Buffer",
    r"scratch_(load|store)_.*": "Scratch",
    r"flat_(load|store)_.*": "Flat",
    r"ds_(?!swizzle|b?permute|nop).*": "Lds",
    r"s_set_gpr_idx_on": "IndexOn",
    r"s_set_gpr_idx_off": "IndexOff",
    r"s_set_vgpr_msb": "SetBank",
    r"s_set_gpr_idx_mode": "IndexMode",
    r"[sv]_movrels_.*": "ReadIndexed",
    r"[sv]_movrel.*|v_swaprel.*": "Bounded",
}
# Control flow that the analysis cannot follow, and transfers whose size is not in the text.
UNREADABLE = re.compile(r"s_cbranch_(._fork|join)|s_rfe|scratch_\w+_block")
# Instructions whose first operand is, or may be, read.
READS_FIRST = re.compile(
    r"store|write|atomic|cmov|cmp(?!.*_e64)|bitset|addk|mulk|set|swap|movrel|ma[ck]_|ds_|dual|probe"
    r"|prefetch|discard|lds|dot|permlane|sdwa|dpp|d16|subvector"
)
IMPLICIT_VCC = re.compile(r"vcc|div_fmas|dual_cndmask")
LARGEST_TUPLE = 32
MARK = 16
HIGH_MARK = 128 + MARK  # bit 7 selects the high half in a 16-bit operand


@dataclass(frozen=True)
class Operand:
    field: Field
    kind: str
    scale: int
    count: int
    half: bool = False
    written: bool = False
    position: int = 0  # in the assembly text


@dataclass(frozen=True)
class Form:
    op: str
    length: int
    vcc: bool
    operands: tuple[Operand, ...]


@dataclass(frozen=True)
class Test:
    field: Field
    low: int
    high: int
    inside: Node
    outside: Node


@dataclass(frozen=True)
class ByWave:
    wave32: Node
    wave64: Node


Node = Form | Test | ByWave | None


def layouts_of(variants: Variants) -> Iterator[Layout]:
    if isinstance(variants, Split):
        yield from layouts_of(variants.inside)
        yield from layouts_of(variants.outside)
    elif isinstance(variants, Layout):
        yield variants


def word_count(layout: Layout) -> int:
    return max([32, layout.bits.bit_length(), *(sum(f) for f in layout.fields)]) + 31 >> 5


def starting_points(layout: Layout) -> list[int]:
    """Bits with which the instruction may be valid. Some sources must be VGPRs, unused ones 0."""
    sources = [256 << bit for bit, width in layout.fields if width == 9]
    used = range(len(sources), -1, -1)
    return [layout.bits | fill | sum(sources[:n]) for fill in layout.fills for n in used]


def marked(bits: int, field: Field) -> list[int]:
    """`bits` with each telling value in `field`; the low bit of a plain field is left alone."""
    first, width = field
    marks = {9: [256 + HIGH_MARK, MARK], 8: [HIGH_MARK, MARK]}.get(width, [MARK])
    cleared = bits & ~((1 << width) - 2 << first)
    return [cleared | mark << first for mark in marks]


def find_operand(field: Field, answers: list[Instruction | None], alu: bool) -> Operand | None:
    for answer in filter(None, answers):
        for register in answer.registers():
            if register.first < MARK:
                continue
            scale = 1 if register.first >= HIGH_MARK else register.first // MARK
            count = register.count + (register.first & 1 if scale == 2 else 0)
            kind = {"v": "Vector", "a": "Accumulator", "s": "Scalar"}[register.file]
            if field[1] == 9:
                kind = "AccumulatorSource" if register.file == "a" else "Source"
            elif kind == "Scalar" and field[1] == 8 and alu:
                kind = "Source"
            first_is_read = READS_FIRST.search(answer.mnemonic.replace("accvgpr_write", ""))
            is_carry = field == (8, 7)
            is_first = register.position == 0 and "Source" not in kind
            written = is_carry or (is_first and not first_is_read)
            return Operand(field, kind, scale, count, register.high_half, written, register.position)
    return None


def make_form(plain: Instruction, operands: list[Operand]) -> Form | None:
    if UNREADABLE.match(plain.mnemonic):
        return None
    mnemonic = re.sub(r"_e(32|64)$", "", plain.mnemonic)
    op = next((op for pattern, op in OPS.items() if re.fullmatch(pattern, mnemonic)), "Other")
    if "::" in plain.text and plain.length == 8:
        op = "Dual"
    if f"{PAD_WORD:#x}" in plain.text:
        op = "WithLiteral"
    if op in ("Other", "Dual", "Lds", "WithLiteral"):
        operands.sort(key=lambda operand: operand.field)
    else:
        # As in the text, but with the data of a memory access always first.
        data = 1 if re.match("(flat|scratch)_store", mnemonic) else 0
        operands.sort(key=lambda operand: (operand.position != data, operand.position))
    operands = [replace(operand, position=0) for operand in operands]
    if op in ("Bounded", "ReadIndexed"):
        operands = [replace(operand, count=LARGEST_TUPLE) for operand in operands]
    vcc = bool(IMPLICIT_VCC.search(plain.text))
    return Form(op, plain.length, vcc, tuple(operands))


def probe(cpu: str, lanes: int, layout: Layout, heads: list[int]) -> dict[int, Form | None]:
    """The form of each opcode that is valid in this layout, by its first word's fixed bits."""
    words = word_count(layout)
    valid: dict[int, tuple[int, Instruction]] = {}
    for start in starting_points(layout):
        left = [head for head in heads if head not in valid]
        for head, plain in zip(left, disassemble(cpu, lanes, words, [h | start for h in left]), strict=True):
            if plain:
                valid[head] = (head | start, plain)
    questions = [q for bits, _ in valid.values() for f in layout.fields for q in marked(bits, f)]
    answers = iter(disassemble(cpu, lanes, words, questions))
    forms = {}
    for head, (bits, plain) in valid.items():
        alu = head >> 30 == 0b10
        operands = [
            find_operand(field, [next(answers) for _ in marked(bits, field)], alu)
            for field in layout.fields
        ]
        forms[head] = make_form(plain, [operand for operand in operands if operand])
    return forms


def decide(variants: Variants, head: int, forms: dict[Layout, dict[int, Form | None]]) -> Node:
    """The tests that one opcode needs, without those that make no difference to it."""
    if isinstance(variants, Layout):
        return forms[variants].get(head)
    if isinstance(variants, Image):
        operands = tuple(Operand(*operand) for operand in variants.operands)
        return Form("Bounded", variants.length, False, operands)
    inside, outside = (decide(v, head, forms) for v in (variants.inside, variants.outside))
    if inside == outside or (variants.optional and None in (inside, outside)):
        return inside or outside
    return Test(variants.field, variants.low, variants.high, inside, outside)


def opcodes(family: str, format_: Format, earlier: list[Format]) -> list[Node]:
    generation, cpus = FAMILIES[family]
    prefix = int(format_.prefix, 2) << 32 - len(format_.prefix)
    heads = [prefix | opcode << format_.opcode[0] for opcode in range(1 << format_.opcode[1])]
    own = [h for h in heads if not any(f"{h:032b}".startswith(e.prefix) for e in earlier)]
    # Only vector arithmetic has operands whose size follows the wave's.
    by_wave = format_.prefix.startswith(("0", "110101", "110011")) and family != "Gfx125"
    trees = []
    for lanes in [64] if generation < 10 else [32, 64] if by_wave else [32]:
        forms: dict[Layout, dict[int, Form | None]] = {}
        for layout in dict.fromkeys(layouts_of(format_.variants)):
            forms[layout] = {}
            for cpu in cpus:
                forms[layout] |= probe(cpu, lanes, layout, [h for h in own if h not in forms[layout]])
        trees.append([decide(format_.variants, head, forms) for head in heads])
    return [a if a == b else ByWave(a, b) for a, b in zip(trees[0], trees[-1], strict=True)]


class Tables:
    """Numbers each distinct operand, node and opcode table once."""

    def __init__(self) -> None:
        self.operands: dict[str, int] = {}
        self.nodes: dict[str, int] = {"Unknown": 0}
        self.runs: dict[str, int] = {}

    def operand(self, operand: Operand) -> str:
        (bit, width), shift = operand.field, operand.scale.bit_length() - 1
        text = f"Operand::new({bit}, {width}, {operand.kind}, {shift}, {operand.count})"
        text += ".half()" * operand.half + ".written()" * operand.written
        return f"O{self.operands.setdefault(text, len(self.operands))}"

    def node(self, node: Node) -> int:
        if node is None:
            return 0
        if isinstance(node, Form):
            operands = ",".join(map(self.operand, node.operands))
            text = f"{'vcc' if node.vcc else 'form'}({node.op},{node.length},&[{operands}])"
        elif isinstance(node, Test):
            children = f"{self.node(node.inside)},{self.node(node.outside)}"
            text = f"test({node.field[0]},{node.field[1]},{node.low},{node.high},{children})"
        else:
            text = f"ByWave({self.node(node.wave32)},{self.node(node.wave64)})"
        return self.nodes.setdefault(text, len(self.nodes))

    def format(self, format_: Format, nodes: list[Node]) -> str:
        groups = itertools.groupby(map(self.node, nodes))
        runs = wrapped([f"({len(list(group))},{node})" for node, group in groups])
        table = self.runs.setdefault(runs, len(self.runs))
        first, width = format_.opcode
        return f"Format(0b{format_.prefix},{len(format_.prefix)},{first},{width},R{table})"


def wrapped(items: list[str]) -> str:
    lines = [""]
    for item in items:
        if len(lines[-1]) + len(item) > 195:
            lines.append("")
        lines[-1] += item + ","
    return "".join(f"\n    {line}" for line in lines) + "\n"


def main() -> None:
    tables = Tables()
    families = []
    for family, (generation, _) in FAMILIES.items():
        print(family, file=sys.stderr)
        all_ = formats(generation, family)
        rows = [tables.format(f, opcodes(family, f, all_[:at])) for at, f in enumerate(all_)]
        families.append(f"    (Family::{family}, &[{wrapped(rows)}    ]),")
    print("//! @generated by scripts/isa/generate.py from the answers of llvm-mc. Do not edit.\n")
    print("use super::encoding::{Format, Kind::*, Node, Node::*, Op::*, Operand, form, test, vcc};")
    print("use crate::amdgpu::hardware::Family;\n")
    print("pub static FAMILIES: &[(Family, &[Format])] = &[", *families, "];\n", sep="\n")
    for text, number in tables.operands.items():
        print(f"const O{number}: Operand = {text};")
    print(f"\npub static NODES: &[Node] = &[{wrapped(list(tables.nodes))}];\n")
    for text, number in tables.runs.items():
        print(f"const R{number}: &[(u16, u16)] = &[{text}];")


if __name__ == "__main__":
    main()
