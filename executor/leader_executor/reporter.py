"""Sends a command's output and heartbeats from a thread, so that a slow broker blocks no signal."""

from __future__ import annotations

import _thread
import time

from leader_executor import wire
from leader_executor.lean import suppress
from leader_executor.line import GaveUp, Line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Past this much unsent output the command's writes block.
BUFFER_BYTES = 8 * 1024 * 1024
FIRST_HEARTBEAT_SECONDS = 1
HEARTBEAT_SECONDS = 10
# Lets a chatty command's lines share a message.
LINGER_SECONDS = 0.03
TURN_SECONDS = 1


class Reporter:
    def __init__(self, line: Line, each_turn: Callable[[], None] = lambda: None) -> None:
        self.length = 0
        self._line = line
        self._each_turn = each_turn
        self._unsent = bytearray()
        self._finished = False
        self._guard = _thread.allocate_lock()
        # Held, except from a change until the thread has seen it.
        self._unchanged = _thread.allocate_lock()
        self._unchanged.acquire()
        self._running = _thread.allocate_lock()
        self.started = False

    def start(self) -> None:
        """A command that ends at once needs no thread."""
        self.started = self._running.acquire()
        _thread.start_new_thread(self._run_to_the_end, ())

    @property
    def full(self) -> bool:
        return len(self._unsent) >= BUFFER_BYTES

    def write(self, data: bytes) -> None:
        with self._guard:
            self._unsent += data
            self.length += len(data)
        self._notify()

    def finish(self) -> None:
        """Returns once the broker has all the output that it will get."""
        self._finished = True
        if self.started:
            self._notify()
            self._running.acquire()
        else:
            self._run()

    def _notify(self) -> None:
        if self._unchanged.locked():
            self._unchanged.release()

    def _wait_for(self, least: int, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while len(self._unsent) < least and not self._finished:
            if not self._unchanged.acquire(timeout=max(deadline - time.monotonic(), 0)):
                return False
        return True

    def _run_to_the_end(self) -> None:
        try:
            self._run()
        finally:
            self._running.release()

    def _run(self) -> None:
        offset, patient = 0, True
        # The first tells the leader that the go has arrived.
        next_beat = time.monotonic() + FIRST_HEARTBEAT_SECONDS
        while (
            chunk := self._next_chunk(min(next_beat - time.monotonic(), TURN_SECONDS))
        ) is not None:
            self._each_turn()
            if time.monotonic() >= next_beat:
                next_beat = time.monotonic() + HEARTBEAT_SECONDS
                with suppress(OSError):
                    self._line.tell(wire.REPORTS, "heartbeat")
            if not chunk:
                continue
            try:
                self._line.deliver(wire.BULK, "output", chunk, patient=patient, offset=offset)
                offset, patient = offset + len(chunk), True
            except GaveUp:
                # A gap in the log is better than a command that is held up for ever.
                with self._guard:
                    self._unsent.clear()
                    offset, patient = self.length, False

    def _next_chunk(self, seconds: float) -> bytes | None:
        """Empty if none comes in time; None at the end."""
        if self._wait_for(1, seconds):
            self._wait_for(wire.CHUNK_BYTES, LINGER_SECONDS)
        with self._guard:
            if self._finished and not self._unsent:
                return None
            chunk = bytes(self._unsent[: wire.CHUNK_BYTES])
            del self._unsent[: len(chunk)]
            return chunk
