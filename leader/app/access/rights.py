"""Decides every right on a server. Whatever `decide` doesn't grant is refused."""

from enum import Enum, auto
from typing import NamedTuple

from leader.app.access.identity import ADMIN, OPERATOR, ROLES, Identity
from leader.config.teams import Teams


class Right(Enum):
    READ = auto()
    """Is the right to see a thing, and all that it has produced."""
    OPERATE = auto()
    """Is the right to create a thing, or to steer it."""
    ADMINISTER = auto()


class Ownership(NamedTuple):
    """Says whose a job, unit, schedule or pipeline is. With neither field, it is the server's."""

    owner: str | None = None
    team: str | None = None


class Refusal(NamedTuple):
    reason: str
    is_hidden: bool = False
    """Is true if the answer must be the same as for a thing that doesn't exist."""


def decide(who: Identity, right: Right, thing: Ownership, teams: Teams) -> Refusal | None:
    """Return why someone lacks a right to a thing, or None if they have it."""
    if who.role == ADMIN:
        return None
    is_member = thing.team in who.teams
    if not is_member and is_private(thing.team, teams):
        return Refusal("it belongs to a private team", is_hidden=True)
    if right is Right.READ and who.role in ROLES:
        return None
    if right is not Right.OPERATE or who.role != OPERATOR:
        return Refusal(f"its role is {who.role}")
    if is_member or (thing.team is None and thing.owner == who.name):
        return None
    if thing.team:
        return Refusal(f"it belongs to the team {thing.team}")
    return Refusal(f"it belongs to {thing.owner}" if thing.owner else f"its role is {who.role}")


def is_private(team: str | None, teams: Teams) -> bool:
    """Tell whether a team's things are hidden. Taking a team out of the settings reveals nothing."""
    return team is not None and (team not in teams or teams[team].private)
