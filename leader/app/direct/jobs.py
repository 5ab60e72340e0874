"""Implements `JobsApi` on the store. The use cases are imported late, since reading needs none."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from leader.app.jobs.identity import JobIdentity
from leader.app.queries.jobs import JobQueries, until_ended
from leader.app.views.started import Started
from leader.config.paths import user_name
from leader.config.settings import Settings
from leader.config.teams import named_team
from leader.core.model.job_state import JobState
from leader.core.model.state import ApprovalDecision, Attempt, Intervention, Job
from leader.definition.request import RunRequest
from leader.errors import BadInput, Fault, LeaderError, Warn
from leader.ports.store import Store
from leader.runtime.events import Json
from leader.runtime.persistence import journal, signals

if TYPE_CHECKING:
    from leader.app.inspection.given import GivenJson
    from leader.app.jobs.runner import JobRunner
    from leader.app.jobs.session import ResumeOptions

STILL_REQUESTED = (
    "the cancel stays requested, and the job's next leader carries it out. "
    "If its cluster is gone for good, cancel with --assume-lost; to do without `finally`, with --force"
)


class DirectJobsApi(JobQueries):
    def __init__(
        self,
        settings: Settings,
        open_store: Callable[[], Store],
        warn: Warn,
        new_runner: Callable[[], "JobRunner"],
    ) -> None:
        super().__init__(settings, open_store, warn)
        self._new_runner = new_runner

    def run(self, request: RunRequest, *, job_id: str | None, key: str | None) -> Started:
        from leader.app.jobs import run

        _refuse_key(key)
        identity = _identity(request, job_id)
        settings = self._settings.for_team(identity.team)
        try:
            return run.run(settings, self._open_store, self._new_runner(), request, identity)
        except Fault as fault:
            return self._ended_by(fault)

    def dry_run(self, request: RunRequest, *, job_id: str | None, key: str | None) -> Json:
        from leader.app.jobs import create

        _refuse_key(key)
        identity = _identity(request, job_id)
        settings = self._settings.for_team(identity.team)
        return create.dry_run(settings, request, identity)

    def resume(self, prefix: str, options: "ResumeOptions") -> Started:
        from leader.app.jobs import resume

        return self._resuming(
            prefix, lambda job_id: resume.resume(self._store, self._new_runner(), job_id, options)
        )

    def intervene(self, prefix: str, name: str, intervention: Intervention) -> Started:
        from leader.app.jobs.intervene import intervene
        from leader.app.jobs.session import ResumeOptions

        def start(job_id: str) -> Started:
            runner = self._new_runner()
            return intervene(self._store, runner, job_id, name, intervention, ResumeOptions())

        return self._resuming(prefix, start)

    def dry_intervene(self, prefix: str, name: str, intervention: Intervention) -> Json:
        from leader.app.jobs import intervene

        return intervene.preview(self.load(prefix)[0], name, intervention)

    def dry_resume(self, prefix: str, options: "ResumeOptions") -> Json:
        from leader.app.jobs import resume

        return resume.dry_run(self._settings, self.load(prefix)[0], options)

    def cancel(self, job: Job, *, force: bool, assume_lost: bool) -> Iterator[Job]:
        if job.state.ended:
            return iter(())
        signals.request_cancel(self._store, job, force=force)
        return self._until_canceled(job, assume_lost=assume_lost)

    def _until_canceled(self, job: Job, *, assume_lost: bool) -> Iterator[Job]:
        from leader.app.jobs import cancel

        runner = self._new_runner()
        try:
            for current, owner in until_ended(self.header, job):
                yield current
                if not owner or not current.loaded:
                    cancel.carry_out(self._store, runner, job, assume_lost=assume_lost)
        except LeaderError as error:
            error.args = (f"{error}\n{STILL_REQUESTED}",)
            raise

    def decide(
        self, state: JobState, name: str, *, approved: bool, user: str, comment: str
    ) -> ApprovalDecision:
        from leader.app.access.approvers import without_server
        from leader.app.jobs import approve

        return approve.decide(
            self._store, state, name, without_server(user), approved=approved, comment=comment
        )

    def given(self, job: Job, attempt: Attempt) -> "GivenJson | None":
        from leader.app.inspection.given import given_to_attempt

        return given_to_attempt(self._store, job.id, attempt)

    def _resuming(self, prefix: str, start: Callable[[str], Started]) -> Started:
        job_id = journal.resolve_id(self._store, prefix)
        before, _ = self.header(job_id)
        try:
            return start(job_id)
        except Fault as fault:
            if before.state.ended and self.header(job_id)[0].generation == before.generation:
                raise LeaderError(
                    f"{job_id} was not resumed, and is still {before.state}"
                ) from None
            return self._ended_by(fault)

    def _ended_by(self, fault: Fault) -> Started:
        state, _ = self.load(fault.job_id)
        if not state.job.state.ended:
            raise fault
        return Started(fault.job_id, state=state)


def _identity(request: RunRequest, job_id: str | None) -> JobIdentity:
    team = named_team(request.team)
    return JobIdentity(user=user_name(), team=team, job_id=job_id, name=request.name)


def _refuse_key(key: str | None) -> None:
    if key is not None:
        raise BadInput(
            "--key needs a server. Without one, --new-job-id keeps a job from starting twice"
        )
