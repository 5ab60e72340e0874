"""Describes who makes a request, and checks what their role allows."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Request
from msgspec import Struct, structs

from leader.app.access.credentials import RightsWatch
from leader.app.access.identity import ADMIN, Identity, person_name
from leader.app.access.rights import (
    Ownership,
    Right,
    Visibility,
    check_unit_use,
    choose_team,
    decide,
)
from leader.app.access.tokens import Token
from leader.app.jobs.session import PlanValidator
from leader.app.jobs.submit import Submitter
from leader.core.model.plan import Plan
from leader.definition.parsing.readers import checked_label
from leader.errors import BadInput, Busy, Forbidden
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

    @property
    def own(self) -> Ownership:
        return Ownership(self.name)

    @property
    def visibility(self) -> Visibility:
        return Visibility(self.identity, self.server.settings.teams)

    def may(self, right: Right, thing: Ownership) -> bool:
        return not decide(self.identity, right, thing, self.server.settings.teams)

    def check(self, right: Right, verb: str, subject: str, thing: Ownership) -> None:
        """Raise `Forbidden` unless the caller has a right, and record that in the audit log."""
        if not (refusal := decide(self.identity, right, thing, self.server.settings.teams)):
            return
        self.record(verb, subject, owner=thing.owner, detail="refused")
        raise Forbidden(f"{self.identity.described} may not do that: {refusal.about(subject)}")

    def submitter(self, verb: str, subject: str, owner: str | None, team: str | None) -> Submitter:
        """Return who owns what this request makes. An admin may name another owner, and any team."""
        owner = self.name if owner is None else _checked_owner(owner)
        if owner != self.name:
            self.check(Right.ADMINISTER, verb, subject, Ownership())
        try:
            team = choose_team(self.identity, team, self.server.settings.teams)
        except Forbidden:
            self.record(verb, subject, owner=None, detail="refused")
            raise
        return Submitter(owner, any_unit=self.role == ADMIN and owner == self.name, team=team)

    def replacer(self, verb: str, subject: str, old: Submitter, team: str | None) -> Submitter:
        """Return who owns a thing once this request has replaced it. Only `team` can move it."""
        self.check(Right.OPERATE, verb, subject, old.ownership)
        if team is None:
            return old
        return structs.replace(old, team=self.submitter(verb, subject, None, team).team)

    def check_repo(self, verb: str, repo: str, team: str | None, *, is_read: bool = True) -> None:
        policy = self.server.policy_for(team)
        try:
            policy.check_repo(repo, from_this_machine=self.is_local or not is_read)
        except Forbidden:
            self.record(verb, repo, owner=None, detail="refused")
            raise

    def plan_validator(self, team: str | None) -> PlanValidator:
        """Return the check of a team's plan, which in a resume may never have passed through a server."""

        def validate(plan: Plan) -> None:
            self.server.policy_for(team).check_plan(plan)
            names = {spec.unit for spec in plan.specs if spec.unit}
            for unit in filter(None, map(UnitRepository(self.server.store).find, names)):
                # A hidden unit is refused later, as one that doesn't exist.
                if self.visibility.includes(unit.team):
                    check_unit_use(Ownership(self.name, team), unit, any_owner=self.role == ADMIN)

        return validate

    def record(self, verb: str, subject: str, *, owner: str | None, detail: str = "") -> None:
        self.server.audit.record(
            self.name, verb, subject, owner=owner, detail=detail, address=self.address
        )

    def is_stopping(self) -> bool:
        """Tell whether a stream must end, so that its reader asks again. This may block."""
        return self.server.is_stopping or self.has_lost_rights()

    def has_lost_rights(self) -> bool:
        return bool(self.watch and self.watch.has_lost_rights())


def _checked_owner(given: str) -> str:
    if "@" not in given:
        return checked_label(given)
    if not given.isprintable():
        raise BadInput("owner: a person's name must be one line of text").about("owner")
    return person_name(given)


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
