"""Stores a job for a server to load and start. Until it is loaded, its plan has no actions."""

import hashlib
import json
import os
import re
import time
from pathlib import PurePosixPath

from msgspec import Struct, structs

from leader.app.access.policy import local_path
from leader.app.access.rights import Ownership
from leader.app.jobs import create
from leader.app.jobs.identity import JobIdentity, check_name
from leader.app.jobs.queue_room import QueueRoom
from leader.app.jobs.session import ResumeOptions
from leader.config.paths import scratch_folder
from leader.config.settings import Settings
from leader.core.model import job_updates
from leader.core.model.formatting import valid_text
from leader.core.model.plan import Plan, Source
from leader.core.model.state import ActionFilter, ExecutionTarget, Job, State, Submission, Trigger
from leader.definition.load import load
from leader.definition.parsing.readers import MAX_NAME
from leader.definition.request import RunRequest
from leader.errors import BadInput, Busy, Conflict, NotOwner, Unavailable
from leader.ports.store import JobExists, Store, WorkQueue
from leader.runtime.persistence import journal, ownership
from leader.runtime.persistence.owned_job import OwnedJob
from leader.runtime.persistence.tables import Table

SLOT_ID = re.compile(r".*-[0-9]{8}T[0-9]{6}Z")
RUN_ID = re.compile(SLOT_ID.pattern + "(-[0-9a-f]+)?")
# Another request with the same key may take this long to store its job.
SAME_KEY_SECONDS = 10.0
# A leader lets go of a job that has ended within this time.
REOPEN_SECONDS = 15.0
KEY_GRACE_SECONDS = 3600.0


class Submitter(Struct, frozen=True):
    owner: str
    any_unit: bool = False
    """Is true if the job may use the units of other owners."""
    team: str | None = None

    @property
    def ownership(self) -> Ownership:
        return Ownership(self.owner, self.team)

    def given_to(self, team: str | None, name: str) -> "Submitter":
        """Return who owns a replaced schedule or pipeline. Its history keeps it in its first team."""
        if self.team not in (None, team):
            raise Conflict(
                f"{name} belongs to the team {self.team}, and can't move: add it under another name"
            ).about("team")
        return structs.replace(self, team=team)


class Origin(Struct, frozen=True, kw_only=True):
    """Says which schedule or pipeline a job is from, and which slot it stands for."""

    slot: float
    previous: float | None = None
    timezone: str = "UTC"
    schedule: str | None = None
    pipeline: str | None = None
    trigger: Trigger | None = None
    backfill: bool = False
    reopened: float | None = None
    """Is set if a backfill redoes a slot whose job `gc` has removed."""
    priority: int = 0
    """Holds the pipeline's priority, which orders the job until it is loaded."""
    changed_by: str = ""
    """Names who has last replaced the schedule."""


class IdempotencyRecord(Struct, frozen=True):
    """Remembers which job a submission's key has made."""

    job: str
    slug: str
    created: float


def check_request(request: RunRequest) -> None:
    """Raise `BadInput` for a request that can't be stored, without fetching anything."""
    local_path(request.repo)
    texts = {"branch": request.branch, "path": request.path, "env": request.env}
    for flag, text in texts.items():
        if text is not None and not (text and text.isprintable()):
            raise BadInput(f"--{flag} must be one line of text")
    for name, value in request.params.items():
        if "\0" in (text := name + value) or valid_text(text) != text:
            raise BadInput(f"-p {name[:80]!r} holds a NUL or invalid Unicode")
    request.presets()
    check_name(request.name)


