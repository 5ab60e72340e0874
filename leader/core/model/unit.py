"""Defines the record of a unit, which is a container that runs one action after another.

Values equal to their default are not stored, so a default here is part of the stored format.
"""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from leader.core.model.allocation import Allocation
from leader.core.model.facts import ContainerPhase, ContainerStatus
from leader.core.model.formatting import show_duration
from leader.core.model.plan import Resources
from leader.core.model.state import ExecutionTarget

STARTING, READY, STOPPING, ENDED = "starting", "ready", "stopping", "ended"
# A unit's record is stored first, and its container has this long to appear.
APPEARING_SECONDS = 60.0
STARTING_SECONDS = 600.0
# This is the message of a unit whose whole container was killed for memory.
OUT_OF_MEMORY = "its container ran out of memory"


class UnitEndReason(StrEnum):
    USER_REQUESTED = "user-requested"
    IDLE = "idle"
    VANISHED = "vanished"
    STUCK = "stuck"


class Unit(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    rename={"target": "placement", "allocations": "stakes"},
):
    name: str
    id: str
    """Distinguishes the unit from earlier ones of the same name. It is valid as a pod's name."""
    owner: str
    secret: str
    target: ExecutionTarget
    size: Resources
    created: float
    idle_timeout: float | None
    image: str | None = None
    secrets: dict[str, str] = {}
    patches: tuple[dict[str, Any], ...] | None = None
    """Holds the `pod` setting that it was started with, or None if an earlier release started it."""
    state: str = STARTING
    """Is plain text, as a later release may add states. It is `ended` once the container has gone."""
    reason: str | None = None
    message: str = ""
    allocations: list[Allocation] = []
    """Holds an allocation for each job that has an unfinished action for this unit."""
    ticket: int = 0
    """Counts the actions that it was given, so that its host can recognize an outdated request."""
    last_start: float = 0.0
    last_report: float = 0.0
    ended: float | None = None
    team: str | None = None
    """Names the team whose jobs alone may run in it."""

    @property
    def is_over(self) -> bool:
        return self.state in (STOPPING, ENDED)

    @property
    def is_busy(self) -> bool:
        return bool(self.allocations) or self.state not in (STARTING, READY, STOPPING, ENDED)

    @property
    def last_active(self) -> float:
        return max(self.created, self.last_start, self.last_report)


class UnitPod(Struct, frozen=True):
    """Holds what a unit uses in place of its actions' own `image` and `pod`."""

    image: str | None
    patches: tuple[dict[str, Any], ...]


def why_to_end(
    unit: Unit, host: ContainerStatus | None, *, now: float, stuck_after: float
) -> tuple[UnitEndReason, str] | None:
    """Return why a unit must end, or None. `host` must have been read after the unit's record."""
    if unit.state not in (STARTING, READY):
        return None
    if host and (host.oom or host.was_killed):
        return UnitEndReason.VANISHED, OUT_OF_MEMORY
    if host and (host.stopped or host.phase is ContainerPhase.UNSTARTABLE):
        return UnitEndReason.VANISHED, host.detail or "its container has stopped"
    if not host and (unit.state == READY or now - unit.created > APPEARING_SECONDS):
        return UnitEndReason.VANISHED, "its container is gone"
    if unit.state == STARTING and not (host and host.phase is ContainerPhase.RUNNING):
        late = f"it did not start within {show_duration(STARTING_SECONDS)}"
        cause = f"{late}: {host.detail}" if host and host.detail else late
        return (UnitEndReason.VANISHED, cause) if now - unit.created > STARTING_SECONDS else None
    quiet = now - unit.last_active
    holder = next((allocation for allocation in unit.allocations if allocation.held), None)
    if holder and quiet > stuck_after:
        return (
            UnitEndReason.STUCK,
            f"an action of {holder.job} was silent for {show_duration(quiet)}",
        )
    if not unit.is_busy and unit.idle_timeout is not None and quiet > unit.idle_timeout:
        return UnitEndReason.IDLE, f"it had nothing to do for {show_duration(unit.idle_timeout)}"
    return None


def why_unusable(name: str, unit: Unit | None) -> str:
    if not unit:
        return f"there is no unit {name}: start it with `leader unit start {name}`"
    if unit.is_over:
        return (
            f"the unit {name} has ended ({unit.reason}): start it with `leader unit start {name}`"
        )
    return ""
