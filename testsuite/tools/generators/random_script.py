"""Random linker scripts for the programs of random_amdgpu.

There is no ONLY_IF_RO or ONLY_IF_RW: when one does not hold, lld often crashes or reorders what follows.
"""

from random import Random

from generators.random_amdgpu import some

OUTPUTS = {
    ".note": [".note*"], ".dynsym": [".dynsym"], ".gnu.hash": [".gnu.hash"], ".hash": [".hash"],
    ".dynstr": [".dynstr"], ".rela.dyn": [".rela.dyn"], ".rodata": [".rodata", ".rodata.*", "table?"],
    ".eh_frame": [".eh_frame"], ".text": [".text.hot.*", ".text", ".text.*", "code"], ".more": [".text.f2", "code"],
    ".init_array": [".init_array*", ".ctors"], ".data.rel.ro": [".data.rel.ro"], ".dynamic": [".dynamic"],
    ".got": [".got"], ".unused": [".nothing"], ".data": [".data", ".data.v*", "state"],
    ".bss": [".bss*", "COMMON", "arena"],
}
COMMON_OUTPUTS = (".rodata", ".text", ".data", ".bss")


def expression(random: Random, placed: list[str], depth: int) -> str:
    if depth and random.random() < 0.4:
        form = random.choice(["(%s + %s)", "(%s - %s)", "(%s & ~%s)", "(%s | %s)", "(%s * %s)", "MAX(%s, %s)",
                              "(DEFINED(x1) ? %s : %s)", "(ABSOLUTE(%s) + %s)", "(ALIGN(%s, 16) - %s)"])
        return form % (expression(random, placed, depth - 1), expression(random, placed, depth - 1))
    section = random.choice(placed or [".text"])
    values = [".", ".", ".", "ABSOLUTE(.)", "ALIGN(32)", "4", "0x40", "SIZEOF_HEADERS", f"SIZEOF({section})"]
    if placed:
        values += [f"ADDR({section})", f"LOADADDR({section})", f"ALIGNOF({section})"]
    return random.choice(values + some(random, 0.5, ["@"]))


def assignment(random: Random, placed: list[str]) -> str:
    name = f"x{random.randint(1, 9)}"
    form = random.choice([f"{name} = %s;"] * 3 + [f"HIDDEN({name} = %s);", "PROVIDE(provided = %s);"])
    return form % expression(random, placed, 2)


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
    attributes = load + some(random, 0.07, ["ALIGN(128)|ALIGN(0x1000)", "SUBALIGN(8)"])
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
        headers = "" if regions else random.choice(["", "FILEHDR PHDRS"])
        lines.append(f"PHDRS {{ ro PT_LOAD {headers}; rw PT_LOAD {random.choice(['', 'FLAGS(6)'])}; }}")
    lines += ["SECTIONS {", *some(random, 0.6, [". = SIZEOF_HEADERS;|. = 0x10000;|. = 0x10000 + SIZEOF_HEADERS;"])]
    for index, name in enumerate(names):
        writable = list(OUTPUTS).index(name) >= list(OUTPUTS).index(".init_array")
        suffix = some(random, 0.8 * regions, ["> RW|> RW|> RW AT> ROM" if writable else "> RO"])
        suffix += some(random, 0.7 * segments, [":rw" if writable else ":ro"])
        lines += some(random, 0.2, [". = ALIGN(0x1000);|. = ALIGN(0x1000);|. += 0x110;"])
        lines += output_section(random, name, names[:index], " ".join(suffix))
        if random.random() < 0.2:
            lines.append(assignment(random, names[:index + 1]))
    lines += some(random, 0.05, ["OVERLAY 0x900000 : { .one { *(.data.kept) } .two { *(.fini_array*) } }"])
    lines += some(random, 0.1, ["/DISCARD/ : { *(.remarks .comment) }|/DISCARD/ : { *(.eh_frame .fini_array*) }"])
    if not regions and not segments and chance == 0 and random.random() < 0.3:
        return [*lines, f"}} INSERT {random.choice(['AFTER', 'BEFORE'])} {random.choice(['.dynstr', '.dynamic'])};"]
    return [*lines, "}"]
