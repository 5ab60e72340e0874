"""Defines a pipeline as it is stored."""

from msgspec import Struct, structs

from leader.app.jobs.submit import Submitter
from leader.app.schedules.cursor import Cursor
from leader.core.model.plan import Notification, Parameter, Plan, Triggers
from leader.definition.request import RunRequest


class Push(Struct, frozen=True, kw_only=True):
    """Describes a push whose job may not be stored yet."""

    commit: str
    before: str
    time: float


class LoadError(Struct, frozen=True, kw_only=True):
    """Says why the branch's head doesn't load."""

    commit: str
    message: str
    since: float
    """Says when the first of the commits that have failed in a row was seen."""


class FetchError(Struct, frozen=True, kw_only=True):
    """Says why the branch can't be read."""

    message: str
    since: float


class Pipeline(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    request: RunRequest
    submitter: Submitter
    paused: bool = False
    created: float = 0.0
    resumed: float | None = None
    """Says when its last pause ended."""
    commit: str = ""
    """Names the last commit that has loaded. The next seven fields are from that commit."""
    triggers: Triggers = Triggers()
    notify: tuple[Notification, ...] = ()
    due: float | None = None
    expect_every: float | None = None
    priority: int = 0
    declared: tuple[Parameter, ...] = ()
    paths_digest: str = ""
    """Holds a digest of the files that `on.push` watches."""
    loaded: float = 0.0
    load_error: LoadError | None = None
    fetch_error: FetchError | None = None
    cursors: tuple[Cursor, ...] = ()
    """Holds one cursor for each entry of `on.schedule`."""
    pushes: tuple[Push, ...] = ()

    @property
    def owner(self) -> str:
        return self.submitter.owner

    @property
    def team(self) -> str | None:
        return self.submitter.team

    @property
    def head(self) -> str:
        """Name the last commit that was seen on the branch, whether it has loaded or not."""
        return self.load_error.commit if self.load_error else self.commit

    def with_plan(self, plan: Plan, commit: str, paths_digest: str, now: float) -> "Pipeline":
        """Return the pipeline with a commit in force. A new cron expression begins now."""
        unused, cursors = list(self.cursors), []
        for schedule in plan.triggers.schedules:
            cron, zone = schedule.cron, schedule.timezone
            if same := [each for each in unused if (each.cron, each.timezone) == (cron, zone)]:
                unused.remove(same[0])
                cursors.append(same[0])
            else:
                cursors.append(Cursor(cron=cron, timezone=zone, since=now, time=now))
        return structs.replace(
            self,
            commit=commit,
            triggers=plan.triggers,
            notify=plan.notify,
            due=plan.due,
            expect_every=plan.expect_every,
            priority=plan.priority,
            declared=plan.declared,
            paths_digest=paths_digest,
            loaded=now,
            load_error=None,
            fetch_error=None,
            cursors=tuple(cursors),
        )
