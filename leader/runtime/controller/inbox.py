"""Handles the transport's messages: it turns reports into facts, stores output and answers requests."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from leader.core.model.facts import (
    Fact,
    HeartbeatReceived,
    HelloReceived,
    NoteReceived,
    ReachabilityChanged,
    ResultReceived,
    ServiceChanged,
)
from leader.core.model.names import is_container_of
from leader.core.model.state import ActionResult, Archive, Job, Usage
from leader.ports.storage import LogChunk, Storage
from leader.ports.transport import Transport
from leader.runtime.protocol import messages, storage_proxy
from leader.runtime.protocol.environments import Environments
from leader.runtime.protocol.messages import (
    EnvironmentRequest,
    Heartbeat,
    Hello,
    HostedAttemptStatus,
    Message,
    Note,
    Output,
    PresignUrl,
    ReadLog,
    Request,
    Result,
    WritePart,
)
from leader.runtime.protocol.start import DURABLE_LOG_SECONDS
from leader_executor import wire

BROKER = "the broker"
STORAGE = "the storage"
# Live output is stored after this time, if its executor has not sent it again.
HOLD_SECONDS = 2 * DURABLE_LOG_SECONDS


class Delivery(Struct, frozen=True):
    fact: Fact | HostedAttemptStatus | None
    acknowledge: Callable[[], None]


class InboundHandler:
    """Implements `MessageHandler`. The transport's threads write its fields."""

    def __init__(
        self,
        job: Job,
        *,
        transport: Transport,
        storage: Storage,
        post: Callable[[Fact | Delivery], None],
        on_output: Callable[[], None],
        recipient_for: Callable[[str], str] = lambda container: container,
    ) -> None:
        self.key_for = functools.lru_cache(4096)(functools.partial(wire.derive_key, job.secret))
        self.is_closing = False
        """Is true once the job is ending, so that no output may be held back."""
        self.environments = Environments(job.secret, storage)
        self.discards_environments = False
        """Is true once the job is complete, until its stored environments have been removed."""
        self.stored_chunks = 0
        self.log_reads = 0
        self._slug = job.slug
        self._transport = transport
        self._storage = storage
        self._post = post
        self._on_output = on_output
        self._recipient_for = recipient_for
        self._storage_failing = False

    def report(self, data: bytes, acknowledge: Callable[[], None]) -> None:
        fact: Fact | HostedAttemptStatus | None = None
        match self._decode(data)[0]:
            case Hello() as hello:
                fact = HelloReceived(hello.container, hello.uid, hello.nonce)
            case Heartbeat() as heartbeat:
                fact = HeartbeatReceived(heartbeat.container, heartbeat.nonce, heartbeat.doing)
            case Note() as note:
                fact = NoteReceived(**msgspec.structs.asdict(note))
            case HostedAttemptStatus() as seen:
                fact = seen
            case Result() as result:
                fact = _as_fact(result)
        self._post(Delivery(fact, acknowledge))

    def bulk(self, messages: list[bytes]) -> bool:
        decoded = [self._decode(data) for data in messages]
        output = [(message, data) for message, data in decoded if isinstance(message, Output)]
        stored = self._store(output, hold_seconds=0 if self.is_closing else HOLD_SECONDS)
        for message, payload in decoded:
            if isinstance(message, Request):
                self._answer(message, payload)
            elif isinstance(message, EnvironmentRequest):
                self._answer_about_environment(message)
        if self.discards_environments:
            self.discards_environments = False
            with contextlib.suppress(OSError):  # they then go with the job's other files
                self._storage.discard_environments()
        return stored

    def health(self, problem: str | None) -> None:
        self._post(ServiceChanged(BROKER, problem))

    def reachability(self, container: str, problem: str | None, outage: bool) -> None:
        self._post(ReachabilityChanged(container, problem, outage))

    def _store(self, output: list[tuple[Output, bytes]], *, hold_seconds: float) -> bool:
        chunks = [(m.live, LogChunk(m.action, m.attempt, m.offset, data)) for m, data in output]
        try:
            self._storage.hold_logs([chunk for live, chunk in chunks if live])
            if durable := [chunk for live, chunk in chunks if not live]:
                self._storage.write_logs(durable)
            self._storage.flush_logs(hold_seconds)
        except OSError as error:
            self._storage_failing = True
            self._post(ServiceChanged(STORAGE, f"logs can't be written: {error}"))
            return False
        if self._storage_failing and (durable or not chunks):
            self._storage_failing = False
            self._post(ServiceChanged(STORAGE, None))
        if chunks:
            self.stored_chunks += len(chunks)
            self._on_output()
        return True

    def _answer(self, request: Request, payload: bytes) -> None:
        if isinstance(request, ReadLog):
            self.log_reads += 1
        self._reply(request.container, *storage_proxy.answer(request, payload, self._storage))

    def _answer_about_environment(self, request: EnvironmentRequest) -> None:
        if self.environments.is_granted(request) and (reply := self.environments.answer(request)):
            self._reply(request.container, reply)

    def _reply(self, container: str, header: dict[str, Any], payload: bytes = b"") -> None:
        message = wire.encode(self.key_for(container), header, payload)
        self._transport.reply(self._recipient_for(container), message)

    def _decode(self, data: bytes) -> tuple[Message | None, bytes]:
        message, payload = messages.decode(data, self.key_for)
        return (message, payload) if message and self._is_authorized(message) else (None, b"")

    def _is_authorized(self, message: Message) -> bool:
        match message:
            case Output():
                return is_container_of(
                    message.container, self._slug, message.action, message.attempt
                )
            case ReadLog():
                # Only a follower may ask, and no container's name has a dot.
                return "." in message.container
            case WritePart():
                archive = message.part.rpartition(".")[0]
                allowed = dict(wire.parts(archive, self._transport.max_relayed))
                return _is_own_part(message) and message.offset < allowed.get(message.part, 0)
            case PresignUrl(write=True):
                return _is_own_part(message)
        return True


def _is_own_part(message: WritePart | PresignUrl) -> bool:
    archive = message.part.rpartition(".")[0]
    return archive.partition(wire.ENVIRONMENT)[0] == message.container


def _as_fact(result: Result) -> ResultReceived:
    fields = msgspec.structs.asdict(result)
    fields["usage"] = result.usage and Usage(**msgspec.structs.asdict(result.usage))
    packed = fields.pop("archive")
    archive = packed and Archive(name=result.container, **msgspec.structs.asdict(packed))
    return ResultReceived(
        result=ActionResult(outputs=fields.pop("outputs"), archive=archive), **fields
    )
