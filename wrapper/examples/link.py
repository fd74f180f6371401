#!/usr/bin/env python3
"""Link device code of either vendor in this process, and print the map. It needs gpuld's wheel.

    link.py saxpy.hsaco saxpy/kernel.o saxpy/scale.o
    link.py saxpy.cubin saxpy/kernel.cubin saxpy/scale.cubin
"""

import sys
from pathlib import Path

import gpuld

if len(sys.argv) < 3:
    sys.exit("usage: link.py OUTPUT INPUT...")
output, *paths = sys.argv[1:]
try:
    # A compiler would have these bytes in memory already.
    objects = {path: Path(path).read_bytes() for path in paths}
    image, link_map = gpuld.link_with_map(objects, flags=["--no-undefined"])
except gpuld.Error as error:
    sys.exit(str(error))
print(link_map, end="")
Path(output).write_bytes(image)
