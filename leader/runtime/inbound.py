"""Takes what the channel brings: reports become facts, output is stored, reads are answered.

A message that is forged, malformed or of an unknown kind is dropped.
"""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from leader.core.facts import (
    Fact,
    HeartbeatReceived,
    HelloReceived,
    ReportsDrained,
    ResultReceived,
    ServiceChanged,
)
from leader.core.names import container_name
from leader.core.records import Job
from leader.ports.channel import Channel
from leader.ports.storage import LogChunk, Storage
from leader_executor import wire

BROKER = "the broker"
STORAGE = "the storage"
# The name under which a leader signs its own markers.
LEADER = "leader."
# The marker that follows the job's last message.
LAST_MARKER = -1

Count = Annotated[int, Meta(ge=0, le=2**53)]
Word = Annotated[str, Meta(min_length=1, max_length=100, pattern=r"\A[\w.-]+\Z")]


class Message(Struct, tag_field="kind"):
    container: Word


class Hello(Message, tag="hello"):
    uid: Word
    nonce: Word


class Heartbeat(Message, tag="heartbeat"):
    nonce: Word


class Result(Message, tag="result"):
    nonce: Word
    exit_code: Annotated[int, Meta(ge=0, le=255)]
    signal: Annotated[int, Meta(ge=1, le=127)] | None
    interrupted: bool
    timed_out: bool
    oom: bool
    log_length: Count


class Output(Message, tag="output"):
    action: str
    attempt: Count
    offset: Count


class ReadBundle(Message, tag="read-bundle"):
    offset: Count


class ReadLog(Message, tag="read-log"):
    action: str
    attempt: Count
    offset: Count


class Marker(Message, tag="marker"):
    tenure: str
    number: int


AnyMessage = Hello | Heartbeat | Result | Output | ReadBundle | ReadLog | Marker


@dataclass(frozen=True, slots=True)
class Report:
    fact: Fact | None
    acknowledge: Callable[[], None]


class Inbound:
    """A `ports.channel.Listener`. Its fields are written by the channel's threads."""

    def __init__(
        self,
        job: Job,
        tenure: str,
        *,
        channel: Channel,
        storage: Storage,
        post: Callable[[Fact | Report], None],
        on_output: Callable[[], None],
    ) -> None:
        self.key_for = functools.partial(wire.derive_key, job.secret)
        self.emptied: set[str] = set()
        self.stored_chunks = 0
        self.log_reads = 0
        self._slug = job.slug
        self._tenure = tenure
        self._channel = channel
        self._storage = storage
        self._post = post
        self._on_output = on_output
        self._storage_failing = False

    def marker(self, number: int) -> bytes:
        header = {"kind": "marker", "container": LEADER, "tenure": self._tenure, "number": number}
        return wire.encode(self.key_for(LEADER), header)

    def report(self, data: bytes, acknowledge: Callable[[], None]) -> None:
        fact: Fact | None = None
        match self._decode(data)[0]:
            case Hello() as hello:
                fact = HelloReceived(hello.container, hello.uid, hello.nonce)
            case Heartbeat() as heartbeat:
                fact = HeartbeatReceived(heartbeat.container, heartbeat.nonce)
            case Result() as result:
                fact = ResultReceived(**msgspec.structs.asdict(result))
            case Marker(number=number) if number == LAST_MARKER:
                self.emptied.add(wire.REPORTS)
            case Marker(number=number):
                fact = ReportsDrained(number)
        self._post(Report(fact, acknowledge))

    def bulk(self, messages: list[bytes]) -> bool:
        decoded = [self._decode(data) for data in messages]
        chunks = [
            LogChunk(message.action, message.attempt, message.offset, payload)
            for message, payload in decoded
            if isinstance(message, Output)
        ]
        stored = not chunks or self._store(chunks)
        for message, _ in decoded:
            if isinstance(message, ReadBundle | ReadLog):
                self._answer(message)
            elif isinstance(message, Marker) and stored:
                self.emptied.add(wire.BULK)
                self._post(Report(None, lambda: None))  # wakes the driver
        return stored

    def health(self, problem: str | None) -> None:
        self._post(ServiceChanged(BROKER, problem))

    def _store(self, chunks: list[LogChunk]) -> bool:
        try:
            self._storage.write_logs(chunks)
        except OSError as error:
            self._storage_failing = True
            self._post(ServiceChanged(STORAGE, f"logs can't be written: {error}"))
            return False
        if self._storage_failing:
            self._storage_failing = False
            self._post(ServiceChanged(STORAGE, None))
        self.stored_chunks += len(chunks)
        self._on_output()
        return True

    def _answer(self, request: ReadBundle | ReadLog) -> None:
        header = {"kind": "bytes", **msgspec.structs.asdict(request), "start": request.offset}
        data = b""
        with contextlib.suppress(OSError):
            if isinstance(request, ReadBundle):
                data = self._storage.read_bundle(request.offset)
            else:
                self.log_reads += 1
                if chunk := self._storage.read_log(request.action, request.attempt, request.offset):
                    header["start"], data = chunk.offset, chunk.data
        self._channel.reply(
            request.container, wire.encode(self.key_for(request.container), header, data)
        )

    def _decode(self, data: bytes) -> tuple[Message | None, bytes]:
        try:
            header, payload = wire.decode(data, self.key_for)
            message: Message = msgspec.convert(header, AnyMessage)
        except (wire.BadMessage, msgspec.ValidationError, UnicodeError):
            return None, b""
        return (message, payload) if self._is_entitled(message) else (None, b"")

    def _is_entitled(self, message: Message) -> bool:
        match message:
            case Output():
                return message.container == container_name(
                    self._slug, message.action, message.attempt
                )
            case Marker():
                return message.container == LEADER and message.tenure == self._tenure
            case ReadLog():
                return "." in message.container  # a follower: no container's name has a dot
        return True
