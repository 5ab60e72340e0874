"""Runs an action's command: passes on its output, forwards signals, and enforces its timeout."""

from __future__ import annotations

import os
import select
import time

from leader_executor import process_tree, stop_signals, wire
from leader_executor.fast_stdlib import signal, suppress
from leader_executor.logs.mirror import LogMirror
from leader_executor.usage import UsageMeter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from leader_executor.logs.sender import LogSender
    from leader_executor.logs.stdout_pipe import StdoutPipe
    from leader_executor.masking import Masker

PASSED_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
NOT_RUNNABLE = 126
NOT_FOUND = 127
# A command inherits its container's lock on this descriptor. It is high, so no script reuses it.
MARK_DESCRIPTOR = 199
ALONE_SECONDS = 0.03
AHEAD_POLL_SECONDS = 0.01


class Command:
    def __init__(
        self, log_sender: LogSender, masker: Masker, *, grace: float, mirror: bool, mark: int | None
    ) -> None:
        """Set up a command. `mark` is a locked file, which it holds open, and which gets its process id."""
        self.code: int | None = None
        self.signal: int | None = None
        self.interrupted = False
        self.timed_out = False
        self.meter = UsageMeter()
        self._log_sender = log_sender
        self._masker = masker
        self._grace = grace
        self._mirror = LogMirror() if mirror else None
        self._mark = mark
        self._pid = 0
        self._mid_line = False
        self._kill_at: float | None = None
        self._output, self._sink = os.pipe()
        self._maskers = {self._output: masker}
        """Maps each pipe that feeds the log to its masker."""
        self._stdout: StdoutPipe | None = None
        self._signals, self._signals_sink = os.pipe()
        self._open = [self._output, self._signals, self._signals_sink, self._sink]
        for end in self._open[:-1]:
            os.set_blocking(end, False)

    def prepare(self, argv: list[str], env: dict[bytes, bytes]) -> None:
        """Start a program whose output begins the command's log, and which ends with the command."""
        with suppress(OSError):
            self._pid = self._spawn(argv, env)

    def run_ahead(
        self,
        argv: list[str],
        env: dict[bytes, bytes],
        timeout: float | None,
        tick: Callable[[], None],
    ) -> int:
        """Run a program whose output begins the command's log. Return its status, which is 0 for success."""
        before, began = self._pid, time.monotonic()
        self._pid = self._spawn(argv, env)
        try:
            while not (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
                if timeout is not None and time.monotonic() - began > timeout:
                    process_tree.end_tree(self._pid)
                    self._pid = 0
                    raise TimeoutError
                if select.select([self._output], [], [], AHEAD_POLL_SECONDS)[0]:
                    self._pass_on(self._output)
                tick()
            self._pid = before
        finally:
            self._pass_on(self._output)
            self._write(self._masker.flush())
        return ended[1]

    def divert_stdout(self, pipe: StdoutPipe) -> None:
        """Send the command's standard output to the log through `pipe`, and close that at the end."""
        self._stdout = pipe
        self._maskers[pipe.source] = self._masker.for_another_stream()

    def run(self, argv: list[str], env: dict[bytes, bytes], *, timeout: float | None) -> int:
        """Return the exit code once the command and all that it started have ended."""
        self.meter = UsageMeter()
        signal.set_wakeup_fd(self._signals_sink)
        stop_signals.ignore()
        for number in (*PASSED_SIGNALS, signal.SIGCHLD):
            signal.signal(number, _ignore)
        try:
            self._pid = self._spawn(argv, env)
        except OSError as error:
            self.code = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
            self.say(f"can't run {argv[0]!r}: {error.strerror}")
            return self.code
        os.close(self._open.pop())
        if self._mark is not None:
            with suppress(OSError):
                os.pwrite(self._mark, b"%d" % self._pid, 0)
        time_limit = None if timeout is None else time.monotonic() + timeout
        self._supervise(self._signals, time_limit)
        process_tree.end_tree(self._pid)
        self._pid = 0
        # A process that escaped may hold the pipe open, so take only what is there now.
        for output, masker in self._maskers.items():
            for _ in range(16):
                if not self._pass_on(output):
                    break
            self._write(masker.flush())
        assert self.code is not None
        return self.code

    def say(self, text: str) -> None:
        """Add a line of the executor's own to the log, while the command isn't running."""
        line_break = "\n" if self._mid_line else ""
        self._write(self._masker.mask(f"{line_break}leader: {text}\n").encode())

    def close(self) -> None:
        if self._pid:
            process_tree.end_tree(self._pid)
        signal.set_wakeup_fd(-1)
        for end in self._open:
            os.close(end)
        if self._stdout:
            self._stdout.close()

    def _spawn(self, argv: list[str], env: dict[bytes, bytes]) -> int:
        streams: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, self._stdout.sink if self._stdout else self._sink, 1),
            (os.POSIX_SPAWN_DUP2, self._sink, 2),
        ]
        if self._mark is not None:
            streams.append((os.POSIX_SPAWN_DUP2, self._mark, MARK_DESCRIPTOR))
        words = [word.encode(errors="surrogateescape") for word in argv]
        return os.posix_spawn(
            _program(words[0], env.get(b"PATH", os.defpath.encode())),
            words,
            env,
            file_actions=streams,
            setpgroup=0,
            setsigdef=(*stop_signals.NUMBERS, *PASSED_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ),
        )

    def _supervise(self, signals: int, time_limit: float | None) -> None:
        outputs, alone_until = list(self._maskers), time.monotonic() + ALONE_SECONDS
        while not self._has_ended():
            self.meter.sample(now := time.monotonic())
            if self._kill_at is None:
                self.timed_out = time_limit is not None and now >= time_limit
                if self.timed_out:
                    self._stop(signal.SIGTERM)
            elif now >= self._kill_at:
                process_tree.signal_tree(self._pid, signal.SIGKILL)
            reading = [] if self._log_sender.full else outputs
            pause = 0.02 if self._log_sender.full or self._kill_at else 1.0
            if time_limit is not None and time_limit > now:
                pause = min(pause, time_limit - now)
            if not self._log_sender.started:
                if now >= alone_until or self._log_sender.full:
                    self._log_sender.start()
                pause = min(pause, ALONE_SECONDS)
            ready = select.select([signals, *reading], [], [], pause)[0]
            if signals in ready:
                self._forward(os.read(signals, 256))
            outputs = [each for each in outputs if each not in ready or self._pass_on(each)]
        # A stop signal that came with the command's end may have caused it.
        with suppress(BlockingIOError):
            self._forward(os.read(signals, 256))

    def _forward(self, numbers: bytes) -> None:
        for number in numbers:
            if number in stop_signals.NUMBERS:
                self.interrupted = True
                self._stop(number)
            elif number in PASSED_SIGNALS:
                process_tree.send(-self._pid, number)

    def _stop(self, number: int) -> None:
        if self._kill_at is None:
            self._kill_at = time.monotonic() + self._grace
            process_tree.signal_tree(self._pid, number)

    def _has_ended(self) -> bool:
        """Tell whether the command has ended. After a stop signal, its children get their grace too."""
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                self.meter.reaped(ended[2])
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
        if self._stdout and output == self._stdout.source:
            self._stdout.keep(data)
        self._write(self._maskers[output].feed(data))
        return bool(data)

    def _write(self, data: bytes) -> None:
        if not data:
            return
        self._mid_line = not data.endswith(b"\n")
        self._log_sender.write(data)
        if self._mirror:
            self._mirror.write(data)


def _ignore(_number: int, _frame: object) -> None:
    """Do nothing, since the signal's number is read from a pipe."""


def _program(name: bytes, path: bytes) -> bytes:
    """Find a program as `execvp` does, but on the command's PATH. One that can't be run comes last."""
    if b"/" in name:
        return name
    candidates = [(folder or b".") + b"/" + name for folder in path.split(b":")]
    for candidate in candidates:
        if os.access(candidate, os.X_OK) and not os.path.isdir(candidate):
            return candidate
    if refused := next(filter(os.path.exists, candidates), None):
        return refused
    raise FileNotFoundError(2, "No such file or directory")
