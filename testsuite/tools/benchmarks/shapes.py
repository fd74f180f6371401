"""Device code for make-workload's awkward shapes: those that make a careless linker quadratic.

Every unit is a copy of one source. Its `entry` calls the entries of the units NEXT and FAR, and the
one kernel of the core calls the first unit, so that everything is live.
"""

from collections.abc import Callable
from dataclasses import dataclass

# Placeholders for this unit and the two it calls; as wide as unit_tag()'s result.
SELF, NEXT, FAR = "QSELFQ", "QNEXTQ", "QFARRQ"
CORE_TAG = "common"


def unit_tag(number: int) -> str:
    return f"u{number:05}"


FIRST = f"entry_{unit_tag(0)}"
DECLARATIONS = f"__device__ int entry_{NEXT}(int), entry_{FAR}(int), {FIRST}(int);\n"
CORE = f"""
__device__ int {FIRST}(int);
__device__ NOINLINE int entry_{CORE_TAG}(int x) {{ return x + 1; }}
__global__ void start(int *out) {{ *out = {FIRST}(*out); }}
"""


@dataclass(frozen=True)
class Shape:
    source: str
    # The numbers of NEXT and FAR, from a unit's own and the count. One past the last unit means the core.
    neighbours: Callable[[int, int], tuple[int, int]]


def function(name: str, value: str) -> str:
    return f"__device__ NOINLINE int {name}(int x) {{ return {value}; }}\n"


def kernel(name: str, value: str) -> str:
    return f"__global__ void {name}(int *out) {{ int x = *out; *out = {value}; }}\n"


def calls_in_a_row(count: int, last_value: str) -> str:
    names = [f"entry_{SELF}", *(f"step{n}_{SELF}" for n in range(1, count))]
    values = [*(f"{callee}(x + 1) * 3" for callee in names[1:]), last_value]
    return DECLARATIONS + "".join(reversed(list(map(function, names, values))))


def tree(number: int, _units: int) -> tuple[int, int]:
    return 2 * number + 1, 2 * number + 2


CHILDREN = f"entry_{NEXT}(x) * entry_{FAR}(x)"
TEN = range(10)

SHAPES = {
    # 100 functions a unit.
    "chain": Shape(calls_in_a_row(100, f"entry_{NEXT}(x) * 3"), lambda number, units: (number + 1, units)),
    "cycle": Shape(calls_in_a_row(100, f"x ? entry_{NEXT}(x) * 3 : 0"),
                   lambda number, units: ((number + 1) % units, units)),
    # 10 kernels and 20 functions a unit; every kernel reaches every function.
    "kernels": Shape(calls_in_a_row(20, CHILDREN)
                     + "".join(kernel(f"kernel{n}_{SELF}", f"{FIRST}(x + {n})") for n in TEN), tree),
    # 10 shared variables a unit, and a kernel that reaches those of the unit's descendants.
    "shared": Shape("".join(f"__shared__ volatile int cell{n}_{SELF};\n" for n in TEN)
                    + calls_in_a_row(1, CHILDREN + "".join(f" + (cell{n}_{SELF} = x)" for n in TEN))
                    + kernel(f"kernel_{SELF}", f"entry_{SELF}(x)"), tree),
    # 10 address-taken functions a unit, and a kernel that may call any unit's.
    "pointers": Shape("".join(function(f"target{n}_{SELF}", f"x * {n + 2}") for n in TEN)
                      + f"__device__ int (*table_{SELF}[])(int) = {{{', '.join(f'target{n}_{SELF}' for n in TEN)}}};\n"
                      + calls_in_a_row(1, CHILDREN) + kernel(f"kernel_{SELF}", f"table_{SELF}[x](x)"), tree),
    # Each unit defines 10 instances of a template, and its kernel calls one that nobody defines.
    "missing": Shape("template <class T, int Unroll> __device__ NOINLINE int part(int x) { return x + Unroll; }\n"
                     f"struct own_{SELF};\nextern template __device__ int part<own_{SELF}, 777>(int);\n"
                     + "".join(f"template __device__ int part<own_{SELF}, {100 + n}>(int);\n" for n in TEN)
                     + calls_in_a_row(1, CHILDREN) + kernel(f"kernel_{SELF}", f"part<own_{SELF}, 777>(x)"), tree),
    # Only the first unit is needed.
    "unneeded": Shape(calls_in_a_row(5, "x"), tree),
}
