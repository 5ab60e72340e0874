"""Defines what the core is told. Any fact may come twice, late, or for an unknown container."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from leader.core.model.state import ActionResult, ApprovalDecision, Intervention, Usage

KILLED = 128 + 9


class PermitKey(NamedTuple):
    """Names a lock, a pool or a unit whose permits jobs share."""

    kind: str
    """Is `lock`, `pool` or `unit`."""
    name: str


class ContainerPhase(Enum):
    """Lists the phases of a container, as its cluster sees them."""

    QUEUED = auto()
    """Means that it has no node yet."""
    STARTING = auto()
    UNSTARTABLE = auto()
    """Means that it will never start unless something is changed."""
    RUNNING = auto()
    TERMINATING = auto()
    """Means that it is being deleted or evicted, and may still run."""
    EXITED = auto()
    LOST = auto()
    """Means that it has stopped for a cause other than its command."""
    UNKNOWN = auto()


class ContainerStatus(Struct, frozen=True):
    phase: ContainerPhase
    detail: str = ""
    node: str | None = None
    exit_code: int | None = None
    oom: bool = False
    gave_up: bool = False
    """Is true if the executor has said that this exit code is not the command's result."""
    image: str | None = None
    misconfigured: bool = False
    """Is true if the cause is in the pod's spec, so that another such pod would fail too."""
    out_of_disk: bool = False
    """Is true if it was stopped for using more disk than its own limit."""
    result: str = ""
    """Holds the signed result of an executor that ended before it could deliver that."""

    @property
    def stopped(self) -> bool:
        return self.phase in (ContainerPhase.EXITED, ContainerPhase.LOST)

    @property
    def was_killed(self) -> bool:
        """Tell whether it ended by a SIGKILL that its cluster doesn't explain.

        On cgroup v2, the kernel kills the whole container for memory, and the runtime may not say so.
        """
        return self.phase is ContainerPhase.EXITED and self.exit_code == KILLED


class ContainerCreated(Struct, frozen=True):
    """Says that the container exists, whether it was created just now or earlier."""

    container: str
    uid: str


class LaunchDeferred(Struct, frozen=True):
    """Says that asking again may work, because a quota is full or the cluster didn't answer."""

    container: str
    message: str
    outage: bool = False


class LaunchRefused(Struct, frozen=True):
    container: str
    message: str
    final: bool
    leaked: bool = False
    """Is true if the container was submitted and then not found, so that it may still appear."""


class LaunchDelegated(Struct, frozen=True):
    """Says that another program has been asked for the container, and is creating it."""

    container: str
    message: str


class ChildPodProblem(Struct, frozen=True):
    """Reports a problem with a pod that this container has started."""

    container: str
    problem: str


class NoteReceived(Struct, frozen=True):
    container: str
    nonce: str
    number: int
    level: str
    text: str


class ContainerSeen(Struct, frozen=True):
    container: str
    uid: str
    status: ContainerStatus


class ContainerGone(Struct, frozen=True):
    """Says that a container no longer exists. Without a `uid`, no container has this name."""

    container: str
    uid: str | None


class DeletionAccepted(Struct, frozen=True):
    """Says that the cluster will remove a container by itself, and that nothing runs beside it."""

    container: str
    uid: str


class ReachabilityChanged(Struct, frozen=True):
    """Says why the transport can't reach a running executor or, with no problem, that it can again."""

    container: str
    problem: str | None
    outage: bool = False
    """Is true if the cause is on the way to the container, so that the executor may well be healthy."""


class HelloReceived(Struct, frozen=True):
    container: str
    uid: str
    nonce: str


class HeartbeatReceived(Struct, frozen=True):
    container: str
    nonce: str
    doing: str = ""
    """Says what the executor is busy with before or after the command."""


class ResultReceived(Struct, frozen=True):
    container: str
    nonce: str
    exit_code: int
    log_length: int
    signal: int | None = None
    """Names the signal that killed the command."""
    interrupted: bool = False
    """Is true if the executor itself was told to stop."""
    timed_out: bool = False
    oom: bool = False
    result: ActionResult = ActionResult()
    problem: str = ""
    """Says what is wrong with the outputs or artifacts or, if the command never ran, the inputs."""
    run: bool = True
    final: bool = False
    masked: bool = False
    """Is true if a secret was masked in the outputs."""
    usage: Usage | None = None


class ReportsFlushed(Struct, frozen=True):
    """Says that every report from before the flush with this number has been handled."""

    number: int


class ServiceChanged(Struct, frozen=True):
    service: str
    problem: str | None


class LeaderStalled(Struct, frozen=True):
    """Says that the leader could not act for a while, because it was frozen or its store was away."""


class CancelRequested(Struct, frozen=True):
    force: bool = False


class ApprovalDecided(Struct, frozen=True):
    question: str
    """Holds the key that `approvals.question_key` gives."""
    answer: ApprovalDecision


class InterventionRequested(Struct, frozen=True, kw_only=True):
    """Asks to retry, stop or mark one node. It is stored as a signal, so its field names are fixed."""

    number: int
    """Numbers it among the job's requests, from 1. A leader takes them in this order."""
    generation: int
    action: str
    intervention: Intervention


class CacheResult(Struct, frozen=True):
    """Answers a `CacheLookup`. With a `result`, its artifacts are in this job's storage already."""

    action: str
    key: str
    result: ActionResult | None = None
    job: str | None = None
    problem: str | None = None
    miss: str = ""
    """Says why there is no result."""


class PermitsGranted(Struct, frozen=True):
    """Grants the job `count` more permits. With a `refusal`, the job will never get any."""

    permit_key: PermitKey
    count: int
    refusal: str = ""


class QuotaContended(Struct, frozen=True):
    """Says whether another job needs room under a quota that this job shares with it."""

    contended: bool


class CleanedUp(Struct, frozen=True):
    problem: str | None = None


ContainerFact = (
    ContainerCreated
    | LaunchDeferred
    | LaunchRefused
    | LaunchDelegated
    | ChildPodProblem
    | NoteReceived
    | ContainerSeen
    | ContainerGone
    | DeletionAccepted
    | ReachabilityChanged
    | HelloReceived
    | HeartbeatReceived
    | ResultReceived
)
Fact = (
    ContainerFact
    | ReportsFlushed
    | ServiceChanged
    | LeaderStalled
    | CancelRequested
    | ApprovalDecided
    | InterventionRequested
    | CacheResult
    | PermitsGranted
    | QuotaContended
    | CleanedUp
)
