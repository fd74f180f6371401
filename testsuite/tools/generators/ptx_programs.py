"""Random programs of several PTX files, for comparing cubin linkers. A seed fixes the program.

The programs are not meant to run. They mix what a linker has to get right: call graphs with cycles,
function pointers, weak copies that differ, variables in every address space, switch tables and literals.
"""

import random
import re
import struct
from dataclasses import dataclass, field

# The parameters of each prototype; every function returns 32 bits.
PROTOTYPES = [["b32"], ["b32", "b32"], ["b64"]]
DRIVER_FUNCTIONS = {
    "malloc": ".extern .func (.param .b64 r) malloc(.param .b64 a0);",
    "free": ".extern .func free(.param .b64 a0);",
    "vprintf": ".extern .func (.param .b32 r) vprintf(.param .b64 a0, .param .b64 a1);",
}
FEATURES = ["shared", "dynamic", "constant", "global", "pointers", "cycles", "weak", "switch", "literal",
            "barrier", "frame", "driver", "registers"]


@dataclass
class Function:
    name: str
    linkage: str  # .visible, .weak, or nothing for a static
    homes: list[int]  # the files that define it
    parameters: list[str] | None  # None for a kernel

    def signature(self) -> str:
        if self.parameters is None:
            return f".entry {self.name}(.param .b64 a0)"
        parameters = ", ".join(f".param .{kind} a{index}" for index, kind in enumerate(self.parameters))
        return f".func (.param .b32 r) {self.name}({parameters})"


@dataclass
class Variable:
    name: str
    linkage: str
    homes: list[int]
    space: str
    align: int
    size: int


@dataclass
class Program:
    files: dict[str, str] = field(default_factory=dict)
    ptxas_flags: dict[str, list[str]] = field(default_factory=dict)
    link_flags: list[str] = field(default_factory=list)


