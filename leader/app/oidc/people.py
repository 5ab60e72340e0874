"""Turns what a provider says about a person into a name, groups, a role and teams."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from leader.app.access.identity import ROLES, Identity, SignIn, person_name, teams_of
from leader.config.oidc import Oidc
from leader.config.teams import Teams
from leader.errors import Forbidden

MAX_NAME = 200
MAX_GROUPS = 1000
# No token's name has an @, so this keeps a person from passing for a token.
NAME_SUFFIX = "@oidc"


class Person(Struct, frozen=True, kw_only=True):
    subject: str
    name: str
    groups: tuple[str, ...]


def claim(claims: Mapping[str, Any], name: str) -> Any:
    """Return a claim, or None. A name that is no claim's own is a path, like `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def person_of(claims: Mapping[str, Any], oidc: Oidc) -> Person:
    """Return whom the claims describe, or raise `Forbidden` if they can't be used."""
    name = claim(claims, oidc.name_claim)
    if not isinstance(name, str) or not name.strip():
        raise Forbidden(
            f"the provider gave no claim {oidc.name_claim!r}: check `scopes` and `name-claim`"
        )
    if not name.isprintable() or len(name) > MAX_NAME:
        raise Forbidden(f"the claim {oidc.name_claim!r} is no line of up to {MAX_NAME} characters")
    if oidc.name_claim == "email" and claims.get("email_verified") in (False, "false"):
        raise Forbidden(f"the provider has not verified the address {name}")
    name = person_name(name)
    name = name if "@" in name else name + NAME_SUFFIX
    return Person(subject=str(claims["sub"]), name=name, groups=_groups(claims, oidc, name))


def identity_of(person: Person, oidc: Oidc, teams: Teams) -> Identity:
    """Return a person's rights under the present settings, or raise `Forbidden` if there are none."""
    roles = [oidc.roles[group] for group in person.groups if group in oidc.roles]
    roles += [oidc.default_role] if oidc.default_role else []
    if not roles:
        why = "none of their groups has one"
        if not person.groups:
            why = f"the provider names no groups in the claim {oidc.groups_claim!r}"
        raise Forbidden(f"{person.name} has no role on this server: {why}")
    return Identity(
        name=person.name,
        role=max(roles, key=ROLES.index),
        groups=person.groups,
        teams=teams_of(person.groups, teams),
        sign_in=SignIn.OIDC,
    )


def _groups(claims: Mapping[str, Any], oidc: Oidc, name: str) -> tuple[str, ...]:
    given = claim(claims, oidc.groups_claim)
    elsewhere = claims.get("_claim_names")
    if given is None and isinstance(elsewhere, dict) and oidc.groups_claim in elsewhere:
        raise Forbidden(
            f"{name} is in more groups than the provider puts in a token: have it send only those "
            "that are assigned to this application"
        )
    listed = given if isinstance(given, list) else [given]
    groups = {each for each in listed if isinstance(each, str) and each.isprintable()}
    if len(groups) > MAX_GROUPS:
        raise Forbidden(f"{name} is in more than {MAX_GROUPS} groups: have the provider send fewer")
    return tuple(sorted(groups))
