#!/usr/bin/env python3
"""Link device code of either vendor in this process, and print the map.

    link.py saxpy.hsaco saxpy/kernel.o saxpy/scale.o
    link.py saxpy.cubin saxpy/kernel.cubin saxpy/scale.cubin

libgpuld.so has to be where the dynamic loader finds it, as in a folder on LD_LIBRARY_PATH.
"""

import ctypes
import os
import sys
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any


class Input(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("data", c_char_p), ("size", c_size_t))


class Diagnostic(ctypes.Structure):
    """The first fields of gpuld_diagnostic, which are all that this program reads."""

    _fields_ = (("severity", c_int), ("code", c_char_p), ("text", c_char_p))


class LinkError(Exception):
    pass


# Each function's result, then its parameters.
PROTOTYPES: dict[str, list[Any]] = {
    "gpuld_options_new": [c_void_p],
    "gpuld_options_add_flags": [None, c_void_p, POINTER(c_char_p), c_size_t],
    "gpuld_options_set_map": [None, c_void_p, c_bool],
    "gpuld_options_free": [None, c_void_p],
    "gpuld_link": [c_void_p, POINTER(Input), c_size_t, c_void_p],
    "gpuld_result_ok": [c_bool, c_void_p],
    "gpuld_result_data": [c_void_p, c_void_p],
    "gpuld_result_size": [c_size_t, c_void_p],
    "gpuld_result_map_text": [c_char_p, c_void_p],
    "gpuld_result_diagnostic_count": [c_size_t, c_void_p],
    "gpuld_result_diagnostic": [POINTER(Diagnostic), c_void_p, c_size_t],
    "gpuld_result_free": [None, c_void_p],
}

lib = ctypes.CDLL("libgpuld.so")
for function, (returns, *parameters) in PROTOTYPES.items():
    getattr(lib, function).restype = returns
    getattr(lib, function).argtypes = parameters


def link(objects: dict[str, bytes], flags: list[str]) -> tuple[bytes, str]:
    """The image and its map. ctypes releases the interpreter's lock, so threads link side by side."""
    inputs = (Input * len(objects))(*(Input(os.fsencode(name), data, len(data)) for name, data in objects.items()))
    options = lib.gpuld_options_new()
    lib.gpuld_options_add_flags(options, (c_char_p * len(flags))(*map(os.fsencode, flags)), len(flags))
    lib.gpuld_options_set_map(options, True)
    result = lib.gpuld_link(inputs, len(inputs), options)
    try:
        count = lib.gpuld_result_diagnostic_count(result)
        log = "\n".join(lib.gpuld_result_diagnostic(result, i).contents.text.decode() for i in range(count))
        if not lib.gpuld_result_ok(result):
            raise LinkError(log)
        if log:
            print(log, file=sys.stderr)
        image = ctypes.string_at(lib.gpuld_result_data(result), lib.gpuld_result_size(result))
        return image, lib.gpuld_result_map_text(result).decode()
    finally:
        lib.gpuld_result_free(result)
        lib.gpuld_options_free(options)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit("usage: link.py OUTPUT INPUT...")
    output, *paths = sys.argv[1:]
    try:
        # A compiler would have these bytes in memory already.
        image, link_map = link({path: Path(path).read_bytes() for path in paths}, ["--no-undefined"])
    except LinkError as error:
        sys.exit(str(error))
    print(link_map, end="")
    Path(output).write_bytes(image)


if __name__ == "__main__":
    main()
