"""Writes to standard output and standard error, and carries on if their reader goes away."""

import contextlib
import functools
import os
import re
import select
import signal
import sys
import threading
from typing import Any, TextIO

from leader.expressions import exact_json

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "cyan": 36, "dim": 2, "bold": 1}
STATE_COLOURS = {
    "complete": "green",
    "failed": "red",
    "canceled": "yellow",
    "skipped": "dim",
    "postponed": "dim",
    "running": "cyan",
    "waiting": "yellow",
}
STATE_SIGNS = {
    "pending": "·", "queued": "○", "waiting": "◌", "running": "●",
    "complete": "✓", "failed": "✗", "canceled": "⊘", "skipped": "-",
}  # fmt: skip
_ERASE_BELOW = b"\r\x1b[J"
_terminal_lock = threading.RLock()
_pinned = bytearray()


class OutputStream:
    def __init__(self, file: TextIO | None) -> None:
        self.closed = file is None
        self.failure: str | None = None
        self._descriptor = file.fileno() if file else -1
        self.is_terminal = os.environ.get("TERM") != "dumb" and os.isatty(self._descriptor)
        self.is_coloured = self.is_terminal and not os.environ.get("NO_COLOR")
        self._lock = _terminal_lock if self.is_terminal else threading.RLock()

    @property
    def size(self) -> os.terminal_size:
        with contextlib.suppress(OSError):
            if all(size := os.get_terminal_size(self._descriptor)):
                return size
        return os.terminal_size((100, 40))

    @property
    def can_redraw(self) -> bool:
        """Tell whether lines may be pinned. A CI log would keep every drawing of them."""
        return self.is_terminal and os.environ.get("CI", "").lower() in ("", "0", "false")

    def is_in_front(self) -> bool:
        """Return False in the background, where a redraw would run through what the user types."""
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(self._descriptor) == os.getpgrp()
        return True

    def pin(self, lines: list[str]) -> None:
        """Keep these lines below all that is written to the terminal.

        They are cut and not wrapped, and the cursor waits above them. So one code erases them,
        however the window has been resized.
        """
        drawn = "\x1b[?7l\n" + "\n".join(lines) + f"\x1b[?7h\x1b[{len(lines)}A\r" if lines else ""
        with self._lock:
            if (frame := drawn.encode(errors="replace")) != _pinned:
                _pinned[:] = frame
                self._send(_ERASE_BELOW + frame)

    def unpin_when_suspended(self) -> None:
        """Unpin on Ctrl-Z, or the shell would write over the lines. Call this in the main thread."""

        def suspend(number: int, _frame: object) -> None:
            with self._lock:
                self.pin([])
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
                signal.signal(number, suspend)

        if signal.getsignal(signal.SIGTSTP) is signal.SIG_DFL:
            signal.signal(signal.SIGTSTP, suspend)

    def write(self, data: bytes) -> None:
        with self._lock:
            self._send(_ERASE_BELOW + data + _pinned if _pinned and self.is_terminal else data)

    def _send(self, data: bytes) -> None:
        # This is unbuffered, so that a follower that is blocked on a full pipe can't delay the exit.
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
        """Tell whether the pipe is still open, without writing to it."""
        if self.closed:
            return False
        watch = select.poll()
        watch.register(self._descriptor, 0)
        return not any(event & select.POLLERR for _, event in watch.poll(0))

    def line(self, text: str = "") -> None:
        self.write(text.encode(errors="replace") + b"\n")

    def json(self, value: Any) -> None:
        self.line(exact_json.dumps(value, indent=2))

    def paint(self, text: str, colour: str | None) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if colour and self.is_coloured else text


def harmless(text: str) -> str:
    """Return text from a job or a cluster without anything that a terminal would act on."""
    return _CONTROL.sub("\ufffd", text)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    import unicodedata

    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(bool(unicodedata.combining(letter)) for letter in text)


def fitted(text: str, cells: int) -> str:
    """Return text as one harmless line, cut or padded to that many cells."""
    text = harmless(" ".join(text.split()))
    if width_of(text) > cells:
        text = text[: max(cells - 1, 0)]
        while text and width_of(text) >= cells:
            text = text[:-1]
        text += "…" if cells else ""
    return text + " " * (cells - width_of(text))


@functools.cache
def out() -> OutputStream:
    return OutputStream(sys.stdout)


@functools.cache
def err() -> OutputStream:
    return OutputStream(sys.stderr)


def warn(message: str) -> None:
    stream = err()
    stream.line(f"{stream.paint('warning:', 'yellow')} {harmless(message)}")


def note(message: str) -> None:
    err().line(harmless(message))


def fail(message: str) -> None:
    stream = err()
    for line in message.splitlines():
        stream.line(f"{stream.paint('error:', 'red')} {harmless(line)}")


def exit_if_unread() -> None:
    """End the process, as SIGPIPE would, if nothing reads its standard output any more."""
    if not out().has_reader():
        sys.exit(128 + signal.SIGPIPE)
