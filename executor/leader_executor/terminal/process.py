"""Starts a shell's command, on a pseudo-terminal or on pipes."""

from __future__ import annotations

import fcntl
import os
import struct
import termios
import time

from leader_executor import command, process_tree
from leader_executor.fast_stdlib import signal, suppress
from leader_executor.terminal import frames

HANG_UP_SECONDS = 1.0
TYPING_SECONDS = 1.0
LOCAL_MODES = 3


class Process:
    def __init__(
        self,
        argv: list[str],
        env: dict[bytes, bytes],
        size: list[int] | None,
        mark: int | None,
        keys: bytes = b"",
    ) -> None:
        """Start a command. It gets a terminal if `size` has that terminal's rows and columns."""
        self.code: int | None = None
        self._is_terminal = size is not None
        if size is None:
            stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
            self.input, theirs = stdin[1], [stdin[0], stdout[1], stderr[1]]
            self.outputs = {stdout[0]: frames.STDOUT, stderr[0]: frames.STDERR}
        else:
            master, slave = os.openpty()
            self.input, theirs = os.dup(master), [slave] * 3
            self.outputs = {master: frames.STDOUT}
            self.resize(*size)
            if keys:
                _type_ahead(master, slave, keys)
        self._open = {self.input, *self.outputs}
        self._pid = os.fork()
        if self._pid == 0:
            self._become(argv, env, theirs, mark)
        for end in set(theirs):
            os.close(end)
        for end in self._open:
            os.set_blocking(end, False)
        if mark is not None:
            with suppress(OSError):
                os.pwrite(mark, b"%d" % self._pid, 0)

    def resize(self, rows: int, columns: int) -> None:
        if self._is_terminal:
            fcntl.ioctl(self.input, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def signal(self, number: int) -> None:
        if self.code is None:
            process_tree.send(-self._pid, number)

    def end_input(self) -> None:
        if not self._is_terminal and self.input in self._open:
            self._open.remove(self.input)
            os.close(self.input)

    def has_ended(self) -> bool:
        """Tell whether the command has ended. Whatever it has left running is then killed."""
        with suppress(ChildProcessError):
            while self.code is None and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.code = code if code >= 0 else 128 - code
                    process_tree.end_tree(self._pid)
        return self.code is not None

    def close(self) -> None:
        """Hang up on a command that still runs, and kill it if it stays."""
        if not self.has_ended():
            process_tree.signal_tree(self._pid, signal.SIGHUP)
            deadline = time.monotonic() + HANG_UP_SECONDS
            while not self.has_ended() and time.monotonic() < deadline:
                time.sleep(0.01)
        if self.code is None:
            process_tree.end_tree(self._pid)
        for end in self._open:
            os.close(end)

    def _become(
        self, argv: list[str], env: dict[bytes, bytes], streams: list[int], mark: int | None
    ) -> None:
        code = command.NOT_RUNNABLE
        try:
            os.setsid()
            for number, end in enumerate(streams):
                os.dup2(end, number)
            if mark is not None:
                os.dup2(mark, command.MARK_DESCRIPTOR)
            if self._is_terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execvpe(
                argv[0].encode(), [each.encode(errors="surrogateescape") for each in argv], env
            )
        except OSError as error:
            if isinstance(error, FileNotFoundError):
                code = command.NOT_FOUND
            os.write(2, f"leader: can't run {argv[0]!r}: {error.strerror}\n".encode())
        finally:
            os._exit(code)


def _type_ahead(master: int, slave: int, keys: bytes) -> None:
    """Put whole lines in a terminal's input, without their echo."""
    usual, quiet = termios.tcgetattr(slave), termios.tcgetattr(slave)
    quiet[LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(slave, termios.TCSANOW, quiet)
    os.write(master, keys)
    # The kernel takes them in a moment later, and only then decides about the echo.
    deadline = time.monotonic() + TYPING_SECONDS
    while time.monotonic() < deadline:
        if struct.unpack("i", fcntl.ioctl(slave, termios.FIONREAD, bytes(4)))[0] >= len(keys):
            break
        time.sleep(0.001)
    termios.tcsetattr(slave, termios.TCSANOW, usual)
