"""Reads the `oidc` setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from leader.config import setting_readers as read
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import DefinitionError, Diagnostics
from leader.definition.parsing.node import Node

ROLES = ("viewer", "operator", "admin")
LOOPBACK = ("localhost", "127.0.0.1", "::1")
DAY = 86400.0
# Leader sets these itself, and the safety of a sign-in depends on them.
OWN_PARAMS = (
    "client_id", "code_challenge", "code_challenge_method", "code_verifier", "nonce",
    "redirect_uri", "response_mode", "response_type", "scope", "state", "url",
)  # fmt: skip


class Oidc(NamedTuple):
    """Holds the value of each key. The field `client_id` is the key `client-id`."""

    issuer: str
    client_id: str
    client_secret: str | None = None
    device_client_id: str | None = None
    device_client_secret: str | None = None
    scopes: tuple[str, ...] = ("openid", "email", "profile", "offline_access")
    auth_params: Mapping[str, str] = {}
    name_claim: str = "email"
    groups_claim: str = "groups"
    roles: Mapping[str, str] = {}
    default_role: str | None = None
    session_lifetime: float = 7 * DAY
    refresh_interval: float = 120.0
    outage_grace: float = 900.0
    ca: Path | None = None


def is_safe_address(url: str) -> bool:
    """Tell whether secrets may be sent to an address."""
    try:
        address = urlsplit(url)
    except ValueError:
        return False
    return address.scheme == "https" or (address.scheme == "http" and address.hostname in LOOPBACK)


def client_secret(node: Node) -> str:
    text = node.value.strip() if isinstance(node.value, str) else ""
    if not text or not text.isprintable():
        raise DefinitionError(node.place, "must be one line of text")
    return text


def _issuer(node: Node) -> str:
    if not is_safe_address(url := read.http_address(node)):
        raise DefinitionError(node.place, "must begin with https://, unless it is on this machine")
    if "/.well-known/" in url:
        raise DefinitionError(node.place, "leave out /.well-known/ and what follows it")
    return url


def _scopes(node: Node) -> tuple[str, ...]:
    named = (scope for text in read.text_list(node) for scope in text.split())
    return tuple(dict.fromkeys(("openid", *named)))


def _auth_params(node: Node) -> dict[str, str]:
    for name in readers.mapping(node):
        if name in OWN_PARAMS:
            raise DefinitionError(node.place_of(name), f"Leader sets {name} itself")
    return {name: readers.text(value) for name, value in readers.mapping(node).items()}


def _role(node: Node) -> str:
    if (role := readers.text(node).strip().lower()) not in ROLES:
        raise DefinitionError(node.place, f"a role is viewer, operator or admin, not {role[:80]!r}")
    return role


def _roles(node: Node) -> dict[str, str]:
    return {group: _role(role) for group, role in readers.mapping(node).items()}


KEYS: dict[str, readers.Reader] = {
    "issuer": _issuer,
    "client-id": readers.name,
    "client-secret": client_secret,
    "device-client-id": readers.name,
    "device-client-secret": client_secret,
    "scopes": _scopes,
    "auth-params": _auth_params,
    "name-claim": readers.name,
    "groups-claim": readers.name,
    "roles": _roles,
    "default-role": _role,
    "session-lifetime": read.seconds_within(1, 90 * DAY),
    "refresh-interval": read.seconds_within(1, DAY),
    "outage-grace": read.seconds_within(0, DAY),
    "ca": read.folder,
}


def read_oidc(node: Node) -> Oidc | None:
    if not readers.mapping(node):
        return None
    problems = Diagnostics()
    given = readers.fields(node, KEYS, problems)
    problems.check()
    for key in ("issuer", "client-id"):
        if key not in given:
            raise DefinitionError(node.place, f"needs `{key}`")
    if not given.get("roles") and "default-role" not in given:
        raise DefinitionError(
            node.place, "needs `roles`, like {platform: admin}, or nobody could sign in"
        )
    return Oidc(**{key.replace("-", "_"): value for key, value in given.items()})
