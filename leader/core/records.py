"""What is stored about a job as it runs. Times are seconds since the epoch.

Values equal to their default are not stored, so a default here is part of the stored format.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from leader.core.plan import Plan, Size, Source


class State(StrEnum):
    """Of a job or an action."""

    PENDING = "pending"
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"
    CANCELED = "canceled"
    SKIPPED = "skipped"

    @property
    def ended(self) -> bool:
        return self not in (State.PENDING, State.QUEUED, State.RUNNING)


class Phase(StrEnum):
    ASKED = "asked"
    SUBMITTED = "submitted"
    RUNNING = "running"
    ENDED = "ended"


class Reason(StrEnum):
    EXIT = "exit"
    OOM = "oom"
    TIMEOUT = "timeout"
    LOST = "lost"
    LAUNCH_FAILED = "launch-failed"
    CANCELED = "canceled"


class Outcome(Struct, frozen=True, omit_defaults=True):
    reason: Reason
    message: str = ""
    exit_code: int | None = None
    final: bool = False
    """Whether the action fails whatever budget it has left."""

    @property
    def success(self) -> bool:
        return self.reason is Reason.EXIT and self.exit_code == 0


class Attempt(Struct, kw_only=True, omit_defaults=True):
    action: str
    number: int
    container: str
    size: Size
    asked: float
    uid: str | None = None
    """Tells the attempt's container from any other of the same name."""
    node: str | None = None
    image: str | None = None
    waiting: str = ""
    nonce: str | None = None
    """The go: names the one executor that may start the command."""
    started: float | None = None
    verdict: Outcome | None = None
    """Why the container is being stopped."""
    outcome: Outcome | None = None
    ended: float | None = None
    log_length: int | None = None
    abandoned: bool = False
    """The attempt has ended but its container could not be stopped, and may still run."""

    @property
    def phase(self) -> Phase:
        if self.outcome:
            return Phase.ENDED
        if self.nonce:
            return Phase.RUNNING
        return Phase.SUBMITTED if self.uid else Phase.ASKED


class Action(Struct, kw_only=True, omit_defaults=True):
    name: str
    state: State = State.PENDING
    message: str = ""
    failures: int = 0
    relaunches: int = 0
    not_before: float = 0.0


class Placement(Struct, frozen=True, kw_only=True):
    """Where a job runs, so that any later leader looks for its containers in the same place."""

    host: str
    home: str
    storage: str
    cluster_id: str | None
    settings: dict[str, str]
    """The settings that the job keeps. Holds no credentials."""


class Job(Struct, kw_only=True, omit_defaults=True):
    id: str
    slug: str
    """Unique, and valid in a label, a queue's name and a path."""
    installation: str
    name: str
    user: str
    secret: str
    source: Source
    placement: Placement
    parallelism: int
    created: float
    state: State = State.QUEUED
    round: int = 1
    """Counts up each time that an ended job is resumed."""
    barrier: bool = True
    """Raised until a leader listens for reports, and has stored `broker`."""
    broker: str | None = None
    message: str = ""
    canceling: bool = False
    untidy: bool = False
    """Its end could not clean up, so its queues may still hold messages."""
    started: float | None = None
    ended: float | None = None


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One report to whoever follows the job."""

    seq: int
    time: float
    kind: str
    """`job`, `action`, `attempt` or `warning`."""
    message: str = ""
    state: str | None = None
    """The job's or action's new state, or the attempt's new phase."""
    action: str | None = None
    attempt: int | None = None
    log_length: int | None = None


class Changes(Struct, kw_only=True, omit_defaults=True):
    """What is stored in one transaction, beside the job's own record."""

    plan: Plan | None = None
    actions: list[Action] = []
    attempts: list[Attempt] = []
    events: list[Event] = []


@dataclass
class JobState:
    job: Job
    plan: Plan
    actions: dict[str, Action] = field(init=False)
    attempts: dict[str, list[Attempt]] = field(init=False)
    events: int = 0

    def __post_init__(self) -> None:
        self.actions = {step.name: Action(name=step.name) for step in self.plan.steps}
        self.attempts = {step.name: [] for step in self.plan.steps}

    def apply(self, changes: Changes) -> None:
        self.actions.update((action.name, action) for action in changes.actions)
        for attempt in changes.attempts:
            self.attempts[attempt.action][attempt.number - 1 : attempt.number] = [attempt]
        self.events += len(changes.events)

    def live_attempts(self) -> list[Attempt]:
        return [each[-1] for each in self.attempts.values() if each and not each[-1].outcome]
