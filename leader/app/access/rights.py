"""Decides every right on a server. Whatever `decide` doesn't grant is refused."""

from enum import Enum, auto
from typing import NamedTuple

from leader.app.access.identity import ADMIN, OPERATOR, ROLES, Identity
from leader.config.teams import Teams, find_team, named_team
from leader.core.model.unit import Unit
from leader.errors import BadInput, Forbidden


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
    role: str = ""
    """Names the caller's role, if that is what falls short."""
    owner: str = ""
    is_hidden: bool = False
    """Is true if the answer must be the same as for a thing that doesn't exist."""

    def about(self, subject: str) -> str:
        if self.is_hidden:
            return f"the name {subject} is in use"
        return f"{subject} belongs to {self.owner}" if self.owner else f"its role is {self.role}"


def decide(who: Identity, right: Right, thing: Ownership, teams: Teams) -> Refusal | None:
    """Return why someone lacks a right to a thing, or None if they have it."""
    if who.role == ADMIN:
        return None
    is_member = thing.team in who.teams
    if not is_member and is_private(thing.team, teams):
        return Refusal(is_hidden=True)
    if right is Right.READ and who.role in ROLES:
        return None
    if right is not Right.OPERATE or who.role != OPERATOR:
        return Refusal(who.role)
    if is_member or (thing.team is None and thing.owner == who.name):
        return None
    return Refusal(who.role, f"the team {thing.team}" if thing.team else thing.owner or "")


class Visibility(NamedTuple):
    """Says whose things someone may see, for the lists that must leave the others out."""

    who: Identity
    teams: Teams

    def includes(self, team: str | None) -> bool:
        return not decide(self.who, Right.READ, Ownership(team=team), self.teams)

    def includes_channel(self, name: str) -> bool:
        listing = _teams_that_list(name, self.teams)
        return not listing or any(map(self.includes, listing))

    @property
    def includes_all_teams(self) -> bool:
        """Tell whether no team is hidden. Only then may they hear of a record that can't be read."""
        return all(map(self.includes, self.teams))


# Whoever has the store's own login can read all of it.
EVERYTHING = Visibility(Identity(name="", role=ADMIN), {})


def choose_team(who: Identity, asked: str | None, teams: Teams) -> str | None:
    """Return the team that will own what someone creates, or raise `BadInput`.

    A member can't opt out of their teams, which would escape the teams' namespaces and limits.
    """
    own = ", ".join(who.teams)
    if asked is None and len(who.teams) > 1:
        message = f"{who.described} is in several teams, so give --team one of {own}"
        raise BadInput(message).about("team", "choose a team")
    team = next(iter(who.teams), None) if asked is None else named_team(asked)
    if team is None:
        if who.teams and who.role != ADMIN:
            raise Forbidden(f"what {who.described} starts must belong to its team: {own}")
        return None
    # The answer doesn't say whether there is such a team, since it may be private.
    if decide(who, Right.OPERATE, Ownership(team=team), teams):
        raise Forbidden(f"{who.described} is not in the team {team[:80]}").about("team")
    if team in who.teams and team not in teams:
        raise BadInput(f"the team {team} is no longer in this server's settings").about("team")
    find_team(teams, team)
    return team


def check_unit_use(job: Ownership, unit: Unit, *, any_owner: bool) -> None:
    """Raise `Forbidden` unless a job may run in a unit, where it could read the other jobs' files."""
    if unit.team != job.team:
        whose = f"the team {unit.team}" if unit.team else f"no team, and the job to {job.team}"
        raise Forbidden(f"the unit {unit.name} belongs to {whose}")
    if not unit.team and not any_owner and unit.owner != job.owner:
        raise Forbidden(f"the unit {unit.name} belongs to {unit.owner}")


def is_hidden_from(team: str | None, other: str | None, teams: Teams) -> bool:
    """Tell whether one team's jobs and pipelines must not learn of another team's things."""
    return other != team and is_private(other, teams)


def may_send(team: str | None, channel: str, teams: Teams) -> bool:
    listing = _teams_that_list(channel, teams)
    return not listing or team in listing


def is_private_channel(channel: str, teams: Teams) -> bool:
    listing = _teams_that_list(channel, teams)
    return bool(listing) and all(is_private(each, teams) for each in listing)


def _teams_that_list(channel: str, teams: Teams) -> list[str]:
    return [name for name, team in teams.items() if channel in team.channels]


def is_private(team: str | None, teams: Teams) -> bool:
    """Tell whether a team's things are hidden. Taking a team out of the settings reveals nothing."""
    return team is not None and (team not in teams or teams[team].private)
