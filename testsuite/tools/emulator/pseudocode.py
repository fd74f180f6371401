"""Translates AMD's pseudocode for an instruction into a Python function."""

import functools
import importlib
import math
import re
import struct
from collections.abc import Callable
from typing import Any

from .machine import M32, Unsupported

# Python code for a value, its width in bits, and a function that makes the code to store to it.
Term = tuple[Any, ...]
FLOAT = {16: "<e", 32: "<f", 64: "<d"}


def raw(x: Any, width: int) -> int:
    if not isinstance(x, float):
        return int(x) & (1 << width) - 1
    try:
        return int.from_bytes(struct.pack(FLOAT[width], x), "little")
    except OverflowError:
        return raw(math.copysign(math.inf, x), width)


def signed(x: Any, width: int) -> int:
    return (raw(x, width) ^ 1 << width - 1) - (1 << width - 1) if width else 0


def real(x: Any, width: int) -> float:
    return struct.unpack(FLOAT[width], raw(x, width).to_bytes(width // 8, "little"))[0]


def insert(old: Any, low: int, width: int, x: Any) -> int:
    return int(old) & ~((1 << width) - 1 << low) | raw(x, width) << low


def saturate(x: float, low: int, high: int) -> int:
    return 0 if x != x else int(max(low, min(high, x)))


def finite(f: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: float(f(x)) if math.isfinite(x) else x


def divide(a: float, b: float) -> float:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return a / b if b else math.copysign(math.inf, b) * a


HELPERS = dict(
    raw=raw,
    signed=signed,
    real=real,
    insert=insert,
    divide=divide,
    signext=int,
    signext_from_bit=signed,
    abs=abs,
    fma=lambda a, b, c: a * b + c,
    trunc=finite(math.trunc),
    floor=finite(math.floor),
    isNAN=math.isnan,
    f32_to_u32=lambda x: saturate(x, 0, M32),
    f32_to_i32=lambda x: saturate(x, -(2**31), 2**31 - 1),
    f64_to_u32=lambda x: saturate(x, 0, M32),
    f64_to_i32=lambda x: saturate(x, -(2**31), 2**31 - 1),
    **dict.fromkeys("u32_to_f32 i32_to_f32 u32_to_f64 i32_to_f64 f32_to_f64 f64_to_f32".split(), float),
    **{f"v_{f.__name__}{n}_{t}": f for f in (min, max) for n in ("", "3") for t in ("i32", "u32", "i16", "u16")},
)
STATE = "S0 S1 S2 D0 D1 VCC EXEC SCC PC SIMM16 SIMM32 laneId ADDR OFFSET OFFSET0 OFFSET1 DATA DATA2 RESULT MEM".split()
TOKEN = re.compile(
    r"\d+'[IUBF]\(|(?:\d+')?(?:0x[0-9a-fA-F]+|\d+\.\d+(?:e[-+]?\d+)?|\d+)[ULF]*|\w+"
    r"|\*\*|<<|>>|<>|[-+<>=!|&^]=|&&|\|\||\S"
)
RESPELLED = [
    ("RETURN_DATA", "RESULT"),
    (r"\bD\.", "D0."),
    (r"TTBL = .*;", ""),
    ("TTBL", "SIMM16"),
    (r"S(\d)\.u32\[OPSEL.*\]", r"S\1.u32"),
    (r"D0\.u32\[(\d+ :)", r"D0[\1"),
]
LEVELS = [
    ["||"],
    ["&&"],
    ["|"],
    ["^"],
    ["&"],
    ["==", "!=", "<>"],
    ["<", "<=", ">", ">="],
    ["<<", ">>"],
    ["+", "-"],
    ["*", "/", "%"],
    ["**"],
]


class Translator:
    """Integers are unbounded until a type suffix or an assignment cuts them."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"Calc\w+Addr\(.*\)", "ADDR", re.sub(r"//.*", "", text))
        for old, new in RESPELLED:
            text = re.sub(old, new, text)
        text = re.sub(r"\b[VS]DATA\b", "DATA" if re.search(r"^MEM", text, re.M) else "RESULT", text)
        self.text, self.tokens = text, TOKEN.findall(text)[::-1]
        self.lines: list[str] = []
        self.names: set[str] = set()

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def accept(self, *tokens: str) -> str:
        return self.tokens.pop() if self.peek() in tokens else ""

    def need(self, token: str) -> None:
        if not self.accept(token):
            raise Unsupported(f"pseudocode has {self.peek()!r} in place of {token!r}")

    def until(self, end: str) -> list[Term]:
        terms = [self.expression()]
        while self.accept(","):
            terms.append(self.expression())
        self.need(end)
        return terms

    def expression(self) -> Term:
        term = self.binary(0)
        if not self.accept("?"):
            return term
        yes = self.expression()
        self.need(":")
        return f"({yes[0]} if {term[0]} else {self.expression()[0]})", yes[1], None

    def binary(self, level: int) -> Term:
        if level == len(LEVELS):
            return self.unary()
        term = self.binary(level + 1)
        while op := self.accept(*LEVELS[level]):
            a, b = term[0], self.binary(level + 1)[0]
            op = {"||": "or", "&&": "and", "<>": "!="}.get(op, op)
            term = (f"divide({a}, {b})" if op == "/" else f"({a} {op} {b})"), term[1], None
        return term

    def unary(self) -> Term:
        if op := self.accept("-", "+", "~", "!"):
            code, width, _ = self.unary()
            return f"({'not ' if op == '!' else op}{code})", width, None
        term = self.primary()
        while op := self.accept(".", "["):
            term = self.typed(term, self.tokens.pop()) if op == "." else self.sliced(term)
        return term

    @staticmethod
    def part(term: Term, code: str, low: int | str, width: int | str) -> Term:
        store = term[2] and (lambda x: term[2](f"insert({term[0]}, {low}, {width}, {x})"))
        return code, width, store

    @staticmethod
    def reader(suffix: str) -> tuple[str, int]:
        if not re.fullmatch(r"[ubif]\d+", suffix):
            raise Unsupported(f"pseudocode has the type {suffix}")
        return {"i": "signed", "f": "real"}.get(suffix[0], "raw"), int(suffix[1:])

    def typed(self, term: Term, suffix: str) -> Term:
        function, width = self.reader(suffix)
        return self.part(term, f"{function}({term[0]}, {width})", 0, width)

    def sliced(self, term: Term) -> Term:
        high = low = self.expression()[0]
        if self.accept(":"):
            low = self.expression()[0]
        self.need("]")
        width = 1 if high is low else f"({high} - {low} + 1)"
        return self.part(term, f"raw({term[0]} >> {low}, {width})", low, width)

    def primary(self) -> Term:
        token = self.tokens.pop()
        if token == "(":
            return self.until(")")[0]
        if token == "{":
            terms, low, parts, stores = self.until("}"), "0", [], []
            for part, width, store in reversed(terms):
                parts.append(f"raw({part}, {width}) << {low}")
                stores.append(store and store(f"(whole >> {low})"))
                low = f"({low} + {width})"
            return f"({' | '.join(parts)})", low, lambda x: "; ".join([f"whole = {x}"] + stores)
        if m := re.fullmatch(r"(\d+)'(\w)\(", token):
            code, function = self.until(")")[0][0], self.reader(m[2].lower() + m[1])[0]
            return f"{function}({'float' if m[2] == 'F' else 'int'}({code}), {m[1]})", int(m[1]), None
        if m := re.match(r"(?:(\d+)')?(0x[0-9a-fA-F]+|\d[\d.e+-]*)", token):
            return m[2], int(m[1] or 32), None
        if token == "MEM":
            self.need("[")
            address = self.until("]")[0][0]
            self.need(".")
            function, width = self.reader(self.tokens.pop())
            return (
                f"{function}(MEM({address}, {width // 8}), {width})",
                width,
                lambda x: f"MEM({address}, {width // 8}, raw({x}, {width}))",
            )
        if self.accept("("):
            if token not in HELPERS:
                raise Unsupported(f"pseudocode calls {token}")
            return f"{token}({', '.join(t[0] for t in self.until(')'))})", 32, None
        if not token.isidentifier() or token not in STATE and token.isupper() and token not in HELPERS:
            raise Unsupported(f"pseudocode uses {token}")
        name = token if token in STATE or token in HELPERS else token + "_"
        if name != token:
            self.names.add(name)
        return name, 32, lambda x: f"{name} = {x}"

    def block(self, depth: int) -> None:
        def emit(line: str) -> None:
            self.lines.append(" " * depth + line)

        emit("pass")
        while self.peek() not in ("", "else", "elsif", "endif", "endfor"):
            if self.accept(";"):
                continue
            if self.accept("break"):
                emit("break")
            elif self.accept("declare"):
                while self.tokens.pop() != ";":
                    pass
            elif word := self.accept("if"):
                while word:
                    emit("else:" if word == "else" else f"{word.replace('els', 'el')} {self.until('then')[0][0]}:")
                    self.block(depth + 1)
                    word = self.accept("elsif", "else")
                self.need("endif")
            elif self.accept("for"):
                name = self.primary()[0]
                self.need("in")
                emit(f"for {name} in range({self.until(':')[0][0]}, {self.until('do')[0][0]} + 1):")
                self.block(depth + 1)
                self.need("endfor")
            else:
                targets, value = [], self.expression()
                while op := self.accept("=", "+=", "-=", "|=", "&=", "^="):
                    targets.append(value)
                    value = self.expression()
                    if op != "=":
                        value = (f"({targets[-1][0]} {op[0]} {value[0]})",)
                if not targets:
                    raise Unsupported("pseudocode has a statement that is no assignment")
                emit(f"value = {value[0]}")
                for target in targets:
                    emit(target[2]("value"))

    def function(self) -> Callable[..., Any]:
        self.block(1)
        source = "\n".join(
            [
                f"def f({', '.join(name + '=0' for name in STATE)}):",
                *(f" {n} = 0" for n in self.names),
                *self.lines,
                " return D0, D1, VCC, EXEC, SCC, PC, RESULT, S0",
            ]
        )
        scope: dict[str, Any] = dict(HELPERS)
        exec(source, scope)
        return scope["f"]


def byte_permute(S0: int, S1: int, S2: int, **_: int) -> tuple[int, ...]:
    data = (raw(S0, 32) << 32 | raw(S1, 32)).to_bytes(8, "little")
    table = list(data) + [255 * (data[i] >> 7) for i in (1, 3, 5, 7)] + [0, 255]
    return (sum(table[min(S2 >> i & 255, 13)] << i for i in range(0, 32, 8)),) + (0,) * 7


@functools.cache
def manual(name: str) -> dict[str, str]:
    table = importlib.import_module(f"tinygrad.runtime.autogen.amd.{name}.str_pcode").PCODE
    return {re.sub("_e(32|64)$", "", op.name.lower()): text for op, text in table.items()}


RENAMED = [
    ("andn2", "and_not1"),
    ("orn2", "or_not1"),
    ("andn1", "and_not0"),
    ("^v_accvgpr_(read|write|mov)", "v_mov"),
    ("^v_mac_f32", "v_fmac_f32"),
    ("^v_mad_f32", "v_fma_f32"),
    ("^v_madak", "v_fmaak"),
    ("^v_madmk", "v_fmamk"),
    ("^s_(get|set|swap)_pc_i64", r"s_\1pc_b64"),
]


@functools.cache
def meaning(name: str, generation: int) -> tuple[Callable[..., Any], str]:
    """The function that an instruction computes, and its pseudocode."""
    if name == "v_perm_b32":
        return byte_permute, "D0 S0 S1 S2"
    books = {9: ("cdna", "rdna3"), 10: ("rdna3", "cdna"), 11: ("rdna3",), 12: ("rdna4", "rdna3")}[generation]
    for spelling in [name] + [re.sub(old, new, name) for old, new in RENAMED]:
        for book in books + ("cdna",):
            if text := manual(book).get(spelling):
                translator = Translator(text)
                return translator.function(), translator.text
    raise Unsupported("no pseudocode for this instruction")


@functools.cache
def type_of(text: str, name: str) -> str:
    m = re.search(name + r"\.([ubif]\d+)", text)
    return m[1] if m else "u32"
