"""Keeps the schedules, and submits a job for each slot, which is a time that the cron expression names.

A slot's job is stored under an id that is derived from the slot, and only then is the schedule's
cursor moved past it. So no crash loses a slot, and no second replica or wrong clock runs one twice.
"""

import functools
import itertools
import time
from collections.abc import Callable

from msgspec import Struct, structs

from leader.app import log
from leader.app.jobs.session import PlanValidator
from leader.app.jobs.submit import ScheduleTick, Submissions, Submitter, check_request
from leader.core.model.state import State
from leader.definition.parsing.cron import Cron, split_zone
from leader.definition.parsing.readers import checked_label
from leader.definition.request import RunRequest
from leader.errors import BadInput, Busy, Conflict, LeaderError, NotFound
from leader.ports.store import Store, WorkQueue
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence.stored_jobs import read_jobs
from leader.runtime.persistence.tables import Table

CATCH_UP = ("latest", "all", "none")
# With `catch-up: none`, a slot still runs if it is no more than this late.
GRACE_SECONDS = 60.0
MAX_BACKFILL = 1000
# A cursor that is further ahead than this was moved by a wrong clock.
MAX_CLOCK_SKEW = 60.0
MAX_GAPS = 8
SHOWN_OF_REQUEST = ("repo", "branch", "path", "env", "params", "unit")
# This keeps one schedule that is catching up from delaying the others.
MAX_SLOTS_PER_PASS = 20


class ScheduleSpec(Struct, frozen=True, kw_only=True, rename={"request": "order"}):
    """Holds what a user says about a schedule."""

    name: str
    cron: str
    timezone: str
    catch_up: str
    request: RunRequest


class Schedule(ScheduleSpec, frozen=True, kw_only=True, rename={"submitter": "sender"}):
    """Holds a schedule as it is stored."""

    submitter: Submitter
    paused: bool = False
    created: float = 0.0
    cursor: float = 0.0
    """Gives the time up to which slots have been dealt with."""
    last_job: str | None = None
    gaps: tuple[tuple[float, float], ...] = ()
    """Holds the latest periods before the cursor whose slots were skipped, and so have no job."""

    def position(self, now: float) -> float:
        """Return the time after which slots are still to come.

        This is the cursor, unless a clock that was ahead has moved the cursor past the present.
        """
        gap = next((gap for gap in self.gaps if gap[0] <= now < gap[1]), None)
        return gap[0] if gap and self.cursor > now + MAX_CLOCK_SKEW else self.cursor


def schedule_json(schedule: Schedule, last_state: str | None = None) -> Json:
    position = schedule.position(time.time())
    upcoming = None if schedule.paused else _next_slot(schedule.cron, schedule.timezone, position)
    return {
        "name": schedule.name,
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "catch_up": schedule.catch_up,
        "paused": schedule.paused,
        "owner": schedule.submitter.owner,
        **{name: getattr(schedule.request, name) for name in SHOWN_OF_REQUEST},
        "next_slot": timestamp(upcoming),
        "last_job": schedule.last_job,
        "last_state": last_state,
        "created": timestamp(schedule.created),
    }


def due_slots(schedule: Schedule, now: float) -> list[float]:
    cron = Cron(schedule.cron, schedule.timezone)
    if schedule.catch_up == "all":
        missed = itertools.takewhile(lambda slot: slot <= now, cron.after(schedule.cursor))
        return list(itertools.islice(missed, MAX_SLOTS_PER_PASS))
    latest = cron.before(int(now) + 1)
    if latest is None or latest <= schedule.cursor:
        return []
    return [latest] if schedule.catch_up == "latest" or now - latest <= GRACE_SECONDS else []


