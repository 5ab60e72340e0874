"""Stores who holds and who wants each lock. A lock has a record only while it is in use."""

import hashlib
from collections.abc import Callable

from msgspec import Struct

from leader.core.model.allocation import Allocation
from leader.core.model.names import for_team
from leader.ports.store import Store
from leader.runtime.persistence.tables import Table


class LockRecord(Struct, frozen=True):
    name: str
    allocations: list[Allocation] = []


class LockTable:
    def __init__(self, store: Store, team: str | None = None) -> None:
        """Open one team's locks. Another team's lock of the same name is another lock."""
        self._team = team
        self._table = Table(store.key_values, "locks", LockRecord)

    def used_by(self, slug: str) -> list[str]:
        """Name the locks that a job holds or wants."""
        records = (row.record for row in self._table.rows().values())
        return [each.name for each in records if any(a.slug == slug for a in each.allocations)]

    def update(self, name: str, change: Callable[[list[Allocation]], list[Allocation]]) -> None:
        """Change a lock's allocations. It calls `change` again whenever another process was first."""
        # A lock's name may be any text, and a key may not.
        key = for_team(self._team, hashlib.sha256(name.encode()).hexdigest()[:32])
        while True:
            record, version = self._table.get(key) or (LockRecord(name), None)
            if (after := change(record.allocations)) == record.allocations:
                return
            if not after and version is not None:
                if self._table.delete(key, version):
                    return
            elif self._table.put(key, LockRecord(name, after), version):
                return
