"""Keeps a job's allocations in locks, pools and units equal to what it uses and wants.

A permit is taken in the store before its attempt is stored, and returned after its outcome is.
"""

import contextlib
from collections.abc import Iterator, Mapping

from msgspec import Struct, structs

from leader.core.model.allocation import Allocation, allocate
from leader.core.model.facts import PermitKey, PermitsGranted
from leader.core.model.state import Job
from leader.core.model.unit import Unit, why_unusable
from leader.core.scheduling.permits import LOCK, POOL, UNIT, PermitDemand
from leader.errors import Damaged
from leader.ports.store import Store, UnknownJob
from leader.runtime.limits.locks import LockTable
from leader.runtime.persistence import journal, ownership
from leader.runtime.persistence.stored_jobs import read_jobs
from leader.runtime.persistence.tables import Table
from leader.runtime.persistence.units import UnitRepository

POLL_SECONDS = 0.25
# A job returns its permits before it ends, so only a fault leaves any to be pruned.
PRUNE_SECONDS = 5.0


class Pool(Struct, frozen=True, rename={"allocations": "stakes"}):
    allocations: list[Allocation] = []


def unended_holders(store: Store, allocations: list[Allocation]) -> dict[str, bool]:
    """Map the slug of each allocation's unfinished job to whether that job has a leader."""
    stored = read_jobs(store, sorted({each.job for each in allocations}))
    jobs = ((job, ownership.live_owner(header.owner)) for job, header in stored)
    return {job.slug: owner is not None for job, owner in jobs if not job.state.ended}


