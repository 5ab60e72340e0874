"""Submits the jobs of the slots that are due, and of the pushes that have been noted."""

import math
from collections.abc import Mapping

from msgspec import structs

from leader.app.jobs.submit import Origin
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import run_key
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.slots import own_slot
from leader.app.pipelines.submitting import PipelineJobs, slot_origin
from leader.app.schedules.cursor import MAX_SLOTS_PER_PASS
from leader.core.model.state import Trigger, TriggerKind
from leader.errors import LeaderError


class Firing:
    def __init__(self, catalog: Catalog, jobs: PipelineJobs) -> None:
        self._catalog = catalog
        self._jobs = jobs
        self._idle: Mapping[str, Pipeline] | None = None
        """Holds the pipelines for which nothing is due between the next two times."""
        self._idle_from = self._idle_until = 0.0

    def fire(self, now: float) -> None:
        """Submit the jobs that are due. An error in one pipeline is raised after the others are done."""
        pipelines = self._catalog.all()
        if pipelines is self._idle and self._idle_from <= now < self._idle_until:
            return
        problems, soonest = [], math.inf
        for pipeline in pipelines.values():
            try:
                soonest = min(soonest, due := _next_time(pipeline, now))
                if due <= now:
                    self._fire(pipeline.name, now)
            except Exception as error:
                problems.append(f"{pipeline.name}: {error}")
        self._idle, self._idle_from, self._idle_until = pipelines, now, soonest
        if problems:
            raise LeaderError("; ".join(problems[:5]))

    def _fire(self, name: str, now: float) -> None:
        # Another replica may have moved the cursors, which the catalog doesn't hear of.
        if not (pipeline := self._catalog.get(name)):
            return
        for push in pipeline.pushes:
            self._jobs.room.check(1, pipeline.team)
            trigger = Trigger(kind=TriggerKind.PUSH, commit=push.commit, before=push.before)
            # An upstream job of the same push passes its key on, and `after` must find that free.
            key = run_key(
                push.time, push.commit[-5:] if pipeline.triggers.after else push.commit[:5]
            )
            self._jobs.submit_once(pipeline, key, Origin(slot=push.time, trigger=trigger))
        due = [n for n, cursor in enumerate(pipeline.cursors) if cursor.is_due(now)]
        fired = {} if pipeline.paused else self._fire_slots(pipeline, due, now)

        def advance(stored: Pipeline | None) -> Pipeline | None:
            if not stored:
                return None
            cursors = list(stored.cursors)
            for entry, slots in fired.items():
                was = pipeline.cursors[entry]
                if cursors[entry : entry + 1] == [was]:
                    cursors[entry] = was.advanced(was.position(now), slots, now)
            pushes = tuple(each for each in stored.pushes if each not in pipeline.pushes)
            return structs.replace(stored, cursors=tuple(cursors), pushes=pushes)

        self._catalog.update(name, advance, quiet=True)

    def _fire_slots(
        self, pipeline: Pipeline, entries: list[int], now: float
    ) -> dict[int, list[float]]:
        """Submit the due slots of some schedules, and return them by entry.

        They go oldest first, so that `in-order` always finds the slot before.
        """
        schedules = pipeline.triggers.schedules
        due = {n: pipeline.cursors[n].due_slots(schedules[n].catch_up, now) for n in entries}
        # An entry that has more to catch up than one pass takes must not be overtaken by another.
        horizon = min(
            (slots[-1] for slots in due.values() if len(slots) >= MAX_SLOTS_PER_PASS), default=now
        )
        ordered = sorted((time, n) for n, slots in due.items() for time in slots if time <= horizon)
        fired: dict[int, list[float]] = {n: [] for n, slots in due.items() if not slots}
        room = self._jobs.room.check(min(len(ordered), 1), pipeline.team)
        for time, entry in ordered[:room]:
            slot = own_slot(pipeline, entry, time)
            self._jobs.submit_once(pipeline, slot.key, slot_origin(pipeline, slot, backfill=False))
            fired.setdefault(entry, []).append(time)
        return fired


def _next_time(pipeline: Pipeline, now: float) -> float:
    if pipeline.pushes:
        return now
    slots = () if pipeline.paused else (each.upcoming(now) for each in pipeline.cursors)
    return min((slot for slot in slots if slot is not None), default=math.inf)
