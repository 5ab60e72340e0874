"""What the core asks for. An order is carried out only after the changes before it are stored."""

from dataclasses import dataclass

from leader.core.plan import Size, Step


@dataclass(frozen=True, slots=True)
class Create:
    container: str
    step: Step
    attempt: int
    size: Size


@dataclass(frozen=True, slots=True)
class SendGo:
    container: str
    step: Step
    attempt: int
    nonce: str
    failure: str | None
    """For an error action, why the other one failed."""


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
class CleanUp:
    """No container is left: take in the last output, and remove what served the whole job."""


Order = Create | SendGo | Remove | SendMarker | CleanUp
