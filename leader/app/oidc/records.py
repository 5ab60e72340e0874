"""Stores the sessions of people. A record's key is a hash of the secret that its holder shows."""

import hashlib
import time
from collections import Counter

from msgspec import Struct

from leader.app.oidc.people import Person
from leader.errors import BadInput, NotFound
from leader.ports.store import Store
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence.tables import Table

MAX_SESSIONS_PER_PERSON = 50
ID_LENGTH = 12


class Session(Struct, frozen=True, kw_only=True):
    person: Person
    issuer: str
    is_device: bool
    address: str
    created: float
    expires: float
    confirmed: float
    """Says when the provider last described the person."""
    sealed: str | None
    """Holds the refresh token, encrypted with a key that only the session's holder has."""
    claimed_until: float = 0.0
    """Keeps other requests from using the refresh token, since a second use may revoke it."""
    failed: float = 0.0
    """Says when the provider last could not be asked, unless it has answered since."""


def key_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:40]


def session_json(key: str, session: Session) -> Json:
    return {
        "id": key[:ID_LENGTH],
        "name": session.person.name,
        "groups": list(session.person.groups),
        "client": "command" if session.is_device else "browser",
        "address": session.address,
        "created": timestamp(session.created),
        "confirmed": timestamp(session.confirmed),
        "expires": timestamp(session.expires),
    }


class SessionRecords:
    def __init__(self, store: Store) -> None:
        self.table = Table(store.key_values, "people-sessions", Session)

    def listed(self) -> list[Json]:
        """Return the sessions that are open, newest first."""
        now = time.time()
        return [session_json(key, each) for key, each in self._newest_first() if each.expires > now]

    def delete(self, key: str) -> Session | None:
        while row := self.table.get(key):
            if self.table.delete(key, row.version):
                return row.record
        return None

    def end(self, which: str) -> list[Json]:
        """End the session with this id, or all those of the person with this name."""
        if not (wanted := which.strip().lower()):
            raise BadInput("give a session's id, or a person's name")
        found = [
            session_json(key, each)
            for key, each in self._newest_first()
            if wanted in (key[:ID_LENGTH], each.person.name.lower()) and self.delete(key)
        ]
        if not found:
            raise NotFound(f"there is no session {which[:200]}: see `leader session list`")
        return found

    def prune(self) -> None:
        """Delete the expired sessions, and each person's oldest ones beyond the limit."""
        now, counts = time.time(), Counter[str]()
        for key, session in self._newest_first():
            counts[session.person.name] += session.expires > now
            if session.expires <= now or counts[session.person.name] > MAX_SESSIONS_PER_PERSON:
                self.delete(key)

    def _newest_first(self) -> list[tuple[str, Session]]:
        found = ((key, row.record) for key, row in self.table.rows().items())
        return sorted(found, key=lambda each: -each[1].created)
