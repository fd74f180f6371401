"""What calls give back besides bytes."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal


@dataclass(frozen=True)
class Diagnostic:
    """One problem. Programs match on `code`; the wording may change in any release."""

    severity: Literal["warning", "error"]
    code: str
    """The kind of problem, such as "undefined-symbol"."""
    message: str
    """One line that states the problem."""
    file: str | None
    """The input at fault, as "name" or "archive(member)"."""
    symbol: str | None
    """The symbol at fault, as the inputs spell it."""
    notes: tuple[str, ...]
    help: str | None
    text: str = field(repr=False)
    """All of it, for people."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Report:
    """What a command would print, in its two forms."""

    text: str
    json: str

    @cached_property
    def data(self) -> Any:
        """The JSON, parsed."""
        return json.loads(self.json)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Verdict(Report):
    """What `check` has found. It is true if every assertion holds."""

    passed: bool

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, repr=False)
class Locations(Report):
    """What `locate` has found."""

    diagnostics: tuple[Diagnostic, ...]
    """An error for each place that has no answer."""

    @cached_property
    def data(self) -> list[dict[str, Any]]:
        """The lines of the JSON, parsed: one for each answer, and for each place without one."""
        return [json.loads(line) for line in self.json.split("\n") if line]


class Error(Exception):
    """A call has failed. `diagnostics` has at least one error, and any warnings.

    `map` is that of `link_with_map`, if the link got as far as a layout.
    """

    __module__ = "gpuld"

    def __init__(self, diagnostics: tuple[Diagnostic, ...], map: Report | None = None) -> None:
        # With these as its arguments it can be pickled, and so cross to another process.
        super().__init__(diagnostics, map)
        self.diagnostics = diagnostics
        self.map = map

    def __str__(self) -> str:
        return "\n".join(diagnostic.text for diagnostic in self.diagnostics)


class DiagnosticWarning(UserWarning):
    """A warning of a call that has succeeded."""

    __module__ = "gpuld"

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return self.diagnostic.text.removeprefix("warning: ")
