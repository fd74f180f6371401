"""One dispatch of a kernel: what the runtime and the descriptor grant it, and the checks against that."""

import re
import struct
from dataclasses import dataclass
from typing import Any

from .image import Image
from .machine import BUFFER, IMAGE, KERNARG, PACKET, Fault, access

# ROCm up to 6.3 gives a kernel with the dynamic-stack bit no more than this.
LARGEST_DYNAMIC_STACK = 16 << 10
# The runtime fills in only the hidden arguments that the metadata lists. These stand for its buffers.
BUFFERS = {"hidden_printf_buffer": 1, "hidden_hostcall_buffer": 2, "hidden_heap_v1": 3}


@dataclass
class Options:
    threads: int = 1
    groups: int = 1
    dynamic_lds: int = 0
    # The runtime's limit for a dynamic stack, as hipLimitStackSize sets it.
    stack: int = 1024
    steps: int = 2_000_000


class Launch:
    """One dispatch: what the descriptor grants, and the most that any wave has used."""

    def __init__(self, image: Image, name: str, buffer: bytearray, options: Options) -> None:
        if name not in image.kernels:
            raise Fault(f"load: the metadata has no kernel {name}")
        threads, groups = options.threads, options.groups
        self.image, self.name, self.threads, self.groups, self.steps = image, name, threads, groups, options.steps
        metadata = image.kernels[name]
        descriptor = image.objects[metadata[".symbol"]]
        lds, stack, _, entry, rsrc3, rsrc1, self.rsrc2, self.properties = struct.unpack_from(
            "<III4xq20xIIIH", image.bytes, descriptor - IMAGE
        )
        self.entry, self.dynamic = descriptor + entry, bool(self.properties >> 11 & 1)
        if self.entry % 256 or descriptor % 64:
            raise Fault(f"launch: {name} or its descriptor is misaligned")
        self.width = 32 if self.properties >> 10 & 1 or image.processor.startswith("gfx125") else 64
        unified = image.processor in ("gfx90a", "gfx942", "gfx950", "gfx9-4-generic")
        self.architected = image.generation >= 11 or unified and image.processor != "gfx90a"
        granule = 16 if image.processor.startswith("gfx125") else 8 if unified or self.width == 32 else 4
        vgprs = ((rsrc1 & 63) + 1) * granule
        split = min(vgprs, ((rsrc3 & 63) + 1) * 4)
        for key, value in (
            (".group_segment_fixed_size", lds),
            (".private_segment_fixed_size", stack),
            (".uses_dynamic_stack", self.dynamic),
        ):
            if metadata.get(key, value) != value:
                raise Fault(f"launch: {key} is {metadata[key]}, the descriptor has {value}")
        if metadata.get(".vgpr_count", 0) > vgprs:
            raise Fault(f"launch: .vgpr_count is above the {vgprs} of the descriptor")
        if threads > metadata[".max_flat_workgroup_size"]:
            raise Fault("launch: the workgroup is too large")
        if self.dynamic:
            stack = min(max(stack, options.stack), LARGEST_DYNAMIC_STACK)
        self.grant = {
            "v": split if unified else vgprs,
            "a": vgprs - split if unified else vgprs * (image.processor == "gfx908"),
            "s": ((rsrc1 >> 6 & 15) + 1) * 8 if image.generation == 9 else 106,
            "stack": stack if self.rsrc2 & 1 else 0,
            "lds": lds + options.dynamic_lds,
        }
        self.used = dict.fromkeys(self.grant, 0)
        # On gfx9, VCC, the XNACK mask and FLAT_SCRATCH take the top of the SGPR allocation.
        self.top_sgpr, self.reserved = (
            0,
            0 if image.generation > 9 else 6 if self.architected else 4 * (image.flags >> 8 & 1),
        )
        arguments = bytearray(b"\xbd" * (metadata[".kernarg_segment_size"] + 64))
        known = {
            "hidden_block_count_x": groups,
            "hidden_group_size_x": threads,
            "hidden_grid_dims": 1,
            "hidden_dynamic_lds_size": options.dynamic_lds,
            "global_buffer": BUFFER,
            **BUFFERS,
            **{f"hidden_{what}_{axis}": 1 for what in ("block_count", "group_size") for axis in "yz"},
        }
        for argument in metadata.get(".args", ()):
            access(arguments, argument[".offset"], argument[".size"], known.get(argument[".value_kind"], 0))
        packet = struct.pack(
            "<6H5I4Q",
            0,
            1,
            threads,
            1,
            1,
            0,
            threads * groups,
            1,
            1,
            stack,
            self.grant["lds"],
            descriptor,
            KERNARG,
            0,
            0,
        )
        self.regions = [(BUFFER, buffer), (IMAGE, image.bytes), (KERNARG, arguments), (PACKET, bytearray(packet))]
        self.checked: set[int] = set()
        self.executed = 0

    def use(self, what: str, end: int) -> None:
        if end > self.used[what]:
            if end > self.grant[what]:
                unit = {"v": "VGPRs", "a": "AGPRs", "s": "SGPRs", "stack": "bytes of stack", "lds": "bytes of LDS"}[
                    what
                ]
                raise Fault(f"needs {end} {unit}, is granted {self.grant[what]}")
            self.used[what] = end

    def check(self, pc: int, text: str, encoding: bytes) -> None:
        """Done once for each instruction that runs, whatever lanes are active."""
        if self.image.bytes[pc - IMAGE : pc - IMAGE + len(encoding)] != encoding:
            raise Fault("the code in memory differs")
        for file, first, last in re.findall(r"\b([sva])\[?(\d+)(?::(\d+))?\b", text):
            if file == "s":
                self.top_sgpr = max(self.top_sgpr, int(last or first) + 1)
            else:
                self.use(file, int(last or first) + 1)
        if self.image.generation == 9:
            self.reserved = max(self.reserved, 6 * ("flat_scratch" in text), 2 * ("vcc" in text))
        self.use("s", self.top_sgpr + self.reserved)
        self.checked.add(pc)

    def memory(self, address: int, size: int, value: int | None = None) -> Any:
        for start, region in self.regions:
            if start <= address <= start + len(region) - size:
                return access(region, address - start, size, value)
        raise Fault(f"nothing is mapped at {address:#x}")
