"""A GPU device linker and offload wrapper for AMDGPU and NVIDIA code, from bytes to bytes.

    image = gpuld.link({"kernel.o": kernel, "scale.o": scale}, flags=["--no-undefined"])

An input is a file's contents, or a pair of a name and the contents. The name is for diagnostics and maps. `flags` are
options of the command of the same name, one word each. `files` are those that flags and scripts may name.

A failure raises `Error`, and each warning is issued as a `DiagnosticWarning`. Calls release the interpreter lock, and
any number may run at once. Without a `Toolchain`, none opens a file or starts a process.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

from . import _native
from ._native import Files, Input, Inputs, Result, Word, c_inputs, c_string, c_words, lib
from ._results import Diagnostic, DiagnosticWarning, Error, Locations, Report, Verdict

__all__ = [
    "Diagnostic", "DiagnosticWarning", "Error", "Files", "Input", "Inputs", "Locations", "Report", "Toolchain",
    "Verdict", "bundle", "check", "dlink", "fatbin", "inspect", "link", "link_with_map", "locate", "slim",
    "slim_with_report", "wrap",
]
__version__: str = lib.gpuld_version().decode()


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """The compilers that a call may run. No other program is looked for."""

    llvm: Word | None = None
    """The llvm-lto2 or clang that compiles LLVM bitcode."""
    cuda: Word | None = None
    """The CUDA toolkit whose bin/ptxas compiles PTX, and whose bin/nvlink optimizes LTO IR."""
    ptxas: Word | None = None
    """The ptxas that compiles PTX, in place of the toolkit's."""


def link(inputs: Inputs, *, flags: Iterable[Word] = (), files: Files | None = None,
         toolchain: Toolchain | None = None) -> bytes:
    """Links device code into a code object or a cubin. The inputs decide the vendor and the processor."""
    return _make(lib.gpuld_link, inputs, flags, files, toolchain).checked().data


def link_with_map(inputs: Inputs, *, flags: Iterable[Word] = (), files: Files | None = None,
                  toolchain: Toolchain | None = None) -> tuple[bytes, Report]:
    """As `link`, and also says where everything went and what each kernel needs."""
    result = _make(lib.gpuld_link, inputs, flags, files, toolchain, map=True).checked()
    assert result.map, "a link that succeeds has a layout"
    return result.data, result.map


def bundle(images: Inputs, *, compress: bool = False) -> bytes:
    """Puts linked AMDGPU code objects, one for each target, into an offload bundle."""
    return _make(lib.gpuld_bundle, images, compress=compress).checked().data


def fatbin(images: Inputs, *, compress: bool = False) -> bytes:
    """Puts cubins and PTX texts into a fat binary."""
    return _make(lib.gpuld_fatbin, images, compress=compress).checked().data


def wrap(inputs: Inputs, *, flags: Iterable[Word] = (), files: Files | None = None,
         toolchain: Toolchain | None = None, compress: bool = False) -> bytes:
    """Links the device code in clang's host objects, and makes the host object that registers it.

    `flags` are those of `link`, for each device link.
    """
    return _make(lib.gpuld_wrap, inputs, flags, files, toolchain, compress=compress).checked().data


def dlink(inputs: Inputs, *, flags: Iterable[Word] = (), dlink_flags: Iterable[Word] = (),
          files: Files | None = None, toolchain: Toolchain | None = None, compress: bool = False) -> bytes:
    """As `wrap`, for objects from `nvcc -dc`. `dlink_flags` are those of `gpuld dlink`, such as `-gencode`."""
    return _make(lib.gpuld_dlink, inputs, flags, files, toolchain, dlink_flags, compress=compress).checked().data


def slim(input: Input, *, flags: Iterable[Word] = ()) -> bytes:
    """Makes the device code in a finished library, program or wheel smaller."""
    return _slim(input, flags, has_report=False).checked().data


def slim_with_report(input: Input, *, flags: Iterable[Word] = ()) -> tuple[bytes, Report]:
    """As `slim`, and also says what was saved."""
    result = _slim(input, flags, has_report=True).checked()
    return result.data, Report(result.text, result.json)


def inspect(inputs: Inputs, *, flags: Iterable[Word] = (), files: Files | None = None) -> Report:
    """Lists the device images in files of any kind, with their kernels, resources and sizes."""
    result = _view(lib.gpuld_inspect, c_inputs(inputs), flags, files).checked()
    return Report(result.text, result.json)


def check(inputs: Inputs, *, flags: Iterable[Word] = (), files: Files | None = None) -> Verdict:
    """Applies the assertions of the script that `-T` names to finished files. One that fails raises nothing."""
    result = _view(lib.gpuld_check, c_inputs(inputs), flags, files).checked()
    return Verdict(result.text, result.json, result.passed)


def locate(input: Input, places: Iterable[str], *, flags: Iterable[Word] = (), files: Files | None = None) -> Locations:
    """Turns places such as "0x1e04" or "saxpy+0x20" into sections, symbols and source lines, as `gpuld where` does."""
    result = _view(lib.gpuld_locate, (c_inputs([input])[0], *c_words(places)), flags, files).checked()
    return Locations(result.text, result.json, result.diagnostics)


def _make(call: Any, inputs: Inputs, flags: Iterable[Word] = (), files: Files | None = None,
          toolchain: Toolchain | None = None, dlink_flags: Iterable[Word] = (), *, map: bool = False,
          compress: bool = False) -> Result:
    with _native.options("options", flags, files) as options:
        words, count = c_words(dlink_flags)
        if count:
            lib.gpuld_options_add_dlink_flags(options, words, count)
        if toolchain:
            lib.gpuld_options_set_toolchain(options, *(c_string(path) if path else None for path in astuple(toolchain)))
        lib.gpuld_options_set_map(options, map)
        lib.gpuld_options_set_compress(options, compress)
        return Result(call(*c_inputs(inputs), options))


def _slim(input: Input, flags: Iterable[Word], has_report: bool) -> Result:
    with _native.options("slim_options", flags) as options:
        return Result(lib.gpuld_slim(c_inputs([input])[0], options), has_report)


def _view(call: Any, arguments: tuple[Any, ...], flags: Iterable[Word], files: Files | None) -> Result:
    with _native.options("view_options", flags, files) as options:
        return Result(call(*arguments, options), has_report=True)
