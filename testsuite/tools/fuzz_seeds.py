"""The first inputs of each fuzz target, made from the committed fixtures, and its dictionary."""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from references import CASES, ROOT

Files = dict[str, bytes]
INPUTS = "containers/recorded/inputs"
EXPLAINING = " -Map=map --why-live=* --why-extract=why --print-gc-sections"
BUDGETS = b'ASSERT(KERNEL_REGISTERS(*) <= 64 && KERNEL_STACK(*) < 1K, "too much")'
MAPS = b"7f0000000000-7f0000001000 r-xp 00001000 08:01 42  /lib/libapp.so\n7f00a000-7f00b000 rw-s 0 00:05 1 /dev/kfd\n"
HOST_SCRIPT = b'/* libc */ SEARCH_DIR("=/a b"); GROUP ( libc.so.6, AS_NEEDED ( -lx ) ) EXTERN(f) INCLUDE other'


def folder(line: str, files: Files) -> bytes:
    """As testsuite/fuzz/src/folder.rs reads it."""
    return line.encode() + b"".join(f"\n==> {name} <==\n".encode() + data for name, data in files.items())


def fixtures(*patterns: str) -> Iterator[bytes]:
    return (path.read_bytes() for pattern in patterns for path in sorted(CASES.glob(pattern)) if path.is_file())


def is_binary(data: bytes) -> bool:
    return b"\0" in data


def named_files(line: str, *roots: Path) -> Files:
    """The files under `roots` that the line names, or that a text file among them names in turn."""
    found: Files = {}
    paths = {str(path.relative_to(root)): path for root in roots for path in root.rglob("*") if path.is_file()}
    pending = [line]
    while pending:
        words = set(re.findall(r"[\w.+-]+", pending.pop()))
        words |= {f"lib{word.removeprefix('-l')}.a" for word in words}
        for name, path in paths.items():
            if path.name in words and name not in found and not name.startswith(("recorded/", "objects/")):
                found[name] = path.read_bytes()
                pending += [] if is_binary(found[name]) else [found[name].decode(errors="replace")]
    return found


def links(vendor: str) -> Iterator[tuple[str, Files]]:
    """The recorded links, as gpuld does them by default."""
    for snapshot in sorted(CASES.glob(f"{vendor}/*/recorded/*/*.snap")):
        line = re.findall(r'expression: "link (.*) -o \S+"', snapshot.read_text())[0]
        line = line.replace("--no-repair ", "").replace('\\"', '"')
        yield line, named_files(line, snapshot.parents[2], snapshot.parent)
    for objects in sorted(CASES.glob(f"{vendor}-beyond/*/objects")):
        options = "".join(path.read_text().strip() for path in objects.parent.glob("link"))
        line = " ".join(["-shared", *sorted(path.name for path in objects.iterdir()), options])
        yield line, named_files(line, objects.parent, objects)


def whole_links(vendor: str, *variations: str) -> Iterator[bytes]:
    for number, (line, files) in enumerate(links(vendor)):
        yield folder(line, files)
        yield folder(f"{line} {variations[number % len(variations)]}", files)


def cuda_links() -> Iterator[bytes]:
    yield from whole_links("cuda", "-r", "-g", EXPLAINING, "--no-repair", "--preserve-relocs",
                           "--icf=all --gc-sections", "--icf=safe --gc-variables")
    line = "-arch=sm_80 main.o util.o lib_used.o"
    yield folder(line, named_files(line, CASES / "offload/recorded/nvcc"))


def scripted_links() -> Iterator[tuple[str, Files, Files]]:
    """Links with their text files and their objects apart. No two links' objects share a name."""
    for vendor in ("amdgpu", "cuda"):
        [default] = (path.read_bytes() for path in ROOT.glob(f"linker/src/{vendor}/**/default.ld"))
        for number, (line, files) in enumerate(links(vendor)):
            texts = {name: data for name, data in files.items() if not is_binary(data)}
            if not texts and number % 16 == 0:
                line, texts = f"{line} -T default.ld -Map=map", {"default.ld": default + BUDGETS}
            objects = {name: f"{vendor}{number}-{name}" for name in line.split() if is_binary(files.get(name, b""))}
            if texts:
                line = " ".join(objects.get(word, word) for word in line.split())
                yield line, texts, {new: files[old] for old, new in objects.items()}


def script_objects() -> bytes:
    finished = {f"finished/{path.name}": path.read_bytes() for path in CASES.glob("inspect/built/kernels.[ch]*")}
    return folder("", finished | {name: data for _, _, objects in scripted_links() for name, data in objects.items()})


