"""What one check found."""

from typing import NamedTuple


class Outcome(NamedTuple):
    name: str
    # "ok", "FAIL", or "NOT RUN" if it needs a tool that this machine lacks.
    verdict: str
    details: str = ""