class PermitAllocator:
    def __init__(
        self, store: Store, job: Job, limits: Mapping[str, int], units: Mapping[str, Unit]
    ) -> None:
        """Take the pools' `limits`, and the `units` as they were when the job was checked."""
        self.units = dict(units)
        """Holds the units as they were last read."""
        self.reported: dict[str, float] = {}
        """Says when an executor in each unit was last heard from."""
        self._store = store
        self._job = job
        self._limits = limits
        self._pools = Table(store.key_values, "pools", Pool)
        self._locks = LockTable(store, job.team)
        self._records = UnitRepository(store).current
        self._checked = dict(units)
        self._epoch = 0
        self._synced: dict[PermitKey, PermitDemand | None] = {}
        """Holds what the store has for each key, or None if that is not known."""
        self._next_poll = 0.0
        self._next_prune = 0.0

    def has_read(self, unit: str) -> bool:
        """Tell whether `units` shows the job's permit for a unit as this leader has stored it."""
        return self._synced.get(PermitKey(UNIT, unit)) is not None

    def next_time(self, demands: Mapping[PermitKey, PermitDemand]) -> float | None:
        if demands != self._synced or not self._epoch:
            return 0.0
        return self._next_poll if any(each.wanted for each in demands.values()) else None

    def holds(self, unit: Unit) -> bool:
        return any(each.slug == self._job.slug and each.held for each in unit.allocations)

    def sync(
        self, demands: Mapping[PermitKey, PermitDemand], length: int, now: float
    ) -> Iterator[PermitsGranted]:
        """Store the job's demands, and yield what it is granted.

        The demands must follow from what this leader has stored, in a journal of this length.
        """
        if not self._epoch:
            # An earlier leader may have taken a lock that no stored attempt names.
            for name in self._locks.used_by(self._job.slug):
                self._synced[PermitKey(LOCK, name)] = None
            self._epoch = length
        polling = not 0 < self._next_poll - now <= POLL_SECONDS
        pruning = polling and not 0 < self._next_prune - now <= PRUNE_SECONDS
        for key in [each for each in self._synced if each not in demands]:
            self._sync_key(key, PermitDemand(0, 0), now, pruning=False)
            del self._synced[key]
        for key, demand in demands.items():
            watched = demand.wanted or (demand.used and key.kind == UNIT)
            if demand != self._synced.get(key) or (polling and watched):
                self._synced[key] = None
                granted = self._sync_key(key, demand, now, pruning=pruning and bool(demand.wanted))
                self._synced[key] = demand._replace(
                    used=demand.used + granted.count, wanted=demand.wanted - granted.count
                )
                yield granted
        if polling:
            self._next_poll = now + POLL_SECONDS
        if pruning:
            self._next_prune = now + PRUNE_SECONDS

    def _sync_key(
        self, key: PermitKey, demand: PermitDemand, now: float, *, pruning: bool
    ) -> PermitsGranted:
        job = self._job
        mine = Allocation(
            job=job.id,
            slug=job.slug,
            epoch=self._epoch,
            held=demand.used,
            wanted=demand.wanted,
            rank=job.rank,
            backfill=job.is_backfill,
            team=job.team,
        )
        if key.kind == LOCK:
            return self._sync_lock(key, mine, demand.limit, pruning=pruning)
        if key.kind == POOL:
            return self._sync_pool(key, mine, pruning=pruning)
        return self._sync_unit(key, mine, now, pruning=pruning)

    def _sync_lock(
        self, key: PermitKey, mine: Allocation, limit: int, *, pruning: bool
    ) -> PermitsGranted:
        count = 0

        def change(allocations: list[Allocation]) -> list[Allocation]:
            nonlocal count
            allocations = self._pruned(allocations, pruning=pruning)
            allocations, count = allocate(allocations, mine, limit, self._is_led)
            return allocations

        self._locks.update(key.name, change)
        return PermitsGranted(key, count)

    def _sync_pool(self, key: PermitKey, mine: Allocation, *, pruning: bool) -> PermitsGranted:
        count = 0

        def change(pool: Pool | None) -> Pool:
            nonlocal count
            allocations = self._pruned(pool.allocations if pool else [], pruning=pruning)
            allocations, count = allocate(
                allocations, mine, self._limits.get(key.name, 0), self._is_led
            )
            return Pool(allocations)

        self._pools.update(key.name, change)
        return PermitsGranted(key, count)

    def _sync_unit(
        self, key: PermitKey, mine: Allocation, now: float, *, pruning: bool
    ) -> PermitsGranted:
        count = 0

        def change(unit: Unit | None) -> Unit | None:
            nonlocal count
            count = 0
            if not unit or self._refusal(key.name, unit):
                return None
            # An attempt from an earlier unit of this name holds nothing in this one.
            own = mine if self.holds(unit) else structs.replace(mine, held=0)
            own = structs.replace(own, wanted=0) if mine.held > own.held else own
            allocations = self._pruned(unit.allocations, pruning=pruning)
            allocations, count = allocate(allocations, own, 1, self._is_led)
            reported = self.reported.get(unit.id, 0.0)
            return structs.replace(
                unit,
                allocations=allocations,
                ticket=unit.ticket + count,
                last_start=now if count else unit.last_start,
                last_report=max(unit.last_report, reported),
            )

        if (unit := self._records.update(key.name, change)) and unit.team == self._job.team:
            self.units[key.name] = unit
        else:
            self.units.pop(key.name, None)
        return PermitsGranted(key, count, self._refusal(key.name, unit))

    def _refusal(self, name: str, unit: Unit | None) -> str:
        """Return why the job can't use a unit. A restarted unit will do if it is like the checked one."""
        checked = self._checked.get(name)
        if unit and unit.team != self._job.team:
            return why_unusable(name, None)
        if unit and not unit.is_over and (not checked or _traits(checked) != _traits(unit)):
            return (
                f"the unit {name} is not the one that the job began with: resume the job to use it"
            )
        return why_unusable(name, unit)

    def _pruned(self, allocations: list[Allocation], *, pruning: bool) -> list[Allocation]:
        holders = [each for each in allocations if each.held] if pruning else []
        live = unended_holders(self._store, holders)
        return [each for each in allocations if each not in holders or each.slug in live]

    def _is_led(self, each: Allocation) -> bool:
        with contextlib.suppress(UnknownJob, Damaged):
            header = self._store.header(each.job)
            job = journal.decode_job(header)
            live = job.slug == each.slug and not job.state.ended
            return live and ownership.live_owner(header.owner) is not None
        return False


def _traits(unit: Unit) -> tuple[object, ...]:
    return unit.owner, unit.image, unit.patches, unit.secrets, unit.size, unit.target
