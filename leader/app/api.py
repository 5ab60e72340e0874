"""Defines all that a command can ask of Leader.

`leader.app.direct` implements it on the store, and `leader.client` through a server. A command
gets one of the two from `leader.cli.api`, and doesn't know which.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from leader.app.jobs.session import ResumeOptions
from leader.app.pipelines.pipelines import PipelineSpec
from leader.app.queries.artifacts import ArtifactRef
from leader.app.queries.job_filter import Filter
from leader.app.queries.jobs import OnPoll
from leader.app.schedules.schedules import ScheduleSpec
from leader.app.shell.request import Shell, ShellRequest
from leader.app.units import UnitSpec
from leader.app.views.started import Started
from leader.core.model.job_state import JobState
from leader.core.model.state import ApprovalDecision, Attempt, Intervention, Job
from leader.definition.request import RunRequest
from leader.ports.checks import CheckResult
from leader.ports.store import Owner
from leader.runtime.events import Json
from leader.runtime.persistence.pending_signals import PendingSignals
from leader.runtime.watch.follower import Item

if TYPE_CHECKING:
    from leader.app.access.audit import AuditFilter
    from leader.app.inspection.given import GivenJson


class JobsApi(Protocol):
    """Starts, reads and steers jobs. A `prefix` is any unique beginning of a job's id."""

    def run(self, request: RunRequest, *, job_id: str | None, key: str | None) -> Started:
        """Create a job. If this process leads it, return only when it has ended."""

    def dry_run(self, request: RunRequest, *, job_id: str | None, key: str | None) -> Json:
        """Return the `requests` that a run would send to the cluster, and its `warnings`."""

    def resume(self, prefix: str, options: ResumeOptions) -> Started:
        """Resume a job. If this process leads it, return only when it has ended."""

    def dry_resume(self, prefix: str, options: ResumeOptions) -> Json:
        """Return what a resume would keep and rerun, as a `summary` and as a `revision`."""

    def intervene(self, prefix: str, name: str, intervention: Intervention) -> Started:
        """Retry, stop or mark one action. A job that has ended is resumed, as `resume` does it."""

    def dry_intervene(self, prefix: str, name: str, intervention: Intervention) -> Json:
        """Return what an intervention would do, as `dry_resume` does."""

    def cancel(self, job: Job, *, force: bool, assume_lost: bool) -> Iterator[Job]:
        """Request a job's cancel. The iterator gives its record at intervals until it has ended."""

    def decide(
        self, state: JobState, name: str, *, approved: bool, user: str, comment: str
    ) -> ApprovalDecision:
        """Approve or reject an action. A server records the caller's name in place of `user`."""

    def header(self, prefix: str) -> tuple[Job, Owner | None]:
        """Return a job's record and its live leader, without reading its journal."""

    def load(self, prefix: str) -> tuple[JobState, Owner | None]:
        """Return a job's whole state and its live leader."""

    def pending_signals(self, job: Job) -> PendingSignals:
        """Return the cancel and the approvals that the job's leader has not read yet."""

    def listed(self, wanted: Filter) -> Iterator[Json]:
        """Yield the jobs that match, newest first."""

    def given(self, job: Job, attempt: Attempt) -> "GivenJson | None":
        """Return what an attempt was given, or None if the server is too old to say."""

    def matching(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        """Return the id and the state of some jobs whose ids begin with `prefix`."""

    def events(self, job_id: str, *, output: bool, after: int, on_poll: OnPoll) -> Iterator[Item]:
        """Yield a job's events after the one numbered `after`, until the job has ended."""

    def logs(
        self, state: JobState, action: str | None, attempt: int | None, on_poll: OnPoll | None
    ) -> Iterator[Item]:
        """Yield the output that is stored or, with `on_poll`, follow it to its end."""

    def tail(self, job: Job, attempt: Attempt) -> bytes:
        """Return the last bytes of an attempt's output."""

    def archive(self, job: Job, artifact: ArtifactRef, start: int) -> Iterator[bytes]:
        """Yield the bytes of an attempt's archive of artifacts, from the offset `start`."""


class SchedulesApi(Protocol):
    def add(self, spec: ScheduleSpec, *, replace: bool) -> Json: ...
    def listed(self) -> list[Json]: ...
    def set_paused(self, name: str, paused: bool) -> Json: ...
    def remove(self, name: str) -> Json: ...
    def backfill(self, name: str, first: str, last: str, rerun: str | None) -> list[Json]:
        """Backfill a schedule, or a pipeline."""


class PipelinesApi(Protocol):
    def add(self, spec: PipelineSpec, *, replace: bool) -> Json: ...
    def listed(self) -> list[Json]: ...
    def get(self, name: str) -> Json: ...
    def set_paused(self, name: str, paused: bool) -> Json: ...
    def remove(self, name: str) -> Json: ...
    def backfill(self, name: str, first: str, last: str, rerun: str | None) -> list[Json]: ...
    def run(self, name: str, asked: RunRequest, *, key: str | None) -> Json:
        """Queue a job with the `params` and the `priority` asked for, and return it."""


class UnitsApi(Protocol):
    def start(self, spec: UnitSpec) -> Json: ...
    def get(self, name: str) -> Json: ...
    def stop(self, name: str) -> Json: ...
    def listed(self, *, ended_too: bool) -> list[Json]: ...


class AdminApi(Protocol):
    def create_token(
        self, name: str, role: str, teams: Sequence[str], expires: str | None
    ) -> Json: ...
    def revoke_token(self, name: str) -> Json: ...
    def tokens(self) -> list[Json]: ...
    def sessions(self) -> list[Json]: ...
    def end_sessions(self, which: str) -> list[Json]: ...
    def audit(self, limit: int, wanted: "AuditFilter") -> list[Json]: ...
    def channels(self) -> list[Json]: ...
    def test_channel(self, name: str) -> Json: ...
    def collect_garbage(self, *, dry_run: bool, forget: list[str]) -> Json: ...
    def doctor(self, wait: float, on_wait: Callable[[str], None]) -> Iterator[CheckResult]: ...


class LeaderApi(Protocol):
    """Builds each part on first use, so that a command imports only the part that it needs."""

    @property
    def jobs(self) -> JobsApi: ...
    def shell(self, prefix: str, request: ShellRequest) -> Shell:
        """Return a shell in a container like an attempt's. Nothing starts until it is run."""

    @property
    def pipelines(self) -> PipelinesApi: ...
    @property
    def schedules(self) -> SchedulesApi: ...
    @property
    def units(self) -> UnitsApi: ...
    @property
    def admin(self) -> AdminApi: ...