class Schedules:
    def __init__(self, store: Store, submissions: Submissions, max_queue: int) -> None:
        self._store = store
        self._table = Table(store.key_values, "schedules", Schedule)
        self._submissions = submissions
        self._max_queue = max_queue
        self._warned_of: set[str] = set()

    def listed(self) -> list[Schedule]:
        return [row.record for row in self._table.rows().values()]

    def shown(self, schedules: list[Schedule]) -> list[Json]:
        states = self._states([each.last_job for each in schedules if each.last_job])
        return [schedule_json(each, states.get(each.last_job or "")) for each in schedules]

    def find(self, name: str) -> Schedule:
        if not (row := self._table.get(checked_label(name))):
            raise _unknown(name)
        return row.record

    def add(
        self,
        spec: ScheduleSpec,
        submitter: Submitter,
        *,
        replace: bool,
        check_replaced: Callable[[Schedule], None] = lambda _: None,
        validate_plan: PlanValidator = lambda _: None,
    ) -> Schedule:
        """Store a schedule. One that is replaced keeps its owner, and stays paused if it was."""
        wanted = Schedule(**structs.asdict(spec), submitter=submitter)
        checked_label(wanted.name)
        check_request(wanted.request)
        cron, zone = split_zone(wanted.cron, wanted.timezone)
        wanted = structs.replace(wanted, cron=cron, timezone=zone)
        if wanted.catch_up not in CATCH_UP:
            raise BadInput(f"catch-up is one of {', '.join(CATCH_UP)}")
        if _next_slot(wanted.cron, wanted.timezone, now := time.time()) is None:
            raise BadInput(f"{wanted.cron!r} never comes").about("cron")

        def change(old: Schedule | None) -> Schedule:
            if not old:
                return structs.replace(wanted, created=now, cursor=now)
            if not replace:
                raise Conflict(
                    f"the schedule {old.name} exists already: to change it, add --replace"
                ).about("name", "a schedule has this name already")
            check_replaced(old)
            same_slots = (old.cron, old.timezone) == (wanted.cron, wanted.timezone)
            return structs.replace(
                old,
                cron=wanted.cron,
                timezone=wanted.timezone,
                catch_up=wanted.catch_up,
                request=wanted.request,
                cursor=old.cursor if same_slots else max(old.cursor, now),
            )

        # This refuses before anything is fetched.
        stored = self._table.get(wanted.name)
        change(stored.record if stored else None)
        validate_plan(
            self._submissions.try_loading(
                wanted.request, wanted.submitter, schedule_zone=wanted.timezone
            )
        )
        return self._table.update(wanted.name, change) or wanted

    def set_paused(self, name: str, paused: bool) -> Schedule:
        """Pause or resume a schedule. The slots of a pause are not caught up."""

        def change(old: Schedule | None) -> Schedule | None:
            if not old or old.paused == paused:
                return None
            now = time.time()
            cursor = now if old.cursor > now + MAX_CLOCK_SKEW else max(old.cursor, now)
            return structs.replace(old, paused=paused, cursor=cursor, gaps=())

        if not (stored := self._table.update(checked_label(name), change)):
            raise _unknown(name)
        return stored

    def remove(self, name: str) -> Schedule:
        while row := self._table.get(checked_label(name)):
            if self._table.delete(name, row.version):
                return row.record
        raise _unknown(name)

    def backfill(self, schedule: Schedule, first: str, last: str) -> list[Json]:
        cron = Cron(schedule.cron, schedule.timezone)
        start, end = cron.read_time(first, as_end=False), cron.read_time(last, as_end=True)
        if start > end:
            raise BadInput(f"{first} is after {last}")
        within = itertools.takewhile(
            lambda slot: slot <= min(end, time.time()), cron.after(start - 0.001)
        )
        if len(slots := list(itertools.islice(within, MAX_BACKFILL + 1))) > MAX_BACKFILL:
            raise BadInput(
                f"that is more than the limit of {MAX_BACKFILL} slots: take a shorter range"
            )
        self._check_room(len(slots))
        submitted = [(slot, *self._submit(schedule, slot)) for slot in slots]
        states = self._states([job_id for _, job_id, new in submitted if not new])
        return [
            {
                "id": job_id,
                "slot": timestamp(slot),
                "new": new,
                "state": states.get(job_id, State.QUEUED),
            }
            for slot, job_id, new in submitted
        ]

    def fire(self, now: float, on_submitted: Callable[[Schedule, str], None]) -> None:
        """Submit the jobs that are due. An error in one schedule is raised after the others are done."""
        problems = []
        for schedule in (each for each in self.listed() if not each.paused):
            try:
                self._warn_of_clock(schedule, now)
                upcoming = _next_slot(schedule.cron, schedule.timezone, schedule.position(now))
                if upcoming is not None and upcoming <= now:
                    self._fire(schedule, now, on_submitted)
            except Exception as error:
                problems.append(f"{schedule.name}: {error}")
        if problems:
            raise LeaderError("; ".join(problems[:5]))

    def _warn_of_clock(self, schedule: Schedule, now: float) -> None:
        if schedule.cursor <= now + MAX_CLOCK_SKEW:
            self._warned_of.discard(schedule.name)
        elif schedule.name not in self._warned_of:
            self._warned_of.add(schedule.name)
            log.warn(
                f"the schedule {schedule.name} has reached {timestamp(schedule.cursor)}, so a clock is "
                "or was wrong. Until then, only the slots that it passed over get a job. To have it "
                "go on from now in any case, pause it and resume it"
            )

    def _fire(
        self, schedule: Schedule, now: float, on_submitted: Callable[[Schedule, str], None]
    ) -> None:
        start, job_id = schedule.position(now), schedule.last_job
        slots = due_slots(structs.replace(schedule, cursor=start), now)
        slots = slots[: self._check_room(min(len(slots), 1))]
        for slot in slots:
            job_id, new = self._submit(schedule, slot)
            if new:
                on_submitted(schedule, job_id)
        reached = slots[-1] if slots else now
        passed_over = not slots or slots[0] != _next_slot(schedule.cron, schedule.timezone, start)

        def advance(stored: Schedule | None) -> Schedule | None:
            if not stored or stored.position(now) >= reached:
                return None
            if stored.cursor > reached:
                gaps = [(reached if begin == start else begin, end) for begin, end in stored.gaps]
                return structs.replace(stored, gaps=tuple(gaps), last_job=job_id)
            gaps = [*stored.gaps, (start, reached)] if passed_over else list(stored.gaps)
            return structs.replace(
                stored, cursor=reached, last_job=job_id, gaps=tuple(gaps[-MAX_GAPS:])
            )

        self._table.update(schedule.name, advance)

    def _submit(self, schedule: Schedule, slot: float) -> tuple[str, bool]:
        previous = Cron(schedule.cron, schedule.timezone).before(slot)
        return self._submissions.submit_slot(
            schedule.request,
            schedule.submitter,
            ScheduleTick(schedule.name, slot, previous, schedule.timezone),
        )

    def _states(self, ids: list[str]) -> dict[str, str]:
        return {job.id: job.state for job, _ in read_jobs(self._store, ids)}

    def _check_room(self, jobs: int) -> int:
        """Return how many more jobs the queue can take, or raise `Busy` if that is fewer than `jobs`."""
        if (room := max(self._max_queue - len(self._store.ids_in(WorkQueue.QUEUED)), 0)) < jobs:
            raise Busy(f"the queue has no room for {jobs} more: max-queue is {self._max_queue}")
        return room


@functools.lru_cache(4096)
def _next_slot(expression: str, zone: str, moment: float) -> float | None:
    return next(Cron(expression, zone).after(moment), None)


def _unknown(name: str) -> NotFound:
    return NotFound(f"there is no schedule {name}: see `leader schedule list`")
