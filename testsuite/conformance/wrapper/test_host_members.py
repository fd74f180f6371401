"""Random host links: `wrap` must link the device code of exactly the members that the host linker takes.

Every object has a marker symbol for the host and a kernel of the same number for the device.
The linkers have quirks that `wrap` does not follow, mostly where a shared library and a weak reference
name one symbol. A few links may differ for that, but one that misses a member has to fail.
GPULD_HOST_LINKS sets the number of links for each linker.
"""

import os
import random
import re

import pytest
from support import require, run

OBJECTS = 24
FUNCTIONS = [f"f{n}" for n in range(14)]
VARIABLES = [f"v{n}" for n in range(4)]
LINKS = int(os.environ.get("GPULD_HOST_LINKS", "30"))


def host_code(rng, number):
    lines = [".data", f".globl marker{number}", f".size marker{number}, 8", f"marker{number}: .quad 0"]
    for name in rng.sample(FUNCTIONS + VARIABLES, 4):
        kind = "function" if name in FUNCTIONS else "object"
        definition = f".type {name}, @{kind}; .size {name}, 8; {name}: .quad 0"
        choices = [f".globl {name}; {definition}", f".weak {name}; {definition}", f".quad {name}"]
        choices += [f".weak {name}; .quad {name}" if name in FUNCTIONS else f".comm {name}, 8, 8"]
        lines += rng.choices(choices, [3, 2, 4, 2])
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def pool(gpuld, llvm, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("members"), random.Random(1)
    for n in range(OBJECTS):
        (folder / f"k{n}.s").write_text(f".data\n.globl device{n}.\ndevice{n}.: .quad 0\n")
        assemble = [llvm / "bin/llvm-mc", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-filetype=obj"]
        run(*assemble, f"k{n}.s", "-o", f"k{n}.o", cwd=folder)
        image = f"--image=file=k{n}.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip"
        run(gpuld, "package", image, "-o", f"k{n}.bin", cwd=folder)
        device = f'.section .llvm.offloading, "e", @0x6fff4c0b\n.incbin "k{n}.bin"\n'
        (folder / f"{n}.s").write_text(host_code(rng, n) + device)
        run("cc", "-c", f"{n}.s", cwd=folder)
    for n in range(4):
        (folder / f"so{n}.s").write_text(host_code(rng, f"_so{n}"))
        run("cc", "-shared", "-nostdlib", f"so{n}.s", "-o", f"{n}.so", cwd=folder)
    return folder


def random_line(rng, linker, pool):
    objects = [f"{n}.o" for n in rng.sample(range(OBJECTS), OBJECTS)]
    items = [[objects.pop()]]
    for n in range(3):
        (pool / f"{n}.a").unlink(missing_ok=True)
        run("ar", "rc", f"{n}.a", *(objects.pop() for _ in range(5)), cwd=pool)
        items.append([f"{n}.a"])
    name = rng.choice(FUNCTIONS)
    (pool / "alias.ld").write_text(f"alias = {name};\n")
    extras = [[objects.pop()], ["0.a"], ["-u", rng.choice(FUNCTIONS)], ["-e", rng.choice(FUNCTIONS)]]
    extras += [[f"--defsym=other={name}"], ["alias.ld"], [f"--wrap={rng.choice(FUNCTIONS)}"]]
    extras += [[f"{rng.randrange(2)}.so"], ["--as-needed", f"{rng.randrange(2, 4)}.so", "--no-as-needed"]]
    if linker != "ld.bfd":
        extras += [["--start-lib", objects.pop(), objects.pop(), "--end-lib"]]
    if linker == "ld.lld":
        extras += [["--undefined-glob=f1[23]"]]
    items += rng.sample(extras, 3)
    rng.shuffle(items)
    if rng.random() < 0.3:
        items[1:4] = [["--start-group"], *items[1:4], ["--end-group"]]
    return ["-shared", "-z", "muldefs", *(word for item in items for word in item)]


@pytest.mark.parametrize("linker", ["ld.bfd", "ld.gold", "ld.lld", "mold"])
def test_device_code_follows_the_host_linker(gpuld, llvm, pool, linker):
    program = llvm / "bin/ld.lld" if linker == "ld.lld" else require(linker)
    wrong, compared = [], 0
    for seed in range(LINKS):
        line = random_line(random.Random(seed), linker, pool)
        if run(program, *line, "-o", "host", cwd=pool, status=None).returncode:
            continue
        run(gpuld, "wrap", "--emit-object", f"--linker-path={program}", *line, "-o", "device", cwd=pool)
        host = set(re.findall(rb"marker(\d+)\0", (pool / "host").read_bytes()))
        device = set(re.findall(rb"device(\d+)\.\0", (pool / "device").read_bytes()))
        compared += 1
        if host - device:
            failed = run(gpuld, "wrap", f"--linker-path={program}", *line, "-o", "both", cwd=pool, status=1)
            assert "whose device code was not linked" in failed.stderr
        if host != device:
            wrong.append(f"{seed}: {' '.join(line)}: missed {host - device}, added {device - host}")
    assert len(wrong) <= LINKS // 25, "\n".join(wrong)
    assert compared > LINKS // 2
