"""Check that a cubin from --icf or --gc-sections does what the plain link of the same inputs does.

The two are walked side by side, from each function and each variable that the smaller one has kept, along the
relocations. Whatever is reached has to have the same bytes, but for the offsets that have moved.
"""

import math
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

from cubin_compare import cubin_diff

STT_OBJECT, STT_FUNC, STT_SECTION = 1, 2, 3
STO_KERNEL = 0x10
CALLS, ADDRESS_TAKEN = 0xFFFFFFFF, 0xFFFFFFFE
REGCOUNT, MIN_STACK_SIZE = 0x2F, 0x12


class Image:
    def __init__(self, path: Path) -> None:
        self.cubin = cubin = cubin_diff.Cubin(path, None)
        self.sections = {section.name: section for section in cubin.sections}
        self.symbols = self.sections[".symtab"].symbols
        # By section: offset, type, addend and symbol.
        self.relocations: dict[Any, list[tuple[int, int, int, Any]]] = defaultdict(list)
        for table in cubin.sections:
            if table.type in (cubin_diff.SHT_REL, 4, 0x70000082):
                layout = "<QII" if table.type == cubin_diff.SHT_REL else "<QIIq"
                self.relocations[cubin.sections[table.info]] += [
                    (offset, kind, sum(addend), cubin.sections[table.link].symbols[index])
                    for offset, kind, index, *addend in struct.iter_unpack(layout, table.data)]
        self.calls: dict[int, set[tuple[Any, Any]]] = defaultdict(set)
        part = CALLS
        for first, second in struct.iter_unpack("<II", self.sections[".nv.callgraph"].data):
            part = part if first else second
            self.calls[part] |= {(self.symbols[first], self.symbols[second] if part == CALLS else second)} if first else set()

    def named(self) -> dict[str, Any]:
        """The functions and the variables, except those whose name recurs."""
        groups = defaultdict(list)
        for symbol in self.symbols:
            if is_defined(symbol) and symbol.info & 15 in (STT_OBJECT, STT_FUNC):
                groups[symbol.name].append(symbol)
        return {name: symbol for name, (symbol, *others) in groups.items() if not others}

    def inside(self, symbol: Any) -> list[tuple[int, int, int, Any]]:
        size = symbol.section.size if symbol.info & 15 == STT_FUNC else symbol.size
        return sorted(((offset - symbol.value, kind, addend, target)
                       for offset, kind, addend, target in self.relocations[symbol.section]
                       if 0 <= offset - symbol.value < size), key=lambda relocation: relocation[:3])

    def needs(self) -> dict[tuple[str, int], int]:
        """Each kernel's registers and stack."""
        data, at = self.sections[".nv.info"].data, 0
        needs: dict[tuple[str, int], int] = {}
        while at < len(data):
            form, attribute, size = struct.unpack_from("<BBH", data, at)
            if attribute in (REGCOUNT, MIN_STACK_SIZE):
                index, value = struct.unpack_from("<II", data, at + 4)
                needs |= {(self.symbols[index].name, attribute): value} if self.symbols[index].other & STO_KERNEL else {}
            at += 4 + (size if form == cubin_diff.FORMAT_SIZED else 0)
        return needs

    def banks(self) -> dict[str, tuple[int, bytes]]:
        """What code has offsets into, besides bank 3."""
        return {name: (section.size, section.data) for name, section in self.sections.items()
                if name.startswith((".nv.constant2.", ".nv.shared."))}


def is_defined(symbol: Any) -> bool:
    return not isinstance(symbol.section, int)


def contents(symbol: Any) -> bytes:
    data: bytes = symbol.section.data
    return data if symbol.info & 15 == STT_FUNC else data[symbol.value:symbol.value + symbol.size]


def differs_by_moves(old: bytes, new: bytes, moves: set[int] | None) -> bool:
    """Whether each word that differs has one of `moves` added to a field. `None` allows any operand."""
    deltas = {b - a for (a,), (b,) in zip(*(struct.iter_unpack("<Q", code) for code in (old, new)), strict=True)} - {0}
    if moves is None:
        return all(delta % (1 << 18) == 0 for delta in deltas)
    return all(any(delta == move << shift for move in moves for shift in range(18, 41)) for delta in deltas)


