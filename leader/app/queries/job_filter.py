"""Decides which jobs a list shows."""

from msgspec import Struct

from leader.app.queries.period import Period
from leader.config.teams import NO_TEAM
from leader.core.model.state import Job, State
from leader.ports.job_index import JobSummary


class Filter(Struct, frozen=True, kw_only=True):
    state: State | None = None
    name: str | None = None
    user: str | None = None
    team: str | None = None
    """Is `none` to match the jobs of no team."""
    schedule: str | None = None
    pipeline: str | None = None
    """Matches a job's pipeline, its schedule or its name."""
    search: str | None = None
    waiting: bool = False
    """Is true to match only the jobs that wait for an approval."""
    waiting_for: str | None = None
    """Is `me` or `anyone`. `approvers.waits_for` applies it, since that depends on who asks."""
    period: Period = Period()

    @property
    def only_unended(self) -> bool:
        return self.waiting or bool(self.state and not self.state.ended)

    def may_match(self, summary: JobSummary) -> bool:
        """Tell whether a job may be wanted. What its summary leaves out is taken to fit."""
        if summary.user is None:
            return True
        if self.user not in (None, summary.user) or self.schedule not in (None, summary.schedule):
            return False
        if summary.name is None:
            return True
        text = (self.search or "").strip().casefold()
        return (
            self.name in (None, summary.name)
            and (self.pipeline is None or self.pipeline in (summary.name, summary.schedule))
            and (text in summary.id.casefold() or text in summary.name.casefold())
        )

    def matches(self, job: Job) -> bool:
        """Tell whether a job is wanted, as users see it with the answers that are not read yet."""
        schedule = job.submission.schedule if job.submission else None
        waits = bool(job.open_questions) and not job.state.ended and not job.canceling
        summary = JobSummary(job.created, job.id, job.name, job.user, job.pipeline or schedule)
        return (
            self.state in (None, job.state)
            and self.schedule in (None, schedule)
            and self.team in (None, job.team or NO_TEAM)
            and (waits or not self.waiting)
            and self.may_match(summary)
        )
