"""Opens people's sessions, and keeps their rights as the provider has them.

A request that finds its session older than `refresh-interval` asks the provider before it goes on.
It first claims the session in the store, so that only one request on one replica does.
"""

import base64
import hmac
import secrets
import time
from typing import Any

from cryptography.fernet import Fernet
from msgspec import structs

from leader.app import log
from leader.app.access.audit import Audit
from leader.app.access.identity import Identity
from leader.app.oidc.people import Person, identity_of, person_of
from leader.app.oidc.provider import Grant, Provider
from leader.app.oidc.records import ID_LENGTH, Session, SessionRecords, key_of
from leader.app.views.http_protocol import SESSION_PREFIX
from leader.config.oidc import Oidc
from leader.config.teams import Teams
from leader.errors import Forbidden, Unavailable, Unconfirmed
from leader.ports.store import Store

PROVIDER = "(provider)"
# This outlasts all the requests of one refresh. It runs out only if the replica has died.
CLAIM_SECONDS = 60.0
WAIT_SECONDS = 10.0
POLL_SECONDS = 0.05
RETRY_SECONDS = 10.0


class PeopleSessions:
    def __init__(self, store: Store, oidc: Oidc, teams: Teams, provider: Provider) -> None:
        self.provider = provider
        self._records = SessionRecords(store)
        self._audit = Audit(store)
        self._oidc = oidc
        self._teams = teams

    def open(
        self, grant: Grant, *, is_device: bool, address: str, nonce: str | None = None
    ) -> tuple[str, Session]:
        """Store a session for whom a grant is about, and return its secret with it."""
        oidc, now = self._oidc, time.time()
        person = person_of(self.provider.claims(grant, is_device=is_device, nonce=nonce), oidc)
        try:
            role = identity_of(person, oidc, self._teams).role
        except Forbidden:
            self._record(person.name, "session.start", "", person, "refused", address)
            raise
        secret, lifetime = SESSION_PREFIX + secrets.token_urlsafe(32), oidc.session_lifetime
        if not grant.refresh_token:
            lifetime = min(lifetime, oidc.refresh_interval + oidc.outage_grace)
            log.warn(
                f"the sign-in provider gave no refresh token, so the session lasts only {lifetime:g}s:"
                " check `scopes` and `auth-params`"
            )
        session = Session(
            person=person,
            issuer=oidc.issuer,
            is_device=is_device,
            address=address,
            created=now,
            expires=now + lifetime,
            confirmed=now,
            sealed=_seal(secret, grant),
        )
        self._records.table.put(key := key_of(secret), session, None)
        self._record(person.name, "session.start", key, person, role, address)
        self._records.prune()
        return secret, session

    def close(self, secret: str, address: str) -> None:
        if session := self._records.delete(key := key_of(secret)):
            person = session.person
            self._record(person.name, "session.end", key, person, "signed out", address)

    def identify(self, secret: str) -> Identity | None:
        """Return who holds a session, or None if it has ended. It may raise `Unconfirmed`."""
        key, deadline = key_of(secret), time.monotonic() + WAIT_SECONDS
        while row := self._records.table.get(key):
            session, now = row.record, time.time()
            if session.expires <= now or session.issuer != self._oidc.issuer:
                return None
            if not session.sealed or now - session.confirmed < self._oidc.refresh_interval:
                return self._identity(key, session)
            retry = min(RETRY_SECONDS, self._oidc.refresh_interval)
            if session.claimed_until > now:
                # In an outage that is known, only the request that tries again has to wait.
                if now - session.failed < CLAIM_SECONDS or time.monotonic() > deadline:
                    return self._in_outage(key, session)
                time.sleep(POLL_SECONDS)
            elif now - session.failed < retry:
                return self._in_outage(key, session)
            else:
                claimed = structs.replace(session, claimed_until=now + CLAIM_SECONDS)
                if self._records.table.put(key, claimed, row.version):
                    return self._refresh(secret, claimed)
        return None

    def _refresh(self, secret: str, session: Session) -> Identity | None:
        assert session.sealed
        key, is_device, began = key_of(secret), session.is_device, time.time()
        try:
            token = _fernet(secret).decrypt(session.sealed).decode()
            grant = self.provider.refresh(token, is_device=is_device)
            # The old token may be spent now, so the new one is stored before anything else can fail.
            if grant.refresh_token not in (None, token):
                self._change(key, sealed=_seal(secret, grant))
            person = person_of(self.provider.claims(grant, is_device=is_device), self._oidc)
            if (person.subject, person.name) != (session.person.subject, session.person.name):
                raise Forbidden(f"the provider now calls them {person.name}")
        except Forbidden as error:
            self._end(key, str(error))
            return None
        except Unavailable as error:
            log.warn(f"the session of {session.person.name} can't be confirmed: {error}")
            failed = self._change(key, claimed_until=0.0, failed=time.time())
            return self._in_outage(key, failed) if failed else None
        fresh = self._change(key, person=person, confirmed=began, claimed_until=0.0, failed=0.0)
        return self._identity(key, fresh) if fresh else None

    def _in_outage(self, key: str, session: Session) -> Identity | None:
        oidc = self._oidc
        if time.time() - session.confirmed >= oidc.refresh_interval + oidc.outage_grace:
            raise Unconfirmed(
                "the sign-in provider can't confirm your session. It goes on once the provider "
                "answers, and tokens work meanwhile"
            )
        return self._identity(key, session)

    def _identity(self, key: str, session: Session) -> Identity | None:
        try:
            return identity_of(session.person, self._oidc, self._teams)
        except Forbidden as error:
            self._end(key, str(error))
            return None

    def _change(self, key: str, **fields: Any) -> Session | None:
        """Change a session, unless it has been ended meanwhile."""
        return self._records.table.update(key, lambda old: old and structs.replace(old, **fields))

    def _end(self, key: str, why: str) -> None:
        if session := self._records.delete(key):
            self._record(PROVIDER, "session.end", key, session.person, why, None)

    def _record(
        self, actor: str, verb: str, key: str, person: Person, detail: str, address: str | None
    ) -> None:
        subject = key[:ID_LENGTH]
        self._audit.record(actor, verb, subject, owner=person.name, detail=detail, address=address)


def _seal(secret: str, grant: Grant) -> str | None:
    token = grant.refresh_token
    return _fernet(secret).encrypt(token.encode()).decode() if token else None


def _fernet(secret: str) -> Fernet:
    key = hmac.digest(secret.encode(), b"refresh token", "sha256")
    return Fernet(base64.urlsafe_b64encode(key))