def problems(plain_path: Path, reduced_path: Path, is_collected: bool, keeps_addresses: bool) -> list[str]:
    plain, reduced = Image(plain_path), Image(reduced_path)
    old, new = plain.named(), reduced.named()
    found = [f"{name} is missing" for name in old.keys() - new.keys()
             if not is_collected and (old[name].info & 15 == STT_OBJECT or old[name].other & STO_KERNEL)]
    constants = [name for name in new.keys() & old.keys() if new[name].section.name == ".nv.constant3"]
    sizes = [image.sections[".nv.constant3"].size if ".nv.constant3" in image.sections else -1 for image in (plain, reduced)]
    moves = {new[name].value - old[name].value for name in constants} | {sizes[1] - sizes[0], 2**32 + sizes[1] - sizes[0]}
    has_moved_banks = plain.banks() != reduced.banks()

    pending = [(old[name], new[name]) for name in new.keys() & old.keys()]
    pairs = set(pending)
    while pending:
        before, after = pending.pop()
        is_code = before.info & 15 == STT_FUNC
        ours, theirs = contents(after), contents(before)
        references = plain.inside(before), reduced.inside(after)
        if len(ours) != len(theirs) or not (
                differs_by_moves(theirs, ours, None if has_moved_banks else moves) if is_code else ours == theirs):
            found.append(f"{after.name} has other bytes than {before.name}")
        elif after.value % math.gcd(before.value, before.size, 4):
            found.append(f"{after.name} has lost its alignment")
        elif [it[:3] for it in references[0]] != [it[:3] for it in references[1]]:
            found.append(f"{after.name} has other relocations than {before.name}")
        else:
            for (*_, source), (*_, target) in zip(*references, strict=True):
                if is_defined(source) and is_defined(target) and source.info & 15 != STT_SECTION:
                    pending += {(source, target)} - pairs
                    pairs.add((source, target))
                elif source.name != target.name:
                    found.append(f"{after.name} refers to {target.name!r} in place of {source.name!r}")

    images, origins = defaultdict(set), defaultdict(set)
    taken = [{function for function, _ in image.calls[ADDRESS_TAKEN]} for image in (plain, reduced)]
    for before, after in pairs:
        images[before].add(after)
        if before.info & 15 != STT_FUNC or (keeps_addresses and before in taken[0]):
            origins[after].add(before)
        if before in taken[0] and after not in taken[1]:
            found.append(f"the call graph does not say that the address of {after.name} is taken")
    found += [f"{symbol.name} has become several" for symbol, others in images.items() if len(others) > 1]
    found += [f"{symbol.name} stands for several addresses" for symbol, others in origins.items() if len(others) > 1]
    for caller, callee in plain.calls[CALLS]:
        calls = {(new_caller, new_callee) for new_caller in images.get(caller, ()) for new_callee in images.get(callee, ())}
        found += [f"the call graph lacks {a.name} -> {b.name}" for a, b in calls - reduced.calls[CALLS]]
    needs = plain.needs()
    found += [f"{kernel} has {value} for attribute {attribute:#x}, not {needs[kernel, attribute]}"
              for (kernel, attribute), value in reduced.needs().items()
              if value > needs[kernel, attribute] or (value < needs[kernel, attribute] and not is_collected)]
    return found + table_problems(reduced)


def stale_offsets(listing_path: Path, reduced_path: Path) -> list[str]:
    """The instructions that have not followed their constant. The listing is a plain link with --preserve-relocs."""
    listing, reduced = Image(listing_path), Image(reduced_path)
    old, new, found = listing.named(), reduced.named(), []
    for table in listing.cubin.sections:
        name = table.name.removeprefix(".nv.resolvedrela.text.")
        if name == table.name or name not in old.keys() & new.keys():
            continue
        for offset, _, index, _ in struct.iter_unpack("<QIIq", table.data):
            constant: Any = listing.symbols[index]
            if constant.name in old and old[constant.name] is constant and constant.section.name == ".nv.constant3":
                before, after = (struct.unpack_from("<Q", contents(symbols[name]), offset)[0] for symbols in (old, new))
                move = new[constant.name].value - constant.value
                if not any(after - before == move << shift for shift in range(18, 41)):
                    found.append(f"{name}+{offset:#x} has a stale offset of {constant.name}")
    return found


def table_problems(image: Image) -> list[str]:
    """Relocations without a symbol, and pointers that the Mercury image has elsewhere than the machine code."""
    found = []
    for section in image.cubin.sections:
        entries = image.relocations.get(section, [])
        if section.flags & cubin_diff.SHF_ALLOC and any(not symbol.name for *_, symbol in entries):
            found.append(f"a relocation of {section.name} has no symbol")
        if section.name == ".nv.merc.nv.global.init":
            native = image.relocations[image.sections[".nv.global.init"]]
            if sorted((offset, it.name) for offset, _, _, it in entries) != sorted((offset, it.name) for offset, _, _, it in native):
                found.append("the two images have different pointers")
    return found
