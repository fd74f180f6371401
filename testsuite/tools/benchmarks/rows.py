"""The kinds of row that scripts/benchmark prints. Each has HEADINGS, a `name`, `prepare` and `cells`."""

import hashlib
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import cubin_compare
import references
from benchmarks import workloads
from benchmarks.stopwatch import Failed, Job, least_times, measure
from cases import Command

LLVM_BIN = references.LLVM / "bin"
EM_AMDGPU = 224


@dataclass(frozen=True)
class Link:
    """A command line that gpuld and its peer both take."""

    peer: Path
    subcommand: str
    arguments: list[str]
    # Given to gpuld alone: when it is timed, and when it has to give exactly the peer's result.
    timed_flags: list[str] = field(default_factory=list)
    parity_flags: list[str] = field(default_factory=list)
    # Given to the peer alone.
    peer_flags: list[str] = field(default_factory=list)

    def tool(self, gpuld: Path) -> Command:
        return [gpuld, self.subcommand]

    def command(self, tool: Command, output: str, host_linker: str | Path = "/bin/true") -> Command:
        """The host link costs both wrappers the same, so it is left out unless its result is wanted."""
        host = [f"--linker-path={host_linker}"] if self.subcommand == "wrap" else []
        return [*tool, *host, *self.arguments, "-o", output]

    def timed(self, gpuld: Path) -> Command:
        return self.command([*self.tool(gpuld), *self.timed_flags], "gpuld.out")


class ThroughOverlay(Link):
    """nvcc on both sides."""

    def tool(self, gpuld: Path) -> Command:
        return [workloads.overlay(gpuld) / "bin/nvcc", *self.peer_flags]


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 99.95 else f"{value:,.0f}"


@dataclass(frozen=True)
class Comparison:
    HEADINGS = ("Peer", "Peer, ms", "gpuld, ms", "Times faster", "Floor, ms", "Times the floor", "Peer, MiB", "gpuld, MiB")

    name: str
    workload: Callable[[], Path]
    link: Link
    # Whether the link reads all of the workload's inputs.txt.
    has_floor: bool = True

    def prepare(self) -> None:
        self.workload()
        workloads.floor()

    def job(self, gpuld: Path) -> Job:
        return Job(self.workload(), self.link.timed(gpuld))

    def cells(self, gpuld: Path, seconds: float) -> list[str]:
        folder, link = self.workload(), self.link
        images = self.images(gpuld, [*link.tool(gpuld), *link.parity_flags], "parity.out")
        written = images if link.subcommand == "wrap" else [folder / "parity.out"]
        copy: Command = [workloads.floor(), "inputs.txt", str(sum(file.stat().st_size for file in written))]
        peer_job = Job(folder, link.command([link.peer, *link.peer_flags], "peer.out"))
        floor, ours, peer = measure([Job(folder, copy), self.job(gpuld), peer_job], seconds)
        self.check(gpuld, images)
        floors = [figure(floor.milliseconds), f"{ours.milliseconds / floor.milliseconds:.1f}"]
        return [link.peer.name, figure(peer.milliseconds), figure(ours.milliseconds),
                figure(peer.milliseconds / ours.milliseconds), *(floors if self.has_floor else ["", ""]),
                figure(peer.mib), figure(ours.mib)]

    def images(self, gpuld: Path, tool: Command | None, output: str) -> list[Path]:
        """The device images in what `tool` writes. Without a tool, the output is there already."""
        folder = self.workload()
        if tool:
            (folder / output).unlink(missing_ok=True)
            Job(folder, self.link.command(tool, output, LLVM_BIN / "ld.lld")).run()
        if self.link.subcommand == "link":
            return [folder / output]
        extracted = folder / f"{output}.images"
        shutil.rmtree(extracted, ignore_errors=True)
        Job(folder, [gpuld, "extract", output, "-o", extracted]).run()
        return sorted(extracted.iterdir(), key=lambda image: header(image)[48:52])  # By processor.

    def check(self, gpuld: Path, images: list[Path]) -> None:
        """Fail unless the images equal the peer's. That is slow, so the workload remembers the bytes that did."""
        folder, link = self.workload(), self.link
        digest = hashlib.sha1(repr(link).encode() + b"".join(image.read_bytes() for image in images)).hexdigest()
        receipt = folder / f"agreed-{digest}"
        if receipt.exists():
            return
        # A timed wrapper has written nothing.
        expected = self.images(gpuld, [link.peer, *link.peer_flags] if link.subcommand == "wrap" else None, "peer.out")
        if not images or len(images) != len(expected):
            raise Failed(f"gpuld made {len(images)} images in {folder}, and the peer {len(expected)}")
        for theirs, ours in zip(expected, images, strict=True):
            if int.from_bytes(header(ours)[18:20], "little") == EM_AMDGPU:
                Job(folder, [references.TOOLS / "hsaco-diff", theirs, ours]).run()
            elif differences := cubin_compare.differences(theirs, ours, f"sm_{header(ours)[49]}"):
                raise Failed("\n".join([f"{ours} differs from {theirs}:", *differences[:10]]))
        receipt.touch()