def command_lines() -> Iterator[bytes]:
    for vendor in ("amdgpu", "cuda"):
        yield from (folder(f"link {line}", {}) for line, _ in links(vendor))
    commands = {"bundler": "bundle", "binary": "package", "packager": "package", "fatbinary": "fatbin"}
    for tool, line in re.findall(r"(?m)^[\w-]+: \S+[/-](\w+) (.*)", (CASES / "containers/commands").read_text()):
        yield folder(f"{commands[tool]} {line}", {})
    words = '-shared "a b.o" \'c\'\\ d.o\r\n@inner --defsym=x=1+2'
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be"):
        yield folder("link @outer -optf inner,inner", {"outer": words.encode(encoding), "inner": b"-z now"})
    yield folder("wrap --device-linker=nvptx64-nvidia-cuda=-g --device-compiler=-O2 --pin=.x --linker-path=ld "
                 "--sysroot=/ -L. -lm --start-group a.o --end-group -u f -T script -o out", {"script": HOST_SCRIPT})
    yield folder("dlink -arch=sm_80 -gencode arch=compute_90,code=[sm_90,sm_90a] -Xnvlink -g,-v a.o -o out", {})
    yield folder("where 0x7f0000000010 2130747392", {"maps": MAPS})


def sections(elf: bytes) -> Iterator[tuple[bytes, bytes]]:
    (table,), (count, names) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<HH", elf, 60)
    headers = [struct.unpack_from("<I20xQQ", elf, table + 64 * index) for index in range(count)]
    for name, offset, size in headers:
        yield elf[headers[names][1] + name:].split(b"\0")[0], elf[offset:offset + size]


def amdgpu_code() -> Iterator[bytes]:
    for elf in fixtures("amdgpu/*/recorded/*/*.o", "amdgpu-beyond/*/objects/*.o"):
        for name, data in sections(elf) if elf.startswith(b"\x7fELF") else []:
            if name.startswith((b".text", b".note", b".amdgpu.info")) and 0 < len(data) < 4096:
                # The processor is the low byte of the flags. A note's description follows its name.
                yield from (bytes([elf[48], choices]) + data[20 if name == b".note" else 0:] for choices in (0, 13))


def wraps() -> Iterator[bytes]:
    for language in ("hip", "cuda", "nvcc"):
        for names in ("main.o util.o lib_used.o", "lib_unused.o"):
            yield folder("", named_files(names, CASES / "offload/recorded" / language))
    others = fixtures(f"{INPUTS}/packaged.*", f"{INPUTS}/bundled.*", "inspect/built/*.a")
    yield from (folder("", {"a.o": data}) for data in others)


@dataclass(frozen=True)
class Target:
    seeds: Callable[[], Iterator[bytes]]
    # The sources whose string literals make the dictionary.
    sources: list[str]

    def dictionary(self) -> str:
        if stale := [pattern for pattern in self.sources if not any(ROOT.glob(pattern))]:
            raise FileNotFoundError(f"no source file is at {stale}")
        texts = (path.read_text() for pattern in self.sources for path in ROOT.glob(pattern))
        literals = (literal for text in texts for literal in re.findall(r'"([\w .+/=<>!&|:;{}()*-]{2,60})"', text, re.ASCII))
        return "".join(sorted({f'"{word}"\n' for literal in literals for word in literal.split()}))


TARGETS = {
    "elf": Target(lambda: fixtures("inspect/built/*", "amdgpu/*/recorded/**/*.[oa]", "cuda/*/recorded/*/a.cubin"),
                  ["wrapper/src/inspect/**/*.rs"]),
    "bitcode": Target(lambda: fixtures(f"{INPUTS}/*.bc", f"{INPUTS}/packaged.*", "containers/recorded/pack*/out"),
                      ["formats/src/offload_binary.rs"]),
    "bundle": Target(lambda: fixtures(f"{INPUTS}/bundled.*", f"{INPUTS}/compressed*", "inspect/built/*.hipfb",
                                      "containers/recorded/*/out"), ["formats/src/bundle/*.rs"]),
    "fatbin": Target(lambda: fixtures(f"{INPUTS}/*.fatbin", f"{INPUTS}/*.ptx", f"{INPUTS}/*.ltoir",
                                      "cuda/inputs/**/*.fatbin", "containers/recorded/cubins/out",
                                      "containers/recorded/old-spelling/out"),
                     ["formats/src/fatbin/*.rs", "formats/src/ptx.rs"]),
    "amdgpu-code": Target(amdgpu_code, ["formats/src/amdgpu/metadata/*.rs"]),
    "scripts": Target(lambda: (folder(line, texts) for line, texts, _ in scripted_links()),
                      ["linker/src/script/**/*.rs"]),
    "command-line": Target(command_lines, ["wrapper/src/flags/**/*.rs", "wrapper/src/offload/hostlink/line.rs"]),
    "link-amdgpu": Target(lambda: whole_links("amdgpu", "--gc-sections --icf=all", EXPLAINING, "--emit-relocs -O2"),
                          ["wrapper/src/flags/link/gnu.rs", "linker/src/amdgpu/**/*.rs"]),
    "link-cuda": Target(cuda_links, ["linker/src/cuda/**/*.rs"]),
    "slim": Target(lambda: fixtures("slim/built/*", "inspect/built/lib*", "inspect/built/*.hipfb", f"{INPUTS}/*.fatbin",
                                    f"{INPUTS}/bundled.*", f"{INPUTS}/packaged.*", "offload/recorded/*/lib_used.o"),
                   ["wrapper/src/slim/**/*.rs", "formats/src/embedded/mod.rs"]),
    "wrap": Target(wraps, ["wrapper/src/offload/**/*.rs"]),
}
