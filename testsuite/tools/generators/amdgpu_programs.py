"""Seeded programs for the emulator. Each compiles as C, as HIP and for the host, which gives the right answer.

Every function folds what it does into one number. A function fills its frame and its LDS before it calls, and reads
them afterwards, so anything that overlaps them changes the answer.
"""

from dataclasses import dataclass, field
from random import Random

FILES, FUNCTIONS = 4, 8
KERNELS = ["one", "two", "three"]
DYNAMIC_LDS_BYTES = 256
FEATURES = ["frames", "registers", "pointers", "recursion", "static LDS", "dynamic LDS", "hidden arguments", "copies"]
# The most calls that one function may lead to, which keeps a run short.
MOST_CALLS = 14


@dataclass
class Function:
    name: str
    file: int
    calls: int = 1


@dataclass
class Program:
    random: Random
    features: set[str]
    declarations: list[str] = field(default_factory=list)
    files: list[list[str]] = field(default_factory=lambda: [[] for _ in range(FILES)])
    functions: list[Function] = field(default_factory=list)
    names: int = 0

    def sources(self) -> list[str]:
        head = ['#include "gpu.h"', "DYNAMIC_LDS(pool);", *self.declarations]
        return ["\n".join(head + lines) + "\n" for lines in self.files]

    def wants(self, feature: str, chance: float) -> bool:
        return feature in self.features and self.random.random() < chance

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def define(self, signature: str, body: str, file: int | None = None, attributes: str = "") -> None:
        """A function that is visible to all files, by default in any of them."""
        self.declarations.append(f"DEVICE {signature};")
        home = self.random.randrange(FILES) if file is None else file
        self.files[home].append(f"DEVICE APART {attributes} {signature} {{ {body} }}")

    def call(self, caller: Function) -> str:
        """An expression that calls an earlier function, if the caller can afford one."""
        random = self.random
        affordable = [callee for callee in self.functions if caller.calls + callee.calls <= MOST_CALLS]
        if not affordable:
            return "x * 3"
        callee = random.choice(affordable[-4:])
        caller.calls += callee.calls
        if self.wants("pointers", 0.25):
            table, other = self.name("table"), random.choice(affordable)
            caller.calls += other.calls
            self.declarations.append(f"extern DEVICE u32 (*{table}[2])(u32);")
            random.choice(self.files).append(f"DEVICE u32 (*{table}[2])(u32) = {{{callee.name}, {other.name}}};")
            return f"{table}[x >> 3 & 1](x)"
        if self.wants("pointers", 0.2):
            apply = self.name("apply")
            self.define(f"u32 {apply}(u32 (*f)(u32), u32 x)", random.choice(["return f(x);", "return f(x + 1) + x;"]))
            return f"{apply}({callee.name}, x)"
        if self.wants("recursion", 0.25):
            down, up = self.name("down"), self.name("up")
            frame = f"volatile u32 a[{random.choice([2, 10, 20])}]; FILL(a, x);"
            self.define(f"u32 {down}(u32 x, u32 n)", f"{frame} x = n ? {up}(x + 1, n - 1) : {callee.name}(x); "
                        "return x + DRAIN(a);")
            self.define(f"u32 {up}(u32 x, u32 n)", f"return {down}(x * 3, n) ^ n;")
            return f"{down}(x, x & 3)"
        return f"{callee.name}(x)"

    def lds_pointer(self, file: int, is_dynamic: bool) -> tuple[str, int]:
        """An expression for some LDS, and the number of words there."""
        random = self.random
        home = random.choice([file, file, random.randrange(FILES)])
        array, count = "pool", DYNAMIC_LDS_BYTES // 4
        if not is_dynamic:
            array, count = self.name("tile"), random.choice([1, 3, 16, 100])
            self.files[home].insert(0, f"static LDS_VARIABLE u32 {array}[{count}];")
        if home == file and random.random() < 0.8:
            return array, count
        getter, space = self.name("get"), random.choice(["LDS_POINTER", ""])
        self.define(f"{space} u32 *{getter}(void)", f"return ({space} u32 *){array};", home)
        return f"{getter}()", count

    def use_memory(self, pointer: str, count: int, space: str) -> tuple[str, str]:
        """Statements that fill the memory, here or in another function, and that read it later."""
        name = self.name("p")
        start = f"volatile {space} u32 *{name} = (volatile {space} u32 *){pointer};"
        fill = f"{name}[0] = x; {name}[x % {count}] = x + 1; {name}[{count - 1}] = x * 7;"
        if self.random.random() < 0.3:
            helper = self.name("fill")
            self.define(f"void {helper}(volatile {space} u32 *{name}, u32 x)", fill)
            fill = f"{helper}({name}, x);"
        return f"{start} {fill}", f"x = x * 5 + {name}[0] * 3 + {name}[{count - 1}];"

    def body(self, function: Function, is_kernel: bool) -> str:
        random, before, after = self.random, [], []
        if self.wants("frames", 0.5):
            frame, count = self.name("frame"), random.choice([1, 5, 40, 200, 700, 1500])
            fill, drain = self.use_memory(frame, count, "")
            before.append(f"u32 {frame}[{count}] __attribute__((aligned({random.choice([4, 4, 64])}))); {fill}")
            after.append(drain)
        for feature in "static LDS", "dynamic LDS":
            if self.wants(feature, 0.5 if is_kernel and feature == "static LDS" else 0.2):
                pointer, count = self.lds_pointer(function.file, feature == "dynamic LDS")
                space = random.choice(["LDS_POINTER", "LDS_POINTER", ""])
                fill, drain = self.use_memory(pointer, count, space)
                before.append(fill)
                after.append(drain)
        if self.wants("registers", 0.25):
            before.append(f"WIDE({random.choice([12, 45, 70])}, x);")
        if self.wants("hidden arguments", 0.15):
            before.append(random.choice(["x += HIDDEN(80, 2);", "x += HIDDEN(96, 3);"]))
        forms = ["x += %s;", "x = %s;", "if (x %% 5) x ^= %s;"]
        calls = [random.choice(forms) % self.call(function) for _ in range(random.choice([is_kernel, 1, 2]))]
        return " ".join([f"x = x * 9 + {random.randrange(100)};", *before, *calls, *after])

    def add_function(self, number: int) -> None:
        function = Function(f"f{number}", self.random.randrange(FILES))
        signature = f"u32 {function.name}(u32 x)"
        if self.wants("copies", 0.3):
            # The same text in two files: as copies of which one wins, or as twins that may be folded.
            body = f"volatile u32 a[{self.random.choice([3, 90])}]; FILL(a, x); x += {self.call(function)};"
            body += " return x + DRAIN(a);"
            first, second = self.random.sample(range(FILES), 2)
            if self.random.random() < 0.5:
                for file in first, second:
                    self.define(signature, body, file, "__attribute__((weak))")
            else:
                self.define(signature, body, first)
                self.define(f"u32 twin{number}(u32 x)", body, second)
                self.functions.append(Function(f"twin{number}", second, function.calls))
        else:
            body = self.body(function, is_kernel=False)
            result = self.call(function) if self.random.random() < 0.25 else "x"
            self.define(signature, f"{body} return {result};", function.file)
        self.functions.append(function)


def generate(seed: int) -> Program:
    random = Random(seed)
    program = Program(random, {feature for feature in FEATURES if random.random() < 0.55})
    for number in range(FUNCTIONS):
        program.add_function(number)
    for number, name in enumerate(KERNELS):
        kernel = Function(name, random.randrange(FILES))
        body = program.body(kernel, is_kernel=True)
        program.files[kernel.file].append(f"KERNEL {name}(u32 *out) {{ u32 x = out[7]; {body} out[{number}] = x; }}")
    return program
