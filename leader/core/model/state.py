"""Defines what is stored about a job as it runs. Times are seconds since the epoch.

Values equal to their default are not stored, so a default here is part of the stored format.
"""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from leader.core.model.plan import Approvers, Concurrency, Plan, Resources, Source

# The message of a job that `concurrency` has skipped begins with this.
SKIPPED_PREFIX = "skipped: "


class State(StrEnum):
    """Lists the states of a job or an action."""

    PENDING = "pending"
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"
    CANCELED = "canceled"
    SKIPPED = "skipped"

    @property
    def ended(self) -> bool:
        return self not in (State.PENDING, State.WAITING, State.QUEUED, State.RUNNING)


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
    """Is true if the action fails even though it has attempts left."""

    @property
    def success(self) -> bool:
        return self.reason is Reason.EXIT and self.exit_code == 0


class Archive(Struct, frozen=True, kw_only=True):
    """Locates one attempt's artifacts. `leader_executor.artifacts.archive` has the format."""

    name: str
    size: int
    digest: str
    index: int
    """Gives the offset at which the list of files begins."""


class ActionResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds what an attempt leaves for later actions."""

    outputs: Mapping[str, str] = {}
    archive: Archive | None = None


class ApprovalDecision(Struct, frozen=True, kw_only=True, omit_defaults=True):
    approved: bool
    user: str
    time: float
    comment: str = ""


class Verb(StrEnum):
    """Lists what a user can do to one node."""

    RETRY = "retry"
    STOP = "stop"
    MARK_COMPLETE = "mark-complete"
    SKIP = "skip"


_DONE = {
    Verb.RETRY: "retried",
    Verb.STOP: "stopped",
    Verb.MARK_COMPLETE: "marked complete",
    Verb.SKIP: "skipped",
}


class Intervention(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Records what a user has done to one node."""

    verb: Verb
    user: str
    time: float
    outputs: dict[str, str] = {}
    """Holds the outputs that `mark-complete` gives the node."""

    def __str__(self) -> str:
        return f"{_DONE[self.verb]} by {self.user}"


