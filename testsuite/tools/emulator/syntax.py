"""Reads llvm-objdump's text of an instruction."""

import functools
import re
from typing import Any

from .machine import PRIVATE_APERTURE, SHARED_APERTURE

IGNORED = re.compile(
    r"s_(nop|wait|delay_alu|clause|sleep|setprio|sendmsg$|set_inst_prefetch|inst_prefetch|prefetch"
    r"|barrier_signal$|dcache|icache)|v_nop|(buffer|global)_(gl._inv|inv|wb|prefetch)"
)
CACHE_HINTS = {"glc", "slc", "dlc", "sc0", "sc1", "nt", "nv", "th", "scope"}
SPECIAL = {
    "vcc": (106, 2),
    "vcc_lo": (106, 1),
    "vcc_hi": (107, 1),
    "exec": (126, 2),
    "exec_lo": (126, 1),
    "exec_hi": (127, 1),
    "m0": (124, 1),
    "flat_scratch": (128, 2),
    "flat_scratch_lo": (128, 1),
    "flat_scratch_hi": (129, 1),
}
CONSTANT = {"null": 0, "off": 0, "src_shared_base": SHARED_APERTURE, "src_private_base": PRIVATE_APERTURE}
MODIFIERS = {
    "dst_sel",
    "dst_unused",
    "src0_sel",
    "src1_sel",
    "op_sel",
    "op_sel_hi",
    "clamp",
    "bitop3",
    "row_shr",
    "row_bcast",
    "row_mask",
    "bank_mask",
    "bound_ctrl",
}
FIELDS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16), **{f"BYTE_{i}": (8 * i, 8) for i in range(4)}}


@functools.cache
def parse(text: str) -> tuple[str, list[str], dict[str, str]]:
    """Splits an instruction into its name, operands and modifiers."""
    name, _, rest = text.partition(" ")
    *operands, last = re.split(r", (?![^(]*\))", rest)
    last, *modifiers = re.split(r" (?![^(]*\))", last)
    return (
        re.sub(r"_(e32|e64|sdwa|e64_dpp|dpp)$", "", name).replace("v_dual_", "v_"),
        operands + [last] * bool(last),
        {k: v for k, _, v in (m.partition(":") for m in modifiers) if k not in CACHE_HINTS},
    )


@functools.cache
def register(text: str) -> Any:
    """(file, first, count, half) of a register operand, else None."""
    if text in SPECIAL:
        return "x", *SPECIAL[text], None
    if m := re.fullmatch(r"(s|v|a|ttmp)\[?(\d+)(?::(\d+))?\]?(?:\.([lh]))?", text):
        first, count = int(m[2]), int(m[3] or m[2]) - int(m[2]) + 1
        return ("x", 108 + first, count, None) if m[1] == "ttmp" else (m[1], first, count, m[4])
    return None
