"""Describes who makes a request, however they have signed in."""

from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct

from leader.config.teams import Teams
from leader.runtime.events import Json

VIEWER, OPERATOR, ADMIN = "viewer", "operator", "admin"
# Each role may do all that the ones before it may.
ROLES = (VIEWER, OPERATOR, ADMIN)


class SignIn(StrEnum):
    TOKEN = "token"
    OIDC = "oidc"


class Identity(Struct, frozen=True, kw_only=True):
    name: str
    """Is what the audit log records, and who owns what this identity starts."""
    role: str
    """Holds in each of its teams. An admin is one of the whole server."""
    groups: tuple[str, ...] = ()
    teams: tuple[str, ...] = ()
    sign_in: SignIn = SignIn.TOKEN

    @property
    def described(self) -> str:
        return f"the token {self.name}" if self.sign_in is SignIn.TOKEN else self.name


def person_name(given: str) -> str:
    """Return a person's name as it is stored, with its ASCII letters in lower case."""
    # `lower` would also turn some other letters into ASCII ones, and so one person into another.
    return "".join(each.lower() if each.isascii() else each for each in given.strip())


def identity_json(who: Identity) -> Json:
    return {
        "name": who.name,
        "role": who.role,
        "groups": list(who.groups),
        "teams": list(who.teams),
        "sign_in": who.sign_in.value,
    }


def teams_of(groups: Collection[str], teams: Teams) -> tuple[str, ...]:
    """Return the teams that a person belongs to through these groups."""
    return tuple(name for name, team in teams.items() if any(g in groups for g in team.groups))
