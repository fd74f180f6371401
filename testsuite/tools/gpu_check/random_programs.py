"""Seeded random CUDA programs, linked in several ways. Each result must equal that of the same source as one file."""

from __future__ import annotations

import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .driver import Launch, run_apart
from .outcome import Outcome

THREADS, FILES, KERNELS = 64, 4, 3
LAUNCHES = [Launch(f"k{number}", THREADS, 4 * THREADS) for number in range(KERNELS)]
STEPS = ["constant", "global", "pointer", "zero", "shared", "dynamic", "stack", "registers", "switch", "double",
         "weak", "recursion"]
CALLS = ["call", "call", "call", "indirect"]
HEADER = """typedef unsigned u;
extern __shared__ u dynamic[];
// Without it, the compiler can take minutes over a long chain of products.
__device__ inline u opaque(u x) { asm volatile("" : "+r"(x)); return x; }
template <int N> __device__ __noinline__ u weak(u x) {
  __shared__ u tile[64];
  __syncthreads(); tile[threadIdx.x] = x * N; __syncthreads();
  return tile[(threadIdx.x + N) & 63];
}
"""
SCRIPT = """SECTIONS {
  .nv.constant3 : { . = 0x400; 3.cubin(.nv.constant3) *(.nv.constant3) }
  tables : { 2.cubin(.nv.global.init) }
  .nv.shared : { . = 0x200; *(.nv.shared.*v1_*) *(.nv.shared.*v2_*) }
}
"""
# The result of the first is the expected one. `staged.cubin` comes from two of gpuld's `-r` links.
LINKS = {
    "whole": "nvlink whole.cubin",
    "nvlink": "nvlink 0.cubin 1.cubin 2.cubin 3.cubin",
    "gpuld": "gpuld 0.cubin 1.cubin 2.cubin 3.cubin",
    "script": "gpuld -T layout.ld 0.cubin 1.cubin 2.cubin 3.cubin",
    "reduced": "gpuld --icf=all --gc-variables 0.cubin 1.cubin 2.cubin 3.cubin",
    "staged": "gpuld 3.cubin staged.cubin",
    "staged-then-nvlink": "nvlink 3.cubin staged.cubin",
}


def function(rng: random.Random, number: int, count: int) -> str:
    """Function `number` of `count`. It calls only later ones, and all threads reach each barrier alike."""
    later = range(number + 1, count)
    before, body, after = [], [], []
    for step in range(rng.randint(2, 5)):
        name, other, size = f"v{number}_{step}", rng.randrange(count), 8 << rng.randrange(3)
        kind = rng.choice(STEPS + CALLS if later else STEPS)
        if kind == "indirect":
            before.append(f"__device__ u (*{name}[2])(u) = {{f{rng.choice(later)}, f{rng.choice(later)}}};")
        elif kind == "recursion":
            before.append(f"static __device__ __noinline__ u {name}(u x, u n) "
                          f"{{ return n ? {name}(x * 3, n - 1) ^ {name}(x + 1, n / 2) + n : x; }}")
        elif kind == "shared":  # Read back after the calls, so that an overlap with a callee's variable shows.
            after.append(f"x += {name}[(threadIdx.x + 5) & 63];")
        branches = "".join(f"case {case}: x = x * {rng.getrandbits(16) | 1} + g{other}[{case % 8}]; break; "
                           for case in range(9))
        body.append({
            "constant": f"x += c{other}[x & 7] ^ c{other}[{rng.randrange(8)}];",
            "global": f"x ^= g{other}[x & 7];",
            "pointer": f"x += *p{other};",
            "zero": f"x += z{other}[threadIdx.x]; z{other}[threadIdx.x] = x;",
            "shared": f"__shared__ u {name}[{8 * size}]; __syncthreads(); {name}[threadIdx.x] = x; __syncthreads();",
            "dynamic": "__syncthreads(); dynamic[threadIdx.x] = x; __syncthreads(); x += dynamic[63 - threadIdx.x];",
            "stack": f"volatile u {name}[8]; for (u k = 0; k < 8; k++) {name}[k] = x + k; x += {name}[x & 7];",
            "registers": f"u {name}[{size}];\n#pragma unroll\n"
                         f"for (u k = 0; k < {size}; k++) {name}[k] = g{other}[(x + k) & 7] * (x + k);\n#pragma unroll\n"
                         f"for (u k = 0; k < {2 * size}; k++) x = opaque(x * {name}[k % {size}] + (x >> 7));",
            "switch": f"switch (x % 9) {{ {branches}}}",
            "double": f"x += (u)__ddiv_rn(x & 0xffff, {rng.uniform(1, 9):.6f} + (x & 3));",
            "weak": f"x ^= weak<{rng.randint(1, 4)}>(x);",
            "recursion": f"x += {name}(x, 3);",
            "call": f"x += f{rng.choice(later or [0])}(x);",
            "indirect": f"x += {name}[blockIdx.x ^ {other & 1}](x);",
        }[kind])
    return "\n".join([*before, f"__device__ __noinline__ u f{number}(u x) {{", *body, *after, "return x; }"])


