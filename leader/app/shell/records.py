"""Records the shells that are open, so that `gc` leaves their containers alone."""

import time

from msgspec import Struct

from leader.ports.store import Store
from leader.runtime.persistence.tables import Table


class ShellRecord(Struct, frozen=True, kw_only=True):
    expires: float
    broker: str | None
    """Names the broker that has its queues, which can't be found in any other way."""


class ShellRecords:
    """Keeps a record under each shell's slug, from before its container exists until after it."""

    def __init__(self, store: Store) -> None:
        self._table = Table(store.key_values, "shells", ShellRecord)

    def renew(self, slug: str, broker: str | None, seconds: float) -> None:
        self._table.update(
            slug, lambda _: ShellRecord(expires=time.time() + seconds, broker=broker)
        )

    def delete(self, slug: str) -> None:
        if row := self._table.get(slug):
            self._table.delete(slug, row.version)

    def all(self) -> dict[str, ShellRecord]:
        return {slug: row.record for slug, row in self._table.rows().items()}
