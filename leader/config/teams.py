"""Reads the `teams` setting."""

from collections.abc import Mapping
from typing import NamedTuple

from leader.config import setting_readers as read
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import DefinitionError, Diagnostics, suggest
from leader.definition.parsing.node import Node
from leader.errors import BadInput

# `--team none` stands for no team, so no team can have this name.
NO_TEAM = "none"


class Team(NamedTuple):
    groups: tuple[str, ...] = ()
    """Names the groups of the sign-on provider whose people belong to the team."""
    private: bool = False
    channels: tuple[str, ...] = ()
    """Names the server's channels that only the teams which list them may use."""
    namespace: str | None = None
    overrides: Mapping[str, Node] = {}
    """Holds the settings that take the place of the server's own, for what the team runs."""


Teams = Mapping[str, Team]


def _groups(node: Node) -> tuple[str, ...]:
    # A directory's group may have commas in its name, as in `cn=data,ou=groups`.
    return tuple(readers.text(each).strip() for each in readers.one_or_more(node))


def _channels(node: Node) -> tuple[str, ...]:
    # The text is not quoted, since an address that was put here by mistake is a secret.
    advice = "must list names from the server's `channels`, which has their addresses"
    if isinstance(node.value, dict):
        raise DefinitionError(node.place, advice)
    if any(":" in name for name in read.text_list(node)):
        raise DefinitionError(node.place, advice)
    return read.text_list(node)


OVERRIDES: dict[str, readers.Reader] = {
    "namespace": read.namespace,
    "allowed-repos": read.text_list,
    "allowed-secrets": read.text_list,
    "allowed-pod": read.text_list,
}
KEYS = {"groups": _groups, "private": readers.truth, "channels": _channels, **OVERRIDES}


def read_teams(node: Node) -> dict[str, Team]:
    found: dict[str, Team] = {}
    for written, keys in readers.mapping(node).items():
        name = readers.label(Node(node.place_of(written), written))
        if name.lower() == NO_TEAM:
            raise DefinitionError(node.place_of(written), f"no team can be named {name}")
        found[name] = _read_team(keys)
    return found


def _read_team(node: Node) -> Team:
    problems = Diagnostics()
    given = readers.fields(node, KEYS, problems)
    problems.check()
    return Team(
        groups=given.get("groups", ()),
        private=given.get("private", False),
        channels=given.get("channels", ()),
        namespace=given.get("namespace"),
        overrides={key: given.nodes[key] for key in OVERRIDES if key in given},
    )


def named_team(asked: str | None) -> str | None:
    """Return the team that the value of `--team` names."""
    return None if asked is None or asked.lower() == NO_TEAM else asked


def find_team(teams: Teams, name: str) -> Team:
    """Return a team's settings, or raise `BadInput`."""
    if name not in teams:
        hint = suggest(name, teams) if teams else ": the setting `teams` names none"
        raise BadInput(f"there is no team {name[:80]!r}{hint}").about("team")
    return teams[name]
