"""Bitcode and machine code resolve alike: seeded links of one pool of sources, compiled both ways.

Each definition of a variable holds its file's number, and each reference is an exported pointer. So an
image shows which definition every name has, and what every reference is bound to.
"""

import os
import random
import re
import struct

import pytest
from support import run

PROGBITS, RELA, DYNSYM = 1, 4, 11
FILES = 24
NAMES = ["a", "b", "c", "d", "e", "plugin_x", "plugin_y", "__wrap_a", "__wrap_b", "__real_a", "__real_b", "_start"]
SEEDS = range(int(os.environ.get("GPULD_RESOLUTIONS", "90")))
OPTIONS = [
    ["-u", "c"], ["-u", "plugin_x"], ["--undefined-glob=plugin_*"], ["-e", "d"], ["--wrap=a"], ["--wrap=b"],
    ["--defsym=alias=e"], ["--defsym=d=c"], ["provide.ld"], ["extern.ld"], ["-Bsymbolic"],
    ["--version-script=exports.map"], ["--exclude-libs=ALL"], ["--gc-sections"], ["--export-dynamic-symbol=a"],
]
SCRIPTS = {
    "provide.ld": "PROVIDE(b = plugin_y);",
    "extern.ld": "EXTERN(e)",
    "exports.map": "{ global: in_*; b*; local: *; };",
}


def source(number):
    choices = random.Random(number)
    lines = []
    for name in choices.sample(NAMES, 4):
        # LLVM refuses a name that is weak in one module and in a COMDAT group in another.
        weak = ["selectany"] * 3 if name in ("c", "plugin_y") else ["weak", "weak", "common"]
        role = choices.choice(["strong", *weak, "use", "use", "use", "weak use"])
        visibility = choices.choice(["default"] * 4 + ["protected", "hidden"])
        attributes = f'visibility("{visibility}")' + ("" if role in ("strong", "use") else f", {role.split()[0]}")
        if role.endswith("use") or name.startswith("__real_"):
            lines.append(f"extern int {name}[] {'__attribute__((weak))' * (role == 'weak use')};")
            lines.append(f"void *in_{number}_{name} = {name};")
        else:
            value = "" if role == "common" else f" = {{{100 * number + NAMES.index(name) + 1}}}"
            lines.append(f"__attribute__(({attributes})) int {name}[{number + 1}]{value};")
    return "\n".join([*lines, f"int in_{number} = 1;\n"])


@pytest.fixture(scope="module")
def pool(llvm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    for number in range(FILES):
        (folder / f"{number}.c").write_text(source(number))
    for form, flags in [("machine", []), ("bitcode", ["-flto"])]:
        (folder / form).mkdir()
        run(llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O1", "-fdata-sections",
            "-fvisibility=default", *flags, "-c", *folder.glob("*.c"), cwd=folder / form)
    return folder


def bindings(path):
    """The value and size of each exported symbol, and the name or value that each pointer leads to."""
    data = path.read_bytes()
    (table,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    headers = [struct.unpack_from("<4xI8xQQQI", data, table + 64 * index) for index in range(count)]

    def records(kind, layout):
        return [record for found, _, offset, size, _ in headers if found == kind
                for record in struct.iter_unpack(layout, data[offset:offset + size])]

    def word(address):
        return sum(struct.unpack_from("<I", data, offset + address - start)[0] for kind, start, offset, size, _ in headers
                   if kind == PROGBITS and start and start <= address < start + size)

    strings = next(headers[link][2] for kind, *_, link in headers if kind == DYNSYM)
    symbols = [(data[strings + name:].split(b"\0")[0].decode(), *rest) for name, *rest in records(DYNSYM, "<I2xHQQ")]
    facts = {name: (word(address), size) for name, section, address, size in symbols if section}
    names = {address: name for name, section, address, _ in symbols if section}
    for place, symbol, addend in records(RELA, "<Q4xIq"):
        if place in names:
            facts[names[place]] = symbols[symbol][0] or word(addend)
    return facts


def outcome(gpuld, llvm, pool, folder, seed, forms):
    """Link a seed's files, each in a form drawn from `forms`."""
    choices, form_choices = random.Random(seed), random.Random(-seed)
    folder.mkdir()
    files = [f"{number}.o" for number in choices.sample(range(FILES), 7)]
    for file in files:
        (folder / file).symlink_to(pool / form_choices.choice(forms) / file)
    for name, text in SCRIPTS.items():
        (folder / name).write_text(text)
    run("ar", "rcS", "lib.a", *files[2:5], cwd=folder)
    archive = ["--whole-archive", "lib.a", "--no-whole-archive"] if choices.random() < 0.15 else ["lib.a"]
    groups = [files[:1], files[1:2], archive, ["--start-lib", *files[5:], "--end-lib"], *choices.sample(OPTIONS, 3)]
    groups += [["--allow-multiple-definition"]] * (choices.random() < 0.6)
    choices.shuffle(groups)
    line = [word for group in groups for word in group]
    done = run(gpuld, "link", "-shared", "-plugin-opt=mcpu=gfx90a", f"--llvm={llvm / 'bin/llvm-lto2'}", "--why-extract",
               *line, "-o", "out", cwd=folder, status=None)
    if done.returncode:
        return line, set(re.findall(r"error: (\w+)", done.stderr))
    return line, {"linked", *done.stdout.splitlines(), *bindings(folder / "out").items()}


def test_bitcode_and_machine_code_resolve_alike(gpuld, llvm, pool, tmp_path):
    linked, differences = 0, []
    for seed in SEEDS:
        line, expected = outcome(gpuld, llvm, pool, tmp_path / f"{seed}-machine", seed, ["machine"])
        forms = ["bitcode", "machine"] if seed % 3 else ["bitcode"]
        _, actual = outcome(gpuld, llvm, pool, tmp_path / f"{seed}-bitcode", seed, forms)
        if actual != expected:
            differences.append(f"seed {seed}: {' '.join(line)}: {sorted(actual ^ expected, key=str)}")
        linked += "linked" in expected
    assert not differences, "\n".join(differences)
    assert len(SEEDS) / 2 < linked < len(SEEDS), "most links should succeed, and some fail"
