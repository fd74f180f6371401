"""The address space that kernels run in, and the two ways in which a run can stop."""

from typing import Any

M32, M64 = 2**32 - 1, 2**64 - 1
# What registers hold at launch.
JUNK = 0xBAD0BAD0
# It straddles 4 GiB, so that address arithmetic must carry.
IMAGE = 0x7F11_0000_0000 - 0x2000
BUFFER, KERNARG, PACKET, SCRATCH = (0x7E00_0000_0000 + (i << 32) for i in range(4))
SHARED_APERTURE, PRIVATE_APERTURE = 1 << 48, 2 << 48


class Fault(Exception):
    """The loader would refuse the image, or the kernel uses more than it was granted."""


class Unsupported(Exception):
    """The image needs something that the emulator does not model."""


def access(memory: bytearray, offset: int, size: int, value: int | None) -> Any:
    """Stores `value`, or without one, loads."""
    if value is None:
        return int.from_bytes(memory[offset : offset + size], "little")
    memory[offset : offset + size] = value.to_bytes(size, "little")
    return None
