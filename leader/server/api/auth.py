"""Describes who makes a request, and checks what their role allows."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Request
from msgspec import Struct

from leader.app.access.credentials import RightsWatch
from leader.app.access.identity import ADMIN, Identity
from leader.app.access.rights import Ownership, Right, decide
from leader.app.access.tokens import Token
from leader.app.jobs.submit import Submitter
from leader.core.model.plan import Plan
from leader.definition.parsing.readers import checked_label
from leader.errors import Busy, Forbidden
from leader.runtime.persistence.units import UnitRepository
from leader.server.server import Server

# This limits requests that may fetch a repository or collect garbage, so others still get threads.
MAX_SLOW = 16
_slow = threading.BoundedSemaphore(MAX_SLOW)


class Principal(Struct, frozen=True):
    server: Server
    identity: Identity
    address: str
    is_local: bool
    by_cookie: bool
    token: Token | None = None
    """Is the token that was shown, or that the session stands for."""
    watch: RightsWatch | None = None

    @property
    def name(self) -> str:
        return self.identity.name

    @property
    def role(self) -> str:
        return self.identity.role

    def check(self, verb: str, subject: str, *, owner: str | None) -> None:
        """Raise `Forbidden` unless this token may act on the owner's things. No `owner` means admins only."""
        teams = self.server.settings.teams
        if not (refusal := decide(self.identity, Right.OPERATE, Ownership(owner), teams)):
            return
        why = refusal.reason.replace("it belongs", f"{subject} belongs")
        self.record(verb, subject, owner=owner, detail="refused")
        raise Forbidden(f"{self.identity.described} may not do that: {why}")

    def submitter(self, verb: str, subject: str, owner: str | None) -> Submitter:
        """Return who owns what this request makes. An admin may name another owner."""
        self.check(verb, subject, owner=self.name if owner in (None, self.name) else None)
        owner = self.name if owner is None else checked_label(owner)
        return Submitter(owner, any_unit=self.role == ADMIN and owner == self.name)

    def check_repo(self, verb: str, repo: str, *, is_read: bool = True) -> None:
        try:
            self.server.policy.check_repo(repo, from_this_machine=self.is_local or not is_read)
        except Forbidden:
            self.record(verb, repo, owner=None, detail="refused")
            raise

    def validate_plan(self, plan: Plan) -> None:
        """Apply the server's policy to a plan, which in a resume may never have passed through a server."""
        self.server.policy.check_plan(plan)
        names = {spec.unit for spec in plan.specs if spec.unit} if self.role != ADMIN else ()
        for unit in filter(None, map(UnitRepository(self.server.store).find, names)):
            if unit.owner != self.name:
                raise Forbidden(f"the unit {unit.name} belongs to {unit.owner}")

    def record(self, verb: str, subject: str, *, owner: str | None, detail: str = "") -> None:
        self.server.audit.record(
            self.name, verb, subject, owner=owner, detail=detail, address=self.address
        )

    def is_stopping(self) -> bool:
        """Tell whether a stream must end, so that its reader asks again. This may block."""
        return self.server.is_stopping or self.has_lost_rights()

    def has_lost_rights(self) -> bool:
        return bool(self.watch and self.watch.has_lost_rights())


@contextlib.contextmanager
def slow() -> Iterator[None]:
    if not _slow.acquire(blocking=False):
        raise Busy(f"this server is busy with {MAX_SLOW} slow requests")
    try:
        yield
    finally:
        _slow.release()


async def _of_request(request: Request) -> Principal:
    principal: Principal = request.scope["principal"]
    return principal


CurrentPrincipal = Annotated[Principal, Depends(_of_request)]
