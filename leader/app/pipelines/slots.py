"""Finds the slots that a pipeline has in a period, from its own schedule or from those upstream."""

import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from leader.app.pipelines.history import run_key
from leader.app.pipelines.record import Pipeline
from leader.core.model.plan import ScheduleTrigger
from leader.definition.parsing.cron import Cron

# A job is assumed to end within this multiple of its pipeline's usual duration.
DURATION_MARGIN = 1.5
# A slot's job is in the queue within this time.
SUBMIT_SECONDS = 10.0
SLOTS_AHEAD = 25
YEAR_SECONDS = 366 * 86400.0


class Slot(NamedTuple):
    time: float
    key: str
    entry: int
    """Gives the position in `on.schedule` of the entry that it is from."""
    since: float
    """Says from when the pipeline has had such slots. Only a backfill runs an earlier one."""
    cron: str
    timezone: str


def own_slot(pipeline: Pipeline, entry: int, time: float) -> Slot:
    """Return a slot of one entry of `on.schedule`. Each entry that has that time gets a job."""
    earlier = pipeline.triggers.schedules[:entry]
    number = 1 + sum(Cron(each.cron, each.timezone).has(time) for each in earlier)
    key = run_key(time, str(number) if number > 1 else "")
    cursor = pipeline.cursors[entry]
    return Slot(time, key, entry, cursor.since, cursor.cron, cursor.timezone)


def is_of_entry(pipeline: Pipeline, entry: int, time: float, key: str) -> bool:
    """Tell whether a slot is from one entry of `on.schedule`, or from what that has replaced."""
    schedules = pipeline.triggers.schedules
    having = [n for n, each in enumerate(schedules) if Cron(each.cron, each.timezone).has(time)]
    if entry in having:
        return own_slot(pipeline, entry, time).key == key
    # A slot that no entry has is from an earlier expression, and may have been this entry's.
    return not having and time <= pipeline.cursors[entry].since


def slots_between(
    pipeline: Pipeline, pipelines: Mapping[str, Pipeline], start: float, end: float
) -> Iterator[Slot]:
    """Yield the slots after `start` and up to `end`, in order.

    A pipeline with `after` and no `schedule` has the slots that all, or any, of its upstream have.
    """
    if schedules := pipeline.triggers.schedules:
        return heapq.merge(*(_of_entry(pipeline, n, start, end) for n in range(len(schedules))))
    return _inherited(pipeline, pipelines, start, end)


def slot_within_run(pipeline: Pipeline, usual_seconds: float, now: float) -> Slot | None:
    """Return the pipeline's own slot that would come while a job that starts now still runs.

    There is none if the slots leave no gap for another job, since waiting would then never end.
    """
    if pipeline.paused or not pipeline.triggers.schedules:
        return None
    seconds = usual_seconds * DURATION_MARGIN
    slots = slots_between(pipeline, {}, now - SUBMIT_SECONDS, now + 2 * YEAR_SECONDS)
    if not (first := next(slots, None)) or first.time > now + seconds:
        return None
    pairs = itertools.pairwise([first, *itertools.islice(slots, SLOTS_AHEAD)])
    has_gap = any(later.time - each.time > 2 * seconds + SUBMIT_SECONDS for each, later in pairs)
    return first if has_gap else None


def has_slots(pipeline: Pipeline, pipelines: Mapping[str, Pipeline]) -> bool:
    """Tell whether a schedule starts a pipeline, be it its own or one upstream."""
    return first_schedule(pipeline, pipelines) is not None


def first_schedule(pipeline: Pipeline, pipelines: Mapping[str, Pipeline]) -> ScheduleTrigger | None:
    seen, unseen = {pipeline.name}, [pipeline]
    while unseen:
        if (each := unseen.pop()).triggers.schedules:
            return each.triggers.schedules[0]
        names = [name for name in each.triggers.upstream if name in pipelines and name not in seen]
        seen.update(names)
        unseen += (pipelines[name] for name in names)
    return None


def circle_through(
    name: str, upstream: Sequence[str], pipelines: Mapping[str, Pipeline]
) -> list[str]:
    """Return the pipelines that would lead from one back to itself, if it followed `upstream`."""
    paths, seen = [[name, each] for each in upstream], set[str]()
    for path in paths:
        if (last := path[-1]) == name:
            return path
        if last in pipelines and last not in seen:
            seen.add(last)
            paths.extend([*path, each] for each in pipelines[last].triggers.upstream)
    return []


def _of_entry(pipeline: Pipeline, entry: int, start: float, end: float) -> Iterator[Slot]:
    schedule = pipeline.triggers.schedules[entry]
    for time in Cron(schedule.cron, schedule.timezone).between(start, end):
        yield own_slot(pipeline, entry, time)


def _inherited(
    pipeline: Pipeline, pipelines: Mapping[str, Pipeline], start: float, end: float
) -> Iterator[Slot]:
    after = pipeline.triggers.after
    if not after or circle_through(pipeline.name, after.pipelines, pipelines):
        return
    known = [pipelines[name] for name in after.pipelines if name in pipelines]
    merged = heapq.merge(*(slots_between(each, pipelines, start, end) for each in known))
    for _, group in itertools.groupby(merged, key=lambda slot: slot.key):
        same = list(group)
        if len(same) == len(after.pipelines) or not after.needs_all:
            since = max(pipeline.created, *(slot.since for slot in same))
            yield same[0]._replace(entry=0, since=since)
