"""Defines the messages between executors and their leader, and where on a broker they travel.

A message is a hex HMAC-SHA256, a newline, a JSON header, a newline, and raw bytes. The key belongs
to the container that the header names, so no action can speak for another.
"""

from __future__ import annotations

from leader_executor import fast_stdlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

VERSION = 1

# A job has two queues, so that a flood of output delays no result.
REPORTS = "reports"
BULK = "bulk"
# This takes the place of a job's name in the address of requests to units' hosts.
UNITS = "units"
CHUNK_BYTES = 256 * 1024
# An archive of artifacts is kept in parts of this size, so it is part of the stored format.
PART_BYTES = 512 * 1024 * 1024
# This follows a container's name in that of an archive of installed requirements.
ENVIRONMENT = ".environment-"
# After the grace period, an executor has this long to report before it is killed.
REPORT_SECONDS = 5
MAX_PROBLEM = 500
MAX_NOTES = 1000

# The executor exits with this code when it, and not the command, has failed.
GAVE_UP = 125
# This begins the termination message, which distinguishes that code from a command's own 125.
GAVE_UP_PREFIX = "leader executor: "
# In a termination message, this comes before a result that the executor could not deliver.
RESULT_SEPARATOR = "\nleader result: "
# The kubelet keeps this much of a termination message.
MAX_TERMINATION_MESSAGE = 4096

# Every SEND to a queue and every SUBSCRIBE must repeat these.
QUEUE_HEADERS = {
    # RabbitMQ drops a queue that is unused for this long.
    "x-expires": str(7 * 24 * 3600 * 1000),
    # Artemis would otherwise make a topic, which keeps nothing while nobody listens.
    "destination-type": "ANYCAST",
    "subscription-type": "ANYCAST",
}
# On RabbitMQ, messages that are repeated anyway expire.
TRANSIENT_MILLISECONDS = 300_000
MAX_CONTAINER = 253
MAX_HEADER_BYTES = 4 * 1024 * 1024


class BadMessage(ValueError):
    """Reports garbage, a forgery, or a version that this code doesn't know."""


def derive_key(secret: str, container: str) -> str:
    return fast_stdlib.hmac_sha256(secret.encode(), container.encode(errors="replace")).hex()


def sealed(unit_key: str, container: str, key: str) -> str:
    """Encrypt an attempt's key for its way to a unit, or decrypt it. Each key has its own pad."""
    pad = derive_key(unit_key, f"seal {container}")
    return f"{int(key, 16) ^ int(pad, 16):064x}"


def encode(key: str, header: dict[str, Any], payload: bytes = b"") -> bytes:
    body = fast_stdlib.dumps({"v": VERSION, **header}) + b"\n" + payload
    return _sign(key, body) + b"\n" + body


def decode(data: bytes, key_for: Callable[[str], str]) -> tuple[dict[str, Any], bytes]:
    """Return the header and payload of a message signed by the container that it names."""
    signature, _, body = data.partition(b"\n")
    line, _, payload = body.partition(b"\n")
    if len(line) > MAX_HEADER_BYTES:
        raise BadMessage("the header is too long")
    try:
        header = fast_stdlib.loads(line)
    except (ValueError, RecursionError):
        raise BadMessage("the header is not JSON") from None
    if not isinstance(header, dict) or not isinstance(header.get("container"), str):
        raise BadMessage("the header names no container")
    if len(header["container"]) > MAX_CONTAINER:  # keys are cached by it, before it is trusted
        raise BadMessage("the container's name is too long")
    if not fast_stdlib.same(signature, _sign(key_for(header["container"]), body)):
        raise BadMessage("the signature is wrong")
    if header.get("v") != VERSION:
        raise BadMessage(f"version {header.get('v')!r} is unknown")
    return header, payload


def _sign(key: str, body: bytes) -> bytes:
    return fast_stdlib.hmac_sha256(key.encode(), body).hex().encode()


def bundle_name(digest: str) -> str:
    """Return a bundle's file name. A job that is resumed on new code has several."""
    return f"bundle-{digest[:16]}.zip"


def part_name(archive: str, number: int) -> str:
    return f"{archive}.{number}"


def parts(archive: str, size: int) -> list[tuple[str, int]]:
    """Return the names and lengths of an archive's parts."""
    starts = enumerate(range(0, size, PART_BYTES))
    return [(part_name(archive, n), min(size - start, PART_BYTES)) for n, start in starts]


def queue_address(job: str, queue: str) -> str:
    return f"/queue/leader.{job}.{queue}"


def reply_address(job: str, container: str, server: str) -> tuple[str, str | None]:
    """Return the topic and selector that reach one container on the broker called `server`.

    ActiveMQ keeps every topic that it has seen, so there a job has one, filtered by selector.
    RabbitMQ has no selectors, but its topics are only routing keys.
    """
    if server.startswith("ActiveMQ"):
        return f"/topic/leader.{job}.orders", f"recipient = '{container}'"
    return f"/topic/leader.{job}.orders.{container}", None


def delivery_headers(*, durable: bool) -> dict[str, str]:
    """Return the headers that say how long a broker keeps a message.

    ActiveMQ's `expires` is left out. It is a time of day, so a sender whose clock is behind the
    broker's would have all its messages dropped.
    """
    if durable:
        return {"persistent": "true"}
    # `persistent: false` is never sent, because RabbitMQ would declare the queue exclusive.
    return {"expiration": str(TRANSIENT_MILLISECONDS)}
