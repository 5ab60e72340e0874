"""Stores the units' records. Each change is one write, at the version that it was decided on.

Giving a unit an action and ending it both write its record, so only one of the two can succeed.
"""

from msgspec import structs

from leader.core.model.unit import ENDED, READY, STARTING, STOPPING, Unit, UnitEndReason
from leader.errors import Conflict
from leader.ports.store import Store
from leader.runtime.persistence.tables import Row, Table


class UnitRepository:
    def __init__(self, store: Store) -> None:
        self.current = Table(store.key_values, "units", Unit)
        """Holds the latest unit of each name, by name."""
        self.earlier = Table(store.key_values, "earlier-units", Unit)
        """Holds the ended units whose names were used again, by id."""

    def find(self, name: str) -> Unit | None:
        row = self.current.get(name)
        return row.record if row else None

    def listed(self, *, ended_too: bool) -> list[Unit]:
        rows = [*self.current.rows().values(), *(self.earlier.rows().values() if ended_too else ())]
        found = {unit.id: unit for unit, _ in rows if ended_too or unit.state != ENDED}
        return sorted(found.values(), key=lambda unit: unit.created, reverse=True)

    def add(self, unit: Unit) -> None:
        def take_name(before: Unit | None) -> Unit:
            if before and before.state != ENDED:
                is_stopping = before.state == STOPPING and before.team == unit.team
                how = "is still stopping" if is_stopping else "exists already"
                raise Conflict(f"the unit {unit.name} {how}: see `leader unit list`")
            if before:
                self.earlier.put(before.id, before, None)
            return unit

        self.current.update(unit.name, take_name)

    def mark_ready(self, unit: Unit) -> Unit:
        return self._move(unit, (STARTING,), state=READY, message="")

    def note_wait(self, unit: Unit, message: str) -> Unit:
        return self._move(unit, (STARTING,), message=message)

    def mark_stopping(self, unit: Unit, reason: UnitEndReason, message: str) -> Unit:
        """Mark a unit as stopping, whatever it is doing. The first reason is kept."""
        return self._move(unit, (STARTING, READY), state=STOPPING, reason=reason, message=message)

    def reclaim(self, row: Row[Unit], reason: UnitEndReason, message: str) -> Unit | None:
        """Mark a unit as stopping, but only if it hasn't changed since `row` was read."""
        unit = structs.replace(row.record, state=STOPPING, reason=reason, message=message)
        return unit if self.current.put(unit.name, unit, row.version) else None

    def mark_ended(self, unit: Unit, now: float) -> Unit:
        """Mark a unit as ended, once its container has gone."""
        return self._move(unit, (STOPPING,), state=ENDED, ended=now, allocations=[])

    def _move(self, unit: Unit, states: tuple[str, ...], **fields: object) -> Unit:
        def change(stored: Unit | None) -> Unit | None:
            applies = stored and stored.id == unit.id and stored.state in states
            return structs.replace(stored, **fields) if stored and applies else None

        stored = self.current.update(unit.name, change)
        # Another unit can take the name only once this one has ended.
        return stored if stored and stored.id == unit.id else structs.replace(unit, state=ENDED)
