"""Connects this process's standard streams and signals to a shell."""

import contextlib
import json
import os
import queue
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator

from leader.app.shell.request import Shell, ShellRequest
from leader.cli.output import terminal
from leader.core.model.formatting import valid_text
from leader_executor.terminal import frames

STDIN, STDOUT, STDERR = 0, 1, 2
MAX_CELLS = 9999
BANNER_LINES = 12


def size() -> tuple[int, int] | None:
    """Return the terminal's rows and columns, or None unless both input and output are one."""
    if not (os.isatty(STDIN) and os.isatty(STDOUT)):
        return None
    columns, rows = os.get_terminal_size(STDOUT)
    return min(rows, MAX_CELLS), min(columns, MAX_CELLS)


def kind() -> str:
    """Return the value for TERM. Few images describe a rare terminal, and most of those act as xterm."""
    name = valid_text(os.environ.get("TERM", ""))
    if name in ("dumb", "linux", "vt100", "xterm"):
        return name
    return "xterm-256color" if name else "xterm"


class ShellTerminal:
    """Reads and writes in threads, so that a slow reader of the output doesn't end the shell."""

    def __init__(self, shell: Shell, request: ShellRequest) -> None:
        self._shell = shell
        self._request = request
        self._frames: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._window = threading.Semaphore(frames.WINDOW)
        self._has_started = False
        self._has_ended = False
        self._mode = termios.tcgetattr(STDIN) if request.size else None
        self._mode_lock = threading.Lock()
        self._failure: OSError | None = None

    def run(self) -> int:
        writer = threading.Thread(target=self._write_frames, daemon=True)
        writer.start()
        try:
            with self._handling_signals():
                status = self._shell.run(self._frames.put)
        except Exception:
            self._finish(writer)
            raise
        else:
            self._finish(writer)
        finally:
            self._restore_mode()
        if self._failure:
            raise OSError(f"can't write the command's output: {self._failure.strerror}")
        return status

    def _finish(self, writer: threading.Thread) -> None:
        self._frames.put(None)
        writer.join()

    @contextlib.contextmanager
    def _handling_signals(self) -> Iterator[None]:
        before = {
            number: signal.signal(number, self._on_signal)
            for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGWINCH)
            if signal.getsignal(number) is not signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGWINCH:
            self._send_size()
        elif self._has_started and number != signal.SIGHUP:
            self._shell.send(frames.SIGNAL + signal.Signals(number).name.encode())
        else:
            sys.exit(128 + number)

    def _send_size(self) -> None:
        if self._has_started and self._request.size and (now := size()):
            self._shell.send(frames.RESIZE + b"%d %d" % now)

    def _restore_mode(self) -> None:
        with self._mode_lock, contextlib.suppress(termios.error):  # the terminal may have gone
            self._has_ended = True
            if self._mode and self._has_started:
                termios.tcsetattr(STDIN, termios.TCSADRAIN, self._mode)

    def _write_frames(self) -> None:
        while frame := self._frames.get():
            kind, payload = frame[:1], frame[1:]
            if kind in (frames.STDOUT, frames.STDERR):
                self._write(STDOUT if kind == frames.STDOUT else STDERR, payload)
                self._shell.send(frames.TAKEN)
            elif kind == frames.TAKEN:
                self._window.release()
            elif kind == frames.STARTED and not self._has_started:
                self._start(**json.loads(payload))
            elif kind == frames.NOTE:
                if self._has_started:  # only the removal has anything to add
                    self._restore_mode()
                terminal.note(f"leader: {payload.decode(errors='replace')}")

    def _start(self, command: str, notes: list[str], **_later: object) -> None:
        for note in notes:
            terminal.note(f"leader: {note}")
        if self._request.size and not self._request.command:
            _print_banner(command)
        with self._mode_lock:
            if self._has_ended:
                return
            if self._mode:
                # What was typed ahead is kept.
                tty.setraw(STDIN, termios.TCSADRAIN)
            self._has_started = True
        self._send_size()
        threading.Thread(target=self._read_input, daemon=True).start()

    def _write(self, stream: int, data: bytes) -> None:
        try:
            while data:
                select.select([], [stream], [])
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(stream, data) :]
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                self._failure = error
            self._shell.send(frames.SIGNAL + b"SIGPIPE")

    def _read_input(self) -> None:
        while self._window.acquire():
            try:
                select.select([STDIN], [], [])
                data = os.read(STDIN, frames.CHUNK_BYTES)
            except OSError:
                data = b""
            self._shell.send(frames.INPUT + data)
            if not data:
                return


def _print_banner(command: str) -> None:
    lines = command.splitlines()
    terminal.note("leader: nothing here is kept, and secrets are not masked. Its command is:")
    for line in lines[:BANNER_LINES]:
        terminal.note(f"  {line}")
    if len(lines) > BANNER_LINES:
        terminal.note(f"  ... and {len(lines) - BANNER_LINES} more lines")
    terminal.note("leader: the up arrow recalls it, and `exit` removes the container")
