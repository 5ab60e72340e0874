"""Prints lists and single results, as JSON or for people."""

import time
from collections.abc import Callable, Sequence

from leader.cli.output import terminal
from leader.cli.output.terminal import STATE_COLOURS, OutputStream, harmless
from leader.runtime.events import Json, seconds_of


def print_rows(
    found: list[Json],
    heading: tuple[str, ...],
    row: Callable[[Json], tuple[str, ...]],
    *,
    if_none: str,
    as_json: bool,
) -> int:
    if as_json:
        terminal.out().json(found)
    elif found:
        table(terminal.out(), heading, list(map(row, found)))
    else:
        terminal.note(if_none)
    return 0


def print_one(found: Json, text: str, *, as_json: bool) -> int:
    if as_json:
        terminal.out().json(found)
    else:
        terminal.out().line(harmless(text))
    return 0


def owned_by(found: Json) -> str:
    """Return the owner of a unit, a schedule or a pipeline, with its team."""
    return f"{found['owner']} ({found['team']})" if found.get("team") else str(found["owner"])


def shown_time(stamp: str | None) -> str:
    return moment(seconds_of(stamp))


def table(stream: OutputStream, heading: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> None:
    """Print a table whose second column is a state."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = []
    for row in (heading, *rows):
        cells = [harmless(cell).ljust(width) for cell, width in zip(row, widths, strict=True)]
        cells[1] = stream.paint(cells[1], STATE_COLOURS.get(row[1]))
        lines.append("  ".join(cells).rstrip())
    stream.line("\n".join(lines))


def moment(seconds: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)) if seconds else ""
