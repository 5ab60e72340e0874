"""Defines the messages that a leader accepts. It drops any that is forged, malformed or unknown."""

from collections.abc import Callable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from leader_executor import outputs, wire

Count = Annotated[int, Meta(ge=0, le=2**53)]
Word = Annotated[str, Meta(min_length=1, max_length=100, pattern=r"\A[\w-][\w.-]*\Z")]
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Remark = Annotated[str, Meta(max_length=wire.MAX_PROBLEM)]


class Message(Struct, tag_field="kind"):
    container: Word


class Hello(Message, tag="hello"):
    uid: Word
    nonce: Word


class Heartbeat(Message, tag="heartbeat"):
    nonce: Word
    doing: Remark = ""


class Note(Message, tag="note"):
    nonce: Word
    number: Annotated[int, Meta(ge=1, le=wire.MAX_NOTES)]
    level: Literal["info", "success", "error", "application"]
    text: Remark


class HostedAttemptStatus(Message, tag="seen"):
    """Reports on an attempt in a host. If it neither runs nor has an exit code, the host lacks it."""

    uid: Word
    running: bool
    exit_code: Annotated[int, Meta(ge=-127, le=255)] | None = None
    words: Remark = ""
    result: Annotated[str, Meta(max_length=wire.MAX_TERMINATION_MESSAGE)] = ""


class ArchiveInfo(Struct):
    size: Annotated[int, Meta(ge=1, le=2**44)]
    digest: Digest
    index: Count


class UsageInfo(Struct):
    memory: Count
    millicores: Count
    cpu_seconds: Annotated[float, Meta(ge=0, le=2**53)]


class Result(Message, tag="result"):
    nonce: Word
    exit_code: Annotated[int, Meta(ge=0, le=255)]
    log_length: Count
    signal: Annotated[int, Meta(ge=1, le=127)] | None = None
    interrupted: bool = False
    timed_out: bool = False
    oom: bool = False
    outputs: dict[str, str] = {}
    archive: ArchiveInfo | None = None
    problem: Remark = ""
    run: bool = True
    final: bool = False
    masked: bool = False
    usage: UsageInfo | None = None

    def __post_init__(self) -> None:
        # Masking may have made them a little longer than the file was.
        if (
            sum(len(name) + len(value) for name, value in self.outputs.items())
            > 3 * outputs.MAX_BYTES
        ):
            raise ValueError("the outputs are too large")


class Output(Message, tag="output"):
    action: str
    attempt: Count
    offset: Count
    live: bool = False
    """Is true if it need not be stored yet, because the executor will send it again."""


class ReadBundle(Message, tag="read-bundle"):
    digest: Digest
    offset: Count


class ReadLog(Message, tag="read-log"):
    action: str
    attempt: Count
    offset: Count


class ReadPart(Message, tag="read-part"):
    part: Word
    offset: Count


class WritePart(Message, tag="write-part"):
    part: Word
    offset: Count
    last: bool


class PresignUrl(Message, tag="sign"):
    part: Word
    write: bool


class StoredEnvironment(Struct):
    name: Word
    size: Annotated[int, Meta(ge=1, le=2**44)]
    digest: Digest


class AboutEnvironment(Message):
    key: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    scope: Digest
    grant: Digest


class ClaimEnvironment(AboutEnvironment, tag="claim-environment"):
    ticket: Word


class RenewEnvironment(AboutEnvironment, tag="renew-environment"):
    pass


class ReleaseEnvironment(AboutEnvironment, tag="release-environment"):
    """Ends a build. One that has neither failed nor an archive could not be stored."""

    ticket: Word
    failed: bool = False
    archive: StoredEnvironment | None = None


EnvironmentRequest = ClaimEnvironment | RenewEnvironment | ReleaseEnvironment
Request = ReadBundle | ReadLog | ReadPart | WritePart | PresignUrl
AnyMessage = (
    Hello | Heartbeat | Note | HostedAttemptStatus | Result | Output | Request | EnvironmentRequest
)


def decode(data: bytes, key_for: Callable[[str], str]) -> tuple[Message | None, bytes]:
    try:
        header, payload = wire.decode(data, key_for)
        message: Message = msgspec.convert(header, AnyMessage)
        msgspec.json.encode(message)  # a lone surrogate could not be stored
    except (wire.BadMessage, msgspec.ValidationError, UnicodeError):
        return None, b""
    return message, payload
