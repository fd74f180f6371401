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
# A job that takes this long runs once.
SLOW_SECONDS = 8


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Job:
    folder: Path
    command: Command
    # The exit status that it is meant to have.
    status: int = 0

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
            if os.waitstatus_to_exitcode(status) != self.status:
                log.seek(0)
                raise Failed(f"failed in {self.folder}: {shlex.join(words)}\n{log.read(2000).decode(errors='replace')}")
        return seconds, usage.ru_utime + usage.ru_stime

    def first_run(self) -> "Measurement":
        """With the largest resident size of any of its processes. A child of ours would inherit Python's."""
        timed: Command = ["/usr/bin/time", "--quiet", "--format=%M", "--output=peak.txt", *self.command]
        seconds = Job(self.folder, timed, self.status).run()
        return Measurement(1000 * seconds, int((self.folder / "peak.txt").read_text()) / 1024)


@dataclass(frozen=True)
class Measurement:
    milliseconds: float
    mib: float


def measure(jobs: list[Job], seconds: float) -> list[Measurement]:
    """The median time of each job. They take turns, so that a busy moment slows them all.

    The first run of each warms the page cache, and counts only for a slow job. So a slow job should not come first.
    """
    firsts = [job.first_run() for job in jobs]
    times: list[list[float]] = [[] for _ in jobs]
    quick = [(job, own) for job, own, first in zip(jobs, times, firsts, strict=True)
             if first.milliseconds < 1000 * SLOW_SECONDS]
    deadline = time.monotonic() + seconds
    for number in range(MOST_ROUNDS):
        if number >= FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        for job, own in quick:
            own.append(1000 * job.run())
    return [Measurement(statistics.median(own or [first.milliseconds]), first.mib)
            for own, first in zip(times, firsts, strict=True)]


def least_times(jobs: list[Job], seconds: float) -> list[tuple[float, float]]:
    """The least wall and processor milliseconds of each job, which other work on the machine disturbs the least."""
    rounds: list[list[tuple[float, float]]] = []
    deadline = time.monotonic() + seconds
    while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and time.monotonic() < deadline):
        rounds.append([job.times() for job in jobs])
    return [(1000 * min(wall for wall, _ in times), 1000 * min(processor for _, processor in times))
            for times in zip(*rounds, strict=True)]
