"""The pool of objects that random builds choose from: seeded CUDA sources, each compiled once and cached.

A module is one source file with kernels that are launched, only named by address, or never used, and a few
features. It may need earlier modules. The programs are not meant to run: copies of a template differ from file to
file, so that the linked image shows which copy won.
"""

import fcntl
import hashlib
import random
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from string import Template

import references

ARCHITECTURES = ["sm_80", "sm_90", "sm_120"]
MODULES = 8

# clang compiles these sources without the toolkit's headers, which makes it ten times as fast.
PRELUDE = """\
#ifdef __NVCC__
#include <stdio.h>
#else
#include <__clang_cuda_builtin_vars.h>
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __managed__ __device__
#define __align__(bytes) __attribute__((aligned(bytes)))
struct dim3 { unsigned x, y, z; dim3(unsigned x) : x(x), y(1), z(1) {} };
extern "C" {
int cudaConfigureCall(dim3, dim3, unsigned long = 0, void * = 0);
int __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__device__ int printf(const char *, ...);
__device__ void *malloc(unsigned long);
}
#endif
#define CALLED __device__ __attribute__((noinline))
"""


@dataclass(frozen=True)
class Feature:
    """`$m` is the module's number, `$other` that of a module which it needs, and `$size` a random number."""

    declarations: str
    # Device code that may change `x`, and host code that has `p`.
    device: str = ""
    host: str = ""
    # How many modules of the pool have it.
    copies: int = 2


FEATURES = {
    "constant": Feature("__constant__ int table$m[$size] = {$m, 7};", "x += table$m[x];", copies=4),
    "bytes": Feature("__constant__ char bytes$m[$size];\n__device__ char zeros$m[$size];",
                     "x += bytes$m[x] + zeros$m[x]++;"),
    "managed": Feature("__managed__ int managed$m = $size;", "x += managed$m++;"),
    "namesakes": Feature("static __device__ int hidden = $size;\nstatic CALLED int helper(int x) { return hidden += x; }\n"
                         "static __global__ void local(int *p) { *p = helper(*p); }",
                         "x += helper(x);", "local<<<1, 1>>>(p);"),
    "weak-function": Feature("template <class T> CALLED T tuned(T x) { return x * 10$m; }", "x += tuned(x);", copies=5),
    "weak-variable": Feature("template <class T> __constant__ T knob = 10$m;\n"
                             "template <class T> __device__ T count = 20$m;", "x += knob<int> + count<int>++;", copies=3),
    "weak-kernel": Feature("template <class T> __global__ void fill(T *p) { __shared__ volatile T tile[9]; "
                           "tile[*p] = 10$m; *p = tile[1]; }", host="fill<<<1, 1>>>(p);", copies=3),
    "shared": Feature("CALLED int staged$m(int x) { __shared__ volatile int tile[$size]; tile[x] = x; __syncthreads(); "
                      "return tile[0]; }", "x += staged$m(x);", copies=3),
    "dynamic-shared": Feature("extern __shared__ volatile int dynamic[];", "x += dynamic[x];"),
    "aligned-shared": Feature("extern __shared__ __align__(64) volatile int aligned[];\n"
                              "__shared__ volatile int before$m[5];", "x += aligned[x] + before$m[x];", copies=1),
    "pointers": Feature("CALLED int up$m(int x) { return x + $size; }\nCALLED int down$m(int x) { return x - $size; }\n"
                        "__device__ int (*steps$m[])(int) = {up$m, down$m};", "x = steps$m[x & 1](x);"),
    "virtual": Feature("struct Shape { virtual __device__ int area(int x) { return x * 10$m; } };\n"
                       "CALLED int measure$m(Shape *shape, int x) { return shape->area(x); }",
                       "Shape shape; x += measure$m(&shape, x);"),
    "driver": Feature("", 'printf("module $m: %p\\n", malloc(x));'),
    "recursion": Feature("CALLED int depth$m(int x) { return x < 2 ? x : depth$m(x - 1) * depth$m(x - 2); }",
                         "x += depth$m(x);", copies=1),
    "call": Feature("__device__ int work$other(int);", "x += work$other(x);", copies=4),
    "extern": Feature("extern __device__ int state$other;\n__device__ int *pointer$m = &state$other;",
                      "x += state$other + *pointer$m;"),
    "far-launch": Feature("__global__ void unused$other(int *);", host="unused$other<<<1, 1>>>(p);"),
    "device-launch": Feature("__global__ void child$m(int *p) { *p = $size; }",
                             "child$m<<<1, 1>>>(&state$m);", copies=1),
    "device-copy": Feature("__constant__ int lengths$m[$size];",
                           "cudaMemcpyAsync(&state$m, &state$m + x, lengths$m[x], cudaMemcpyDeviceToDevice, 0);",
                           copies=1),
}
# clang does not compile calls of the device runtime. It declares another file's kernel as a function, which nvlink
# refuses.
NVCC_ONLY = {"device-launch", "device-copy", "far-launch"}