class Generator:
    def __init__(self, seed: int, sm: int, has_twins: bool):
        self.twins = random.Random(f"twins {seed}") if has_twins else None
        self.regenerated = sm >= 100
        self.random = rng = random.Random(seed)
        self.features = {feature for feature in FEATURES if rng.random() < 0.6}
        self.file_count = rng.randint(1, 4)
        self.functions = [Function(f"f{n}", *self.linkage(), rng.choice(PROTOTYPES)) for n in range(rng.randint(1, 10))]
        self.kernels = [Function(f"k{n}", *self.linkage(), None) for n in range(rng.randint(1, 5))]
        self.variables = [
            Variable(f"{space[0]}{n}", *self.linkage(), space, rng.choice([4, 4, 8, 16]), 4 * rng.choice([1, 2, 3, 8, 25]))
            for space, feature, most in [("shared", "shared", 9), ("const", "constant", 5), ("global", "global", 5)]
            for n in range(rng.randint(1, most) if feature in self.features else 0)]
        self.line = 0
        self.takes_a_kernel = False
        # A second stream, so that the rest of a program does not depend on these choices.
        self.extra = random.Random(f"extra {seed}")
        self.dynamic = dict.fromkeys([f"dynamic{n}" for n in range(self.extra.randint(1, 3))], self.extra.choice([4, 16, 64, 256]))
        choices = [[min(sm, 75)], [min(sm, 70), min(sm, 75)], [50, min(sm, 60)], [50, min(sm, 75)]]
        self.virtual_sms = self.extra.choice(choices[:2] * 2 if self.regenerated else choices)
        for variable in self.variables:
            variable.align *= 8 if variable.space == "shared" and self.extra.random() < 0.05 else 1

    def linkage(self) -> tuple[str, list[int]]:
        files = range(self.file_count)
        roll = self.random.random()
        if roll < 0.3 and "weak" in self.features:
            return ".weak", self.random.sample(files, self.random.randint(1, self.file_count))
        return ("" if roll > 0.8 else ".visible"), [self.random.choice(files)]

    def uses(self, feature: str, chance: float) -> bool:
        return feature in self.features and self.random.random() < chance

    def program(self) -> Program:
        program = Program({f"{chr(ord('a') + file)}.ptx": self.file(file) for file in range(self.file_count)})
        choices = [["-lineinfo"] if self.random.random() < 0.2 else []]
        if self.extra.random() < 0.2:
            choices = [[], ["-lineinfo"], *([] if self.regenerated else [["-g"]])]
        program.ptxas_flags = {name: self.extra.choice(choices) for name in program.files}
        if self.random.random() < 0.15 and not self.takes_a_kernel:
            program.link_flags.append(f"--kernels-used={self.random.choice(self.kernels).name}")
        if self.extra.random() < 0.15 and not self.regenerated and not self.takes_a_kernel:
            program.link_flags.append("-g")
        return program

    def file(self, file: int) -> str:
        functions = [it for it in self.functions if it.linkage or file in it.homes]
        variables = [it for it in self.variables if it.linkage or file in it.homes]
        defined = [it for it in self.functions + self.kernels if file in it.homes]
        self.random.shuffle(defined)
        tables = [self.table(file, functions)] if functions and self.uses("pointers", 0.5) else []
        bodies = [self.definition(it, functions, variables) for it in defined]
        kernels = [it.name for it in defined if it.parameters is None]
        if kernels and self.extra.random() < 0.1:
            tables.append(f".visible .global .align 8 .u64 kernel{file} = {self.address_of(kernels)};")
        words = set("\n".join(bodies + tables).translate(str.maketrans(",;[]+{}()", " " * 9)).split())
        lines = [".version 8.0", f".target sm_{self.extra.choice(self.virtual_sms)}", ".address_size 64", f'.file 1 "unit{file}.cu"']
        lines += [text for name, text in DRIVER_FUNCTIONS.items() if name in words]
        lines += [f".extern .shared .align {align} .b8 {name}[];" for name, align in self.dynamic.items() if name in words]
        declarations = [f"{it.linkage if file in it.homes else '.extern'} {it.signature()};"
                        for it in functions + self.kernels if it.name in words]
        lines += declarations + [self.variable(it, file) for it in variables if file in it.homes or it.name in words]
        return "\n".join(lines + tables + bodies + self.twins_of(declarations + tables + bodies)) + "\n"

    def twins_of(self, parts: list[str]) -> list[str]:
        """Functions and tables again under other names, with the same variables. A few differ in one instruction."""
        if not self.twins:
            return []
        renamed = [re.sub(r"(?<![.\w])([fk]|table|kernel)\d+\b", r"\g<0>twin", part) for part in parts]
        return [part.replace("\nret;", "\nmembar.gl; ret;") if self.twins.random() < 0.1 else part for part in renamed]

    def address_of(self, kernels: list[str]) -> str:
        self.takes_a_kernel = True
        return self.extra.choice(kernels)

    def table(self, file: int, functions: list[Function]) -> str:
        entries = [it.name for it in self.random.choices(functions, k=self.random.randint(1, 3))]
        space = self.random.choice(["global", "const"])
        return f".visible .{space} .align 8 .u64 table{file}[{len(entries)}] = {{{', '.join(entries)}}};"

    def variable(self, it: Variable, file: int) -> str:
        text = f".{it.space} .align {it.align} .b8 {it.name}[{it.size}]"
        if file not in it.homes:
            return f".extern {text};"
        # Constants all differ, because nvlink 12 misplaces what follows two equal constant sections.
        initialised = it.space == "const" or (it.space == "global" and (it.size + it.align) % 3 != 0)
        return f"{it.linkage} {text}{f' = {{{file + 1}, {it.name[1:]}}}' if initialised else ''};"

    def definition(self, it: Function, functions: list[Function], variables: list[Variable]) -> str:
        rng = self.random
        later = [callee for callee in functions if it.parameters is None or int(callee.name[1:]) > int(it.name[1:])]
        steps = [self.call(callee.name, callee.parameters or []) for callee in rng.sample(later, min(len(later), rng.randint(0, 3)))]
        steps += [self.access(variable) for variable in variables if rng.random() < 0.2]
        if functions and self.uses("cycles", 0.08):
            callee = rng.choice(functions)
            steps.append(self.call(callee.name, callee.parameters or []))
        if functions and self.uses("pointers", 0.2):
            steps.append(f"mov.u64 %d1, {rng.choice(functions).name}; st.global.u64 [%d0], %d1;")
        if self.uses("pointers", 0.2 if it.parameters is None or "cycles" in self.features else 0.03):
            steps.append("ld.global.u64 %d1, [%d0+8];" + self.call("%d1", rng.choice(PROTOTYPES)))
        if self.extra.random() < 0.05 and (kernels := [kernel.name for kernel in self.kernels if kernel.linkage]):
            steps.append(f"mov.u64 %d1, {self.address_of(kernels)}; st.global.u64 [%d0], %d1;")
        steps += self.local_steps(has_copies=len(it.homes) > 1)
        rng.shuffle(steps)
        first = (it.parameters or ["b64"])[0]
        start = "ld.param.b64 %d0, [a0]; cvt.u32.u64 %r0, %d0;" if first == "b64" else "ld.param.b32 %r0, [a0]; cvt.u64.u32 %d0, %r0;"
        end = "st.global.u32 [%d0], %r0;" if it.parameters is None else "st.param.b32 [r], %r0;"
        body = "\n".join(f".loc 1 {self.next_line()} 1\n{step}" for step in [start, *steps, end])
        return f"{it.linkage} {it.signature()}\n{{\n.reg .b32 %r<64>; .reg .b64 %d<4>; .reg .f64 %f;\n{body}\nret;\n}}"

    def next_line(self) -> int:
        self.line += 1
        return self.line

    def local_steps(self, has_copies: bool) -> list[str]:
        """What a function does without naming another symbol of the program."""
        rng, steps = self.random, []
        if self.uses("shared", 0.25):
            own = Variable(f"own{self.next_line()}", "", [], "shared", rng.choice([4, 8]), 4 * rng.choice([1, 2, 3, 8]))
            steps.append(f".shared .align {own.align} .b8 {own.name}[{own.size}];" + self.access(own))
        if self.uses("dynamic", 0.15):
            steps.append(self.access(Variable(self.extra.choice(list(self.dynamic)), "", [], "shared", 16, 8)))
        if self.extra.random() < 0.03:
            steps.append("{ .reg .pred %q; isspacep.const %q, %d0; selp.u32 %r0, %r0, 1, %q; }")
        if self.uses("barrier", 0.3):
            steps.append(f"bar.sync {rng.randint(0, 7)};")
        if self.uses("frame", 0.4):
            steps.append(f".local .align 4 .b8 frame[{8 * rng.randint(1, 20)}]; mov.u64 %d2, frame; add.u64 %d2, %d2, %d0;"
                         "st.local.u32 [%d2], %r0; ld.local.u32 %r0, [%d2+4];")
        if self.uses("registers", 0.3):
            held = range(2, rng.randint(20, 60))
            steps.append("".join(f"ld.volatile.global.u32 %r{n}, [%d0+{4 * n}];" for n in held)
                         + "".join(f"st.volatile.global.u32 [%d0], %r{n};" for n in reversed(held)))
        if self.uses("literal", 0.3) and not self.regenerated:
            literals = (struct.pack(">d", rng.random()).hex() for _ in range(rng.randint(1, 3)))
            steps.append("cvt.rn.f64.u32 %f, %r0;" + "".join(f"fma.rn.f64 %f, %f, %f, 0d{it};" for it in literals)
                         + "cvt.rzi.u32.f64 %r0, %f;")
        if self.uses("literal", 0.1):
            steps.append("cvt.u64.u32 %d2, %r0; div.u64 %d2, %d0, %d2; cvt.u32.u64 %r0, %d2;")
        if self.uses("switch", 0.3) and not (self.regenerated and has_copies):
            cases = range(rng.randint(3, 6))
            steps.append(f"TABLE: .branchtargets {', '.join(f'CASE{n}' for n in cases)}; brx.idx %r0, TABLE;"
                         + "".join(f"CASE{n}: st.global.u32 [%d0+{4 * n}], %r0; bra DONE;" for n in cases) + "DONE:")
        if self.uses("driver", 0.2):
            name = rng.choice(list(DRIVER_FUNCTIONS))
            result = {"malloc": "b64", "free": None, "vprintf": "b32"}[name]
            steps.append(self.call(name, ["b64"] * (2 if name == "vprintf" else 1), result))
        return steps

    def access(self, it: Variable) -> str:
        offset = 4 * self.random.randrange(it.size // 4)
        place = f"[{it.name}+{offset}]"
        text = ""
        if self.random.random() < 0.4:
            text, place = f"mov.u64 %d2, {it.name}; add.u64 %d2, %d2, %d0;", f"[%d2+{offset}]"
        if it.space == "const":
            return f"{text} ld.const.u32 %r1, {place}; add.u32 %r0, %r0, %r1;"
        return f"{text} st.volatile.{it.space}.u32 {place}, %r0; ld.volatile.{it.space}.u32 %r0, {place};"

    def call(self, target: str, parameters: list[str], result: str | None = "b32") -> str:
        text = "".join(f".param .{kind} p{n}; st.param.{kind} [p{n}], {'%r0' if kind == 'b32' else '%d0'};"
                       for n, kind in enumerate(parameters))
        arguments = f"({', '.join(f'p{n}' for n in range(len(parameters)))})"
        if target.startswith("%"):
            text += f"PROTOTYPE: .callprototype (.param .b32 _) _ ({', '.join(f'.param .{kind} _' for kind in parameters)});"
            arguments += ", PROTOTYPE"
        if result is None:
            return f"{{ {text} call {target}, {arguments}; }}"
        return f"{{ {text} .param .{result} q; call (q), {target}, {arguments}; ld.param.b32 %r0, [q]; }}"


def program(seed: int, sm: int, has_twins: bool = False) -> Program:
    """A program for the chip `sm`. It leaves out what docs/cuda.md says that gpuld links differently: dynamic arrays
    of different alignments; a kernel's address under -g or --kernels-used; and, from sm_100, -g, double arithmetic,
    switch tables in weak copies that differ, and PTX for chips before sm_70."""
    return Generator(seed, sm, has_twins).program()
