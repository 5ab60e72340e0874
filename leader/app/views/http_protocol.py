"""Defines the errors and the stream lines that the server and the `leader` command agree on."""

import base64

from leader.core.model.state import Event
from leader.errors import (
    BadInput,
    Busy,
    Canceled,
    Conflict,
    Forbidden,
    LeaderError,
    NotFound,
    NotOwner,
    Unavailable,
)
from leader.ports.storage import LogChunk
from leader.runtime.events import Json, event_json, seconds_of
from leader.runtime.watch.follower import Item, Notice

PREFIX = "/api/v1"
# The secret of a person's session begins with this.
SESSION_PREFIX = "lds_"
PING_SECONDS = 5.0
# This header marks a refused request that was not looked at, which another replica may take.
TRY_ANOTHER = "Leader-Try-Another"
RATE_LIMITED = "rate-limited"
# A subclass must come before its base class.
ERRORS: dict[str, tuple[type[LeaderError], int]] = {
    "not-found": (NotFound, 404),
    "canceled": (Canceled, 409),
    "conflict": (Conflict, 409),
    "forbidden": (Forbidden, 403),
    "bad-input": (BadInput, 400),
    "not-owner": (NotOwner, 409),
    "busy": (Busy, 429),
    "unavailable": (Unavailable, 503),
}


def error_json(error: Exception) -> tuple[Json, int]:
    code = next(
        (code for code, (kind, _) in ERRORS.items() if isinstance(error, kind)), "unavailable"
    )
    return {"code": code, "message": str(error)}, ERRORS[code][1]


def as_error(found: Json, status: int = 503) -> LeaderError:
    usual = BadInput if status in range(400, 429) else Unavailable
    return ERRORS.get(found["code"], (usual,))[0](found["message"])


def item_json(job_id: str, item: Item) -> Json:
    if isinstance(item, Event):
        return {"type": "event", **event_json(job_id, item)}
    if isinstance(item, Notice):
        return {"type": "notice", "message": item.message}
    place = {"action": item.action, "attempt": item.attempt, "offset": item.offset}
    return {"type": "output", **place, "data": base64.b64encode(item.data).decode()}


def as_item(line: Json) -> Item | None:
    """Return the item in a line of a stream, or None for a line of another type."""
    if line["type"] == "event":
        fields = {
            name: line[name] for name in ("seq", "kind", "message", "state", "action", "attempt")
        }
        added = {name: line[name] for name in ("instances", "item") if name in line}
        return Event(time=seconds_of(line["time"]) or 0.0, **fields, **added)
    if line["type"] == "output":
        return LogChunk(
            line["action"], line["attempt"], line["offset"], base64.b64decode(line["data"])
        )
    return Notice(line["message"]) if line["type"] == "notice" else None
