"""Ends the units that are idle, stuck or gone, and removes their hosts."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from leader.core.model.facts import ContainerPhase, ContainerStatus
from leader.core.model.unit import ENDED, STARTING, STOPPING, Unit, UnitEndReason, why_to_end
from leader.errors import LeaderError
from leader.ports.store import Store
from leader.ports.unit_hosts import UnitHosts
from leader.runtime.limits.permit_allocator import unended_holders
from leader.runtime.persistence.tables import Row
from leader.runtime.persistence.units import UnitRepository

REMEMBERED_SECONDS = 30 * 86400.0


class UnitReaper:
    def __init__(
        self,
        store: Store,
        *,
        now: float,
        stuck_timeout: float,
        orphan_timeout: float,
        dry_run: bool = False,
    ) -> None:
        """Set up one pass. Only a leader records heartbeats, so without one `orphan_timeout` applies."""
        self.reclaimed: list[Unit] = []
        self.problems: list[str] = []
        self._store = store
        self._units = UnitRepository(store)
        self._now = now
        self._stuck_timeout = stuck_timeout
        self._orphan_timeout = max(stuck_timeout, orphan_timeout)
        self._dry_run = dry_run

    def run(self, own: Iterable[UnitHosts], hosts_of: Callable[[Unit], UnitHosts | None]) -> None:
        """Check all units. `hosts_of` returns None for a unit that can't be seen from here."""
        rows = self._units.current.rows()
        by_place: dict[UnitHosts, list[Row[Unit]]] = {hosts: [] for hosts in own}
        for row in (row for row in rows.values() if row.record.state != ENDED):
            with self._noting_errors(row.record.name):
                if hosts := hosts_of(row.record):
                    by_place.setdefault(hosts, []).append(row)
        allocations = [each for unit, _ in rows.values() for each in unit.allocations]
        jobs = unended_holders(self._store, allocations)
        for hosts, here in by_place.items():
            with self._noting_errors("the units"):
                self._collect_at(hosts, here, jobs)
        if not self._dry_run:
            self._forget_old(rows)

    def _collect_at(self, hosts: UnitHosts, rows: list[Row[Unit]], jobs: dict[str, bool]) -> None:
        found, stopping = hosts.statuses(), []
        for row in rows:
            with self._noting_errors(row.record.name):
                if (unit := self._check(row, found.get(row.record.id), jobs)).state == STOPPING:
                    hosts.remove(unit.id)
                    stopping.append(unit)
        if self._dry_run:
            return
        self._remove_strays(hosts, set(found).difference(unit.id for unit, _ in rows))
        left = hosts.statuses() if stopping else {}
        for unit in (unit for unit in stopping if unit.id not in left):
            with self._noting_errors(unit.name):
                self._units.mark_ended(unit, self._now)

    def _check(self, row: Row[Unit], host: ContainerStatus | None, jobs: dict[str, bool]) -> Unit:
        """Return a unit after any change to it. A dry run never returns one as stopping."""
        allocations = [each for each in row.record.allocations if each.slug in jobs]
        if self._now - row.record.last_active > self._orphan_timeout:
            allocations = [each for each in allocations if each.held or jobs[each.slug]]
        unit = structs.replace(row.record, allocations=allocations)
        led = all(jobs[each.slug] for each in allocations if each.held)
        timeout = self._stuck_timeout if led else self._orphan_timeout
        ending = why_to_end(unit, host, now=self._now, stuck_after=timeout)
        if self._dry_run:
            if ending:
                self.reclaimed.append(structs.replace(unit, reason=ending[0]))
            return structs.replace(unit, state=ENDED)
        if ending and (reclaimed := self._units.reclaim(Row(unit, row.version), *ending)):
            self.reclaimed.append(reclaimed)
            return reclaimed
        if unit.state == STARTING and host and host.phase is ContainerPhase.RUNNING:
            return self._units.mark_ready(unit)
        if unit.state == STARTING and host and host.detail != unit.message:
            return self._units.note_wait(unit, host.detail)
        return unit

    def _remove_strays(self, hosts: UnitHosts, unknown: set[str]) -> None:
        """Remove the hosts that have no unit.

        A record is stored before its host is created, so the records are read again first.
        """
        if not unknown:
            return
        keys = self._units.current.keys()
        if len(rows := self._units.current.rows(keys)) < len(keys):
            return  # they may belong to a record that this release can't read
        for stray in unknown.difference(u.id for u, _ in rows.values() if u.state != ENDED):
            with self._noting_errors(stray):
                hosts.remove(stray)

    def _forget_old(self, current: dict[str, Row[Unit]]) -> None:
        units = self._units
        for table, rows in ((units.current, current), (units.earlier, units.earlier.rows())):
            for key, (unit, version) in rows.items():
                if unit.ended is not None and self._now - unit.ended > REMEMBERED_SECONDS:
                    table.delete(key, version)

    @contextlib.contextmanager
    def _noting_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except (LeaderError, OSError) as error:
            self.problems.append(f"{name} could not be swept: {error}")


def reconcile_unit(units: UnitRepository, unit: Unit, hosts: UnitHosts) -> Unit:
    """End one unit if its host has gone, and remove the host of a stopping one. Return the unit."""
    now = time.time()
    if not unit.is_over:
        kept = structs.replace(unit, idle_timeout=None)
        ending = why_to_end(kept, hosts.statuses().get(unit.id), now=now, stuck_after=float("inf"))
        unit = units.mark_stopping(unit, UnitEndReason.VANISHED, ending[1]) if ending else unit
    if unit.state == STOPPING:
        hosts.remove(unit.id)
        if unit.id not in hosts.statuses():
            return units.mark_ended(unit, now)
    return unit
