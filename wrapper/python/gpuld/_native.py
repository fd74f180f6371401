"""The calls of gpuld.h. ctypes releases the interpreter lock for each."""

import ctypes
import mmap
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_ssize_t, c_void_p
from pathlib import Path
from typing import Any, TypeAlias

from ._results import Diagnostic, DiagnosticWarning, Error, Report

Buffer: TypeAlias = bytes | bytearray | memoryview | mmap.mmap
Word: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = Buffer | tuple[Word, Buffer]
Inputs: TypeAlias = Input | Iterable[Input] | Mapping[str, Buffer]
Files: TypeAlias = Mapping[str, Buffer | str]

GPULD_ERROR = 2


class RawInput(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("data", c_char_p), ("size", c_size_t))


class RawDiagnostic(ctypes.Structure):
    _fields_ = (
        ("severity", c_int),
        *((name, c_char_p) for name in ("code", "text", "message", "file", "symbol", "help")),
        ("notes", POINTER(c_char_p)),
        ("note_count", c_size_t),
    )


def load() -> ctypes.CDLL:
    inputs, words = [POINTER(RawInput), c_size_t], [POINTER(c_char_p), c_size_t]
    # For the functions of these names: the result, then the parameters.
    prototypes: dict[str, list[Any]] = {
        "version": [c_char_p],
        "options_new view_options_new slim_options_new": [c_void_p],
        "options_free view_options_free slim_options_free result_free": [None, c_void_p],
        "options_add_flags options_add_dlink_flags view_options_add_flags slim_options_add_flags":
            [None, c_void_p, *words],
        "options_add_file view_options_add_file": [None, c_void_p, c_char_p, c_char_p, c_size_t],
        "options_set_map options_set_compress": [None, c_void_p, c_bool],
        "options_set_toolchain": [None, c_void_p, c_char_p, c_char_p, c_char_p],
        "link bundle fatbin wrap dlink inspect check": [c_void_p, *inputs, c_void_p],
        "locate": [c_void_p, POINTER(RawInput), *words, c_void_p],
        "slim": [c_void_p, POINTER(RawInput), c_void_p],
        "result_ok result_passed": [c_bool, c_void_p],
        "result_data": [c_void_p, c_void_p],
        "result_size result_diagnostic_count": [c_size_t, c_void_p],
        "result_map_text result_map_json result_text result_json": [c_char_p, c_void_p],
        "result_diagnostic": [POINTER(RawDiagnostic), c_void_p, c_size_t],
    }
    library = ctypes.CDLL(str(Path(__file__).with_name("libgpuld.so")))
    for names, (result, *parameters) in prototypes.items():
        for name in names.split():
            function = getattr(library, f"gpuld_{name}")
            function.restype, function.argtypes = result, parameters
    return library


lib = load()
# `ctypes.string_at` takes no size above 2 GiB.
copy_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_ssize_t)(("PyBytes_FromStringAndSize", ctypes.pythonapi))


def c_string(word: Word) -> bytes:
    encoded = os.fsencode(word)
    if b"\0" in encoded:
        raise ValueError(f"{word!r} has a null character")
    return encoded


def c_words(words: Iterable[Word]) -> tuple[Any, int]:
    if isinstance(words, str | bytes):
        raise TypeError(f"expected a list of words, not the one string {words!r}")
    encoded = [c_string(word) for word in words]
    return (c_char_p * len(encoded))(*encoded), len(encoded)


def contents(buffer: Buffer) -> bytes:
    """Other threads run during a call, so a buffer that they could change is copied."""
    if isinstance(buffer, str | os.PathLike):
        raise TypeError("an input is a file's contents as bytes, not a path or a str")
    return buffer if isinstance(buffer, bytes) else memoryview(buffer).tobytes()


def is_one_input(inputs: Any) -> bool:
    """A map or an array can be iterated too, byte by byte. A path counts, so that `contents` explains it."""
    if isinstance(inputs, tuple):
        return bool(inputs) and isinstance(inputs[0], str | os.PathLike)
    try:
        memoryview(inputs).release()
    except TypeError:
        return isinstance(inputs, str | os.PathLike)
    return True


def c_inputs(inputs: Inputs) -> tuple[Any, int]:
    """The array keeps the names and contents alive."""
    listed: Any = inputs.items() if isinstance(inputs, Mapping) else [inputs] if is_one_input(inputs) else inputs
    raw = []
    for index, input in enumerate(listed):
        name, buffer = input if isinstance(input, tuple) else (f"input{index}", input)
        data = contents(buffer)
        raw.append(RawInput(c_string(name), data, len(data)))
    return (RawInput * len(raw))(*raw), len(raw)


@contextmanager
def options(kind: str, flags: Iterable[Word], files: Files | None = None) -> Iterator[int]:
    """A `gpuld_options`, or another `kind` of options."""
    handle = getattr(lib, f"gpuld_{kind}_new")()
    try:
        for name, buffer in (files or {}).items():
            data = buffer.encode() if isinstance(buffer, str) else contents(buffer)
            getattr(lib, f"gpuld_{kind}_add_file")(handle, c_string(name), data, len(data))
        getattr(lib, f"gpuld_{kind}_add_flags")(handle, *c_words(flags))
        yield handle
    finally:
        getattr(lib, f"gpuld_{kind}_free")(handle)


class Result:
    """All that a `gpuld_result` holds. That is freed at once."""

    def __init__(self, handle: int, has_report: bool = False) -> None:
        try:
            count = lib.gpuld_result_diagnostic_count(handle)
            self.diagnostics = tuple(diagnostic(lib.gpuld_result_diagnostic(handle, n).contents) for n in range(count))
            self.ok: bool = lib.gpuld_result_ok(handle)
            self.passed: bool = lib.gpuld_result_passed(handle)
            self.data: bytes = copy_bytes(lib.gpuld_result_data(handle), lib.gpuld_result_size(handle))
            forms = lib.gpuld_result_text, lib.gpuld_result_json
            self.text, self.json = ((form(handle) or b"").decode() if has_report else "" for form in forms)
            text, json = lib.gpuld_result_map_text(handle), lib.gpuld_result_map_json(handle)
            self.map = None if text is None else Report(text.decode(), json.decode())
        finally:
            lib.gpuld_result_free(handle)

    def checked(self) -> "Result":
        """Raises the failure, or issues the warnings at the line that called the module's function."""
        if not self.ok:
            raise Error(self.diagnostics, self.map)
        for warning in self.diagnostics:
            if warning.severity == "warning":
                warnings.warn(DiagnosticWarning(warning), stacklevel=3)
        return self


def diagnostic(raw: RawDiagnostic) -> Diagnostic:
    file, symbol, help = (None if text is None else text.decode() for text in (raw.file, raw.symbol, raw.help))
    return Diagnostic(
        severity="error" if raw.severity == GPULD_ERROR else "warning",
        code=raw.code.decode(), message=raw.message.decode(), text=raw.text.decode(), file=file, symbol=symbol,
        notes=tuple(raw.notes[index].decode() for index in range(raw.note_count)), help=help)
