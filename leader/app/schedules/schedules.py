"""Keeps the schedules, and submits a job for each slot, which is a time that the cron expression names."""

import time
from collections.abc import Callable

from msgspec import Struct, structs

from leader.app import log
from leader.app.jobs.session import PlanValidator
from leader.app.jobs.submit import Origin, Submissions, Submitter, check_request
from leader.app.schedules import backfill, names
from leader.app.schedules.cursor import Cursor, next_slot, slot_name
from leader.core.model.state import Job
from leader.definition.parsing.cron import Cron, split_zone
from leader.definition.parsing.readers import checked_label
from leader.definition.request import RunRequest
from leader.definition.schema.triggers import CATCH_UP
from leader.errors import BadInput, Conflict, LeaderError, NotFound
from leader.ports.store import Store
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence.stored_jobs import read_jobs
from leader.runtime.persistence.tables import Table

SHOWN_OF_REQUEST = ("repo", "branch", "path", "env", "params", "unit")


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
    replaced_by: str = ""
    """Names who has last replaced it, and so has chosen what its jobs run."""

    @property
    def progress(self) -> Cursor:
        return Cursor(
            cron=self.cron,
            timezone=self.timezone,
            since=self.created,
            time=self.cursor,
            gaps=self.gaps,
        )

    def at(self, progress: Cursor) -> "Schedule":
        return structs.replace(self, cursor=progress.time, gaps=progress.gaps)


def schedule_json(schedule: Schedule, last_state: str | None = None) -> Json:
    upcoming = None if schedule.paused else schedule.progress.upcoming(time.time())
    return {
        "name": schedule.name,
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "catch_up": schedule.catch_up,
        "paused": schedule.paused,
        "owner": schedule.submitter.owner,
        "team": schedule.submitter.team,
        **{name: getattr(schedule.request, name) for name in SHOWN_OF_REQUEST},
        "next_slot": timestamp(upcoming),
        "last_job": schedule.last_job,
        "last_state": last_state,
        "created": timestamp(schedule.created),
    }


