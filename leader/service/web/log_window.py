"""Parts of a log as lines of plain text, each with its offset. No cost grows with the log."""

import time

from leader.core.records import Attempt
from leader.ports.storage import Storage
from leader.runtime.plain_text import plain_line
from leader.runtime.views import Json

WINDOW_BYTES = 96 * 1024
WINDOW_LINES = 1000
MAX_MATCHES = 200
MATCH_BYTES = 200
SEARCH_SECONDS = 0.5


def window(storage: Storage, attempt: Attempt, *, start: int | None, before: int | None) -> Json:
    """From `start` on, else up to `before`, else the tail. Its last line may be unfinished."""
    size = storage.log_length(attempt.action, attempt.number)
    end = (
        min(size if before is None else before, size)
        if start is None
        else min(start + WINDOW_BYTES, size)
    )
    first, data = _read(
        storage, attempt, max(end - WINDOW_BYTES, 0) if start is None else start, end
    )
    lines, offset = [], first
    for line in data.removesuffix(b"\n").split(b"\n") if data else ():
        lines.append((offset, line))
        offset += len(line) + 1
    offsets, is_open = [*(each for each, _ in lines), first + len(data)], not data.endswith(b"\n")
    low, high = 0, len(lines)
    # A line that the window cuts is left to its neighbour, unless it fills the window.
    if start is None:
        low = max(high - WINDOW_LINES, int(first > 0 and high > 1))
    else:
        high = min(WINDOW_LINES, high - (is_open and end < size and high > 1))
    return {
        "start": offsets[low],
        "end": offsets[high],
        "size": size,
        "unfinished": bool(lines)
        and is_open
        and offsets[high] == size
        and len(lines[-1][1]) < WINDOW_BYTES // 2,
        "ended": attempt.outcome is not None,
        "missing": max((attempt.log_length or 0) - size, 0),
        "lines": [(offset, plain_line(line)) for offset, line in lines[low:high]],
    }


def search(storage: Storage, attempt: Attempt, text: str, start: int) -> Json:
    """Ignores the case of ASCII letters. It stops after a moment, and says where to go on."""
    wanted, matches = text.encode().lower(), list[tuple[int, str]]()
    deadline, size = (
        time.monotonic() + SEARCH_SECONDS,
        storage.log_length(attempt.action, attempt.number),
    )
    while start < size and len(matches) < MAX_MATCHES and time.monotonic() < deadline:
        first, data = _read(storage, attempt, start, min(start + 2**22, size))
        # Whole lines, or of one without end, all but what a match could straddle.
        taken = (
            len(data)
            if first + len(data) >= size
            else data.rfind(b"\n") + 1 or len(data) - len(wanted) + 1
        )
        folded, at = data.lower(), 0
        while (found := folded.find(wanted, at)) in range(taken) and len(matches) < MAX_MATCHES:
            opening = max(data.rfind(b"\n", 0, found) + 1, found - WINDOW_BYTES // 2)
            at = data.find(b"\n", found) + 1 or len(data)
            shown = data[
                max(opening, found - MATCH_BYTES) : min(at, found + len(wanted) + MATCH_BYTES)
            ]
            matches.append((first + opening, plain_line(shown.removesuffix(b"\n"))))
        start = first + max(at if len(matches) == MAX_MATCHES else taken, 1) if data else size
    return {"matches": matches, "next": start if start < size else None, "size": size}


def _read(storage: Storage, attempt: Attempt, start: int, end: int) -> tuple[int, bytes]:
    """Begins later where that part is kept elsewhere, and ends at the next such part."""
    data = b""
    while start + len(data) < end and (
        chunk := storage.read_log(attempt.action, attempt.number, start + len(data))
    ):
        if data and chunk.offset > start + len(data):
            break
        start, data = start if data else chunk.offset, data + chunk.data
    return start, data[: max(end - start, 0)]
