"""Run a cubin's kernels through NVIDIA's driver.

Each cubin runs in a process of its own, which is this file, since a fault spoils the context and a hang has to be ended.
"""

from __future__ import annotations

import ctypes
import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

WORDS = 64
SECONDS = 30
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
LIMIT_STACK_SIZE = 0


class Launch(NamedTuple):
    kernel: str
    threads: int = 1
    dynamic_shared: int = 0
    # Whether its one parameter is a buffer of WORDS words, which is the result.
    has_result: bool = True


class DriverError(Exception):
    pass


class Driver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise DriverError(f"no NVIDIA driver: {error}") from error
        self.call("cuInit", 0)
        self.device = self.get("cuDeviceGet", ctypes.c_int(), 0)

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self.library, function)(*arguments):
            name = ctypes.c_char_p()
            self.library.cuGetErrorName(status, ctypes.byref(name))
            raise DriverError(f"{function}: {name.value.decode() if name.value else status}")

    def get(self, function: str, result: Any, *arguments: Any) -> Any:
        self.call(function, ctypes.byref(result), *arguments)
        return result

    def sm(self) -> int:
        major, minor = (self.get("cuDeviceGetAttribute", ctypes.c_int(), attribute, self.device).value
                        for attribute in (CAPABILITY_MAJOR, CAPABILITY_MINOR))
        return int(major * 10 + minor)

    def run(self, cubin: bytes, launches: list[Launch]) -> list[int]:
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", ctypes.c_void_p(), self.device))
        # The random programs recurse, so no linker can tell how much stack they need.
        self.call("cuCtxSetLimit", LIMIT_STACK_SIZE, ctypes.c_size_t(4096))
        module = self.get("cuModuleLoadData", ctypes.c_void_p(), cubin)
        out = self.get("cuMemAlloc_v2", ctypes.c_uint64(), ctypes.c_size_t(4 * WORDS))
        results: list[int] = []
        for name, threads, shared, has_result in launches:
            self.call("cuMemsetD32_v2", out, 0, ctypes.c_size_t(WORDS))
            kernel = self.get("cuModuleGetFunction", ctypes.c_void_p(), module, name.encode())
            parameters = (ctypes.c_void_p * 1)(ctypes.addressof(out)) if has_result else None
            self.call("cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, shared, None, parameters, None)
            self.call("cuCtxSynchronize")
            words = (ctypes.c_int32 * WORDS)()
            self.call("cuMemcpyDtoH_v2", words, out, ctypes.c_size_t(4 * WORDS))
            results += words if has_result else []
        return results


def run_apart(cubin: Path, launches: list[Launch]) -> list[int] | str:
    """The launches' results, joined; or what went wrong."""
    try:
        done = subprocess.run([sys.executable, __file__, str(cubin), json.dumps(launches)],
                              capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return "out of time"
    # A kernel may print too.
    lines = (done.stderr if done.returncode else done.stdout).splitlines()
    results = [line for line in lines if line.startswith("[")]
    return json.loads(results[-1]) if results and not done.returncode else (lines or ["crashed"])[-1]


if __name__ == "__main__":
    print(json.dumps(Driver().run(Path(sys.argv[1]).read_bytes(), [Launch(*row) for row in json.loads(sys.argv[2])])))
