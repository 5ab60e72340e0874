"""Removes what ended or unknown jobs have left, and the jobs that are past their retention.

Garbage is listed before the store is read. A job is stored before its containers exist, so a job
that the store then doesn't have really is unknown.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from leader.app.gc.bloom_filter import BloomFilter
from leader.core.model import job_updates
from leader.core.model.state import Changes, ExecutionTarget, Job
from leader.errors import Damaged, NotOwner, Unavailable
from leader.ports.garbage import Garbage, GarbageSearch, InUse
from leader.ports.store import Lease, Owner, Store, UnknownJob, WorkQueue
from leader.runtime.persistence import journal, ownership
from leader.runtime.persistence.stored_jobs import Unreadable, each_job, read_jobs

# A job's bundle is stored just before the job is.
UNKNOWN_HISTORY_SECONDS = 3600.0


class GarbageCollector(Struct):
    store: Store
    me: Owner
    now: float
    retention: float | None
    leak_retention: float
    dry_run: bool
    queues_of: Callable[[Job], Garbage | None]
    search: GarbageSearch = field(default_factory=GarbageSearch)
    removed: list[Garbage] = []
    problems: list[str] = []
    unreadable: list[Unreadable] = []
    kept: BloomFilter = field(default_factory=BloomFilter)
    """Has the slugs of the jobs within their retention. Any other waits for the next collection."""

    def survey_jobs(self) -> list[ExecutionTarget]:
        """Settle which jobs this collection keeps, and return the places where jobs have run."""
        targets, unrecorded = {}, set(self.store.ids_in(WorkQueue.ACTIVE))
        for job, _ in each_job(self.store):
            targets[repr(job.target)] = job.target
            # What follows a pipeline's job is started only as the job leaves its work queue.
            if not self._past_retention(job) or (job.pipeline and job.id in unrecorded):
                self.kept.add(job.slug)
        return list(targets.values())

    def may_be_due(self, garbage: Garbage) -> bool:
        """Tell whether this could be removed, so that what is kept need not be held in memory."""
        if garbage.slug is None:
            return self.retention is not None and garbage.age >= self.retention
        return not (garbage.history and garbage.slug in self.kept)

    def run(self, search: GarbageSearch) -> None:
        self.search = search
        by_job = defaultdict(list)
        for each in search.found:
            by_job[each.slug].append(each)
        cached = by_job.pop(None, [])
        for job, _ in each_job(self.store, self.unreadable.append):
            garbage = by_job.pop(job.slug, [])
            if not job.state.ended:
                # A leaked pod's attempt has ended, so nobody will adopt it.
                self._remove(
                    e
                    for e in garbage
                    if e.name.rpartition("/")[2] in job.leaked and e.kind == "pod"
                )
            elif (
                self._due(job, garbage)
                or job.cleanup_incomplete
                or self._forgotten(job)
                or self._expired(job)
            ):
                self._collect_job(job, garbage)
        spared = {each.slug for each in self.unreadable} | self._unfinished_slugs()
        for slug, garbage in by_job.items():
            # Anything may belong to a job whose slug can't be read.
            if slug not in spared and None not in spared:
                self._remove(e for e in garbage if not e.history or e.age > UNKNOWN_HISTORY_SECONDS)
        self._remove(filter(self.may_be_due, cached))
        if not self.dry_run:
            self.store.remove_partial_jobs(self.me)
            # A list then names them on its first page, however old they are.
            self.store.index.refresh([each.id for each in self.unreadable])

    def _unfinished_slugs(self) -> set[str | None]:
        """Read the work queues, since the index may miss a job whose entry changes as it is read."""
        ids = [job_id for work_queue in WorkQueue for job_id in self.store.ids_in(work_queue)]
        unreadable: list[Unreadable] = []
        jobs = read_jobs(self.store, ids, unreadable.append)
        return {job.slug for job, _ in jobs} | {each.slug for each in unreadable}

    def _expired(self, job: Job) -> bool:
        # The history of a job in `kept` was not listed, and must not outlast the job.
        return self._past_retention(job) and job.slug not in self.kept

    def _past_retention(self, job: Job) -> bool:
        ended = job.ended if job.state.ended else None
        return (
            ended is not None and self.retention is not None and self.now - ended >= self.retention
        )

    def _forgotten(self, job: Job) -> list[str]:
        return [name for name, time in job.leaked.items() if self.now - time >= self.leak_retention]

    def _due(self, job: Job, garbage: list[Garbage]) -> list[Garbage]:
        """Return what may be removed of a job that has ended."""
        if self._expired(job):
            return garbage
        resumable = not job.is_finished
        return [each for each in garbage if not (each.history or (each.for_resume and resumable))]

    def _collect_job(self, listed: Job, garbage: list[Garbage]) -> None:
        """Clean up one job while holding its lease, so that nobody resumes it meanwhile."""
        with contextlib.ExitStack() as stack, contextlib.suppress(NotOwner, UnknownJob):
            lease, owner = None, self.store.header(listed.id).owner
            if not self.dry_run:
                if not (lease := ownership.try_to_take_over(self.store, listed.id, self.me, owner)):
                    return
                stack.callback(lease.release)
            header = self.store.header(listed.id)
            job = journal.decode_job(header)
            if job.slug == listed.slug and job.state.ended:
                self._clear(job, garbage, lease, header.length)

    def _clear(self, job: Job, garbage: list[Garbage], lease: Lease | None, length: int) -> None:
        queues = self.queues_of(job) if job.cleanup_incomplete else None
        if not self._remove([*self._due(job, garbage), *([queues] if queues else [])]):
            return
        namespace = job.target.settings.get("namespace")
        unsearched = (
            job.cleanup_incomplete
            and namespace
            and namespace not in self.search.searched_namespaces
        )
        if unsearched or job.target.storage in self.search.unsearched_storages:
            return  # only its record tells a later collection where to look
        if self._expired(job) and self._has_unseen_workspace(job):
            self.problems.append(
                f"the job {job.id} is kept, since its workspace may be left in the namespace "
                f"{namespace}: that needs --cluster {job.target.settings['cluster']}, and the "
                "right to list PersistentVolumeClaims"
            )
            return
        if self._expired(job) and len(self._forgotten(job)) == len(job.leaked):
            if lease:
                lease.delete()
            self.removed.append(
                Garbage(kind="job", name=job.id, slug=job.slug, remove=lambda: None)
            )
        elif lease and (job.cleanup_incomplete or self._forgotten(job)):
            job_updates.mark_cleaned_up(job, self._forgotten(job))
            lease.append(length, journal.encode_changes(Changes()), journal.encode_job(job))

    def _has_unseen_workspace(self, job: Job) -> bool:
        namespace = job.target.settings.get("namespace")
        if not namespace or namespace in self.search.searched_for_workspaces:
            return False
        if job.is_finished and not job.cleanup_incomplete:
            return False
        with contextlib.suppress(Damaged):
            return journal.load(self.store, job.id)[0].plan.workspace is not None
        return False

    def _remove(self, garbage: Iterable[Garbage]) -> bool:
        """Remove each piece of garbage even if another fails, and return whether all went."""
        before = len(self.problems)
        for each in garbage:
            try:
                if not self.dry_run:
                    each.remove()
            except InUse:
                continue
            except (Unavailable, OSError) as error:
                self.problems.append(f"{each.kind} {each.name} is left: {error}")
            else:
                self.removed.append(each)
        return len(self.problems) == before
