"""Lets one replica at a time send to a channel.

Two replicas may both be primary for a moment, and a message can't be taken back. So a sender stores
that it has the channel's turn before each message, and the other waits for it.
"""

import contextlib
import time

from msgspec import Struct

from leader.errors import LeaderError
from leader.ports.store import Owner, Store
from leader.runtime.persistence import ownership
from leader.runtime.persistence.tables import Table

# This is longer than a service may take to accept a connection and to answer.
TURN_SECONDS = 30.0


class Turn(Struct, frozen=True):
    owner: Owner
    taken: float
    """Tells this turn from the owner's others."""


class Turns:
    def __init__(self, store: Store, seconds: float = TURN_SECONDS) -> None:
        self._table = Table(store.key_values, "alert-senders", Turn)
        self._me = ownership.this_process(seconds)
        self._seen: dict[str, tuple[Turn, float]] = {}
        """Gives the last turn of another replica in each channel, and when it was first seen."""

    def take(self, channel: str) -> bool:
        """Take or renew a turn. Another's ends once it is unchanged for long, so clocks need not agree."""
        now, row = time.monotonic(), self._table.get(channel)
        if row and (owner := ownership.live_owner(row.record.owner)) and owner != self._me:
            if channel not in self._seen or self._seen[channel][0] != row.record:
                self._seen[channel] = row.record, now
            if now - self._seen[channel][1] < owner.session_timeout:
                return False
        return self._table.put(channel, Turn(self._me, time.time()), row.version if row else None)

    def give_back(self, channel: str) -> None:
        with contextlib.suppress(LeaderError):
            if (row := self._table.get(channel)) and row.record.owner == self._me:
                self._table.delete(channel, row.version)