class Submissions:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self.room = QueueRoom(settings, store)
        self._installation = store.installation()
        self._keys = Table(store.key_values, "keys", IdempotencyRecord)

    def submit(
        self,
        request: RunRequest,
        submitter: Submitter,
        *,
        job_id: str | None,
        key: str | None,
        has_room: bool,
        origin: Origin | None = None,
    ) -> tuple[Job, bool]:
        """Store a job, and return it and whether it is new. The same key gives the same job."""
        check_request(request)
        # With such an id, one team could take the place of another's next job.
        reserved = RUN_ID if self._settings.teams and not origin else SLOT_ID
        if job_id and reserved.fullmatch(job_id):
            raise BadInput(f"ids like {job_id} are for the slots of schedules: choose another")
        scope = [submitter.owner, key, origin.pipeline] if origin else [submitter.owner, key]
        # Whoever has left a team must not get its job back by repeating a key.
        if submitter.team:
            scope.append(f"team {submitter.team}")
        hashed = hashlib.sha256(json.dumps(scope).encode()).hexdigest()[:40]
        deadline = time.monotonic() + SAME_KEY_SECONDS
        while time.monotonic() < deadline:
            row = None if key is None else self._keys.get(hashed)
            if row and (known := self.find(row.record.job)) and known.slug == row.record.slug:
                return known, False
            if not has_room:
                raise Busy(f"the queue is full: max-queue is {self._settings.max_queue}")
            job, plan = self._draft(request, submitter, job_id, origin)
            if row and not known:
                # An earlier request with this key broke off, or is still storing its job.
                job = structs.replace(job, id=row.record.job, slug=row.record.slug)
            elif key is not None:
                record = IdempotencyRecord(job.id, job.slug, job.created)
                if not self._keys.put(hashed, record, row.version if row else None):
                    continue
            if self._store_new(job, plan):
                return job, True
            if job_id and (other := self.find(job_id)) and other.slug != job.slug:
                raise create.id_in_use(job_id)
            time.sleep(0.02)
        raise Unavailable("another request is still storing this job: ask again")

    def submit_once(
        self, job_id: str, request: RunRequest, submitter: Submitter, origin: Origin
    ) -> tuple[Job, bool]:
        """Store a job under an id that its trigger decides, and return it and whether it is new."""
        job, plan = self._draft(request, submitter, job_id, origin)
        if self._store_new(job, plan):
            return job, True
        if not (known := self.find(job_id)):
            raise Unavailable(f"{job_id} is still being stored by another request")
        return known, False

    def reopen(self, job_id: str, rerun: str | None, team: str | None) -> Job | None:
        """Put a team's ended job back in the queue and return it, if it is one that `rerun` means."""
        me = ownership.this_process(self._settings.session_timeout)
        deadline = time.monotonic() + REOPEN_SECONDS
        while time.monotonic() < deadline:
            header = self._store.header(job_id)
            if (job := journal.decode_job(header)).team != team or not _may_reopen(job, rerun):
                return None
            if lease := ownership.try_to_take_over(self._store, job_id, me, header.owner):
                try:
                    return _reopen(OwnedJob.load(self._store, lease, me, job_id), rerun)
                finally:
                    lease.release()
            time.sleep(0.05)
        raise Unavailable(f"another leader still owns {job_id}: ask again")

    def try_loading(
        self,
        request: RunRequest,
        submitter: Submitter,
        *,
        schedule_zone: str | None = None,
        to_run: bool = True,
    ) -> Plan:
        """Load a job and store nothing. Unless it is `to_run`, values may be missing or left over."""
        settings = self._settings.for_team(submitter.team)
        context = create.load_context_for(settings, request, JobIdentity(user=submitter.owner))
        if schedule_zone:
            # A slot's job has a previous slot, and its expressions may count on that.
            context = structs.replace(context, previous_slot=context.slot, timezone=schedule_zone)
        if not to_run:
            context = structs.replace(context, to_run=False, params={}, kept_params=request.params)
        with scratch_folder() as scratch:
            return load(request, scratch, context, settings.restrictions)[0]

    def find(self, job_id: str) -> Job | None:
        return next(map(journal.decode_job, self._store.headers([job_id])), None)

    def _draft(
        self,
        request: RunRequest,
        submitter: Submitter,
        job_id: str | None,
        origin: Origin | None,
    ) -> tuple[Job, Plan]:
        """Return the record of a submitted job, and a plan that holds only the request."""
        settings = self._settings
        source = Source(
            repo=request.repo,
            ref=request.branch,
            commit=request.commit,
            path=request.path,
            env=request.env,
            snapshot=False,
            digest="",
        )
        folder_name = PurePosixPath(request.repo, request.path).name.removesuffix(".git")
        plan = Plan(
            name=folder_name[:MAX_NAME] or "job",
            source=source,
            specs=(),
            params=request.params,
            presets=tuple(preset.as_yaml() for preset in request.presets()),
        )
        target = ExecutionTarget(
            host=os.uname().nodename,
            home=str(settings.home),
            storage=settings.storage,
            cluster_id=None,
            settings={"cluster": settings.cluster},
        )
        identity = JobIdentity(
            user=submitter.owner, team=submitter.team, job_id=job_id, name=request.name
        )
        origin = origin or Origin(slot=time.time())
        submission = Submission(
            named=request.name is not None,
            any_unit=submitter.any_unit,
            schedule=origin.schedule,
            pipeline=origin.pipeline,
            trigger=origin.trigger,
            backfill=origin.backfill,
            reopened=origin.reopened,
        )
        job = structs.replace(
            create.new_job(settings, self._installation, target, plan, identity, origin.slot),
            waits_for_cleanup=request.wait_for_cleanup,
            filter=request.filter,
            barrier=False,
            message=job_updates.UNLOADED,
            previous_slot=origin.previous,
            timezone=origin.timezone,
            submission=submission,
            priority=origin.priority,
        )
        job_updates.set_priority(job, request.priority)
        job_updates.note_changed_by(job, origin.changed_by)
        return job, plan

    def _store_new(self, job: Job, plan: Plan) -> bool:
        try:
            owned = create.store_record(self._settings, self._store, job, plan, WorkQueue.QUEUED)
        except (JobExists, NotOwner):
            return False
        owned.lease.release()
        return True


