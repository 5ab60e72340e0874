"""Leads a shell's container: starts it, answers its executor, and passes frames both ways."""

import contextlib
import queue
import re
import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct, structs

from leader.app.shell import removal
from leader.app.shell.request import OnFrame, ShellRequest
from leader.bootstrap.backends import Backend
from leader.core.model.effects import CreateContainer, SendStart
from leader.core.model.facts import (
    ContainerCreated,
    ContainerGone,
    ContainerPhase,
    ContainerSeen,
    ContainerStatus,
    LaunchDeferred,
    LaunchRefused,
    ServiceChanged,
)
from leader.errors import BadInput, Unavailable
from leader.ports.cluster import JobContext
from leader.ports.storage import Storage
from leader.ports.transport import Endpoint, JobAddress
from leader.runtime.controller.endpoints import RUNNING
from leader.runtime.protocol import messages, storage_proxy
from leader.runtime.protocol.environments import Environments
from leader.runtime.protocol.start import encode_start, sharing_with
from leader_executor import fast_stdlib, wire
from leader_executor.terminal import channel, frames

RETRY_SECONDS = 2.0
# What a container waits for is told only once it has taken this long.
QUIET_SECONDS = 3.0
# Neither side sends nearly this many frames ahead while it keeps to the window.
MAX_AHEAD = 32 * frames.WINDOW
FROM_TERMINAL = re.compile(rb"i.*|t|s[A-Z]{1,10}|w[0-9]{1,4} [0-9]{1,4}", re.DOTALL)
TO_TERMINAL = (frames.STARTED, frames.STDOUT, frames.STDERR, frames.TAKEN)


class ShellLaunch(Struct, frozen=True):
    request: ShellRequest
    context: JobContext
    effect: CreateContainer
    start: SendStart
    storage: Storage
    environments: Environments
    grant: dict[str, str] | None
    """Lets the container fetch the environment that the job's containers have built."""


class Terminal(messages.Message, tag=channel.KIND):
    """Carries a frame from the executor. `leader_executor.terminal.channel` has the rules."""

    number: messages.Count
    ack: messages.Count


class Received(Struct, frozen=True):
    message: messages.Message
    payload: bytes


