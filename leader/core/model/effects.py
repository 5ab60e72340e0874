"""Defines what the core asks for. An effect is carried out only after its changes are stored."""

from msgspec import Struct

from leader.core.model.plan import ActionSpec, Resources
from leader.core.model.state import ActionResult, Archive


class CreateContainer(Struct, frozen=True):
    container: str
    spec: ActionSpec
    attempt: int
    size: Resources
    inherited: bool = False
    """Is true if an earlier leader may have asked for this container already."""
    standby: bool = False
    worker: bool = False
    """Is true if the container is a worker. The other fields then describe its first attempt."""


class PromoteContainer(Struct, frozen=True):
    """Tells the cluster that a standby container has become an attempt."""

    container: str
    spec: ActionSpec


class SendStart(Struct, frozen=True):
    container: str
    spec: ActionSpec
    attempt: int
    nonce: str
    shared_files: dict[str, str]
    variables: dict[str, str]
    """Holds Leader's own variables, which come on top of the action's."""
    inputs: list[tuple[str, Archive]]
    """Holds each archive with the folder under LEADER_INPUTS that it is unpacked in."""
    to_expand: ActionSpec | None = None
    """Holds, for an action with `expand`, the texts that are sent in place of those of `spec`."""


class SendPrepare(Struct, frozen=True):
    """Lets a standby container run its action's `prepare` command."""

    container: str
    spec: ActionSpec
    shared_files: dict[str, str]


class PingExecutor(Struct, frozen=True):
    """Asks a waiting executor to repeat its hello now."""

    container: str


class DeleteContainer(Struct, frozen=True):
    """Stops and deletes a container. Without a `uid`, it means whichever container has this name."""

    container: str
    uid: str | None


class FlushReports(Struct, frozen=True):
    """Asks the transport for all reports so far. The answer is a `ReportsFlushed`, unless it is lost."""

    number: int


class KeyParts(Struct, frozen=True):
    """Describes a cache key, so that a later miss can say what differs."""

    action_key: str
    """Is the same for this action and item in every job from the same folder of a repository."""
    digests: dict[str, str]
    """Holds a digest of each part, by its name for people."""


class CacheLookup(Struct, frozen=True):
    """Looks an action up in the cache. The answer is a `CacheResult`."""

    action: str
    key: str
    not_before: float
    parts: KeyParts


class CacheStore(Struct, frozen=True):
    key: str
    result: ActionResult
    time: float
    parts: KeyParts


class CleanUp(Struct, frozen=True):
    """Collects the last output and removes the job's shared objects, once no container is left."""

    complete: bool
    """Is true if the job will be complete, so that its workspace can go too."""


Effect = (
    CreateContainer
    | PromoteContainer
    | SendStart
    | SendPrepare
    | PingExecutor
    | DeleteContainer
    | FlushReports
    | CacheLookup
    | CacheStore
    | CleanUp
)
