"""Case folders: compile one, and link it with the reference linker and with gpuld.

docs/testing.md describes the files of a case. The live tests, run-cases and the snapshot
recorder all read a case through this module, so they cannot disagree about what it means.
"""

import hashlib
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import references

Command = Sequence[str | Path]
RECORDED = "recorded"


class BrokenCase(Exception):
    """The reference tools do not do what the case says; gpuld has no part in it."""


def run(command: Command, folder: Path, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, env=env, text=True, errors="replace", timeout=300,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def words(path: Path) -> list[str]:
    return shlex.split(path.read_text(), comments=True) if path.exists() else []


@dataclass(frozen=True)
class Toolchain:
    """The reference compiler, linker and comparison for one target."""

    target: str
    home: Path
    sources: tuple[str, ...]
    object_suffix: str
    compile: Command
    linker: Command
    gpuld_flags: Command
    # Given to both linkers in a case that has `link` rather than `links`.
    default_flags: list[str]
    # Given to both linkers, but never recorded: they name this machine's folders.
    live_flags: Command
    diff: Command


def amdgpu(processor: str) -> Toolchain:
    home = references.LLVM / "bin"
    return Toolchain(
        target=processor, home=home, sources=(".c", ".cpp", ".cl", ".s", ".ll"), object_suffix=".o",
        compile=[home / "clang", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-c", f"-mcpu={processor}",
                 "-fdebug-compilation-dir=."],
        linker=[home / "ld.lld"], gpuld_flags=["--no-repair"], default_flags=["-shared"], live_flags=[],
        diff=[references.TOOLS / "hsaco-diff"])


def is_regenerated(arch: str) -> bool:
    """From sm_100 nvlink generates the machine code anew, with its own scoreboard bits and workarounds."""
    return int("".join(filter(str.isdigit, arch))) >= 100


def cuda(target: str) -> Toolchain:
    """`sm_90` is compiled and linked by CUDA 13.0, and `sm_90-12.9` by CUDA 12.9."""
    arch, _, version = target.partition("-")
    prefix = references.cuda(version or "13.0")
    excused = ["--no-scoreboards", "--no-new-workaround"] if is_regenerated(arch) else []
    return Toolchain(
        target=target, home=prefix / "bin", sources=(".cu", ".ptx"), object_suffix=".cubin",
        compile=[prefix / "bin" / "nvcc", "-rdc=true", "-cubin", f"-arch={arch}"],
        linker=[prefix / "bin" / "nvlink", f"-arch={arch}"], gpuld_flags=[f"-arch={arch}", "--no-repair"], default_flags=[],
        live_flags=[f"-L{prefix / 'lib'}"],
        diff=[references.TOOLS / "cubin-diff", *excused])


def toolchain(target: str) -> Toolchain:
    return cuda(target) if target.startswith("sm_") else amdgpu(target)


DEFAULT_TARGET = {"amdgpu": "gfx1100", "cuda": "sm_80"}


@dataclass(frozen=True)
class Link:
    """One command line, to be given to both linkers."""

    name: str
    arguments: list[str]
    # If set, the link must fail with a message that holds this text.
    error: str | None = None

    @property
    def output(self) -> str:
        return f"{self.name}.out"

    @property
    def words(self) -> list[str]:
        return [*self.arguments, "-o", self.output]


def parse_link(line: str) -> Link:
    name, _, rest = line.partition(":")
    arguments, fails, error = rest.partition("=> error:")
    return Link(name.strip(), shlex.split(arguments), error.strip() if fails else None)


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def recorded_targets(self) -> list[str]:
        listed = self.folder / "record"
        return words(listed) if listed.exists() else [DEFAULT_TARGET[self.folder.parent.name]]

    def files(self) -> list[Path]:
        found = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        return sorted(path for path in found if path.parts[0] != RECORDED)

    def sources(self, tools: Toolchain) -> list[Path]:
        return [path for path in self.files() if len(path.parts) == 1 and path.suffix in tools.sources]

    def links(self, tools: Toolchain) -> list[Link]:
        if (self.folder / "links").exists():
            lines = (self.folder / "links").read_text().splitlines()
            return [parse_link(line) for line in lines if line.strip() and not line.startswith("#")]
        objects = [source.stem + tools.object_suffix for source in self.sources(tools)]
        expected = self.folder / "expect-error"
        error = expected.read_text().strip() if expected.exists() else None
        return [Link("link", [*tools.default_flags, *objects, *words(self.folder / "link")], error)]

    def digest(self, tools: Toolchain) -> str:
        """Changes when the compiled inputs may have."""
        compiled = (*tools.sources, ".h", ".cuh", ".inc", ".yaml")
        used = [path for path in self.files() if path.suffix in compiled or path.name in ("flags", "prepare")]
        contents = [(str(path), (self.folder / path).read_bytes()) for path in used]
        return hashlib.sha1(repr((tools.target, tools.compile[1:], contents)).encode()).hexdigest()[:16]

    def copy_to(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns(RECORDED), dirs_exist_ok=True)

    def inputs(self, tools: Toolchain) -> Path:
        """A cached folder that holds what the compiler and `prepare` made of the case."""
        cached = references.CACHE / "cases" / f"{self.name}-{tools.target}-{self.digest(tools)}"
        if not cached.exists():
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
                # nvcc records its folder in debug information, and the cache's path is the user's.
                with tempfile.TemporaryDirectory() as neutral:
                    self.compile(tools, Path(neutral) / "case")
                    shutil.move(Path(neutral) / "case", scratch)
                try:
                    (Path(scratch) / "case").rename(cached)
                except OSError:
                    if not cached.exists():  # Otherwise a parallel run was first.
                        raise
        return cached

    def compile(self, tools: Toolchain, folder: Path) -> None:
        self.copy_to(folder)
        # PTX must not ask for a later chip than the one that it is compiled for.
        if re.match("sm_([56]|7[02])", tools.target):
            for source in folder.glob("*.ptx"):
                source.write_text(source.read_text().replace(".target sm_75", ".target sm_50"))
        compiler = [*tools.compile, *words(folder / "flags")]
        steps: list[Command] = [[*compiler, source, "-o", source.stem + tools.object_suffix]
                                for source in self.sources(tools)]
        if (folder / "prepare").exists():
            steps.append(["sh", "-e", "prepare"])
        env = references.environment()
        env |= {"PATH": f"{tools.home}:{env['PATH']}", "COMPILE": " ".join(map(str, compiler)), "TARGET": tools.target}
        for step in steps:
            if (done := run(step, folder, env)).returncode:
                raise BrokenCase(f"{self.name}: {shlex.join(map(str, step))}\n{done.stdout}")
        for path in self.files():
            (folder / path).unlink()

    def stage(self, tools: Toolchain, folder: Path) -> Path:
        """Put the case's files and its compiled inputs in `folder`, where the links then run."""
        self.copy_to(folder)
        shutil.copytree(self.inputs(tools), folder, dirs_exist_ok=True)
        return folder


def find(vendor: str) -> list[Case]:
    return [Case(folder) for folder in sorted((references.CASES / vendor).glob("*")) if folder.is_dir()]


def link_with_reference(link: Link, tools: Toolchain, folder: Path) -> None:
    done = run([*tools.linker, *tools.live_flags, *link.words], folder)
    if bool(done.returncode) != (link.error is not None) or (link.error or "") not in done.stdout:
        expected = "succeed" if link.error is None else f"fail with {link.error!r}"
        raise BrokenCase(f"the reference linker should {expected} on {link.name} in {folder}:\n{done.stdout}")


def compare(link: Link, tools: Toolchain, gpuld: Path, reference: Path, ours: Path) -> str | None:
    """Link in `ours` with gpuld; say how that differs from the result in `reference`, if it does."""
    done = run([gpuld, "link", *tools.gpuld_flags, *tools.live_flags, *link.words], ours)
    if done.returncode not in (0, 1):
        return f"crashed with status {done.returncode}\n{done.stdout}"
    if link.error is not None:
        if done.returncode == 0 or (ours / link.output).exists():
            return "should have failed and written nothing"
        return None if link.error in done.stdout else f"the message lacks {link.error!r}\n{done.stdout}"
    if done.returncode:
        return f"failed\n{done.stdout}"
    compared = run([*tools.diff, reference / link.output, ours / link.output], ours)
    return f"differs\n{compared.stdout}" if compared.returncode else None


def check(case: Case, tools: Toolchain, gpuld: Path, work: Path) -> Iterator[tuple[Link, str | None]]:
    """Each link of the case with what is wrong, if anything. Both results stay under `work`."""
    reference, ours = case.stage(tools, work / "reference"), case.stage(tools, work / "gpuld")
    for link in case.links(tools):
        link_with_reference(link, tools, reference)
        yield link, compare(link, tools, gpuld, reference, ours)
