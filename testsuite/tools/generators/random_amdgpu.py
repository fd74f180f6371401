"""Random AMDGPU assembly and link options, for random-links.

Most of what comes out is meant to link. Each line stands alone as far as it can, so that a
difference can be reduced by deleting lines.
"""

from dataclasses import dataclass
from random import Random

OBJECTS = ["a", "b", "c", "d"]
# Name, flags and type. `#` stands for a digit.
SECTIONS = [
    *[(name, "ax", "progbits") for name in (".text", ".text", ".text.f#", ".text.f#", ".text.hot.#", "code")],
    *[(name, "a", "progbits") for name in (".rodata", ".rodata.r#", ".rodata.r#", "table#")],
    *[(name, "aw", "progbits") for name in (".data", ".data.v#", ".data.v#", ".data.rel.ro", "state", ".ctors")],
    *[(name, "aw", "nobits") for name in (".bss", ".bss.z#", "arena")],
    *[(name, "aw", "init_array") for name in (".init_array", ".init_array.#")],
    (".fini_array.#", "aw", "fini_array"), (".data.kept", "awR", "progbits"),
    *[(name, "", "progbits") for name in (".debug_ranges", ".debug_aranges", ".remarks")],
]
STRINGS = ["", "a", "ba", "cba", "kernel", "my kernel", "overflow", "flow", "%d\\n"]
RESERVED = ["__init_array_start", "__init_array_end", "__start_state", "__stop_table1", "_end", "_edata",
            "__bss_start", "__ehdr_start", "provided"]


@dataclass
class Symbol:
    name: str
    # strong, weak, comdat, common, absolute or undefined
    kind: str
    visibility: str
    homes: list[str]

    def binds_locally(self) -> bool:
        return self.kind not in ("absolute", "undefined") and self.visibility != "default"


def symbols(random: Random) -> list[Symbol]:
    def symbol(number: int) -> Symbol:
        kind = random.choice(["strong"] * 6 + ["weak", "weak", "comdat", "comdat", "common", "absolute", "undefined"])
        copies = 0 if kind == "undefined" else 1 if kind in ("strong", "absolute") else random.randint(1, 3)
        visibility = "default" if kind == "undefined" else random.choice(["default", "hidden", "protected"])
        return Symbol(f"s{number}", kind, visibility, random.sample(OBJECTS, copies))

    return [symbol(number) for number in range(14)]


class Object:
    """The assembly of one object, in `lines`."""

    def __init__(self, random: Random, name: str, everyone: list[Symbol], has_frames: bool) -> None:
        self.random, self.everyone, self.has_frames = random, everyone, has_frames
        self.lines: list[str] = [".cfi_sections .eh_frame"]
        self.locals: list[str] = []
        for number in range(random.randint(0, 2)):
            self.add_mergeable(f".Lmerged{number}")
        for number in range(random.randint(0, 4)):
            self.add_section(f"{name}{number}")
            self.locals.append(f"{name}{number}")
            if random.random() < 0.1:
                self.lines += [f'.section ordered,"ao",@progbits,{name}{number},unique,{number}', f".byte {number}"]
        if random.random() < 0.1:
            self.lines += ['.section .note.mark,"a",@note', f".balign {random.choice([4, 8])}", ".long 4, 8, 1, 7, 7, 7"]
        for symbol in random.sample(everyone, len(everyone)):
            if name in symbol.homes:
                self.define(symbol)
            elif symbol.kind == "undefined" and random.random() < 0.7:
                self.lines.append(f".weak {symbol.name}")

    def define(self, symbol: Symbol) -> None:
        random, name = self.random, symbol.name
        self.lines.append(f".weak {name}" if symbol.kind in ("weak", "comdat") else f".globl {name}")
        if symbol.visibility != "default":
            self.lines.append(f".{symbol.visibility} {name}")
        if symbol.kind == "common":
            self.lines.append(f".comm {name}, {random.randint(1, 40)}, {random.randint(0, 5)}")
        elif symbol.kind == "absolute":
            self.lines.append(f"{name} = {random.randint(0, 0xffff)}")
        else:
            self.add_section(name, loaded=True, comdat=symbol.kind == "comdat")
            self.lines += [f".type {name},@{random.choice(['object', 'function'])}", f".size {name}, 4"]

    def add_mergeable(self, label: str) -> None:
        random = self.random
        if random.random() < 0.7:
            align = random.choice([1, 1, 4])
            self.lines.append(f'.section .rodata.str1.{align},"aMS",@progbits,1')
            pieces = [f'.asciz "{text}"' for text in random.choices(STRINGS, k=3)]
        else:
            align = random.choice([4, 8])
            self.lines.append(f'.section .rodata.cst{align},"aM",@progbits,{align}')
            pieces = [f".fill 1, {align}, {random.randint(0, 3)}" for _ in range(3)]
        pieces.insert(random.randrange(3), f"{label}:")
        self.lines += [f".balign {align}", *pieces]
        self.locals.append(label)

    def add_section(self, label: str, loaded: bool = False, comdat: bool = False) -> None:
        random = self.random
        name, flags, kind = random.choice([it for it in SECTIONS if "a" in it[1] or not loaded])
        name = name.replace("#", str(random.randint(1, 3)))
        if comdat:
            self.lines.append(f'.section {name},"{flags}G",@{kind},{label},comdat')
        else:
            self.lines.append(f'.section {name},"{flags}",@{kind}')
        if "a" not in flags:
            # Loaded code must not refer to this label's place, so it gets one of its own.
            self.lines += [*self.contents(flags), ".data", f"{label}: .byte 0"]
            return
        self.lines += [f".p2align {random.choice([2, 4, 8] if 'x' in flags else [0, 2, 2, 3, 4, 8])}", f"{label}:"]
        if kind == "nobits":
            self.lines.append(f".zero {random.choice([0, 1, 8, 100, 5000])}")
        elif "x" in flags and self.has_frames:
            self.lines += [".cfi_startproc", *self.contents(flags), "s_endpgm", ".cfi_endproc"]
        else:
            self.lines += self.contents(flags)

    def contents(self, flags: str) -> list[str]:
        random, lines = self.random, []
        anything = [symbol.name for symbol in self.everyone]
        near = self.locals + [symbol.name for symbol in self.everyone if symbol.binds_locally()]
        for _ in range(random.randint(0, 3)):
            choice = random.random()
            if choice < 0.3 or not near:
                lines.append(f".fill {4 if 'x' in flags else random.randint(1, 9)}, 1, {random.randint(1, 2)}")
            elif choice < 0.35 and "w" in flags:
                reserved = random.choice(RESERVED)
                lines += [f".weak {reserved}", f".quad {reserved}"]
            elif "w" in flags or "a" not in flags:
                lines.append(f".quad {random.choice(anything + self.locals)} + {random.choice([0, 0, 1])}")
            elif choice < 0.6 and "x" in flags:
                lines.append(f".long {random.choice(anything)}@gotpcrel32@{random.choice(['lo', 'hi'])} + 4")
            else:
                lines.append(f".long {random.choice(near)}@rel32@{random.choice(['lo', 'hi'])}")
        return lines


