"""The registers of one wave, and the execution of its instructions."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from .launch import Launch
from .machine import (
    JUNK,
    KERNARG,
    M32,
    M64,
    PACKET,
    PRIVATE_APERTURE,
    SCRATCH,
    SHARED_APERTURE,
    Fault,
    Unsupported,
    access,
)
from .pseudocode import insert, meaning, raw, saturate, signed, type_of
from .syntax import CONSTANT, FIELDS, IGNORED, MODIFIERS, parse, register

Modifiers = dict[str, str]


class Wave:
    def __init__(self, launch: Launch, group: int, first: int, lds: bytearray) -> None:
        self.launch, self.lds, self.pc, self.scc = launch, lds, launch.entry, 0
        # The operands to which an index in M0 is added.
        self.indexed: Sequence[int] = ()
        self.generation, width = launch.image.generation, launch.width
        self.s = [JUNK] * 130
        self.files = {file: [[JUNK] * width for _ in range(512)] for file in "va"}
        self.stacks = [bytearray(b"\xbd" * launch.grant["stack"]) for _ in range(width)]
        self.files["v"][0] = list(range(first, first + width))
        for axis in range(launch.rsrc2 >> 11 & 3):
            self.files["v"][axis + 1] = [0] * width
        self.put("exec", (1 << min(width, launch.threads - first)) - 1)
        user = [(SCRATCH, 4), (PACKET, 2), (0, 2), (KERNARG, 2), (0, 2), (SCRATCH, 2), (launch.grant["stack"], 1)]
        words = [
            value >> 32 * i & M32
            for bit, (value, count) in enumerate(user)
            if launch.properties >> bit & 1
            for i in range(count)
        ]
        words += [JUNK] * ((launch.rsrc2 >> 1 & 31) - len(words))
        if self.generation == 12:
            self.s[108 + 9], self.s[108 + 7] = group, 0
        else:
            words += [value for bit, value in ((7, group), (8, 0), (9, 0), (10, 0)) if launch.rsrc2 >> bit & 1]
        if launch.rsrc2 & 1 and not launch.architected:
            words.append(0)  # this wave's offset into scratch
        self.s[: len(words)] = words
        if launch.architected:
            self.put("flat_scratch", SCRATCH)

    def get(self, text: str, lane: int = 0, kind: str = "u32") -> int:
        if r := register(text):
            file, first, count, half = r
            words = (
                self.s[first : first + count]
                if file in "sx"
                else [v[lane] for v in self.files[file][first : first + count]]
            )
            value = words[0] if count == 1 else sum(word << 32 * i for i, word in enumerate(words))
            return value >> 16 if half == "h" else value
        width = max(16, int(kind[1:]))
        if text in CONSTANT:
            return CONSTANT[text] if width == 64 else CONSTANT[text] >> 32
        if text == "src_scc":
            return self.scc
        if m := re.fullmatch(r"lit(?:64)?\((.*)\)", text):
            return int(m[1], 0)
        if re.fullmatch(r"-?\d+", text):
            return int(text) & M64
        if re.fullmatch(r"-?\d+\.\d+", text):
            return raw(float(text), width)
        if re.fullmatch(r"-?0x\w+", text):
            value = int(text, 16)
            return (
                value & M64
                if value >> 32
                else value << 32
                if kind == "f64"
                else raw(signed(value, 32), 64)
                if kind == "i64"
                else value
            )
        if m := re.fullmatch(r"-(.*)|neg\((.*)\)", text):
            return self.get(m[1] or m[2], lane, kind) ^ 1 << width - 1
        if m := re.fullmatch(r"\|(.*)\|", text):
            return self.get(m[1], lane, kind) & ~(1 << width - 1)
        raise Unsupported(f"the operand {text}")

    def put(self, text: str, value: int, lane: int = 0) -> None:
        if text == "null":
            return
        file, first, count, half = register(text)
        if half:
            value = insert(self.files[file][first][lane], 16 * (half == "h"), 16, value)
        for i in range(count):
            if file in "sx":
                self.s[first + i] = int(value) >> 32 * i & M32
            else:
                self.files[file][first + i][lane] = int(value) >> 32 * i & M32

    def mask(self, name: str) -> int:
        return self.get(name) & (1 << self.launch.width) - 1

    def lanes(self) -> list[int]:
        active = self.mask("exec")
        return [lane for lane in range(self.launch.width) if active >> lane & 1]

    def run(self) -> bool:
        """Runs to a barrier (True) or to the end (False)."""
        launch = self.launch
        while True:
            pc = self.pc
            if pc not in launch.image.code:
                raise Fault(f"{launch.name} jumps to {pc:#x}, which holds no instruction")
            text, encoding, function = launch.image.code[pc]
            self.pc += len(encoding)
            launch.executed += 1
            try:
                if launch.executed > launch.steps:
                    raise Fault("does not finish")
                if pc not in launch.checked:
                    launch.check(pc, text, encoding)
                name = text.partition(" ")[0]
                if name in ("s_endpgm", "s_barrier", "s_barrier_wait"):
                    return name != "s_endpgm"
                if not IGNORED.match(name):
                    self.step(text, pc)
            except (Fault, Unsupported) as error:
                raise type(error)(f"{launch.name}: {error} [{function}, {pc - launch.image.bias:#x}: {text}]") from None

    def step(self, text: str, pc: int) -> None:
        if " :: " in text:  # both halves read before either writes
            x, y = text.split(" :: ")
            file, target = self.files["v"], register(parse(x)[1][0])[1]
            before = file[target][:]
            self.step(x, pc)
            file[target], after = before, file[target]
            self.step(y, pc)
            file[target] = after
            return
        name, operands, modifiers = parse(text)
        if name in ("s_trap", "s_code_end", "s_sethalt"):
            raise Fault("traps")
        if name == "s_branch" or name.startswith("s_cbranch"):
            vcc, active = self.mask("vcc"), self.mask("exec")
            taken = dict(
                branch=1, scc0=not self.scc, scc1=self.scc, vccz=not vcc, vccnz=vcc, execz=not active, execnz=active
            )
            if taken[name.rpartition("_")[2]]:
                self.pc += 4 * signed(int.from_bytes(self.launch.image.code[pc][1][:2], "little"), 16)
        elif name.startswith("s_setreg"):
            if m := re.search("FLAT_SCR_(LO|HI)", operands[0]):
                self.put("flat_scratch_" + m[1].lower(), self.get(operands[1]))
            elif "MODE" not in operands[0]:
                raise Unsupported("this hardware register")
        elif name == "s_set_gpr_idx_on":
            self.put("m0", self.get(operands[0]) & 255)
            self.indexed = [i for i, word in enumerate(("DST", "SRC0", "SRC1", "SRC2")) if word in operands[1]]
        elif name == "s_set_gpr_idx_off":
            self.indexed = ()
        elif name == "v_readlane_b32":
            self.put(operands[0], self.get(operands[1], self.get(operands[2]) % self.launch.width))
        elif name == "v_writelane_b32":
            self.put(operands[0], self.get(operands[1]), self.get(operands[2]) % self.launch.width)
        elif name == "v_readfirstlane_b32":
            self.put(operands[0], self.get(operands[1], (self.lanes() or [0])[0]))
        elif name in ("v_movreld_b32", "v_movrels_b32"):
            self.vector("v_mov_b32", self.index(operands, [name[8] == "s"]), modifiers)
        elif m := re.match(r"ds_swizzle_b32 .*BROADCAST,(\d+),(\d+)", text):
            values = {lane: self.get(operands[1], lane) for lane in self.lanes()}
            for lane in values:
                self.put(operands[0], values.get(lane - lane % int(m[1]) + int(m[2]), 0), lane)
        elif name in ("ds_permute_b32", "ds_bpermute_b32") and not modifiers:
            pairs = [
                (lane, self.get(operands[1], lane) // 4 % (64 if self.generation == 9 else 32)) for lane in self.lanes()
            ]
            if self.generation > 9:
                pairs = [(lane, other + (lane & 32)) for lane, other in pairs]
            data = {lane: self.get(operands[2], lane) for lane in self.lanes()}
            got = {a: data.get(b, 0) for a, b in pairs} if "bpermute" in name else {b: data[a] for a, b in pairs}
            for lane in data:
                self.put(operands[0], got.get(lane, 0), lane)
        elif re.match("(s_load|ds|flat|global|scratch|buffer)_", name):
            self.transfer(name, list(operands), dict(modifiers))
        elif name.startswith("v_"):
            self.vector(name, self.index(operands, self.indexed), modifiers)
        else:
            self.scalar(name, operands, pc)

    def index(self, operands: list[str], which: Sequence[int]) -> list[str]:
        operands = list(operands)
        for i in which:
            number = register(operands[i])[1] + self.get("m0")
            self.launch.use("v", number + 1)
            operands[i] = f"v{number}"
        return operands

    def scalar(self, name: str, operands: list[str], pc: int) -> None:
        function, text = meaning(name, self.generation)
        target, sources = (operands[0], operands[1:]) if "D0" in text else (None, operands)
        inputs = {f"S{i}": self.get(source, 0, type_of(text, f"S{i}")) for i, source in enumerate(sources)}
        if "SIMM" in text:
            inputs["SIMM16"] = inputs["SIMM32"] = self.get(operands[-1])
        d0, _, _, active, scc, jump, *_ = function(
            D0=target and self.get(target), EXEC=self.get("exec"), SCC=self.scc, PC=pc, **inputs
        )
        self.put("exec", active)
        if target:
            self.put(target, d0)
        self.scc = int(bool(scc))
        if re.search(r"^PC =", text, re.M):
            self.pc = jump & M64

    def vector(self, name: str, operands: list[str], modifiers: Modifiers) -> None:
        function, text = meaning(name, self.generation)
        if set(modifiers) - MODIFIERS:
            raise Unsupported("these modifiers")
        packed = name.startswith("v_pk_") and (32 if name.endswith("32") else 16)

        def bits(key: str, default: int) -> list[int]:
            return [int(bit) for bit in re.findall(r"\d", modifiers.get(key, ""))] + [default] * 4

        # Operands that are written with .l or .h repeat what op_sel says.
        lows, highs = [0] * 4 if re.search(r"\.[lh]", str(operands)) else bits("op_sel", 0), bits("op_sel_hi", 1)
        if "clamp" in modifiers:
            if not re.fullmatch(r"v_(add|sub)(_nc)?_u(16|32)", name):
                raise Unsupported("clamp")
            width = int(name[-2:])

            def clamped(S0: int, S1: int, D0: int, EXEC: int, **_: int) -> tuple[int, ...]:
                exact = raw(S0, width) + raw(S1, width) * (1 if "add" in name else -1)
                return insert(D0, 0, width, saturate(exact, 0, 2**width - 1)), 0, 0, EXEC, 0, 0, 0, 0

            function = clamped
        sources = list(operands)
        target = sources.pop(0) if "D0" in text else ""
        compare = name.startswith("v_cmp")
        carry_out = sources.pop(0) if "D1" in text or re.search(r"^VCC", text, re.M) else None
        carry_in = re.search(r"=.*VCC", text) and self.get(sources.pop() if len(sources) > 2 else "vcc")
        literal = self.get(sources.pop(1 if "mk_" in name else 2)) if "SIMM32" in text else 0
        kinds, active, flags, carries = [type_of(text, f"S{i}") for i in range(3)], self.get("exec"), 0, 0
        lanes = self.lanes()
        if "row_mask" in modifiers:
            lanes, moved = self.shuffle(sources[0], lanes, modifiers)
        for lane in lanes:
            inputs = {}
            for i, source in enumerate(sources):
                if i == 0 and "row_mask" in modifiers:
                    inputs["S0"] = moved[lane]
                elif select := modifiers.get(f"src{i}_sel"):
                    low, width = FIELDS[select]
                    extend = source.startswith("sext(")
                    value = self.get(source[5:-1] if extend else source, lane, kinds[i]) >> low
                    inputs[f"S{i}"] = raw(signed(value, width) if extend else raw(value, width), 32)
                elif name == "v_pk_mov_b32":
                    inputs[f"S{i}"] = raw(self.get(source, lane) >> 32 * lows[i] * bool(register(source)), 32)
                elif packed:
                    value = self.get(source, lane, f"u{packed}")
                    inputs[f"S{i}"] = (
                        raw(value >> packed * lows[i], packed) | raw(value >> packed * highs[i], packed) << packed
                    )
                else:
                    inputs[f"S{i}"] = self.get(source, lane, kinds[i]) >> 16 * lows[i]
            if "bitop3" in name:
                inputs["SIMM16"] = int(modifiers.get("bitop3", "0"), 0)
            old = flags if compare else self.get(target, lane)
            d0, d1, vcc, now, _, _, _, s0 = function(
                D0=old, VCC=carry_in or 0, EXEC=active, laneId=lane, SIMM32=literal, **inputs
            )
            carries |= (d1 & 1 if "D1" in text else vcc >> lane & 1) << lane
            if compare:
                flags, active = d0, now
                continue
            if not packed and lows[len(sources)]:
                d0 = insert(old, 16, 16, d0)
            elif self.generation == 9 and re.search(r"D0\.\w16", text) and not re.match("v_(mad|fma)_[fiu]16", name):
                d0 &= 0xFFFF
            if select := modifiers.get("dst_sel"):
                if modifiers["dst_unused"] == "UNUSED_SEXT":
                    raise Unsupported("these modifiers")
                d0 = insert(old if modifiers["dst_unused"] == "UNUSED_PRESERVE" else 0, *FIELDS[select], d0)
            self.put(target, d0, lane)
            if name == "v_swap_b32":
                self.put(sources[0], s0, lane)
        if carry_out:
            self.put(carry_out, carries)
        if compare and target:
            self.put(target, flags)
        self.put("exec", active)

    def shuffle(self, source: str, lanes: list[int], modifiers: Modifiers) -> tuple[list[int], dict[int, int]]:
        """DPP: the lanes that run, and the value that each takes from another lane."""
        moved = {}
        for lane in lanes:
            if "row_shr" in modifiers:
                other = lane - int(modifiers["row_shr"]) if lane % 16 >= int(modifiers["row_shr"]) else -1
            else:
                other = (lane & ~int(modifiers["row_bcast"])) - 1
            enabled = int(modifiers["row_mask"], 0) >> lane // 16 & int(modifiers["bank_mask"], 0) >> lane // 4 % 4 & 1
            if enabled and other in lanes:
                moved[lane] = self.get(source, other)
            elif enabled and "bound_ctrl" in modifiers:
                moved[lane] = 0
        return list(moved), moved

    def shared(self, address: int, size: int, value: int | None = None) -> Any:
        self.launch.use("lds", (address & M32) + size)
        return access(self.lds, address & M32, size, value)

    def private(self, lane: int, address: int, size: int, value: int | None = None) -> Any:
        self.launch.use("stack", (address & M32) + size)
        return access(self.stacks[lane], address & M32, size, value)

    def flat_private(self, lane: int, address: int, size: int, value: int | None = None) -> Any:
        self.launch.use("stack", (address & M32) + size)
        if self.get("flat_scratch") != SCRATCH:
            raise Fault("FLAT_SCRATCH is not set up")
        return self.private(lane, address, size, value)

    def flat(self, lane: int, address: int, size: int, value: int | None = None) -> Any:
        if address >> 32 << 32 == SHARED_APERTURE:
            return self.shared(address, size, value)
        if address >> 32 << 32 == PRIVATE_APERTURE:
            return self.flat_private(lane, address, size, value)
        return self.launch.memory(address, size, value)

    def transfer(self, name: str, operands: list[str], modifiers: Modifiers) -> None:
        function, text = meaning(name, self.generation)
        space, offset = name.partition("_")[0], int(modifiers.pop("offset", "0"), 0)
        pair = {key.upper(): int(modifiers.pop(key, "0"), 0) for key in ("offset0", "offset1")}
        offen = modifiers.pop("offen", None) is not None
        if modifiers:
            raise Unsupported("these modifiers")
        if space == "s":
            address = self.get(operands[1], 0, "u64") + self.get(operands[2]) + offset & M64
            self.put(
                operands[0],
                function(ADDR=address & ~3 if re.search("dword|_b", name) else address, MEM=self.launch.memory)[6],
            )
            return
        data_count = len(set(re.findall(r"\bDATA2?\b", text)))
        if space == "buffer":
            operands = [operands[1], operands[0], *operands[2:]] if data_count else operands
        extra = {"ds": 0, "flat": 0, "global": 1, "scratch": 1, "buffer": 2}[space]
        target = operands.pop(0) if len(operands) > 1 + data_count + extra else None
        where, data, rest = operands[0], operands[1 : 1 + data_count], operands[1 + data_count :]
        if space == "buffer":  # only as the stack, whose scalar offset counts bytes of the whole wave
            if self.get(rest[0]) & 2**48 - 1 != SCRATCH:
                self.launch.use("stack", 1)
                raise Fault("the buffer resource is not that of the stack")
            offset += signed(self.get(rest[1]), 32) // self.launch.width
        elif rest:
            offset += self.get(rest[0])
        for lane in self.lanes():
            memory: Any = {"ds": self.shared, "global": self.launch.memory}.get(space) or functools.partial(
                {"flat": self.flat, "scratch": self.flat_private, "buffer": self.private}[space], lane
            )
            address = offset + (self.get(where, lane) if offen or space != "buffer" else 0) & M64
            inputs = {key: self.get(operand, lane) for key, operand in zip(("DATA", "DATA2"), data, strict=False)}
            result = function(
                ADDR=address, MEM=memory, RESULT=target and self.get(target, lane) or 0, **pair, **inputs
            )[6]
            if target:
                self.put(target, result, lane)
