"""Exchanges frames with a shell's leader, and passes them to and from the command."""

from __future__ import annotations

import os
import select
import time

from leader_executor import wire
from leader_executor.errors import ExecutorError
from leader_executor.fast_stdlib import signal, suppress
from leader_executor.terminal import channel, frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from leader_executor.session import LeaderConnection
    from leader_executor.terminal.process import Process

# No link can be waited for together with the command, so its output is polled. The pause is a
# share of the time since the last frame, which keeps an echo quick and an idle shell cheap.
PAUSE_SHARE = 0.1
LEAST_PAUSE_SECONDS = 0.002
MOST_PAUSE_SECONDS = 0.05


class Relay:
    """Raises `ExecutorError` from any call once the leader has been silent for its patience."""

    def __init__(self, connection: LeaderConnection, config: dict[str, Any]) -> None:
        self._connection = connection
        self._key: str = config["key"]
        self._patience: float = config["patience"]
        # A spool drops a message that may be lost whenever another is still unread.
        self._is_spool = "spool" in config["route"]
        self._channel = channel.Channel(self._patience, time.monotonic())
        self._active_at = time.monotonic()
        self._input: list[bytes] = []
        self._window = frames.WINDOW

    def send(self, kind: bytes, payload: bytes = b"") -> None:
        self._active_at = time.monotonic()
        self._channel.put(kind + payload)

    def await_open(self) -> bytes:
        while not (frame := self._exchange(MOST_PAUSE_SECONDS)).startswith(frames.OPEN):
            pass
        return frame[1:]

    def finish(self, kind: bytes, payload: bytes) -> None:
        """Send the last frame, and wait for the leader to have it, as it can't be sent again later."""
        self.send(kind, payload)
        while self._channel.unacknowledged:
            self._exchange(MOST_PAUSE_SECONDS)

    def serve(self, process: Process) -> None:
        """Return once the command has ended and all of its output is on its way."""
        outputs = dict(process.outputs)
        while True:
            has_ended = process.has_ended()
            ready = select.select(list(outputs), [], [], 0)[0]
            if has_ended and not ready:
                return
            pause = PAUSE_SHARE * (time.monotonic() - self._active_at)
            pause = min(max(pause, LEAST_PAUSE_SECONDS), MOST_PAUSE_SECONDS)
            for output in ready[: self._window]:
                pause = 0
                if data := _read(output):
                    self._window -= 1
                    self.send(outputs[output], data)
                else:
                    del outputs[output]
            if frame := self._exchange(pause):
                self._handle(process, frame[:1], frame[1:])
            self._write_input(process)

    def _handle(self, process: Process, kind: bytes, payload: bytes) -> None:
        self._active_at = time.monotonic()
        if kind == frames.INPUT:
            self._input.append(payload)
        elif kind == frames.TAKEN:
            self._window += 1
        elif kind == frames.RESIZE:
            process.resize(*map(int, payload.split()))
        elif kind == frames.SIGNAL and payload.decode() in frames.SIGNALS:
            process.signal(getattr(signal, payload.decode()))

    def _write_input(self, process: Process) -> None:
        while self._input:
            if data := self._input[0]:
                try:
                    self._input[0] = data[os.write(process.input, data) :]
                except BlockingIOError:
                    return
                except OSError:  # the command has closed its input
                    self._input[0] = b""
                self._active_at = time.monotonic()
            else:
                process.end_input()
            if not self._input[0]:
                del self._input[0]
                self.send(frames.TAKEN)

    def _send(self, fields: dict[str, int], frame: bytes) -> None:
        if self._is_spool:
            self._connection.send_reliably(
                wire.REPORTS, channel.KIND, frame, patient=True, **fields
            )
        else:
            self._connection.send(wire.REPORTS, channel.KIND, frame, **fields)

    def _exchange(self, pause: float) -> bytes:
        """Send what is due, and return the next frame if that comes within the pause."""
        try:
            for fields, frame in self._channel.due(time.monotonic()):
                self._send(fields, frame)
            data = self._connection.link.receive(pause)
        except OSError:  # the link connects again, and the channel repeats what was lost
            time.sleep(MOST_PAUSE_SECONDS)
            data = None
        with suppress(wire.BadMessage):
            header, payload = wire.decode(data, lambda _: self._key) if data else ({}, b"")
            # A broker may show this executor its own messages, which alone have a nonce.
            if header.get("kind") == channel.KIND and "nonce" not in header:
                is_next = self._channel.take(header["number"], header["ack"], time.monotonic())
                return payload if is_next else b""
        if self._channel.is_silent(time.monotonic()):
            raise ExecutorError(f"its terminal has been silent for {self._patience:g} s")
        return b""


def _read(output: int) -> bytes:
    """Read what is there, since a terminal gives only a few kilobytes at a time."""
    data = b""
    # Linux ends a terminal's output with an error.
    with suppress(OSError):
        while len(data) < frames.CHUNK_BYTES:
            if not (more := os.read(output, frames.CHUNK_BYTES - len(data))):
                break
            data += more
    return data
