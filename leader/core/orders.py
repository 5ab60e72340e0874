"""What the core asks for. An order is carried out only after the changes before it are stored."""

from dataclasses import dataclass

from leader.core.plan import Size, Step
from leader.core.records import Archive, Product


@dataclass(frozen=True, slots=True)
class Create:
    container: str
    step: Step
    attempt: int
    size: Size
    inherited: bool = False
    """An earlier leader may have asked for it."""


@dataclass(frozen=True, slots=True)
class SendGo:
    container: str
    step: Step
    attempt: int
    nonce: str
    shared_files: dict[str, str]
    variables: dict[str, str]
    """Leader's own, beside the step's."""
    inputs: list[tuple[str, Archive]]
    """Each with the folder under LEADER_INPUTS that it is unpacked in."""


@dataclass(frozen=True, slots=True)
class SendPreparation:
    """Lets a container that waits for its turn run its step's `prepare`."""

    container: str
    step: Step
    shared_files: dict[str, str]


@dataclass(frozen=True, slots=True)
class Remove:
    """Stop and delete. Without a `uid`: whichever container has this name."""

    container: str
    uid: str | None


@dataclass(frozen=True, slots=True)
class SendMarker:
    """Put a marker at the end of the reports' queue."""

    marker: int


@dataclass(frozen=True, slots=True)
class Recall:
    """Look in the cache. Answered by `Recalled`."""

    action: str
    key: str
    not_before: float


@dataclass(frozen=True, slots=True)
class Remember:
    key: str
    product: Product
    time: float


@dataclass(frozen=True, slots=True)
class CleanUp:
    """No container is left: take in the last output, and remove what served the whole job."""


Order = Create | SendGo | SendPreparation | Remove | SendMarker | Recall | Remember | CleanUp
