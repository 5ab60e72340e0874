"""Holds the jobs of a pipeline to its `concurrency`. A job keeps its permit until it has ended."""

import time
from collections.abc import Iterable

from msgspec import Struct

from leader.core.model.formatting import first_few
from leader.core.model.names import for_team
from leader.core.model.state import SKIPPED_PREFIX, Job
from leader.ports.store import JobHeader, Store, WorkQueue
from leader.runtime.persistence import ownership
from leader.runtime.persistence.stored_jobs import read_jobs
from leader.runtime.persistence.tables import Table

FORGOTTEN_SECONDS = 86400.0


class PermitHolder(Struct, frozen=True, rename={"generation": "round"}):
    job: str
    slug: str
    generation: int


class ConcurrencyGroup(Struct, frozen=True):
    holders: list[PermitHolder]
    changed: float


class AdmissionDecision(Struct, frozen=True, kw_only=True):
    """Says why a job waits or ends. With neither, it may start."""

    waits: str = ""
    ends: str = ""
    replaces: list[Job] = []
    """Lists the jobs to cancel while this one waits."""
    ahead: frozenset[str] = frozenset()


def queue_position(job: Job) -> tuple[int, float, str]:
    """Return what orders the queue: the higher rank first, and then the older job."""
    reopened = job.submission.reopened if job.submission else None
    return -job.rank, reopened or job.created, job.id


def policy_of(job: Job) -> str:
    """Return what a job does when there is no room. A backfill skips no slot and replaces no job."""
    return job.concurrency.policy if job.concurrency and not job.is_backfill else "queue"


def queued_jobs(store: Store) -> list[Job]:
    """Return the queued jobs, except those whose command has died, since no server will start them."""
    queued = read_jobs(store, store.ids_in(WorkQueue.QUEUED))
    pairs = ((job, ownership.live_owner(header.owner)) for job, header in queued)
    return [job for job, owner in pairs if not job.state.ended and (owner or job.submission)]


def decide(
    store: Store, job: Job, queue: Iterable[Job], *, kept_for: str | None = None
) -> AdmissionDecision:
    """Decide whether a job may start, and if so take its permit. Any process may safely ask again.

    `kept_for` names a job that is still to come, and to which this one leaves the last permit.
    """
    if not (rule := job.concurrency):
        return AdmissionDecision()
    policy = policy_of(job)
    others = [each for each in queue if each.id != job.id and _may_count_with(each, job)]
    position = queue_position if policy == "queue" else _arrival
    if policy != "queue":
        others = [each for each in others if not each.is_backfill]
    older = [each for each in others if position(each) < position(job)]
    newer = [each for each in others if each.loaded and position(each) > position(job)]
    if policy == "replace" and len(newer) >= rule.limit:
        return AdmissionDecision(ends=f"replaced by {max(newer, key=_arrival).id}")
    if any(not each.loaded for each in older):
        return AdmissionDecision(waits="waits for an earlier job of its repository to be loaded")
    after = older if policy != "replace" else []
    if (running := acquire_permit(store, job, after=after, kept=1 if kept_for else 0)) is None:
        return AdmissionDecision()
    if len(running) < rule.limit:
        return AdmissionDecision(
            waits=f"waits to leave room for {kept_for}: its concurrency is {rule.limit}",
            ahead=frozenset(each.id for each in running),
        )
    names = first_few([each.id for each in running], 3)
    # A job is never skipped for a backfill's sake.
    if policy == "skip" and sum(not each.is_backfill for each in running) >= rule.limit:
        return AdmissionDecision(
            ends=f"{SKIPPED_PREFIX}its concurrency is {rule.limit}, and {names} came first"
        )
    excess = sorted(running, key=_arrival)[: len(running) - rule.limit + 1]
    outdated = [each for each in excess if _arrival(each) < _arrival(job)]
    return AdmissionDecision(
        waits=f"waits for {names} to end: its concurrency is {rule.limit}",
        replaces=outdated if policy == "replace" else [],
        ahead=frozenset(each.id for each in running),
    )


def _arrival(job: Job) -> tuple[bool, float, str]:
    """Return what says which of two jobs is the older. A backfill stands for the past."""
    return not job.is_backfill, job.created, job.id


def acquire_permit(store: Store, job: Job, *, after: list[Job], kept: int = 0) -> list[Job] | None:
    """Take a permit and return None, or else return the jobs that are in the way.

    Those in `after` are served first, and `kept` permits stay free.
    """
    if not (rule := job.concurrency):
        return None
    mine = PermitHolder(job.id, job.slug, job.generation)
    ahead: list[Job] | None = None

    def change(group: ConcurrencyGroup | None) -> ConcurrencyGroup | None:
        nonlocal ahead
        ahead = None
        if group and mine in group.holders:
            return None
        holding = _holding(store, [h for h in group.holders if h.job != job.id] if group else [])
        placed = {each.id for each in holding.values()}
        before = [*holding.values(), *(each for each in after if each.id not in placed)]
        if len(before) >= rule.limit - kept:
            ahead = before
            return None
        return ConcurrencyGroup([*holding, mine], time.time())

    _groups(store).update(for_team(job.team, rule.group), change)
    return ahead


def forget_old_groups(store: Store, now: float) -> None:
    groups = _groups(store)
    for key, (group, version) in groups.rows().items():
        if now - group.changed > FORGOTTEN_SECONDS and not _holding(store, group.holders):
            groups.delete(key, version)


def _groups(store: Store) -> Table[ConcurrencyGroup]:
    return Table(store.key_values, "groups", ConcurrencyGroup)


def _may_count_with(other: Job, job: Job) -> bool:
    # Otherwise one team's job could hold up, name or cancel another's.
    if other.team != job.team:
        return False
    # A job that waits for another slot may wait for this very job.
    if other.submission and other.submission.held:
        return False
    if not other.loaded:
        where = (other.source.repo, other.source.path, other.source.env)
        return where == (job.source.repo, job.source.path, job.source.env)
    assert job.concurrency
    return other.concurrency is not None and other.concurrency.group == job.concurrency.group


def _holding(store: Store, holders: list[PermitHolder]) -> dict[PermitHolder, Job]:
    found = {each.job.slug: each for each in read_jobs(store, [holder.job for holder in holders])}
    return {h: found[h.slug][0] for h in holders if h.slug in found and _holds(h, *found[h.slug])}


def _holds(holder: PermitHolder, job: Job, header: JobHeader) -> bool:
    if job.generation < holder.generation:  # it is being resumed, and that isn't stored yet
        return ownership.live_owner(header.owner) is not None
    return job.generation == holder.generation and not job.state.ended
