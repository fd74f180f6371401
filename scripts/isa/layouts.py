"""Where the fields of each AMDGPU instruction format lie.

This says only where an opcode or a register number may stand, and which bits may change
their meaning. What each opcode does with those fields is asked of llvm-mc.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

Field = tuple[int, int]  # first bit, width


@dataclass(frozen=True)
class Layout:
    """Candidate register fields, and the bits that select this variant of a format."""

    fields: tuple[Field, ...]
    bits: int = 0
    # Further bits to try if the instruction is refused without them.
    fills: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Image:
    """An image instruction. Its operands' sizes depend on too much, so they are bounded."""

    length: int
    operands: tuple[tuple[Field, str, int, int], ...]  # field, kind, scale, most registers


@dataclass(frozen=True)
class Split:
    """Two variants, told apart by whether `field` lies in `low..=high`."""

    field: Field
    low: int
    high: int
    inside: Variants
    outside: Variants
    # Whether an opcode that has only one of the two may ignore the field.
    optional: bool = False


Variants = Layout | Image | Split


@dataclass(frozen=True)
class Format:
    prefix: str  # the leading bits of the first word
    opcode: Field
    variants: Variants


def fixed(variants: Variants, field: Field, value: int) -> Variants:
    """`variants` with `value` in `field`, which then holds no register."""
    if isinstance(variants, Split):
        inside, outside = (fixed(v, field, value) for v in (variants.inside, variants.outside))
        return replace(variants, inside=inside, outside=outside)
    if isinstance(variants, Image):
        return variants
    fields = tuple(other for other in variants.fields if other != field)
    return replace(variants, fields=fields, bits=variants.bits | value << field[0])


def flags(variants: Variants, *bits: int) -> Variants:
    for bit in bits:
        variants = Split((bit, 1), 1, 1, fixed(variants, (bit, 1), 1), variants, optional=True)
    return variants


def values(variants: Variants, field: Field, *special: int) -> Variants:
    result = variants
    for value in special:
        result = Split(field, value, value, fixed(variants, field, value), result, optional=True)
    return result


def extended(plain: Layout, source: Field, extensions: dict[int, Variants]) -> Variants:
    """Some values of the first source announce one more word, for DPP or SDWA."""
    if not extensions:
        return plain
    result: Variants = plain
    for value, variants in extensions.items():
        result = Split(source, value, value, fixed(variants, source, value), result)
    # One test passes over all of them for the common instruction.
    return Split(source, min(extensions), max(extensions), result, plain)


def dpp_values(generation: int) -> tuple[int, ...]:
    return (0xFA, 0xE9, 0xEA) if generation >= 10 else (0xFA,)


def short_vector(generation: int, fields: tuple[Field, ...], compare: bool = False) -> Variants:
    """VOP1, VOP2 and VOPC."""
    moved = Layout((*fields, (32, 8)))
    extensions: dict[int, Variants] = dict.fromkeys(dpp_values(generation), moved)
    if generation == 8:
        extensions[0xF9] = moved
    elif generation <= 10 and compare:
        extensions[0xF9] = flags(Layout((*moved.fields, (40, 7))), 47, 55, 63)
    elif generation <= 10:
        extensions[0xF9] = flags(moved, 55, 63)
    return extended(Layout((*fields, (0, 9))), (0, 9), extensions)


def long_vector(generation: int, fields: tuple[Field, ...], fills: tuple[int, ...]) -> Variants:
    """VOP3 and VOP3P."""
    plain = Layout((*fields, (32, 9), (41, 9), (50, 9)), fills=fills)
    moved = replace(plain, fields=(*plain.fields, (64, 8)))
    dpp = dpp_values(generation) if generation >= 11 else ()
    return extended(plain, (32, 9), dict.fromkeys(dpp, moved))


def alu(generation: int, family: str) -> list[Format]:
    destination, second = (17, 8), (9, 8)
    compare_to_exec = (0, 0x7E)
    select_high = (0, 1 << 14, 1 << 14 | 1 << 60, 1 << 14 | 3 << 59)
    packed = long_vector(generation, ((0, 8),), select_high)
    if family in ("Gfx908", "Gfx90a", "Gfx942", "Gfx950"):
        packed = flags(packed, 15, 59, 60)  # which matrix operands are AGPRs
    long = long_vector(generation, ((0, 8), (8, 7)), compare_to_exec)
    return [
        Format("101111101", (8, 8), Layout(((16, 7), (0, 8)))),
        Format("101111110", (16, 7), Layout(((0, 8), (8, 8)))),
        Format("101111111", (16, 7), Layout(())),
        Format("1011", (23, 5), Layout(((16, 7),))),
        Format("10", (23, 7), Layout(((16, 7), (0, 8), (8, 8)))),
        Format("0111111", (9, 8), short_vector(generation, (destination,))),
        Format("0111110", (17, 8), short_vector(generation, (second,), compare=True)),
        Format("0", (25, 6), short_vector(generation, (destination, second))),
        Format("110100111" if generation <= 9 else "11001100", (16, 7 + (generation > 9)), packed),
        Format("110100" if generation <= 9 else "110101", (16, 10), long),
    ]


