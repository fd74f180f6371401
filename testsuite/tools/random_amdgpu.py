"""Random AMDGPU assembly, link options and linker scripts, for random-links.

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

    def __init__(self, random: Random, name: str, everyone: list[Symbol]) -> None:
        self.random, self.everyone = random, everyone
        self.lines: list[str] = [".cfi_sections .eh_frame"]
        self.locals: list[str] = []
        self.has_frames = random.random() < 0.3
        for number in range(random.randint(0, 2)):
            self.add_mergeable(f".Lmerged{number}")
        for number in range(random.randint(0, 4)):
            self.add_section(f"{name}{number}")
            self.locals.append(f"{name}{number}")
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
            self.lines.append(f".comm {name}, {random.randint(1, 40)}, {1 << random.randint(0, 5)}")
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
    everyone = symbols(random)
    return {f"{name}.s": Object(random, name, everyone).lines for name in OBJECTS}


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


OUTPUTS = {
    ".note": [".note*"], ".dynsym": [".dynsym"], ".gnu.hash": [".gnu.hash"], ".hash": [".hash"],
    ".dynstr": [".dynstr"], ".rela.dyn": [".rela.dyn"], ".rodata": [".rodata", ".rodata.*", "table?"],
    ".eh_frame": [".eh_frame"], ".text": [".text.hot.*", ".text", ".text.*", "code"], ".more": [".text.f2", "code"],
    ".init_array": [".init_array*", ".ctors"], ".data.rel.ro": [".data.rel.ro"], ".dynamic": [".dynamic"],
    ".got": [".got"], ".unused": [".nothing"], ".data": [".data", ".data.v*", "state"],
    ".bss": [".bss*", "COMMON", "arena"],
}
COMMON_OUTPUTS = (".rodata", ".text", ".data", ".bss")


def assignment(random: Random, placed: list[str]) -> str:
    section = random.choice(placed or [".text"])
    values = [".", ".", ".", "ABSOLUTE(.)", ". + 4", "ALIGN(32)", "0x40", "DEFINED(x1) ? x1 : 1", f"SIZEOF({section})"]
    if placed:
        values += [f"ADDR({section})", f"LOADADDR({section})", f". - ADDR({section})", f"ALIGNOF({section})"]
    name = f"x{random.randint(1, 9)}"
    form = random.choice([f"{name} = %s;"] * 3 + [f"HIDDEN({name} = %s);", "PROVIDE(provided = %s);"])
    return form % random.choice(values)


def input_description(random: Random, pattern: str) -> str:
    pattern = random.choice(["%s"] * 8 + ["SORT(%s)", "SORT_BY_ALIGNMENT(%s)", "SORT_BY_INIT_PRIORITY(%s)",
                                          "EXCLUDE_FILE(b.o) %s"]) % pattern
    return random.choice(["*(%s)"] * 6 + ["KEEP(*(%s))", "[ac].o(%s)"]) % pattern


def output_section(random: Random, name: str, placed: list[str], suffix: str) -> list[str]:
    body = [input_description(random, pattern) for pattern in OUTPUTS[name] if random.random() < 0.85]
    # The loader's tables are compared by meaning, which needs them to hold nothing else.
    if name in (*COMMON_OUTPUTS, ".more", ".unused"):
        extras = some(random, 0.08, [". = ALIGN(64);", ". += 12;", "LONG(7)|BYTE(1)|QUAD(8)", "FILL(0x01020304)"])
        for extra in extras + [assignment(random, placed) for _ in range(random.choice([0, 0, 1, 2]))]:
            body.insert(random.randint(0, len(body)), extra)
    address = "".join(some(random, 0.1, ["ALIGN(0x1000) |ALIGN(0x100) "])) if ">" not in suffix else ""
    kind = "".join(some(random, 0.1 if name in (".bss", ".unused") else 0, ["(NOLOAD) "]))
    load = some(random, 0.04, [f"AT({0x1000000 * (len(placed) + 1):#x})"]) if "AT>" not in suffix else []
    attributes = load + some(random, 0.07, ["ALIGN(128)|ALIGN(0x1000)", "SUBALIGN(8)", "ONLY_IF_RO|ONLY_IF_RW"])
    return [f"{name} {address}{kind}: {' '.join(attributes)} {{", *body, f"}} {suffix}"]


def script(random: Random) -> list[str]:
    chance = random.choice([0, 0.3, 0.9])
    names = [name for name in OUTPUTS if random.random() < (0.75 if name in COMMON_OUTPUTS else chance)]
    if random.random() < 0.2:
        names.sort(key=lambda name: random.random() if name in COMMON_OUTPUTS else 0)
    regions, segments = random.random() < 0.2, random.random() < 0.2
    lines = []
    if regions:
        lines.append("MEMORY { RO (a!w) : o = 0x1000, l = 1M  RW (w) : o = 2M, l = 1M  ROM : o = 4M, l = 1M }")
    if segments:
        lines.append("PHDRS { ro PT_LOAD; rw PT_LOAD; }")
    lines += ["SECTIONS {", *some(random, 0.6, [". = SIZEOF_HEADERS;|. = 0x10000;|. = 0x10000 + SIZEOF_HEADERS;"])]
    for index, name in enumerate(names):
        writable = list(OUTPUTS).index(name) >= list(OUTPUTS).index(".init_array")
        suffix = some(random, 0.8 * regions, ["> RW|> RW|> RW AT> ROM" if writable else "> RO"])
        suffix += some(random, 0.7 * segments, [":rw" if writable else ":ro"])
        lines += some(random, 0.2, [". = ALIGN(0x1000);|. = ALIGN(0x1000);|. += 0x110;"])
        lines += output_section(random, name, names[:index], " ".join(suffix))
        if random.random() < 0.2:
            lines.append(assignment(random, names[:index + 1]))
    lines += some(random, 0.1, ["/DISCARD/ : { *(.remarks .comment) }|/DISCARD/ : { *(.eh_frame .fini_array*) }"])
    if not regions and not segments and random.random() < 0.08:
        return [*lines, f"}} INSERT {random.choice(['AFTER', 'BEFORE'])} .dynstr;"]
    return [*lines, "}"]