def program(seed: int) -> tuple[str, list[str]]:
    """The header, and the sources that follow it."""
    rng = random.Random(seed)
    count, header, definitions = rng.randint(6, 22), HEADER, []
    for n in range(count):
        header += (f"__device__ u f{n}(u); extern __constant__ u c{n}[8];"
                   f" extern __device__ u g{n}[8], z{n}[64], *p{n};\n")
        constant, variable = (", ".join(f"{rng.getrandbits(32)}u" for _ in range(8)) for _ in range(2))
        definitions += [f"__constant__ u c{n}[8] = {{{constant}}};",
                        f"__device__ u g{n}[8] = {{{variable}}}, z{n}[64];",
                        f"__device__ u *p{n} = &g{rng.randrange(n + 1)}[{rng.randrange(8)}];"]
    definitions += [function(rng, number, count) for number in range(count)]
    definitions += [f'extern "C" __global__ void k{n}(u *out) '
                    f"{{ out[threadIdx.x] = f{rng.randrange(count // 2)}(threadIdx.x + {n}); }}" for n in range(KERNELS)]
    sources = [""] * FILES
    for definition in definitions:
        sources[rng.randrange(FILES)] += definition + "\n"
    return header, sources


def prepare(folder: Path, arch: str, gpuld: Path, count: int) -> None:
    import references

    tools = references.cuda() / "bin"
    linkers: dict[str, list[Any]] = {"nvlink": [tools / "nvlink"], "gpuld": [gpuld, "link"]}

    def link(line: str, output: Path | str, scratch: str) -> None:
        linker, *words = line.split()
        subprocess.run([*linkers[linker], f"-arch={arch}", "--suppress-stack-size-warning", *words, "-o", output],
                       cwd=scratch, check=True)

    for seed in range(count):
        header, sources = program(seed)
        files = {f"{number}.cu": header + source for number, source in enumerate(sources)}
        files["whole.cu"] = header + "".join(sources)
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in {**files, "layout.ld": SCRIPT}.items():
                Path(scratch, name).write_text(text)
            subprocess.run([tools / "nvcc", f"-arch={arch}", "-w", "-rdc=true", "-cubin", *files], cwd=scratch, check=True)
            link("gpuld -r 0.cubin 1.cubin", "first.cubin", scratch)
            link("gpuld -r 2.cubin first.cubin", "staged.cubin", scratch)
            for name, line in LINKS.items():
                link(line, folder / f"{seed}.{name}.cubin", scratch)


def run(folder: Path) -> Iterator[Outcome]:
    for seed in sorted(int(path.name.partition(".")[0]) for path in folder.glob("*.whole.cubin")):
        results = {name: run_apart(folder / f"{seed}.{name}.cubin", LAUNCHES) for name in LINKS}
        problems = [f"{name}: {result if isinstance(result, str) else 'another result than the single file'}"
                    for name, result in results.items() if isinstance(result, str) or result != results["whole"]]
        yield Outcome(f"seed {seed}", "FAIL" if problems else "ok", "\n".join(problems))
