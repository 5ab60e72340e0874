"""A queue made of files, which stands in for the broker on one machine.

A message is a file, and acknowledging it is removing it, so messages outlive their reader.
A named pipe wakes the reader.
"""

from __future__ import annotations

import contextlib
import os
import select
import time
from collections import deque

from leader_executor import wire

BELL = ".bell"
# A writer waits while its reader is this far behind, so that a flood can't fill the disk.
MAX_BACKLOG_BYTES = 2**30
BLOCK_BYTES = 4096


class Writer:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._name = os.urandom(6).hex()
        self._stamp = 0
        self._unread: deque[tuple[str, int]] = deque()
        self._unread_bytes = 0

    def put(self, data: bytes) -> None:
        if self.backlog() > MAX_BACKLOG_BYTES:
            raise BlockingIOError("too many reports are waiting for a leader")
        partial = f"{self._folder}/.{self._name}"
        with open(partial, "wb") as file:
            file.write(data)
        self._stamp = max(self._stamp + 1, time.time_ns())
        path = f"{self._folder}/{self._stamp:020d}-{self._name}"
        os.rename(partial, path)
        self._unread.append((path, size := max(len(data), BLOCK_BYTES)))
        self._unread_bytes += size
        ring(self._folder)

    def backlog(self) -> int:
        while self._unread and not os.path.exists(self._unread[0][0]):
            self._unread_bytes -= self._unread.popleft()[1]
        return self._unread_bytes


def ring(folder: str) -> None:
    # No reader, or a full pipe: either way there is nobody to wake.
    with contextlib.suppress(OSError):
        bell = os.open(f"{folder}/{BELL}", os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(bell, b"!")
        finally:
            os.close(bell)


class Reader:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.mkfifo(f"{folder}/{BELL}", 0o600)
        # Open for writing too, or the pipe would read as ended whenever no writer has it.
        self._bell = os.open(f"{folder}/{BELL}", os.O_RDWR | os.O_NONBLOCK)

    def wait(self, timeout: float) -> None:
        if select.select([self._bell], [], [], timeout)[0]:
            with contextlib.suppress(BlockingIOError):
                os.read(self._bell, 65536)

    def interrupt(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._bell, b"!")

    def names(self) -> list[str]:
        """The waiting messages, oldest first, with none left out."""
        # A listing may miss a file that appears meanwhile, yet show its successor.
        # A second listing has all that precede those of the first.
        first = self._list()
        return [name for name in self._list() if name <= first[-1]] if first else []

    def read(self, name: str) -> bytes:
        """A message that another reader has taken reads as empty."""
        try:
            with open(f"{self.folder}/{name}", "rb") as file:
                return file.read()
        except FileNotFoundError:
            return b""

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{self.folder}/{name}")

    def close(self) -> None:
        os.close(self._bell)

    def _list(self) -> list[str]:
        return sorted(name for name in os.listdir(self.folder) if not name.startswith("."))


def orders_folder(spool: str, container: str) -> str:
    return f"{spool}/orders/{container}"


class SpoolLink:
    """An executor's end of the local channel."""

    def __init__(self, spool: str, container: str) -> None:
        self._writers = {queue: Writer(f"{spool}/{queue}") for queue in (wire.REPORTS, wire.BULK)}
        self._orders: Reader | None = Reader(orders_folder(spool, container))

    def send(self, queue: str, data: bytes, *, durable: bool) -> None:
        writer = self._writers[queue]
        # Files don't expire, so a repeated message waits until the last one was read.
        if durable or not writer.backlog():
            writer.put(data)

    def receive(self, timeout: float) -> bytes | None:
        assert self._orders is not None
        if not (names := self._orders.names()):
            self._orders.wait(timeout)
            names = self._orders.names()
        if not names:
            return None
        data = self._orders.read(names[0])
        self._orders.remove(names[0])
        return data

    def stop_listening(self) -> None:
        if self._orders is None:
            return
        self._orders.close()
        with contextlib.suppress(OSError):
            for name in os.listdir(self._orders.folder):
                self._orders.remove(name)
            os.rmdir(self._orders.folder)
        self._orders = None

    close = stop_listening