def is_meant_by(rerun: str | None, state: State) -> bool:
    """Tell whether `--rerun` redoes a slot whose job is in this state."""
    return state.ended and (rerun == "all" or (rerun == "failed" and state is not State.COMPLETE))


def _may_reopen(job: Job, rerun: str | None) -> bool:
    return job.submission is not None and is_meant_by(rerun, job.state)


def _reopen(owned: OwnedJob, rerun: str | None) -> Job | None:
    if not rerun or not _may_reopen(owned.state.job, rerun):
        return None
    owned.lease.move_to(WorkQueue.QUEUED)
    owned.save(job_updates.reopen(owned.state, rerun, time.time()))
    return owned.state.job


def submit_again(owned: OwnedJob, options: ResumeOptions) -> None:
    """Resume a job that ended before it was loaded, by putting it back in the queue."""
    plan, changes = owned.state.plan, options.changes
    job = owned.state.job
    if changes.start_from or changes.only or changes.skip:
        flag = "--from" if changes.start_from else "--only" if changes.only else "--skip"
        raise Conflict(f"{flag}: nothing of {job.id} has run")
    until, no_cache = changes.until or job.filter.until, changes.no_cache or job.filter.no_cache
    job_updates.set_filter(job, ActionFilter(until=until, no_cache=no_cache))
    source = structs.replace(
        plan.source, repo=options.repo or plan.source.repo, ref=changes.branch or plan.source.ref
    )
    if changes.branch or changes.reload:
        source = structs.replace(source, commit=changes.commit)
    plan = structs.replace(plan, source=source, params={**plan.params, **changes.params})
    if changes.reopens_complete_job or options.repo:
        job_updates.note_changed_by(job, changes.user)
    owned.lease.move_to(WorkQueue.QUEUED)
    if options.wait_for_cleanup:
        job_updates.wait_for_cleanup(job)
    owned.save(job_updates.submit_again(owned.state, plan, time.time()))
