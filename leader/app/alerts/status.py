"""Stores each channel's name and whether it works, for readers that don't have the server's settings."""

import time
from collections.abc import Sequence
from typing import Annotated, TypedDict

from msgspec import Struct, structs

from leader.app.alerts.alert import Alert, AlertEvent
from leader.app.alerts.channels import UNKNOWN, Channels
from leader.core.model.plan import Notification
from leader.definition.parsing.diagnostics import suggest
from leader.definition.parsing.readers import checked_label
from leader.errors import NotFound
from leader.ports.store import Store
from leader.runtime.events import timestamp
from leader.runtime.persistence.tables import Table

KEY = "all"


class ChannelStatus(Struct, frozen=True, omit_defaults=True):
    service: str | None = None
    """Is None if alerts wait for a channel that the server doesn't have."""
    problem: str | None = None
    failing_since: float | None = None
    waiting: int = 0


class ChannelJson(TypedDict):
    name: str
    service: Annotated[str | None, "It is null if the server has no such channel."]
    problem: Annotated[str | None, "Why its alerts are not delivered."]
    failing_since: str | None
    waiting: Annotated[int, "How many alerts are stored for it."]


class NotifiedJson(ChannelJson):
    on: Annotated[list[str], "What `notify` tells it of."]


class TestedJson(TypedDict):
    name: str
    sent: bool
    problem: str | None


class ChannelStatuses:
    def __init__(self, store: Store) -> None:
        self._table = Table(store.key_values, "channels", dict[str, ChannelStatus])

    def read(self) -> dict[str, ChannelStatus] | None:
        """Return what the primary replica has last stored, or None if no server has run."""
        row = self._table.get(KEY)
        return row.record if row else None

    def listed(self) -> list[ChannelJson]:
        return [channel_json(name, each) for name, each in sorted((self.read() or {}).items())]

    def write(
        self, services: dict[str, str], waiting: dict[str, int], problems: dict[str, str | None]
    ) -> None:
        """Store the channels. One that this replica has not tried yet keeps its stored problem."""

        def status(name: str, old: ChannelStatus) -> ChannelStatus:
            problem = problems.get(name, old.problem if old.service else None)
            if name not in services:
                problem = UNKNOWN
            since = (old.failing_since or time.time()) if problem else None
            new = ChannelStatus(services.get(name), problem, since)
            return structs.replace(new, waiting=waiting.get(name, 0))

        self._table.update(
            KEY,
            lambda old: {
                name: status(name, (old or {}).get(name, ChannelStatus()))
                for name in {*services, *waiting}
            },
        )


def channel_json(name: str, status: ChannelStatus) -> ChannelJson:
    return {
        "name": name,
        "service": status.service,
        "problem": status.problem,
        "failing_since": timestamp(status.failing_since),
        "waiting": status.waiting,
    }


def send_test(channels: Channels, name: str, user: str) -> TestedJson:
    """Send a message at once, without storing it or trying again."""
    if checked_label(name) not in channels.services:
        known = list(channels.services)
        raise NotFound(f"the setting `channels` has no channel {name}{suggest(name, known)}")
    alert = Alert(
        event=AlertEvent.TEST,
        subject=name,
        incident=f"leader-test-{name}",
        title=f"A test of the channel {name}",
        facts=(f"Sent by: {user}",),
        path="/",
    )
    problem = channels.send(name, alert)
    return {"name": name, "sent": problem is None, "problem": problem}


def notified_json(
    notify: Sequence[Notification], statuses: dict[str, ChannelStatus] | None
) -> list[NotifiedJson]:
    """Describe each channel that a `notify` names. With no `statuses`, nothing is known of any."""
    missing = ChannelStatus() if statuses is None else ChannelStatus(problem=UNKNOWN)
    events: dict[str, list[str]] = {}
    for entry in notify:
        for name in entry.channels:
            events[name] = list(dict.fromkeys([*events.get(name, []), *entry.events]))
    return [
        {**channel_json(name, (statuses or {}).get(name, missing)), "on": on}
        for name, on in events.items()
    ]
