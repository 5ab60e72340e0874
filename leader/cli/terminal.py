"""Writes to standard output and standard error, and carries on if their reader goes away."""

import functools
import json
import os
import re
import select
import sys
import threading
from typing import Any, TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "dim": 2}
STATE_COLOURS = {"complete": "green", "failed": "red", "canceled": "yellow", "skipped": "dim"}


class Stream:
    def __init__(self, file: TextIO | None) -> None:
        self.closed = file is None
        self.failure: str | None = None
        self._descriptor = file.fileno() if file else -1
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._coloured = not plain and os.isatty(self._descriptor)
        self._lock = threading.RLock()

    def write(self, data: bytes) -> None:
        # Unbuffered: a follower that is blocked on a full pipe then can't hold up the exit.
        with self._lock:
            view = memoryview(data)
            while view and not self.closed:
                try:
                    view = view[os.write(self._descriptor, view) :]
                except BlockingIOError:
                    threading.Event().wait(0.01)
                except OSError as error:
                    self.closed = True
                    self.failure = None if isinstance(error, BrokenPipeError) else error.strerror

    def has_reader(self) -> bool:
        """Notices a closed pipe without writing to it."""
        if self.closed:
            return False
        watch = select.poll()
        watch.register(self._descriptor, 0)
        return not any(event & select.POLLERR for _, event in watch.poll(0))

    def line(self, text: str = "") -> None:
        self.write(text.encode(errors="replace") + b"\n")

    def json(self, value: Any) -> None:
        self.line(json.dumps(value, indent=2))

    def paint(self, text: str, colour: str | None) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if colour and self._coloured else text


def harmless(text: str) -> str:
    """Text from a job or a cluster, with nothing in it that a terminal would act on."""
    return _CONTROL.sub("\ufffd", text)


@functools.cache
def out() -> Stream:
    return Stream(sys.stdout)


@functools.cache
def err() -> Stream:
    return Stream(sys.stderr)


def warn(message: str) -> None:
    stream = err()
    stream.line(f"{stream.paint('warning:', 'yellow')} {harmless(message)}")


def note(message: str) -> None:
    err().line(harmless(message))


def fail(message: str) -> None:
    stream = err()
    for line in message.splitlines():
        stream.line(f"{stream.paint('error:', 'red')} {harmless(line)}")
