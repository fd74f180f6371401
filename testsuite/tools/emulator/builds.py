"""Compiles a program in several ways, links it, runs the image in the emulator and compares it with a host build."""

import functools
import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import references

from . import program
from .image import Image
from .launch import Options
from .machine import Fault, Unsupported

SHARED = references.CASES / "amdgpu-run"
CLANGS = {"19": references.LLVM_19, "22": references.LLVM, "23": references.CLANG_23}
# A kind of object is the compiler's version and what is asked of it. `separate` is `gpuld flags --separate`.
SEPARATE, RECORDS, BITCODE = "23-separate", "23-records", "23-bitcode"
WITHOUT_RECORDS = ["19-plain", "22-plain", "23-plain", "19-separate", "22-separate"]
MODES: dict[str, list[str | Path]] = {
    "plain": [],
    # Through two rounds of -r.
    "staged": [],
    "folded": ["--gc-sections", "--icf=all"],
    "stripped": ["--strip-all"],
    "script": ["-T", SHARED / "layout.ld", "-z", "norelro"],
}


@dataclass
class Outcome:
    # right, wrong (a fault included), refused or unsupported.
    verdict: str
    messages: str
    detail: str = ""

    def __str__(self) -> str:
        return self.verdict + ("-warned" if self.messages and self.verdict != "refused" else "")


def call(*command: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if check and done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}\n{done.stderr}")
    return done


def clang(kind: str) -> Path:
    return CLANGS[kind.split("-")[0]] / "bin" / "clang"


@functools.cache
def separate_flags(gpuld: Path, compiler: Path) -> list[str]:
    return call(gpuld, "flags", "--separate", compiler).stdout.split()


@dataclass
class Build:
    """One program for one processor. Objects and images are left in `folder`."""

    gpuld: Path
    folder: Path
    sources: list[Path]
    kernels: list[str]
    processor: str
    level: str = "2"
    is_hip: bool = False
    link_options: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    verdicts: dict[bytes, tuple[str, str]] = field(default_factory=dict)

    @functools.cached_property
    def expected(self) -> list[int]:
        host = self.folder / "host"
        call(clang("22"), "-w", "-fno-rtti", "-rdynamic", "-pthread", "-I", SHARED, SHARED / "host.c", *self.sources,
             *(f"-Wl,{option}" for option in self.link_options), "-o", host)
        return [int(word) for word in call(host, str(self.options.threads), *self.kernels).stdout.split()]

    def compile(self, source: Path, kind: str) -> Path:
        output = self.folder / f"{source.stem}-{kind}.o"
        if output.exists():
            return output
        way, records = kind.split("-")[1], ["-mllvm", "-amdgpu-enable-object-linking"]
        if self.is_hip:
            language = ["-x", "hip", f"--offload-arch={self.processor}", "-nogpuinc", "-fgpu-rdc",
                        "--offload-device-only", "--no-gpu-bundle-output"]
            machine_code = ["-fno-offload-lto"] if kind.startswith("23") else ["-Xclang", "-emit-obj"]
            flags = {"plain": machine_code, "records": machine_code + records}.get(way, [])
        else:
            language = ["--target=amdgcn-amd-amdhsa", f"-mcpu={self.processor}"]
            flags = {"records": records, "bitcode": ["-flto"]}.get(way, [])
        if way == "separate":
            flags = separate_flags(self.gpuld, clang(kind))
        # The newest that clang 19 writes by default.
        language.append("-mcode-object-version=5")
        call(clang(kind), "--no-default-config", *language, "-nogpulib", f"-O{self.level}", "-fno-rtti", "-w", *flags,
             "-I", SHARED, "-c", source, "-o", output)
        return output

    def link(self, inputs: list[Path], options: list[str | Path]) -> tuple[bool, str, object]:
        """Whether it links, the messages, and what the kernels get."""
        image, link_map = self.folder / "image", self.folder / "map.json"
        link_map.unlink(missing_ok=True)
        compiler = [f"--llvm={clang(BITCODE)}", f"-plugin-opt=mcpu={self.processor}"]
        done = call(self.gpuld, "link", "-shared", "--no-undefined", *compiler, *options, *self.link_options, *inputs,
                    f"--Map={link_map}", "-o", image, check=False)
        kernels = json.loads(link_map.read_text())["kernels"] if link_map.exists() else []
        return done.returncode == 0, done.stderr, {kernel["name"]: kernel["resources"] for kernel in kernels}

    def stage(self, inputs: list[Path]) -> list[Path]:
        part, whole = self.folder / "part.o", self.folder / "whole.o"
        call(self.gpuld, "link", "-r", *inputs[1:], "-o", part)
        call(self.gpuld, "link", "-r", inputs[0], part, "-o", whole)
        return [whole]

    def run(self, kinds: list[str], mode: str, *extra: str) -> Outcome:
        """`kinds` has the kind of each source's object."""
        inputs = [self.compile(source, kind) for source, kind in zip(self.sources, kinds, strict=True)]
        options = [*MODES[mode], *extra]
        linked, messages, resources = self.link(inputs, options)
        if mode == "staged":
            direct = linked, without_files(messages), resources
            linked, messages, resources = self.link(self.stage(inputs), options)
            # --wrap applies only to symbols that an object leaves undefined, which -r changes.
            if direct != (linked, without_files(messages), resources) and not self.link_options:
                return Outcome("wrong", "", f"-r changes the result:\n{direct}\n{(linked, messages, resources)}")
        if not linked:
            return Outcome("refused", messages)
        image = self.folder / "image"
        if (contents := image.read_bytes()) not in self.verdicts:
            self.verdicts[contents] = self.execute(image)
        verdict, detail = self.verdicts[contents]
        return Outcome(verdict, messages, detail)

    def execute(self, image: Path) -> tuple[str, str]:
        try:
            words, _ = program.run(Image(image, references.LLVM / "bin"), self.kernels, self.options)
        except (Fault, Unsupported) as error:
            return "wrong" if isinstance(error, Fault) else "unsupported", str(error)
        return ("right", "") if words == self.expected else ("wrong", f"{words}, not {self.expected}")


def without_files(messages: str) -> str:
    return re.sub(r"\S+\.o\b", "FILE", messages)
