"""Collects the mistakes in a user's files, so that all are reported at once."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from leader.errors import BadInput

MAX_SHOWN = 30
# These are other orchestrators' names for Leader's keys.
KNOWN_AS = {
    "retries": "attempts", "retry": "attempts", "retryStrategy": "attempts", "dependencies": "needs",
    "depends": "needs", "depends_on": "needs", "withItems": "for-each", "withParam": "for-each",
    "matrix": "for-each", "if": "when", "script": "run", "steps": "flow", "tasks": "flow",
    "onExit": "finally", "requests": "cpu", "limits": "memory", "continue-on-error": "allow-failure",
    "templateRef": "uses", "arguments": "with", "synchronization": "lock", "mutex": "lock",
    "depends_on_past": "in-order", "catchup": "catch-up", "sla": "due", "triggers": "on",
    # A YAML 1.1 tool that rewrites a file turns a bare `on` into this.
    "true": "on",
}  # fmt: skip


class SourceLocation(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class DefinitionError(BadInput):
    def __init__(
        self, place: SourceLocation, message: str, used_at: tuple[SourceLocation, ...] = ()
    ) -> None:
        """Describe a mistake. `used_at` lists each `uses` that leads to it, from the inside out."""
        chain = f" (used at {', from '.join(map(str, used_at))})" if used_at else ""
        super().__init__(f"{place}: {message}{chain}")
        self.place = place
        self.used_at = used_at
        self.message = message
        if place.file.startswith("--"):
            self.about(place.file.removeprefix("--").replace("-", "_"), message)


class BadDefinition(BadInput):
    def __init__(self, errors: list[DefinitionError]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors


class Diagnostics:
    def __init__(self) -> None:
        self._errors: dict[tuple[SourceLocation, str], DefinitionError] = {}
        self._used_at: tuple[SourceLocation, ...] = ()

    def through(self, uses: SourceLocation) -> "Diagnostics":
        """Return the same collection, for the mistakes in the file that a `uses` leads to."""
        inner = Diagnostics()
        inner._errors, inner._used_at = self._errors, (uses, *self._used_at)
        return inner

    def add(self, place: SourceLocation, message: str) -> None:
        # A mistake in a library is told once, however often the library is used.
        self._errors.setdefault((place, message), DefinitionError(place, message, self._used_at))
        if len(self._errors) >= MAX_SHOWN:
            self.check()

    def stop(self, place: SourceLocation, message: str) -> None:
        """Raise all the mistakes so far, with one after which it is no use reading on."""
        self.add(place, message)
        self.check()

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except DefinitionError as error:
            self.add(error.place, error.message)

    def check(self) -> None:
        if self._errors:
            in_order = sorted(
                self._errors.values(), key=lambda m: (m.place.file, m.place.line or 0)
            )
            raise BadDefinition(in_order)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    choices = list(choices)
    if KNOWN_AS.get(word) in choices:
        return KNOWN_AS[word]
    import difflib

    return next(iter(difflib.get_close_matches(word[:200], choices[:2000], n=1)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    return f" (did you mean {close!r}?)" if (close := nearest(word, choices)) else ""
