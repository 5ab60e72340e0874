"""Searches the home, the storage and the cluster for garbage, and runs one collection."""

import contextlib
import fcntl
import functools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from leader.app.gc.collect import GarbageCollector
from leader.app.shell.records import ShellRecords
from leader.app.units import UnitManager
from leader.bootstrap import backends, stores
from leader.bootstrap.providers import provider_for
from leader.config import cluster_names
from leader.config.paths import Home, abandoned_scratch_folders, homes_on_this_machine
from leader.config.settings import Settings
from leader.core.model.state import ExecutionTarget, Job
from leader.errors import BadInput, LeaderError, Unavailable
from leader.ports.garbage import Garbage, GarbageSearch, InUse, file_garbage, paths_in, remove_files
from leader.ports.store import Owner, Store
from leader.ports.transport import JobAddress
from leader.runtime.limits import concurrency
from leader.runtime.persistence import journal, ownership, stored_jobs
from leader.runtime.units.reaper import UnitReaper
from leader_executor.files import remove_tree
from leader_frameworks.sdk._leader.dependencies import PARTIAL, USE_LOCK


def collect_jobs(settings: Settings, store: Store, *, dry_run: bool) -> GarbageCollector:
    with ownership.at_work(settings.session_timeout) as me:
        return _collect_jobs(settings, store, me, dry_run=dry_run)


def _collect_jobs(
    settings: Settings, store: Store, me: Owner, *, dry_run: bool
) -> GarbageCollector:
    home = Home(settings.home, store.installation())
    collector = GarbageCollector(
        store=store,
        me=me,
        now=time.time(),
        retention=settings.retention,
        leak_retention=settings.spark_leak_retention,
        dry_run=dry_run,
        queues_of=functools.partial(_broker_queues, settings, home),
    )
    targets = collector.survey_jobs()
    search = GarbageSearch(problems=collector.problems)
    # Any home may hold containers of the default cluster, whichever one is configured now.
    for name in dict.fromkeys((cluster_names.DEFAULT, settings.cluster)):
        provider_for(settings, name).find_garbage(home.installation, targets, search)
    search.found += filter(collector.may_be_due, _in_homes(home, targets))
    for location in sorted({settings.storage, *(target.storage for target in targets)}):
        try:
            found = stores.find_garbage(location, home.installation)
            search.found += list(filter(collector.may_be_due, found))
        except (OSError, BadInput) as error:
            search.problems.append(f"the storage {location} was not searched: {error}")
            search.unsearched_storages.add(location)
    try:
        _sort_out_shells(settings, home, collector, search)
        collector.run(search)
        if not dry_run:
            concurrency.forget_old_groups(store, collector.now)
    except Unavailable as error:
        collector.problems.append(str(error))
    return collector


def _sort_out_shells(
    settings: Settings, home: Home, collector: GarbageCollector, search: GarbageSearch
) -> None:
    """Spare what open shells have, and add the queues and records of the others.

    This must follow the search, since a shell is recorded before it has a container.
    """
    records = ShellRecords(collector.store)
    shells = records.all()
    still_open = {slug for slug, record in shells.items() if record.expires > collector.now}
    search.found = [each for each in search.found if each.slug not in still_open]

    def remove(slug: str) -> None:
        if broker := shells[slug].broker:
            _queues(settings, home, slug, broker).remove()
        records.delete(slug)

    search.found += [
        Garbage(kind="shell", name=slug, slug=slug, remove=functools.partial(remove, slug))
        for slug in sorted(shells.keys() - still_open)
    ]


def collect_units(
    settings: Settings, store: Store, *, dry_run: bool, sparing_stuck: bool = False
) -> UnitReaper:
    manager, own = UnitManager(settings, store), []
    collector = UnitReaper(
        store,
        now=time.time(),
        stuck_timeout=float("inf") if sparing_stuck else settings.stuck_timeout,
        orphan_timeout=settings.orphan_timeout,
        dry_run=dry_run,
    )
    for team in (None, *(name for name, each in settings.teams.items() if each.namespace)):
        # Its units report the error.
        with contextlib.ExitStack() as stack, contextlib.suppress(LeaderError):
            backend = backends.open_backend(settings.for_team(team), stack, store.installation())
            if hosts := manager.hosts_of(backend.target("")):
                own.append(hosts)
    collector.run(own, lambda unit: manager.hosts_of(unit.target))
    return collector


def collect_all(
    settings: Settings, store: Store, *, dry_run: bool, forget: Sequence[str] = ()
) -> dict[str, Any]:
    """Collect units and jobs once, after deleting the unreadable jobs that `forget` names."""
    if forget and dry_run:
        raise BadInput("--forget can't go with --dry-run")
    for job_id in forget:
        with ownership.at_work(settings.session_timeout) as me:
            stored_jobs.forget(store, journal.resolve_id(store, job_id), me)
    units = collect_units(settings, store, dry_run=dry_run)
    jobs = collect_jobs(settings, store, dry_run=dry_run)
    removed = [{"kind": "unit", "name": unit.name, "tag": unit.id} for unit in units.reclaimed]
    removed += [{"kind": "job", "name": job_id, "tag": job_id} for job_id in forget]
    return {
        "removed": [
            *removed,
            *({"kind": e.kind, "name": e.name, "tag": e.slug} for e in jobs.removed),
        ],
        "problems": units.problems + jobs.problems,
        "unreadable": [each.as_json() for each in jobs.unreadable],
    }


def _in_homes(home: Home, targets: list[ExecutionTarget]) -> Iterator[Garbage]:
    for each in homes_on_this_machine(home, targets):
        yield from (file_garbage(path, history=False) for path in each.queues.glob("*"))
        yield from (file_garbage(path, history=False) for path in each.bundles.glob("*"))
        yield from (file_garbage(path, history=True) for path in paths_in(each.leader_logs))
    for path in (path for path in home.dependencies.glob("python/*") if path.suffix != ".lock"):
        with contextlib.suppress(BlockingIOError), _unused(path):
            found = file_garbage(path, history=True)
            remove = functools.partial(_remove_dependencies, path)
            yield structs.replace(found, kind="dependencies", slug=None, remove=remove)
    for folder in abandoned_scratch_folders():
        yield file_garbage(folder, history=False)


@contextlib.contextmanager
def _unused(dependencies: Path) -> Iterator[None]:
    """Lock a folder of dependencies, or raise `BlockingIOError` if an action is using it."""
    with open(dependencies.with_suffix(USE_LOCK), "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _remove_dependencies(path: Path) -> None:
    try:
        with _unused(path):
            # If the removal is cut short, no action must take what is left for a whole install.
            if path.suffix != PARTIAL:
                remove_tree(path.with_suffix(PARTIAL))
                path.rename(path.with_suffix(PARTIAL))
            remove_files(path.with_suffix(PARTIAL))
    except BlockingIOError:
        raise InUse from None


def _broker_queues(settings: Settings, home: Home, job: Job) -> Garbage | None:
    """Return a stored job's queues as garbage. STOMP can't list queues, so no others can be found."""
    return _queues(settings, home, job.slug, job.broker, job.generation) if job.broker else None


def _queues(
    settings: Settings, home: Home, slug: str, broker: str, generations: int = 1
) -> Garbage:
    transport = backends.open_transport(
        settings.with_pinned({"broker": broker}, fixed=()), home, {}
    )

    def remove() -> None:
        for generation in range(1, generations + 1):
            transport.discard(JobAddress(slug, generation))

    return Garbage(kind="queues", name=f"leader.{slug}.*", slug=slug, remove=remove)
