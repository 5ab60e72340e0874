"""Keeps the tokens that give access to a server. Only a hash of each is stored."""

import hashlib
import hmac
import os
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from leader.app.access.identity import ADMIN, ROLES, Identity
from leader.app.access.token_use import TokenUse
from leader.definition.parsing.diagnostics import DefinitionError, SourceLocation
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import checked_label, optional_limit
from leader.errors import BadInput, Conflict, NotFound
from leader.ports.store import Store
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence.tables import Table

FIRST_NAME = "admin"
# A replica may take this long to notice that a token was revoked.
CACHE_SECONDS = 1.0
# An unknown token may have just been made, but guesses must not each cost a read of the store.
UNKNOWN_SECONDS = 0.05


class Token(Struct, frozen=True, kw_only=True):
    name: str
    role: str
    digest: str
    created: float
    teams: tuple[str, ...] = ()
    expires: float | None = None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()

    @property
    def identity(self) -> Identity:
        return Identity(name=self.name, role=self.role, teams=self.teams)


def token_json(token: Token, last_used: float | None = None) -> Json:
    return {
        "name": token.name,
        "role": token.role,
        "teams": list(token.teams),
        "created": timestamp(token.created),
        "expires": timestamp(token.expires),
        "expired": token.has_expired,
        "last_used": timestamp(last_used),
    }


def rights_text(role: str, teams: Sequence[str]) -> str:
    """Describe a token's rights for the audit log."""
    return f"{role} in {', '.join(teams)}" if teams else role


def session_of(token: Token, expires: int, nonce: str) -> str:
    """Return a cookie's value, signed so that it ends with its token and does not reveal it."""
    signed = f"session {expires} {nonce}".encode(errors="replace")
    return f"{expires}.{nonce}.{hmac.digest(token.digest.encode(), signed, 'sha256').hex()}"


class Tokens:
    def __init__(
        self, store: Store, configured: str | None = None, owner: str = FIRST_NAME
    ) -> None:
        """Set up the tokens. `configured` is an admin's token from the settings, which is not stored."""
        self._table = Table(store.key_values, "tokens", Token)
        self.use = TokenUse(store)
        self._configured = [_token(owner, ADMIN, configured)] if configured else []
        self._known: dict[str, Token] = {}
        self._single_use: dict[str, Token] = {}
        self._read_at = -CACHE_SECONDS

    def find_cached(self, text: str, *, as_session: bool) -> Token | None:
        """Look a token up without blocking. None may also mean that the cache is too old to tell."""
        fresh = time.monotonic() - self._read_at < CACHE_SECONDS
        return self._match(text, as_session) if fresh else None

    def find(self, text: str, *, as_session: bool) -> Token | None:
        if (now := time.monotonic()) - self._read_at > UNKNOWN_SECONDS:
            self._known = {each.digest: each for each in (*self.listed(), *self._configured)}
            self._read_at = now
        return self._match(text, as_session)

    def single_use_token(self) -> str:
        """Return a token that stands for the configured one, and works only once."""
        self._single_use[_digest(text := new_text())] = self._configured[0]
        return text

    def _match(self, text: str, as_session: bool) -> Token | None:
        if not as_session:
            return self._known.get(_digest(text)) or self._single_use.pop(_digest(text), None)
        expires, _, rest = text.partition(".")
        if not expires.isdecimal() or len(expires) > 12 or int(expires) < time.time():
            return None
        nonce, given = rest.partition(".")[0], text.encode(errors="replace")
        for token in self._known.values():
            expected = session_of(token, int(expires), nonce).encode(errors="replace")
            if hmac.compare_digest(expected, given):
                return token
        return None

    def listed(self) -> list[Token]:
        return [row.record for row in self._table.rows().values()]

    def described(self) -> list[Json]:
        tokens = self.listed()
        return list(map(token_json, tokens, self.use.latest([each.digest for each in tokens])))

    def create(
        self, name: str, role: str, teams: Sequence[str] = (), expires: str | None = None
    ) -> Json:
        """Store a new token, and return it with its text, which can never be shown again."""
        if role not in ROLES:
            raise BadInput(f"a role is one of {', '.join(ROLES)}")
        token = _token(checked_label(name), role, text := new_text(), teams)
        if expires is not None and (seconds := _lifetime(expires)):
            token = structs.replace(token, expires=token.created + seconds)
        if not self._table.put(name, token, None):
            raise Conflict(f"there is a token {name} already: to replace it, revoke it first")
        self._read_at = -CACHE_SECONDS
        return {**token_json(token), "token": text}

    def revoke(self, name: str) -> Token:
        while row := self._table.get(checked_label(name)):
            if self._table.delete(name, row.version):
                self._read_at = -CACHE_SECONDS
                self.use.keep_only([each.digest for each in self.listed()])
                return row.record
        raise NotFound(f"there is no token {name}: see `leader token list`")

    def make_first(self, file: Path) -> bool:
        """Make an admin's token if there is no token at all. Its file comes first, so it can't be lost."""
        if self._configured or self._table.keys():
            return False
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft, text = file.with_name(f"{file.name}.{os.getpid()}"), new_text()
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as opened:
                opened.write(f"{text}\n")
            if made := self._table.put(FIRST_NAME, _token(FIRST_NAME, ADMIN, text), None):
                draft.replace(file)
            return made
        finally:
            draft.unlink(missing_ok=True)


def new_text() -> str:
    return f"ldr_{secrets.token_urlsafe(32)}"


def _lifetime(text: str) -> float | None:
    try:
        return optional_limit(Node(SourceLocation("expires"), text))
    except DefinitionError as error:
        raise BadInput(f"expires: {error.message}").about("expires", error.message) from None


def _token(name: str, role: str, text: str, teams: Sequence[str] = ()) -> Token:
    unique = tuple(sorted(set(teams)))
    return Token(name=name, role=role, digest=_digest(text), created=time.time(), teams=unique)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
