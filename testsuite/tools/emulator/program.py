"""Runs the kernels of an image one after another, on one buffer."""

import struct
from collections.abc import Iterable
from dataclasses import replace

from .image import Image
from .launch import Launch, Options
from .wave import Wave


def run(image: Image, kernels: Iterable[str], options: Options, words: int = 8) -> tuple[list[int], list[Launch]]:
    """Runs the constructors and then `kernels`. Returns the first words of the buffer, and the launches."""
    buffer = bytearray(1 << 16)
    alone = replace(options, threads=1, groups=1)
    constructors = [(name, alone) for name, entry in image.kernels.items() if entry.get(".kind") == "init"]
    launches = []
    for name, own_options in constructors + [(name, options) for name in kernels]:
        launches.append(launch := Launch(image, name, buffer, own_options))
        for group in range(launch.groups):
            lds = bytearray(b"\xbd" * launch.grant["lds"])
            waves = [Wave(launch, group, first, lds) for first in range(0, launch.threads, launch.width)]
            # Waves take turns at barriers.
            while waves:
                waves = [wave for wave in waves if wave.run()]
    return list(struct.unpack_from(f"<{words}i", buffer)), launches
