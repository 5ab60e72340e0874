"""Runs an action's command: passes on its output, forwards signals, and enforces its timeout."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time

from leader_executor import tree, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from leader_executor.masking import Masker
    from leader_executor.reporter import Reporter

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
PASSED_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
NOT_RUNNABLE = 126
NOT_FOUND = 127


class Command:
    def __init__(self, reporter: Reporter, masker: Masker, *, grace: float, echo: bool) -> None:
        self.code: int | None = None
        self.signal: int | None = None
        self.interrupted = False
        self.timed_out = False
        self._reporter = reporter
        self._masker = masker
        self._grace = grace
        self._echo = echo
        self._pid = 0
        self._kill_at: float | None = None

    def run(
        self,
        argv: list[str],
        env: dict[bytes, bytes],
        *,
        timeout: float | None,
        on_start: Callable[[], None],
    ) -> int:
        """Returns the exit code once the command and all that it started have ended.

        `on_start` runs in the command's process, just before the program replaces it.
        """
        signals = _signal_pipe()
        output, sink = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _become(argv, env, sink, on_start)
        with contextlib.suppress(OSError):
            os.setpgid(self._pid, self._pid)  # as the child does: whichever comes first
        os.close(sink)
        os.set_blocking(output, False)
        self._reporter.start()
        self._supervise(output, signals, None if timeout is None else time.monotonic() + timeout)
        tree.end_tree(self._pid)
        # A process that got away may hold the pipe open, so take only what is there now.
        for _ in range(16):
            if not self._pass_on(output):
                break
        self._write(self._masker.flush())
        assert self.code is not None
        return self.code

    def _supervise(self, output: int, signals: int, time_limit: float | None) -> None:
        output_open = True
        while not self._has_ended():
            now = time.monotonic()
            if self._kill_at is None:
                self.timed_out = time_limit is not None and now >= time_limit
                if self.timed_out:
                    self._stop(signal.SIGTERM)
            elif now >= self._kill_at:
                tree.signal_tree(self._pid, signal.SIGKILL)
            reading = output_open and not self._reporter.full
            pause = 0.02 if self._reporter.full or self._kill_at else 1.0
            if time_limit is not None and time_limit > now:
                pause = min(pause, time_limit - now)
            ready = select.select([signals, output] if reading else [signals], [], [], pause)[0]
            if signals in ready:
                self._forward(os.read(signals, 256))
            if output in ready:
                output_open = self._pass_on(output)
        # A stop signal that came with the command's end may have caused it.
        with contextlib.suppress(BlockingIOError):
            self._forward(os.read(signals, 256))

    def _forward(self, numbers: bytes) -> None:
        for number in numbers:
            if number in STOP_SIGNALS:
                self.interrupted = True
                self._stop(number)
            elif number in PASSED_SIGNALS:
                tree.send(-self._pid, number)

    def _stop(self, number: int) -> None:
        if self._kill_at is None:
            self._kill_at = time.monotonic() + self._grace
            tree.signal_tree(self._pid, number)

    def _has_ended(self) -> bool:
        """The command's own end is the end, but once told to stop, its children get their grace."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.code, self.signal = (code, None) if code >= 0 else (128 - code, -code)
        except ChildProcessError:
            return True
        return self.code is not None and time.monotonic() >= (self._kill_at or 0)

    def _pass_on(self, output: int) -> bool:
        try:
            data = os.read(output, wire.CHUNK_BYTES)
        except BlockingIOError:
            return False
        self._write(self._masker.feed(data))
        return bool(data)

    def _write(self, data: bytes) -> None:
        self._reporter.write(data)
        if self._echo:
            with contextlib.suppress(OSError):
                os.write(1, data)


def _signal_pipe() -> int:
    """A pipe that receives the number of each signal."""
    read_end, write_end = os.pipe()
    os.set_blocking(read_end, False)
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end)
    for number in (*STOP_SIGNALS, *PASSED_SIGNALS, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    return read_end


def _become(
    argv: list[str], env: dict[bytes, bytes], sink: int, on_start: Callable[[], None]
) -> None:
    code = NOT_RUNNABLE
    try:
        signal.set_wakeup_fd(-1)
        for number in (*STOP_SIGNALS, *PASSED_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(sink, 1)
        os.dup2(sink, 2)
        on_start()
        os.execvpe(argv[0].encode(), [word.encode() for word in argv], env)
    except OSError as error:
        code = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
        os.write(2, f"leader: can't run {argv[0]!r}: {error.strerror}\n".encode())
    finally:
        os._exit(code)
