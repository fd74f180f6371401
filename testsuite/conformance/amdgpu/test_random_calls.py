"""Random AMDGPU programs that call across files: each kernel against the sum of the compiler's own figures."""

import os
import re
from dataclasses import dataclass, field
from random import Random

import pytest
from support import run

PROCESSORS = ["gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"]
SEEDS = range(int(os.environ.get("GPULD_PROGRAMS", 12)))
FILES, FUNCTIONS, KERNELS = 3, 12, 3


@dataclass
class Function:
    name: str
    file: int
    body: str = ""
    callees: list["Function"] = field(default_factory=list)


def program(random):
    """Kernels, and functions that call only later ones, directly or through one table of leaves."""
    functions = [Function(f"k{it}" if it < KERNELS else f"f{it}", random.randrange(FILES))
                 for it in range(KERNELS + FUNCTIONS)]
    table = functions[-2:]
    for number, function in enumerate(functions):
        later = [] if function in table else functions[max(number + 1, KERNELS):]
        function.callees = random.sample(later, min(len(later), random.randrange(number < KERNELS, 3)))
        calls = [f"{callee.name}(x)" for callee in function.callees]
        if later and random.random() < 0.2:
            calls.append("table[x & 1](x)")
            function.callees += table
        forms = ["x += %s;", "if (x > 9) x = %s;", "for (int i = x; i > 0; i--) x ^= %s;", "if (x == 7) return %s;"]
        statements = [random.choice(forms[:3] if number < KERNELS else forms) % call for call in calls]
        statements.append(f'__asm__ volatile("v_mov_b32 v{(high := random.randrange(60))}, 0" ::: "v{high}");')
        if size := random.choice([0, 0, 3, 40, 300]):
            statements.append(f"volatile int frame[{size}]; frame[0] = x; x = frame[{size - 1}];")
        random.shuffle(statements)
        # The compiler must learn nothing of x, or it drops calls.
        function.body = "".join(f'{it} __asm__ volatile("" : "+v"(x)); ' for it in statements)
    return functions, table


def source(functions, table, file):
    lines = [f"__attribute__((noinline)) int {it.name}(int);" for it in functions[KERNELS:]]
    entries = f" = {{{', '.join(it.name for it in table)}}}"
    lines.append(f"int (*table[2])(int){entries};" if file == 0 else "extern int (*table[2])(int);")
    for it in filter(lambda it: it.file == file, functions):
        kernel = f"__attribute__((amdgpu_kernel)) void {it.name}(int *p) {{ int x = *p; {it.body} *p = x; }}"
        lines.append(kernel if it.name[0] == "k" else f"int {it.name}(int x) {{ {it.body} return x; }}")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", SEEDS)
def test_kernels_get_what_their_callees_need(gpuld, llvm, tmp_path, seed):
    random = Random(seed)
    functions, table = program(random)
    compiler = [llvm / "bin/clang", "--target=amdgcn-amd-amdhsa", "-nogpulib", f"-mcpu={PROCESSORS[seed % 6]}",
                random.choice(["-O0", "-O2", "-Os"]), random.choice(["-ffunction-sections", "-fno-function-sections"]),
                random.choice(["-fvisibility=default", "-fvisibility=hidden"])]
    assembly = ""
    for file in range(FILES):
        (tmp_path / f"{file}.c").write_text(source(functions, table, file))
        run(*compiler, "-c", f"{file}.c", cwd=tmp_path)
        assembly += run(*compiler, "-S", "-o-", f"{file}.c", cwd=tmp_path).stdout
    objects = [f"{file}.o" for file in range(FILES)]
    if random.random() < 0.3:
        run(gpuld, "link", "-r", *objects[:2], "-o", "partial.o", cwd=tmp_path)
        objects[:2] = ["partial.o"]
    run(gpuld, "link", "-shared", "--gc-sections", "--fatal-warnings", *objects, "-o", "out", cwd=tmp_path)

    def own(function, figure):
        """The first number of an expression that adds those of the callees."""
        return int(re.search(rf"\.set (?:\.L)?{function.name}\.{figure}, (?:max\()?(\d+)", assembly)[1])

    def most(function, figure):
        return max([own(function, figure), *(most(callee, figure) for callee in function.callees)])

    def stack(function):
        return own(function, "private_seg_size") + max(map(stack, function.callees), default=0)

    def entries(*files):
        notes = run(llvm / "bin/llvm-readelf", "--notes", *files, cwd=tmp_path).stdout
        kernels = [dict(re.findall(r"\.(\w+): +(\w+)", entry)) for entry in notes.split("\n  - ")]
        keys = "vgpr_count", "agpr_count", "private_segment_fixed_size"
        return {it["symbol"]: [int(it.get(key, 0)) for key in keys] for it in kernels if "symbol" in it}

    def expected(kernel, total, agprs, size):
        """The total has the AGPRs too, from the next multiple of four."""
        vgprs, agprs = max(total - agprs, most(kernel, "num_vgpr")), max(agprs, most(kernel, "num_agpr"))
        return [-(-vgprs // 4) * 4 + agprs if agprs else vgprs, agprs, max(size, stack(kernel))]

    declared = entries(*objects)
    assert entries("out") == {it.name: expected(it, *declared[it.name]) for it in functions[:KERNELS]}