def dual(family: str) -> list[Format]:
    """VOPD, two instructions in one. The second destination's low bit is implied by the first's."""
    pair = Layout(((0, 9), (9, 8), (32, 9), (41, 8), (56, 8), (49, 7)))
    formats = [Format("110010", (17, 9), Split((56, 1), 1, 1, fixed(pair, (56, 1), 1), pair))]
    if family == "Gfx125":
        fields = ((0, 9), (32, 9), *((bit, 8) for bit in range(48, 96, 8)))
        formats.append(Format("11001111", (12, 12), Layout(fields)))
    return formats


def image(generation: int, unified: bool) -> Variants:
    """MIMG. From gfx10 more words may follow, each with four more address registers."""
    sampler = (58, 5) if generation == 11 else (53, 5)
    common = (((40, 8), "Vector", 1, 5), ((48, 5), "Scalar", 4, 8), (sampler, "Scalar", 4, 4))
    result: Variants = Image(8, (*common, ((32, 8), "Vector", 1, 16)))
    if unified:
        to_agprs = Image(8, (((40, 8), "Accumulator", 1, 5), *common[1:], ((32, 8), "Vector", 1, 16)))
        result = Split((16, 1), 1, 1, to_agprs, result)
    for words in range(1, {10: 4, 11: 2}.get(generation, 1)):
        bits = (32, *range(64, 64 + 32 * words, 8))
        most = 1 if generation == 10 else 12
        spread = Image(8 + 4 * words, (*common, *(((bit, 8), "Vector", 1, most) for bit in bits)))
        result = Split((1, 2) if generation == 10 else (0, 1), words, words, spread, result)
    return result


def memory_before_gfx12(generation: int, family: str) -> list[Format]:
    unified = family in ("Gfx90a", "Gfx942", "Gfx950")
    scalar = Layout(((0, 6), (6, 7), (57, 7)))
    local = Layout(((32, 8), (40, 8), (48, 8), (56, 8)), fills=(0, 1 << 16, 1 << 17))
    flat = Layout(((32, 8), (40, 8), (48, 7), (56, 8)))
    buffer = Layout(((32, 8), (40, 8), (48, 5), (56, 8)))
    if generation <= 9:
        by_register = Layout((*scalar.fields, (32, 7)))
        first = Format("110000", (18, 8), flags(by_register, 14, 17))
    else:
        first = Format("111101", (18, 8), scalar)
    if generation <= 10:
        no_base = (0x7F,) if generation <= 9 else (0x7F, 0x7D)
        flat_flags = (13, 16, 55) if unified else (13, 16)
        flats = values(values(flags(flat, *flat_flags), (48, 7), *no_base), (14, 2), 1, 2)
        buffers, typed = flags(buffer, 12, 13, 16, 55), flags(buffer, 12, 13, 55)
    else:
        flats = values(values(flags(flat, 14, 55), (48, 7), 0x7C), (16, 2), 1, 2)
        buffers = typed = flags(buffer, 53, 54, 55)
    return [
        first,
        Format("110110", (17 + (generation > 9), 8), flags(local, 25) if unified else local),
        Format("110111", (18, 7), flats),
        Format("111000", (18, 7 + (generation > 9)), buffers),
        Format("111010", *(((16, 3), flags(typed, 53)) if generation == 10 else ((15, 4), typed))),
        Format("111100", (0, 0), image(generation, unified)),
    ]


def memory_from_gfx12(family: str) -> list[Format]:
    flat = flags(Layout(((0, 7), (32, 8), (55, 8), (64, 8))), 49, 52)
    buffer = Layout(((0, 7), (32, 8), (41, 7), (64, 8)), fills=(1 << 55,))
    formats = [
        Format("111101", (13, 6), Layout(((0, 6), (6, 7), (57, 7)))),
        Format("110110", (18, 8), Layout(((32, 8), (40, 8), (48, 8), (56, 8)))),
        Format("111011", (14, 8), values(values(flat, (0, 7), 0x7C), (24, 2), 1, 2)),
        Format("110001", (14, 8), flags(buffer, 22, 62, 63)),
    ]
    if family == "Gfx12":
        addresses = tuple(((bit, 8), "Vector", 1, 12) for bit in range(64, 96, 8))
        common = (((32, 8), "Vector", 1, 10), ((41, 7), "Scalar", 1, 8), *addresses)
        formats.append(Format("110100", (0, 0), Image(12, (*common, ((56, 8), "Vector", 1, 12)))))
        formats.append(Format("111001", (0, 0), Image(12, (*common, ((55, 7), "Scalar", 1, 4)))))
    return formats


def formats(generation: int, family: str) -> list[Format]:
    """A family's formats; the first whose prefix matches counts. Those for graphics are left out."""
    result = alu(generation, family)
    if generation >= 11:
        result += dual(family)
    if generation >= 12:
        return result + memory_from_gfx12(family)
    return result + memory_before_gfx12(generation, family)
