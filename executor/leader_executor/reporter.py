"""Sends a command's output and heartbeats from a thread, so that a slow broker blocks no signal."""

from __future__ import annotations

import contextlib
import threading
import time

from leader_executor import wire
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
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def full(self) -> bool:
        return len(self._unsent) >= BUFFER_BYTES

    def write(self, data: bytes) -> None:
        with self._changed:
            self._unsent += data
            self.length += len(data)
            self._changed.notify()

    def finish(self) -> None:
        """Returns once the broker has all the output that it will get."""
        with self._changed:
            self._finished = True
            self._changed.notify()
        self._thread.join()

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
                with contextlib.suppress(OSError):
                    self._line.tell(wire.REPORTS, "heartbeat")
            if not chunk:
                continue
            try:
                self._line.deliver(wire.BULK, "output", chunk, patient=patient, offset=offset)
                offset, patient = offset + len(chunk), True
            except GaveUp:
                # A gap in the log is better than a command that is held up for ever.
                with self._changed:
                    self._unsent.clear()
                    offset, patient = self.length, False

    def _next_chunk(self, seconds: float) -> bytes | None:
        """Empty if none comes in time; None at the end."""
        with self._changed:
            if self._changed.wait_for(lambda: self._unsent or self._finished, seconds):
                self._changed.wait_for(
                    lambda: len(self._unsent) >= wire.CHUNK_BYTES or self._finished, LINGER_SECONDS
                )
            if self._finished and not self._unsent:
                return None
            chunk = bytes(self._unsent[: wire.CHUNK_BYTES])
            del self._unsent[: len(chunk)]
            return chunk