def program(random: Random) -> dict[str, list[str]]:
    """The lines of each object's source."""
    everyone, has_frames = symbols(random), random.random() < 0.4
    return {f"{name}.s": Object(random, name, everyone, has_frames).lines for name in OBJECTS}


def inputs(random: Random) -> list[str]:
    def item(name: str) -> str:
        return f"--start-lib {name}.o --end-lib" if random.random() < 0.2 else f"{name}.o"

    return [item(name) for name in random.sample(OBJECTS, len(OBJECTS))]


def some(random: Random, chance: float, choices: list[str]) -> list[str]:
    """Each choice has this chance to be taken. `@` in it becomes a symbol, and `a|b` one of the two."""
    taken = [random.choice(choice.split("|")) for choice in choices if random.random() < chance]
    return [choice.replace("@", f"s{random.randrange(14)}") for choice in taken]


def options(random: Random) -> list[str]:
    """Options that go with any script."""
    mode = random.choice(["-shared"] * 4 + ["-pie", "-static"])
    return [mode, "--unresolved-symbols=ignore-all", *some(random, 0.35, ["--gc-sections"]), *some(random, 0.08, [
        "--icf=all|--icf=safe", "-O0|-O2", "--export-dynamic", "-u @", "-e @", "--wrap=@", "--defsym=alias=@+1",
        "-Bsymbolic|-Bsymbolic-functions|-Bsymbolic-non-weak", "--version-script=versions", "--emit-relocs",
        "--eh-frame-hdr", "--build-id", "--hash-style=gnu|--hash-style=sysv", "-soname=x", "-S|-x|-X", "-z norelro",
        "-z now", "-z max-page-size=0x4000", "-z nostart-stop-gc", "--symbol-ordering-file=order",
        "--sort-section=name|--sort-section=alignment"])]


def layout_options(random: Random) -> list[str]:
    """Options for a link with no script."""
    return some(random, 0.06, [
        "-z separate-code|-z separate-loadable-segments", "--no-rosegment", "-z keep-text-section-prefix",
        "--image-base=0x10000", "-Ttext=0x400000|-Tdata=0x800000|--section-start=.rodata=0x300000"])


def option_files(random: Random) -> dict[str, list[str]]:
    node = random.choice(["", "V1"])
    return {"order": some(random, 1, ["@"] * 5),
            "versions": [node + " { global: s1*;", *some(random, 0.5, ["s[2-5];", "local: *;|local: s?;"]), "};"]}
