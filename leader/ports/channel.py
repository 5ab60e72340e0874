"""How signed messages travel between executors, their leader and those who follow a job."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol


class Listener(Protocol):
    """Called from the channel's threads. Messages come in order, and perhaps twice."""

    def report(self, data: bytes, acknowledge: Callable[[], None]) -> None:
        """Must not block. Unless acknowledged, the report goes to the next listener too."""

    def bulk(self, messages: list[bytes]) -> bool:
        """May block. Returning True acknowledges them all; on False they are offered again."""

    def health(self, problem: str | None) -> None: ...


class Channel(Protocol):
    """A leader's end, for one job. No call but `check`, `open` and `close` blocks."""

    address: str | None
    """Where followers find it. Holds no credentials."""

    def check(self) -> None:
        """Raises `Unavailable`."""

    def route(self, slug: str) -> Mapping[str, Any]:
        """How executors reach the channel."""

    def open(self, slug: str, listener: Listener) -> None:
        """Raises `Unavailable`. Later outages are reported to the listener, and mended."""

    def enqueue(self, queue: str, data: bytes) -> None:
        """Puts a message behind all that one of the job's queues holds. It may be lost."""

    def reply(self, recipient: str, data: bytes) -> None:
        """Sends to one executor or follower. It may be lost."""

    def publish(self, event: bytes) -> None:
        """Sends to all who follow the job. It may be lost."""

    def suspend(self, suspended: bool) -> None:
        """Takes no messages and gives back those held, for a leader that may have been deposed."""

    def close(self, *, ended: bool) -> None:
        """`ended`: the job is over, and its queues may go."""


class Tap(Protocol):
    """A follower's end."""

    name: str
    """The recipient that the leader's replies must name."""

    def ask(self, data: bytes, timeout: float) -> bytes | None:
        """Puts a message on the bulk queue, and returns the next reply."""

    def close(self) -> None: ...
