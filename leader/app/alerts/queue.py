"""Queues each alert once for each of its channels, however often and by whichever replica it is raised.

A delivery's key is derived from its cause. A receipt under that key outlasts the delivery.
"""

import hashlib
import time
from collections.abc import Iterable, Mapping

from msgspec import Struct

from leader.app.access.rights import may_send
from leader.app.alerts.alert import Alert
from leader.app.outbox import Outbox, Result
from leader.config.teams import Teams
from leader.ports.store import Store
from leader.runtime.persistence.tables import Row, Table

GIVE_UP_SECONDS = 3 * 86400.0
RECEIPT_SECONDS = 7 * 86400.0
KEYS_PER_READ = 500


class AlertDelivery(Struct, frozen=True):
    channel: str
    written: float
    alert: Alert


Deliveries = Mapping[str, Row[AlertDelivery]]


class AlertQueue:
    def __init__(self, store: Store, teams: Teams | None = None) -> None:
        self.teams = teams or {}
        self.outbox = Outbox(store, "alerts", AlertDelivery, GIVE_UP_SECONDS)
        self._receipts = Table(store.key_values, "alert-receipts", float)

    def add(
        self, cause: str, alert: Alert, channels: Iterable[str], team: str | None = None
    ) -> None:
        """Queue a team's alert. Its `cause` is the same whenever the same thing is noticed again."""
        for channel in (each for each in channels if may_send(team, each, self.teams)):
            key = hashlib.sha256(f"{channel} {alert.event} {cause}".encode()).hexdigest()[:32]
            if not self._receipts.get(key):
                self.outbox.add(key, AlertDelivery(channel, time.time(), alert))

    def unsent(self, rows: Deliveries) -> Deliveries:
        """Remove the deliveries that have a receipt, as a crash may leave them, and return the others."""
        sent = self._receipts.rows(list(rows))
        self.outbox.settle({key: rows[key] for key in sent}, sent=True)
        return {key: row for key, row in rows.items() if key not in sent}

    def settle(self, rows: Deliveries, *, sent: bool) -> Result:
        if sent:
            for key in rows:
                self._receipts.put(key, time.time(), None)
        return self.outbox.settle(rows, sent=sent)

    def prune(self, now: float) -> None:
        keys = self._receipts.keys()
        for start in range(0, len(keys), KEYS_PER_READ):
            for key, row in self._receipts.rows(keys[start : start + KEYS_PER_READ]).items():
                if now - row.record > RECEIPT_SECONDS:
                    self._receipts.delete(key, row.version)