class Schedules:
    def __init__(self, store: Store, submissions: Submissions) -> None:
        self._store = store
        self._table = Table(store.key_values, names.SCHEDULES, Schedule)
        self._submissions = submissions
        self._warned_of: set[str] = set()

    def listed(self) -> list[Schedule]:
        return [row.record for row in self._table.rows().values()]

    def shown(self, schedules: list[Schedule]) -> list[Json]:
        states = self._states([each.last_job for each in schedules if each.last_job])
        return [schedule_json(each, states.get(each.last_job or "")) for each in schedules]

    def get(self, name: str) -> Schedule | None:
        row = self._table.get(checked_label(name))
        return row.record if row else None

    def find(self, name: str) -> Schedule:
        if not (found := self.get(name)):
            raise self._unknown(name)
        return found

    def add(
        self,
        spec: ScheduleSpec,
        submitter: Submitter,
        *,
        user: str = "",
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
        if next_slot(wanted.cron, wanted.timezone, now := time.time()) is None:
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
                replaced_by=user,
                submitter=old.submitter.given_to(submitter.team, old.name),
                cursor=old.cursor if same_slots else max(old.cursor, now),
            )

        # This refuses before anything is fetched.
        names.refuse_if_taken(self._store, names.PIPELINES, wanted.name)
        stored = self._table.get(wanted.name)
        change(stored.record if stored else None)
        if not stored:
            names.refuse_if_another_teams(self._store, wanted.name, submitter.team)
        validate_plan(
            self._submissions.try_loading(
                wanted.request, wanted.submitter, schedule_zone=wanted.timezone
            )
        )
        added = self._table.update(wanted.name, change) or wanted
        names.confirm(self._store, names.PIPELINES, wanted.name, undo=self.remove)
        return added

    def set_paused(self, name: str, paused: bool) -> Schedule:
        """Pause or resume a schedule. The slots of a pause are not caught up."""

        def change(old: Schedule | None) -> Schedule | None:
            if not old or old.paused == paused:
                return None
            return structs.replace(old.at(old.progress.restarted(time.time())), paused=paused)

        if not (stored := self._table.update(checked_label(name), change)):
            raise self._unknown(name)
        return stored

    def remove(self, name: str) -> Schedule:
        while row := self._table.get(checked_label(name)):
            if self._table.delete(name, row.version):
                return row.record
        raise self._unknown(name)

    def backfill(
        self, schedule: Schedule, first: str, last: str, rerun: str | None = None
    ) -> list[Json]:
        cron = Cron(schedule.cron, schedule.timezone)
        slots = backfill.limited(cron.between(*backfill.period(cron, first, last)))
        team = schedule.submitter.team
        self._submissions.room.check(len(slots), team, is_backfill=True)
        found = []
        for slot in slots:
            job, new = self._submit(schedule, slot, is_backfill=True)
            reopened = None if new else self._submissions.reopen(job.id, rerun, team)
            state = (reopened or job).state
            found.append(backfill.slot_json(job.id, slot, state, new=new, rerun=bool(reopened)))
        return found

    def of_reopened(self, job: Job) -> Schedule | None:
        """Return the schedule, as it is by now, of a job that a backfill has reopened."""
        submission = job.submission
        if not (submission and submission.schedule and submission.reopened):
            return None
        row = self._table.get(submission.schedule)
        return row.record if row and row.record.submitter.team == job.team else None

    def fire(self, now: float, on_submitted: Callable[[Schedule, str], None]) -> None:
        """Submit the jobs that are due. An error in one schedule is raised after the others are done."""
        problems = []
        for schedule in (each for each in self.listed() if not each.paused):
            try:
                self._warn_of_clock(schedule, now)
                if schedule.progress.is_due(now):
                    self._fire(schedule, now, on_submitted)
            except Exception as error:
                problems.append(f"{schedule.name}: {error}")
        if problems:
            raise LeaderError("; ".join(problems[:5]))

    def _warn_of_clock(self, schedule: Schedule, now: float) -> None:
        if not schedule.progress.is_ahead(now):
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
        start, job_id = schedule.progress.position(now), schedule.last_job
        slots = schedule.progress.due_slots(schedule.catch_up, now)
        slots = slots[: self._submissions.room.check(min(len(slots), 1), schedule.submitter.team)]
        for slot in slots:
            job, new = self._submit(schedule, slot, is_backfill=False)
            job_id = job.id
            if new:
                on_submitted(schedule, job.id)

        def advance(stored: Schedule | None) -> Schedule | None:
            if (
                not stored
                or (moved := stored.progress.advanced(start, slots, now)) == stored.progress
            ):
                return None
            return structs.replace(stored.at(moved), last_job=job_id)

        self._table.update(schedule.name, advance)

    def _submit(self, schedule: Schedule, slot: float, *, is_backfill: bool) -> tuple[Job, bool]:
        origin = Origin(
            slot=slot,
            previous=Cron(schedule.cron, schedule.timezone).before(slot),
            timezone=schedule.timezone,
            schedule=schedule.name,
            backfill=is_backfill,
            changed_by=schedule.replaced_by,
        )
        job_id = f"{schedule.name}-{slot_name(slot)}"
        return self._submissions.submit_once(job_id, schedule.request, schedule.submitter, origin)

    def _states(self, ids: list[str]) -> dict[str, str]:
        return {job.id: job.state for job, _ in read_jobs(self._store, ids)}

    def _unknown(self, name: str) -> NotFound:
        if names.is_taken(self._store, names.PIPELINES, name):
            return NotFound(
                f"{name} is a pipeline, and not a schedule: see `leader pipeline --help`"
            )
        return unknown_schedule(name)


def unknown_schedule(name: str) -> NotFound:
    return NotFound(f"there is no schedule {name}: see `leader schedule list`")
