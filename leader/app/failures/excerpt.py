"""Chooses the lines of a log that say why its command failed.

The cause is often far above the end: a tool goes on with other work, prints totals or shuts down.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leader.runtime.watch.sanitize import last_frames, plain_line

GAP = "…"
MAX_WIDTH = 500
# A log of up to this many lines is shown whole, and so is this much of one that names no error.
FEW_LINES = 10
MAX_ERROR_LINES = 16
MAX_ERRORS = 3
MAX_MESSAGE_LINES = 7
LAST_LINES = 2

_PROGRESS = re.compile(r"\d%\s?\||[━█▉▊▋▌▍▎▏]{3}|\[[=#]*>[ .-]*\]|\[#{3,}[ .-]*\]|\d(it/s|s/it)\b")
_CLOCK = re.compile(r"\[?(\d{2,4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z-]*\]? {0,2}")
_TRACEBACK = "Traceback (most recent call last):"
_FRAME = re.compile(r'\s+File "')
_LIBRARY = re.compile(r'-packages/|/lib/python\d|/\.leader/|File "<frozen')
# An attempt's folder has gone by the time that anyone reads this, and its name hides the file's.
_JOB_FOLDER = re.compile(r'(?<=")(/[^"]*/containers/[^"]*?-\d+|/leader/work)/job/(\./)?')
_IGNORED = ("Exception ignored", "--- Logging error ---")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_PYTEST_END = re.compile(r"=* ?\d+ (failed|passed|errors?)\b.* in [\d.]+s")
_PYTEST_FAILURE = re.compile(r"(FAILED|ERROR) \S+\.py\b")
_PYTEST_DETAIL = re.compile(r"E {2,}\S|> {2,}\S|\S+\.py:\d+: \w+$")
_LOW_LEVEL = re.compile(r"\W*(\w+\W+)?(INFO|DEBUG|TRACE|WARN|WARNING|NOTICE)\b|.*\wWarning: ")
_ERROR = re.compile(
    r"(Error|Exception)(:| in (model|test|seed|snapshot|macro|thread|sql)\b)"
    r"|\b(ERROR|FATAL|CRITICAL|PANIC)\b(?!=)|\bERR!|(^|: |\s)(error|fatal|panic)(\[\w+\]| \w+\d)?:"
    r"|^Failure in test|^Error |: (command )?not found|: No such file|: Permission denied"
    r"|Segmentation fault|^Killed|^curl: \(\d+\)|(?i:level\W{1,4}(error|fatal)\b)"
)
# These only repeat that something above has failed.
_ECHO = re.compile(
    r"\d+ of \d+ (ERROR|FAIL)|^make(\[\d+\])?: \*\*\*|CalledProcessError: |^Error: Process completed"
)
_HINT = re.compile(
    r"(?i)(?<!\b0 )(?<!\bno )\b(errors?|failed|failures?|cannot|can't|could not|unable to|denied"
    r"|refused|invalid|timed out|out of memory)\b(?![=:] ?0\b)"
)
_CONTINUES = re.compile(r"\s|LINE \d+:|(DETAIL|HINT|CONTEXT):|Candidate |Did you mean")
_STACK_FRAME = re.compile(r"\s+(at \S|\.\.\. \d+ more)")


class Excerpt(NamedTuple):
    lines: list[str]
    """Holds what to show, with `GAP` where lines are left out between two others."""
    errors: list[str]
    """Holds only those that name the cause, by which two failures are compared."""


def excerpt_of(output: bytes) -> Excerpt:
    """Return the lines that matter in the end of a failed command's output."""
    every = [plain_line(frame)[:MAX_WIDTH].rstrip() for _, frame in last_frames(output, 0)]
    lines = _without_noise(every)
    texts = [line[clock.end() :] if (clock := _CLOCK.match(line)) else line for line in lines]
    marked = _pytest_failures(texts) or _errors(texts)
    errors = marked or _hints(texts)
    last = LAST_LINES if marked and len(lines) > FEW_LINES else FEW_LINES
    shown: list[str] = []
    before = None
    for number in sorted({*errors, *range(len(lines))[-last:]}):
        if before is not None and number > before + 1:
            shown.append(GAP if number > before + 2 else lines[before + 1])
        shown.append(lines[before := number])
    return Excerpt(shown, [texts[number] for number in errors] or texts[-LAST_LINES:])