def header(image: Path) -> bytes:
    with image.open("rb") as file:
        return file.read(64)


@dataclass(frozen=True)
class Growth:
    HEADINGS = ("Input", "ms", "MiB", "Time grows", "Memory grows")

    name: str
    # Makes the workload of a size.
    workload: Callable[[int], Path]
    # gpuld's command line in that folder, from the executable's path.
    command: Callable[[Path], Command]
    size: int
    # What the shape is about, and how many of them each step of the size adds.
    unit: str
    per_step: int = 1
    status: int = 0

    @property
    def sizes(self) -> tuple[int, int]:
        return self.size // 10, self.size

    def prepare(self) -> None:
        for size in self.sizes:
            self.workload(size)

    def job(self, gpuld: Path, size: int | None = None) -> Job:
        return Job(self.workload(size or self.size), self.command(gpuld), self.status)

    def cells(self, gpuld: Path, seconds: float) -> list[str]:
        small, large = measure([self.job(gpuld, size) for size in self.sizes], seconds)
        return [" to ".join(f"{size * self.per_step:,}" for size in self.sizes) + f" {self.unit}",
                f"{figure(small.milliseconds)} to {figure(large.milliseconds)}",
                f"{figure(small.mib)} to {figure(large.mib)}",
                f"{large.milliseconds / small.milliseconds:.1f}", f"{large.mib / small.mib:.1f}"]


@dataclass(frozen=True)
class InProcess:
    """What a kernel compiler pays for one small object: a call of the library, or a run of lld."""

    HEADINGS = ("Peer", "Peer, ms", "Library, µs", "Times faster")

    name: str

    def prepare(self) -> None:
        subprocess.run(["cargo", "build", "--quiet", "--release", "--example", "time-link"], cwd=references.ROOT, check=True)

    def cells(self, _gpuld: Path, seconds: float) -> list[str]:
        one, sources = "kernel.o", references.ROOT / "wrapper/examples/saxpy"
        compiler: Command = [LLVM_BIN / "clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-O2",
                             "-include", sources / "scale.cl", "-c", sources / "kernel.cl", "-o", one]
        folder = workloads.cached("one-kernel", lambda new: workloads.run(new, *compiler))
        (peer,) = measure([Job(folder, [LLVM_BIN / "ld.lld", "-shared", one, "-o", "peer.out"])], seconds)
        timer: Command = [references.TARGET / "release/examples/time-link", "gpuld.out", one]
        microseconds = float(subprocess.check_output(timer, cwd=folder))
        Job(folder, [references.TOOLS / "hsaco-diff", "peer.out", "gpuld.out"]).run()
        return ["ld.lld", figure(peer.milliseconds), figure(microseconds), figure(1000 * peer.milliseconds / microseconds)]


@dataclass(frozen=True)
class Relink:
    """A ThinLTO link that fills the cache, and the next one, after one file has changed. Each is the least of two."""

    HEADINGS = ("Peer", "Peer's first, ms", "Peer's next, ms", "gpuld's first, ms", "gpuld's next, ms", "Times faster than the first")

    name: str
    workload: Callable[[], Path]
    # Without its inputs.
    link: Link

    def prepare(self) -> None:
        self.workload()

    def cells(self, gpuld: Path, _seconds: float) -> list[str]:
        folder, link = self.workload(), self.link

        def both(tool: Command, output: str) -> list[float]:
            shutil.rmtree(folder / "cache", ignore_errors=True)
            command = [*link.command(tool, output), "--thinlto-cache-dir=cache"]
            return [1000 * Job(folder, [*command, inputs]).run() for inputs in ("@inputs.txt", "@changed.txt")]

        rounds = [both([link.peer], "peer.out") + both([*link.tool(gpuld), *link.parity_flags], "gpuld.out") for _ in range(2)]
        Job(folder, [references.TOOLS / "hsaco-diff", "peer.out", "gpuld.out"]).run()
        *_, first, later = times = [min(column) for column in zip(*rounds, strict=True)]
        return [link.peer.name, *map(figure, times), figure(first / later)]


@dataclass(frozen=True)
class Change:
    """A row's link by two builds of gpuld; a row about growth at its larger size. Each time is the least of the runs."""

    HEADINGS = ("Baseline, ms", "gpuld, ms", "Ratio", "Baseline, processor ms", "gpuld, processor ms", "Ratio")

    row: Comparison | Growth
    baseline: Path

    @property
    def name(self) -> str:
        return self.row.name

    def prepare(self) -> None:
        self.row.prepare()

    def cells(self, gpuld: Path, seconds: float) -> list[str]:
        (old_wall, old), (new_wall, new) = least_times([self.row.job(self.baseline), self.row.job(gpuld)], seconds)
        return [figure(old_wall), figure(new_wall), f"{new_wall / old_wall:.2f}", figure(old), figure(new), f"{new / old:.2f}"]


Row = Comparison | Growth | InProcess | Relink | Change