MODULE = Template("""\
__device__ int state$m = 1$m;
$declarations
__device__ int work$m(int x) {
  $device
  return x + state$m;
}
__global__ void launched$m(int *p) { *p = work$m(*p); }
__global__ void by_address$m(int *p) { p[1] = work$m(*p); }
__global__ void unused$m(int *p) { *p = $m; }
void run$m(int *p) {
  launched$m<<<1, 1>>>(p);
  $host
}
""")

# Files with no function for the device: their name, how they are compiled, and their text.
BYSTANDERS = [
    ("plain", "c++", "int plain() { return 1; }"),
    ("host_only", "nvcc", "int host_only() { return 2; }"),
    ("data_only", "nvcc", "__constant__ short shorts[3] = {1, 2, 3};\n__device__ long longs[3];"),
    ("whole", "whole", "__global__ void whole(int *p) { *p = 3; }\nvoid run_whole(int *p) { whole<<<1, 1>>>(p); }"),
]


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    features: frozenset[str] = frozenset()
    needs: frozenset[int] = frozenset()


def modules(seed: int) -> list[Source]:
    rng = random.Random(seed)
    owners = {name: rng.sample(range("$other" in feature.declarations, MODULES), feature.copies)
              for name, feature in FEATURES.items()}
    sources = []
    for number in range(MODULES):
        names = [name for name in FEATURES if number in owners[name]]
        rng.shuffle(names)
        other = rng.randrange(max(number, 1))
        parts: dict[str, list[str]] = {"declarations": [], "device": [], "host": []}
        for name in names:
            values = {"m": number, "other": other, "size": rng.randint(3, 90)}
            for part, lines in parts.items():
                lines.append(Template(getattr(FEATURES[name], part)).substitute(values))
        text = MODULE.substitute({part: "\n".join(filter(None, lines)) for part, lines in parts.items()}, m=number)
        needs = {other for name in names if "$other" in FEATURES[name].declarations}
        sources.append(Source(f"m{number}", PRELUDE + text, frozenset(names), frozenset(needs)))
    return sources


def address_table(number: int) -> Source:
    """Plain C++ that names a module's kernel, as NCCL's table of kernels does."""
    return Source(f"table{number}", f"void by_address{number}(int *);\n"
                                    f"void *kernels{number}[] = {{(void *)by_address{number}}};\n")


def gencode(architectures: list[str]) -> list[str]:
    return [f"-gencode=arch=compute_{arch[3:]},code={arch}" for arch in architectures]


def compiler(flavour: str, toolkit: Path) -> list[str | Path]:
    nvcc: list[str | Path] = [toolkit / "bin/nvcc", "-Xcompiler=-fPIC", "-w"]
    clang: list[str | Path] = [
        references.LLVM / "bin/clang", "-fPIC", "-w", "-c", "-fgpu-rdc", "-nocudainc", "-nocudalib",
        f"--cuda-path={references.CUDA_CLASSIC}", f"--ptxas-path={toolkit}/bin/ptxas",
        *(f"--offload-arch={arch}" for arch in ARCHITECTURES)]
    flavours: dict[str, list[str | Path]] = {
        "c++": ["c++", "-fPIC", "-c", "-x", "c++"],
        "nvcc": [*nvcc, "-dc", *gencode(ARCHITECTURES)],
        "debug": [*nvcc, "-dc", "-G", *gencode(ARCHITECTURES)],
        "lineinfo": [*nvcc, "-dc", "-lineinfo", *gencode(ARCHITECTURES)],
        # The link has to compile its PTX for the later architectures.
        "ptx": [*nvcc, "-dc", "-arch=sm_80"],
        "whole": [*nvcc, "-c", *gencode(ARCHITECTURES)],
        "old-clang": [*clang, "-O2", "--no-offload-new-driver"],
        "clang": [*clang, "-O2", "--offload-new-driver"],
        "clang-debug": [*clang, "-O0", "-g", "--offload-new-driver"],
    }
    return flavours[flavour]


def compiled(source: Source, flavour: str, toolkit: Path) -> Path:
    """The object, from the cache if it is there."""
    command = [*compiler(flavour, toolkit), f"{source.name}.cu", "-o", "object"]
    digest = hashlib.sha1(repr((command, source.text)).encode()).hexdigest()[:16]
    cached = references.CACHE / "builds" / f"{source.name}-{flavour}-{digest}.o"
    cached.parent.mkdir(parents=True, exist_ok=True)
    with open(cached.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be compiling it.
        if not cached.exists():
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, f"{source.name}.cu").write_text(source.text)
                subprocess.run(command, cwd=scratch, check=True)
                Path(shutil.move(Path(scratch, "object"), cached.with_suffix(".partial"))).rename(cached)
    return cached
