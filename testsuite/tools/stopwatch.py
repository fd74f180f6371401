"""Wall time and peak memory of commands that are run side by side."""

import contextlib
import os
import shlex
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import references
from cases import Command

ENVIRONMENT = references.environment()
# The reference wrapper finds its tools on PATH, and fails on long temporary paths (see make-workload).
ENVIRONMENT |= {"PATH": "{LLVM_BIN}:{CUDA_BIN}:{PATH}".format_map(ENVIRONMENT), "TMPDIR": "/tmp"}
FEWEST_ROUNDS, MOST_ROUNDS = 3, 200


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Job:
    folder: Path
    command: Command

    def run(self) -> float:
        """The seconds that it took."""
        return self.times()[0]

    def times(self) -> tuple[float, float]:
        """Wall and processor seconds. `subprocess` would add a good part of a small link's time."""
        words = [str(word) for word in self.command]
        with contextlib.chdir(self.folder), tempfile.TemporaryFile() as log:
            redirections = [(os.POSIX_SPAWN_DUP2, log.fileno(), stream) for stream in (1, 2)]
            start = time.perf_counter()
            _, status, usage = os.wait4(os.posix_spawn(words[0], words, ENVIRONMENT, file_actions=redirections), 0)
            seconds = time.perf_counter() - start
            if status:
                log.seek(0)
                raise Failed(f"failed in {self.folder}: {shlex.join(words)}\n{log.read(2000).decode(errors='replace')}")
        return seconds, usage.ru_utime + usage.ru_stime

    def peak_mib(self) -> float:
        """The largest resident size of any of its processes. A child of ours would inherit Python's."""
        Job(self.folder, ["/usr/bin/time", "--format=%M", "--output=peak.txt", *self.command]).run()
        return int((self.folder / "peak.txt").read_text()) / 1024


@dataclass(frozen=True)
class Measurement:
    milliseconds: float
    mib: float


def measure(jobs: list[Job], seconds: float) -> list[Measurement]:
    """The median time of each job. They take turns, so that a busy moment slows them all."""
    peaks = [job.peak_mib() for job in jobs]  # This also warms the page cache.
    rounds: list[list[float]] = []
    deadline = time.monotonic() + seconds
    while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and time.monotonic() < deadline):
        rounds.append([job.run() for job in jobs])
    return [Measurement(1000 * statistics.median(times), peak)
            for times, peak in zip(zip(*rounds, strict=True), peaks, strict=True)]


def least_times(jobs: list[Job], seconds: float) -> list[tuple[float, float]]:
    """The least wall and processor milliseconds of each job, which other work on the machine disturbs the least."""
    rounds: list[list[tuple[float, float]]] = []
    deadline = time.monotonic() + seconds
    while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and time.monotonic() < deadline):
        rounds.append([job.times() for job in jobs])
    return [(1000 * min(wall for wall, _ in times), 1000 * min(processor for _, processor in times))
            for times in zip(*rounds, strict=True)]