def _without_noise(lines: list[str]) -> list[str]:
    """Drop empty and repeated lines, Python's underlining, and all but a final progress bar."""
    written = [line for line, _ in itertools.groupby(lines) if line and not _CLOCK.fullmatch(line)]
    kept: list[str] = []
    for line in written:
        is_bar = line != written[-1] and _PROGRESS.search(line) and not _ERROR.search(line)
        underlines_code = not line.strip(" ^~") and len(kept) > 1 and _FRAME.match(kept[-2])
        if not is_bar and not underlines_code:
            kept.append(_JOB_FOLDER.sub("", line) if _FRAME.match(line) else line)
    return kept


def _pytest_failures(texts: list[str]) -> list[int]:
    """Find the first failed assertions and the names of the tests, if pytest's run has failed."""
    end = max((n for n, text in enumerate(texts) if _PYTEST_END.match(text)), default=None)
    if end is None or not re.search(r"\d (failed|error)", texts[end]):
        return []
    details = [n for n in range(end) if _PYTEST_DETAIL.match(texts[n])]
    names = [n for n in range(end) if _PYTEST_FAILURE.match(texts[n])]
    return sorted([*details[:8], *names[:5], end])


def _errors(texts: list[str]) -> list[int]:
    """Find the last few errors that differ from each other, each with the lines that belong to it."""
    found = list(_error_blocks(texts))
    causes = [block for block in found if not any(_ECHO.search(texts[n]) for n in block)]
    chosen: list[int] = []
    seen = set[str]()
    for block in reversed(causes or found):
        shape = re.sub(r"\d+", "", "".join(texts[n] for n in block))
        if shape in seen:
            continue
        if chosen and (len(seen) == MAX_ERRORS or len(chosen) + len(block) > MAX_ERROR_LINES):
            break
        seen.add(shape)
        chosen += block
    return sorted(chosen)


def _error_blocks(texts: list[str]) -> Iterator[list[int]]:
    number = 0
    while number < len(texts):
        text = texts[number]
        if text.endswith(_TRACEBACK):
            block, end = _traceback(texts, number)
            if not (number and texts[number - 1].startswith(_IGNORED)):
                yield block
        elif _ERROR.search(text) and not _LOW_LEVEL.match(text):
            block, end = _message(texts, number)
            yield block
        else:
            end = number + 1
        number = end


def _traceback(texts: list[str], start: int) -> tuple[list[int], int]:
    """Return the user's last frames and the exception, and where the traceback ends."""
    raised = next((n for n in range(start + 1, len(texts)) if not texts[n][:1].isspace()), None)
    if raised is None:
        return list(range(start, len(texts)))[-FEW_LINES:], len(texts)
    message, end = _message(texts, raised)
    frames = [n for n in range(start, raised) if _FRAME.match(texts[n])]
    own = [n for n in frames if not _LIBRARY.search(texts[n])] or frames
    # Of an exception that led to another, the place is enough.
    is_cause = end < len(texts) and texts[end].startswith(_CHAINED)
    block = [] if is_cause else [start]
    for frame in own[-1 if is_cause else -2 :]:
        block.append(frame)
        if frame + 1 < raised and frame + 1 not in frames:
            block.append(frame + 1)
    return block + message, end


def _message(texts: list[str], start: int) -> tuple[list[int], int]:
    """Return an error's line with those that continue it, and where they end."""
    rest = range(start + 1, len(texts))
    depth = _indent(texts[start])
    end = next((n for n in rest if not _continues(texts[n], depth)), len(texts))
    below = range(start + 1, end)
    stack = [n for n in below if _STACK_FRAME.match(texts[n])]
    left_out = set(stack[1:])
    return [start, *(n for n in below if n not in left_out)][:MAX_MESSAGE_LINES], end


def _continues(text: str, depth: int) -> bool:
    # dbt indents an error's details as far as the error, and begins the next error the same way.
    begins_another = _indent(text) <= depth and re.search(r"(Error|Failure) in \w+ ", text)
    return bool(_CONTINUES.match(text)) and not begins_another


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _hints(texts: Sequence[str]) -> list[int]:
    """Find the last lines that speak of trouble, in a log that marks nothing as an error."""
    found = [n for n, text in enumerate(texts) if _HINT.search(text) and not _LOW_LEVEL.match(text)]
    return found[-MAX_ERRORS:]
