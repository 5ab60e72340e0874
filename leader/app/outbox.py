"""Stores what a server must send, and says when each delivery is tried again or given up."""

import time
from collections.abc import Mapping
from typing import Generic, Literal, Protocol, TypeVar

from leader.ports.store import Store
from leader.runtime.persistence.tables import Row, Table

FIRST_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 600.0

Result = Literal["sent", "failed", "dropped"]


class Written(Protocol):
    @property
    def written(self) -> float: ...


Delivery = TypeVar("Delivery", bound=Written)


class Outbox(Generic[Delivery]):
    """Keeps deliveries in the store and their pauses in memory, so a new primary tries all at once."""

    def __init__(
        self, store: Store, kind: str, form: type[Delivery], give_up_seconds: float
    ) -> None:
        self.table = Table(store.key_values, kind, form)
        self._give_up_seconds = give_up_seconds
        self._retries: dict[str, tuple[float, float]] = {}
        """Says when each delivery is next tried, and after how long a pause."""

    def add(self, key: str, delivery: Delivery) -> None:
        """Store a delivery, unless one with this key is waiting."""
        self.table.put(key, delivery, None)

    def waiting(self) -> list[str]:
        keys = self.table.keys()
        for gone in set(self._retries.copy()).difference(keys):
            self._retries.pop(gone, None)
        return keys

    def is_due(self, key: str) -> bool:
        return self._retries.get(key, (0.0, 0.0))[0] <= time.monotonic()

    def last_pause(self, key: str) -> float:
        return self._retries.get(key, (0.0, 0.0))[1]

    def settle(self, rows: Mapping[str, Row[Delivery]], *, sent: bool) -> Result:
        """Record one try of these deliveries. Remove those that are sent or too old, and pause the rest."""
        result: Result = "sent" if sent else "failed"
        for key, row in rows.items():
            if sent:
                self.table.delete(key, row.version)
            elif time.time() - row.record.written > self._give_up_seconds:
                self.table.delete(key, row.version)
                result = "dropped"
            else:
                pause = min(2 * self.last_pause(key) or FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS)
                self._retries[key] = (time.monotonic() + pause, pause)
        return result