class ShellController:
    """Takes facts, the executor's messages, the terminal's frames and errors from one inbox."""

    def __init__(
        self, launch: ShellLaunch, backend: Backend, inbox: removal.Inbox, on_frame: OnFrame
    ) -> None:
        self._launch = launch
        self._backend = backend
        self._inbox = inbox
        self._on_frame = on_frame
        self._container = launch.effect.container
        self._key = launch.context.key_for(self._container)
        self._began = time.monotonic()
        self._create_at: float | None = self._began
        self._relaunches = launch.effect.spec.policy.relaunches
        self._is_open = False
        self._uid: str | None = None
        self._nonce: str | None = None
        self._channel: channel.Channel | None = None
        self._has_started = False
        self._ahead = 0
        self._waiting = ""
        self._told = {""}
        self._exit_status: int | None = None

    def run(self) -> int:
        context, backend = self._launch.context, self._backend
        handler = _Handler(self._launch, backend, self._inbox)
        backend.transport.open(JobAddress(context.slug, context.generation), handler)
        backend.cluster.open(context, {}, self._inbox.put)
        self._is_open = True
        while self._exit_status is None:
            self._do_what_is_due(time.monotonic())
            with contextlib.suppress(queue.Empty):
                self._take(self._inbox.get(timeout=channel.ACK_SECONDS))
        # This acknowledgement lets the executor end by itself.
        self._send_due(time.monotonic() + channel.ACK_SECONDS)
        return self._exit_status

    def close(self) -> str | None:
        """Remove the container, and return any problem."""
        with contextlib.closing(self._backend.transport):
            if not self._is_open:
                return None
            cluster = self._backend.cluster
            return removal.remove_container(cluster, self._inbox, self._container, self._uid)

    def _do_what_is_due(self, now: float) -> None:
        if self._create_at is not None and now >= self._create_at:
            self._create_at = None
            self._backend.cluster.create(self._launch.effect)
        cause = f": {self._waiting}" if self._waiting else ""
        if self._channel:
            self._send_due(now)
            if self._channel.is_silent(now) and self._inbox.empty():
                seconds = self._launch.context.orphan_timeout
                raise Unavailable(f"the shell's container was silent for {seconds:g} s{cause}")
            return
        if self._waiting not in self._told and now - self._began > QUIET_SECONDS:
            self._told.add(self._waiting)
            self._on_frame(frames.NOTE + self._waiting.encode(errors="replace"))
        limit = self._launch.effect.spec.policy.start_timeout
        if not self._nonce and now - self._began > limit:
            raise Unavailable(f"the shell's container did not start within {limit:g} s{cause}")

    def _send_due(self, now: float) -> None:
        assert self._channel
        for fields, frame in self._channel.due(now):
            header = {"kind": channel.KIND, "container": self._container, **fields}
            self._backend.transport.reply(self._container, wire.encode(self._key, header, frame))

    def _take(self, item: object) -> None:
        match item:
            case Exception():
                raise item
            case bytes():
                self._take_from_terminal(item)
            case Received():
                self._take_message(item.message, item.payload)
            case ContainerCreated():
                self._uid = item.uid
            case ContainerSeen():
                self._uid = item.uid
                self._take_status(item.status)
            case ContainerGone():
                raise Unavailable("the shell's container was removed")
            case LaunchDeferred():
                self._waiting, self._create_at = item.message, time.monotonic() + RETRY_SECONDS
            case LaunchRefused(final=False) if self._relaunches:
                self._relaunches -= 1
                self._waiting, self._create_at = item.message, time.monotonic()
            case LaunchRefused():
                raise BadInput(f"the shell's container is refused: {item.message}")
            case ServiceChanged():
                self._waiting = item.problem or ""

    def _take_status(self, status: ContainerStatus) -> None:
        if status.phase is ContainerPhase.UNSTARTABLE:
            raise BadInput(f"the shell's container can't start: {status.detail}")
        if status.stopped:
            cause = "it ran out of memory" if status.oom else status.detail
            cause = cause or f"its exit status is {status.exit_code}"
            raise Unavailable(f"the shell's container has stopped: {cause}")
        self._waiting = status.detail
        if status.node and (status.phase in RUNNING or status.phase is ContainerPhase.STARTING):
            endpoint = Endpoint(self._container, self._container, self._key)
            self._backend.transport.track(endpoint, running=status.phase in RUNNING)

    def _take_message(self, message: messages.Message, payload: bytes) -> None:
        if isinstance(message, messages.Hello):
            self._nonce = self._nonce or message.nonce
            self._backend.transport.reply(self._container, self._start_message(self._nonce))
        elif isinstance(message, messages.Heartbeat):
            self._waiting = message.doing
        elif isinstance(message, Terminal):
            if not self._channel:
                self._channel = channel.Channel(
                    self._launch.context.orphan_timeout, time.monotonic()
                )
                self._channel.put(frames.OPEN + fast_stdlib.dumps(self._opening()))
                self._waiting = ""
            if self._channel.take(message.number, message.ack, time.monotonic()):
                self._take_from_executor(payload)

    def _start_message(self, nonce: str) -> bytes:
        launch, most = self._launch, self._backend.transport.max_relayed
        artifacts = launch.storage.artifacts
        return encode_start(
            structs.replace(launch.start, nonce=nonce),
            self._key,
            artifacts,
            max_relayed=None if self._backend.on_this_machine else most,
            sharing=sharing_with(launch.grant, artifacts, most) if launch.grant else None,
        )

    def _opening(self) -> dict[str, Any]:
        request = self._launch.request
        return {
            "command": request.command,
            "size": request.size,
            "term": request.term,
        }

    def _take_from_executor(self, frame: bytes) -> None:
        kind, payload = frame[:1], frame[1:]
        if kind == frames.FAILED:
            raise BadInput(f"the shell can't start: {payload.decode(errors='replace')}")
        if kind == frames.EXITED and payload.isdigit():
            self._exit_status = int(payload[:3])
        elif kind in TO_TERMINAL:
            self._has_started = True
            self._count(1)
            self._on_frame(frame)

    def _take_from_terminal(self, frame: bytes) -> None:
        if not (self._channel and self._has_started and FROM_TERMINAL.fullmatch(frame)):
            raise BadInput("the terminal has sent a frame that is unknown or too early")
        if frame[:1] in (frames.INPUT, frames.TAKEN):
            self._count(-1)
        if len(self._channel.unacknowledged) > MAX_AHEAD:
            raise Unavailable("the shell's container does not take what is sent to it")
        self._channel.put(frame)

    def _count(self, step: int) -> None:
        """Bound the frames in memory. Each with data is answered by one from the other side."""
        self._ahead += step
        if abs(self._ahead) > MAX_AHEAD:
            raise BadInput("one side of the shell has sent more than the other has taken")


class _Handler:
    """Implements `MessageHandler`. It lets the executor read what it is given, and write nothing."""

    def __init__(self, launch: ShellLaunch, backend: Backend, inbox: removal.Inbox) -> None:
        self._launch = launch
        self._transport = backend.transport
        self._inbox = inbox
        archives = (archive for _, archive in launch.start.inputs)
        self._parts = {part for each in archives for part, _ in wire.parts(each.name, each.size)}

    def report(self, data: bytes, acknowledge: Callable[[], None]) -> None:
        with contextlib.suppress(wire.BadMessage, msgspec.ValidationError):
            header, payload = wire.decode(data, self._launch.context.key_for)
            message = msgspec.convert(header, messages.Hello | messages.Heartbeat | Terminal)
            self._inbox.put(Received(message, payload))
        acknowledge()

    def bulk(self, messages: list[bytes]) -> bool:
        for data in messages:
            self._answer(data)
        return True

    def health(self, problem: str | None) -> None:
        self._inbox.put(ServiceChanged("the broker", problem))

    def reachability(self, container: str, problem: str | None, outage: bool) -> None:
        self._inbox.put(ServiceChanged(container, problem))

    def _answer(self, data: bytes) -> None:
        context, environments = self._launch.context, self._launch.environments
        match request := messages.decode(data, context.key_for)[0]:
            case messages.ReadBundle() if context.bundle:
                with context.bundle.open("rb") as file:
                    file.seek(request.offset)
                    reply = (
                        {"kind": "bytes", **structs.asdict(request)},
                        file.read(wire.CHUNK_BYTES),
                    )
            case messages.ReadPart() | messages.PresignUrl(write=False) if (
                request.part in self._parts
            ):
                reply = storage_proxy.answer(request, b"", self._launch.storage)
            case messages.ClaimEnvironment() if environments.is_granted(request):
                reply = environments.answer_reader(request), b""
                if archive := reply[0]["archive"]:
                    self._parts.update(dict(wire.parts(archive["name"], archive["size"])))
            case _:
                return
        key = context.key_for(request.container)
        self._transport.reply(request.container, wire.encode(key, *reply))
