"""Finds out whom a request's secret stands for: a token, a token's session or a person's session."""

import time
from typing import NamedTuple, Protocol

from leader.app.access.identity import ROLES, Identity
from leader.app.access.sessions import BrowserSessions
from leader.app.access.tokens import Token, Tokens
from leader.app.views.http_protocol import SESSION_PREFIX
from leader.errors import Unavailable, Unconfirmed
from leader.runtime.events import timestamp

RECHECK_SECONDS = 2.0
SESSION_ENDED = "the session has ended"


class Credential(NamedTuple):
    text: str
    is_cookie: bool


class Holder(NamedTuple):
    identity: Identity
    token: Token | None = None


class Invalid(NamedTuple):
    reason: str


class People(Protocol):
    def identify(self, secret: str) -> Identity | None: ...


class Credentials:
    def __init__(self, tokens: Tokens, sessions: BrowserSessions, people: People | None) -> None:
        self._tokens = tokens
        self._sessions = sessions
        self._people = people

    def find_cached(self, shown: Credential) -> Holder | Invalid | None:
        """Answer without blocking, or return None. A session is always read, so it ends at once."""
        if not shown.text:
            return Invalid("a token is needed, as `Authorization: Bearer TOKEN`")
        token = None if shown.is_cookie else self._tokens.find_cached(shown.text, as_session=False)
        return self._holder_of(token) if token else None

    def find(self, shown: Credential) -> Holder | Invalid:
        if self._people and shown.text.startswith(SESSION_PREFIX):
            identity = self._people.identify(shown.text)
            return Holder(identity) if identity else Invalid(SESSION_ENDED)
        if not (token := self._tokens.find(shown.text, as_session=shown.is_cookie)):
            return Invalid("the token is not known")
        if shown.is_cookie and not self._sessions.is_open(shown.text):
            return Invalid(SESSION_ENDED)
        return self._holder_of(token)

    def _holder_of(self, token: Token) -> Holder | Invalid:
        if token.has_expired:
            return Invalid(f"the token {token.name} expired at {timestamp(token.expires)}")
        self._tokens.use.note(token.digest)
        return Holder(token.identity, token)


class RightsWatch:
    """Tells a stream or a shell when the rights that it was opened with are gone."""

    def __init__(self, credentials: Credentials, shown: Credential, identity: Identity) -> None:
        self._credentials = credentials
        self._shown = shown
        self._identity = identity
        self._checked_at = time.monotonic()
        self._is_lost = False

    def has_lost_rights(self) -> bool:
        """Look again if the last look is old, which may block."""
        if not self._is_lost and time.monotonic() - self._checked_at >= RECHECK_SECONDS:
            self._is_lost = self._look()
            self._checked_at = time.monotonic()
        return self._is_lost

    def _look(self) -> bool:
        try:
            found = self._credentials.find(self._shown)
        except Unconfirmed:
            return True
        except Unavailable:  # an outage of the store must not end every shell
            return False
        if isinstance(found, Invalid):
            return True
        before, now = self._identity, found.identity
        is_lower = ROLES.index(now.role) < ROLES.index(before.role)
        return is_lower or not set(before.teams) <= set(now.teams)
