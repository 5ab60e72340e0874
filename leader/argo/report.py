"""Collects what can't be translated, and what is worth knowing about the rest."""

from typing import Any, NamedTuple

from msgspec import Struct


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Untranslatable(Exception):
    """Says why a value can't be translated, and what to do about it."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.place = place


class Finding(NamedTuple):
    place: Place
    message: str
    source: Any = None
    """Holds the field as it was written, for the comment that takes its place."""


class Report:
    """Holds one workflow's findings, each once, however often its template is called."""

    def __init__(self) -> None:
        self.problems: dict[tuple[Place, str], Finding] = {}
        self.notes: dict[str, Finding] = {}
        self.unplaced: list[Finding] = []
        """Lists the problems that are not yet under a `todo` in the output."""

    def problem(self, place: Place, message: str, source: Any = None) -> None:
        finding = self.problems.setdefault((place, message), Finding(place, message, source))
        self.unplaced.append(finding)

    def note(self, place: Place, message: str) -> None:
        self.notes.setdefault(message, Finding(place, message))

    def take_since(self, count: int) -> list[Finding]:
        """Return the problems that were added since there were `count` unplaced ones."""
        taken = self.unplaced[count:]
        del self.unplaced[count:]
        return list({each[:2]: each for each in taken}.values())


class Outcome(Struct, kw_only=True):
    """Says what became of one workflow, or of a file that can't be read."""

    file: str
    name: str | None = None
    folder: str | None = None
    problems: list[Finding] = []
    notes: list[Finding] = []

    @property
    def translated(self) -> bool:
        return not self.problems