class ActionFilter(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds the flags that decide which of a job's actions run. Each name is a step's or a node's."""

    until: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    skipped_by: Intervention | None = None
    no_cache: bool = False


class Usage(Struct, frozen=True, kw_only=True):
    """Measures a command together with all the processes that it started."""

    memory: int
    """Gives the peak, in bytes."""
    millicores: int
    """Gives the use in the busiest second."""
    cpu_seconds: float


class Attempt(
    Struct,
    kw_only=True,
    omit_defaults=True,
    rename={"stop_reason": "verdict", "from_older_plan": "outlived", "standby": "early"},
):
    action: str
    number: int
    container: str
    size: Resources
    asked: float
    commit: str | None = None
    submitted: float | None = None
    uid: str | None = None
    """Distinguishes the attempt's container from any other of the same name."""
    node: str | None = None
    image: str | None = None
    waiting: str = ""
    nonce: str | None = None
    """Names the one executor that may start the command."""
    started: float | None = None
    stop_reason: Outcome | None = None
    """Says why the container is being stopped."""
    outcome: Outcome | None = None
    ended: float | None = None
    log_length: int | None = None
    notes: int = 0
    """Counts the notes that have been stored for it."""
    application: str | None = None
    """Holds the id that its framework has given it."""
    diagnostics: list[str] = []
    """Holds the latest problems of the pods that it has started."""
    abandoned: bool = False
    """Is true if the attempt has ended, but its container could not be stopped and may still run."""
    superseded: bool = False
    """Is true if the job was resumed with changes to its action, so that its result doesn't count."""
    from_older_plan: bool = False
    """Is true if it runs on from an earlier plan or image, so that its result must not be cached."""
    archive: Archive | None = None
    prestarted: bool = False
    standby: bool = False
    """Is true while it is prestarted and its action isn't ready. It isn't a real attempt yet."""
    pool: str | None = None
    unit: str | None = None
    lock: str | None = None
    usage: Usage | None = None
    runs_in: str | None = None
    """Holds a digest of the image and the unit that a cached action was launched with."""
    worker: str | None = None
    """Names the worker that it runs in. No container then has the attempt's own name."""
    ticket: int = 0
    """Numbers it among the attempts of its worker, from 1."""

    @property
    def host(self) -> str:
        """Name the container that the job's cluster has for it."""
        return self.worker or self.container

    @property
    def got_waiting_container(self) -> bool:
        """Tell whether its container was there before it, and so may have been lost before it too."""
        return self.prestarted or self.ticket > 1

    @property
    def phase(self) -> Phase:
        if self.outcome:
            return Phase.ENDED
        if self.nonce:
            return Phase.RUNNING
        return Phase.SUBMITTED if self.uid or self.submitted else Phase.ASKED


class Worker(Struct, kw_only=True, omit_defaults=True):
    """Describes a container of the job's own that runs one attempt after another."""

    name: str
    profile: str
    """Is the same for all the actions that it can run."""
    uid: str | None = None
    retired: bool = False
    """Is true once it gets no more attempts, so that its container may be deleted."""


class ActionStatus(
    Struct, kw_only=True, omit_defaults=True, rename={"result": "product", "children": "instances"}
):
    """Holds the state of one node.

    Each time that a step runs, it is a node. A fan-out has a child for each item, a loop has one
    for each round, and a group has one for each of its steps. Only an action has attempts.
    """

    name: str
    step: str = ""
    """Names its step. Format 1 leaves that out, and `JobState.add` then fills it in."""
    level: int = 0
    """Counts the indexes that follow the step's name, so it is 0 for the whole step."""
    parent: str | None = None
    state: State = State.PENDING
    message: str = ""
    failures: int = 0
    relaunches: int = 0
    not_before: float = 0.0
    result: ActionResult = ActionResult()
    memory: int | None = None
    """Holds the size that `grow-to` has raised its memory to."""
    since: float | None = None
    """Says when its wait or its approval began, or when a group started."""
    asked: float | None = None
    """Says when its approval was asked for."""
    question: int = 0
    """Numbers its approval request among those of the job."""
    answer: ApprovalDecision | None = None
    cached_from: str | None = None
    """Names the job whose result it reuses."""
    forced: bool = False
    """Is true if it runs even when the cache has its result."""
    children: int | None = None
    """Counts its children, once they are made."""
    item: str | None = None
    """Holds an instance's item, as JSON."""
    exit_code: int | None = None
    """Holds the exit code of its last attempt, if that was not 0."""
    first_round: int = 0
    """Says from which round a loop's `max` counts, since a resume gives it a fresh budget."""
    halt_reason: str = ""
    """Says why a group's `fail-fast` or timeout has stopped its actions."""
    timed_out: bool = False
    one_attempt: bool = False
    """Is true if a group was reopened for one node in it, so that it doesn't use its `attempts`."""
    cache_miss: str = ""
    """Says why the cache had no result for it."""
    stale: str = ""
    """Says why its result may be out of date. Only a node without children has this."""
    postponed: bool = False
    """Is true if `--until` or `--only` has left it, or a part of it, for a later resume."""
    intervention: Intervention | None = None
    """Holds the last that a user has done to it. Until the node ends, that is still to be applied."""

    @property
    def index(self) -> int:
        """Return the position of an instance or of a round."""
        return int(self.name[self.name.rindex("[") + 1 : -1])


class ExecutionTarget(Struct, frozen=True, kw_only=True):
    """Records where a job runs, so that any later leader looks for its containers in the same place."""

    host: str
    home: str
    storage: str
    cluster_id: str | None
    settings: dict[str, str]
    """Holds the settings that are pinned for the job. They have no credentials."""

    @property
    def cluster(self) -> str:
        return self.settings["cluster"]


class TriggerKind(StrEnum):
    SCHEDULE = "schedule"
    PUSH = "push"
    AFTER = "after"
    CALL = "call"


class Trigger(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Records what has started a pipeline's job."""

    kind: TriggerKind
    cron: str | None = None
    entry: int = 0
    """Gives the position of that cron expression in `on.schedule`."""
    commit: str | None = None
    """Names the commit that was pushed."""
    before: str | None = None
    """Names the last good commit before that push."""
    pipeline: str | None = None
    """Names the upstream pipeline whose `job` has completed."""
    job: str | None = None
    user: str | None = None
    """Names who has made the call."""


class Submission(Struct, kw_only=True, omit_defaults=True):
    """Describes how a job was given to a server. Until it is loaded, its plan has no actions."""

    named: bool = False
    """Is true if the request gave a name, which overrides `job-name`."""
    schedule: str | None = None
    any_unit: bool = False
    """Is true if the job may use the units of other owners."""
    refusal: int = 0
    """Holds the exit status for `leader run`, if the job could not be started."""
    failing_since: float | None = None
    """Says when loading the job first failed for a passing cause."""
    pipeline: str | None = None
    trigger: Trigger | None = None
    backfill: bool = False
    """Is true if a backfill has submitted or reopened it, or the upstream job that it follows."""
    held: bool = False
    """Is true while `in-order` or `after` keeps it from being loaded."""
    rerun: str = ""
    """Is `failed` or `all` from when a backfill reopens it until it is loaded again."""
    reopened: float | None = None
    """Says when a backfill last reopened it."""
    upstream_ended: float | None = None
    """Says when the last of the upstream jobs ended that were complete when it was loaded."""


class Job(
    Struct,
    kw_only=True,
    omit_defaults=True,
    rename={
        "target": "placement",
        "generation": "round",
        "halt_reason": "halted",
        "cleanup_incomplete": "untidy",
    },
):
    id: str
    slug: str
    """Names the job uniquely, in a form that is valid in a label, a queue's name and a path."""
    installation: str
    name: str
    user: str
    secret: str
    source: Source
    target: ExecutionTarget
    parallelism: int
    created: float
    slot: float
    """Gives the time that the job stands for: its schedule's slot, or else when it was created."""
    params: dict[str, str] = {}
    state: State = State.QUEUED
    generation: int = 1
    """Rises each time that an ended job is resumed."""
    barrier: bool = True
    """Is true until a leader listens for reports and has stored `broker`."""
    broker: str | None = None
    message: str = ""
    questions: int = 0
    """Counts the approval requests. Each has its own number, so that no decision counts twice."""
    canceling: bool = False
    forcing: bool = False
    """Is true if the cancel stops `finally` too."""
    halt_reason: str = ""
    """Says why `fail-fast` or the timeout has stopped the job's actions."""
    deadline: float | None = None
    timed_out: bool = False
    leaked: dict[str, float] = {}
    """Gives the time for each container that was submitted and never found, and may still appear."""
    waits_for_cleanup: bool = False
    """Is true if the job ends only once its containers have gone, and not once they are deleted."""
    cleanup_incomplete: bool = False
    """Is true if the clean-up at its end failed, so that its queues may still hold messages."""
    started: float | None = None
    ended: float | None = None
    pauses: tuple[tuple[float, float], ...] = ()
    """Holds the latest periods between an end of the job and its next resume."""
    previous_slot: float | None = None
    timezone: str = "UTC"
    outputs: dict[str, str] = {}
    """Holds the job's own outputs, once it is complete."""
    concurrency: Concurrency | None = None
    submission: Submission | None = None
    failure: str = ""
    """Says which action failed the job and why, so that a list of jobs needs no journal."""
    open_questions: dict[str, str] = {}
    """Names the first few actions that wait for an approval, by the key of each request."""
    restricted_questions: tuple[tuple[Approvers, tuple[str, ...]], ...] = ()
    """Lists the keys of those requests that not everyone may answer, after who may."""
    changed_by: tuple[str, ...] = ()
    """Names who has given it other files or parameters, or has skipped or marked an action."""
    fault: str = ""
    """Describes the error of Leader's own that has stopped the job."""
    filter: ActionFilter = ActionFilter()
    partial: bool = False
    """Is true if it is complete although `--until` or `--only` has left actions for later."""
    interventions: int = 0
    """Counts the requests to retry, stop or mark a node that its leaders have read."""
    refusals: dict[int, str] = {}
    """Says why the last few of those requests that were refused were, by their numbers."""
    priority: int = 0
    has_own_priority: bool = False
    """Is true if `--priority` has overruled the definition."""
    team: str | None = None

    @property
    def pipeline(self) -> str | None:
        return self.submission.pipeline if self.submission else None

    @property
    def is_backfill(self) -> bool:
        return bool(self.submission and self.submission.backfill)

    @property
    def awaits_rerun(self) -> bool:
        """Tell whether a backfill has reopened the job, and no server has loaded it since."""
        return bool(self.submission and self.submission.rerun)

    @property
    def rank(self) -> int:
        """Return what orders jobs, the higher first. A backfill is just below its own priority."""
        return 2 * self.priority - (1 if self.is_backfill else 0)

    @property
    def is_finished(self) -> bool:
        """Tell whether a plain resume would have nothing to do."""
        return self.state is State.COMPLETE and not self.partial

    @property
    def skipped(self) -> bool:
        """Tell whether `concurrency` ended the job before it started. Its state is `canceled`."""
        return self.state is State.CANCELED and self.message.startswith(SKIPPED_PREFIX)

    @property
    def is_queued(self) -> bool:
        """Tell whether the job waits for a server, or for its `concurrency`, before it can start."""
        return self.state is State.QUEUED and not self.barrier

    @property
    def awaits_server(self) -> bool:
        return self.is_queued and self.submission is not None

    @property
    def loaded(self) -> bool:
        return not self.submission or (bool(self.source.digest) and not self.awaits_rerun)


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes one thing that has happened in a job, for whoever follows it."""

    seq: int
    time: float
    kind: str
    """Is `job`, `action`, `attempt`, `note`, `intervention` or `warning`."""
    message: str = ""
    state: str | None = None
    """Holds the new state of a job or action, an attempt's new phase, a note's level or a `Verb`."""
    action: str | None = None
    attempt: int | None = None
    log_length: int | None = None
    instances: int | None = None
    """Counts a fan-out's instances once its list is known, or a loop's rounds so far."""
    item: str = ""
    """Names the items that the action runs for, in short, since a follower has only the events."""


class Changes(Struct, kw_only=True, omit_defaults=True):
    """Holds what one transaction adds to a job's journal."""

    plan: Plan | None = None
    dropped: list[str] = []
    """Names the nodes that are deleted, as they are when their parent starts over."""
    actions: list[ActionStatus] = []
    attempts: list[Attempt] = []
    workers: list[Worker] = []
    events: list[Event] = []
