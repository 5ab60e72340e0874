"""Defines the routes for tokens, sessions, the audit log and garbage collection."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from leader.app.access.audit import AuditFilter
from leader.app.access.identity import identity_json
from leader.app.access.rights import Right
from leader.app.access.tokens import rights_text, token_json
from leader.app.gc.discover import collect_all
from leader.config.teams import find_team
from leader.server.api import bodies, schemas
from leader.server.api.auth import CurrentPrincipal, slow
from leader.server.api.guard import needs
from leader.server.api.responses import as_json

router = APIRouter(tags=["administration"])
Part = Annotated[str, Query(max_length=500, description="A part of that field, in any case.")]


@router.get("/me", response_model=schemas.Identity)
@needs(Right.READ)
def get_identity(principal: CurrentPrincipal) -> Response:
    return as_json(identity_json(principal.identity))


@router.post("/tokens", status_code=201, response_model=schemas.MadeToken)
@needs(Right.ADMINISTER, "token.create")
def create_token(principal: CurrentPrincipal, body: bodies.NewToken) -> Response:
    for team in body.teams:
        find_team(principal.server.settings.teams, team)
    made = principal.server.tokens.create(body.name, body.role, body.teams, body.expires)
    principal.record(
        "token.create", body.name, owner=body.name, detail=rights_text(body.role, body.teams)
    )
    return as_json(made, 201)


@router.get("/tokens", response_model=list[schemas.Token])
@needs(Right.ADMINISTER, "token.list")
def list_tokens(principal: CurrentPrincipal) -> Response:
    return as_json(principal.server.tokens.described())


@router.delete("/tokens/{name}", response_model=schemas.Token)
@needs(Right.ADMINISTER, "token.revoke")
def revoke_token(principal: CurrentPrincipal, name: str) -> Response:
    """Revoke a token. Its jobs, units and schedules go on, and a new token of that name owns them."""
    token = principal.server.tokens.revoke(name)
    principal.record("token.revoke", name, owner=name)
    return as_json(token_json(token))


@router.get("/sessions", response_model=list[schemas.Session])
@needs(Right.ADMINISTER, "session.list")
def list_sessions(principal: CurrentPrincipal) -> Response:
    """List the sessions of people who have signed in through the provider, newest first."""
    return as_json(principal.server.people_sessions.listed())


@router.delete("/sessions/{which}", response_model=list[schemas.Session])
@needs(Right.ADMINISTER, "session.end")
def end_sessions(principal: CurrentPrincipal, which: str) -> Response:
    """End the session with this id, or all those of the person with this name."""
    ended = principal.server.people_sessions.end(which)
    for each in ended:
        principal.record("session.end", each["id"], owner=each["name"])
    return as_json(ended)


@router.get("/audit", response_model=list[schemas.AuditEntry])
@needs(Right.ADMINISTER, "audit.read")
def read_audit(
    principal: CurrentPrincipal,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    actor: Part = "",
    verb: Part = "",
    subject: Part = "",
    before: Annotated[str, Query(description="The `id` of the last entry of a page.")] = "",
) -> Response:
    """List the entries of the audit log, newest first."""
    wanted = AuditFilter(actor=actor, verb=verb, subject=subject, before=before)
    return as_json(principal.server.audit.latest(limit, wanted))


@router.post("/sweeps", response_model=schemas.Swept)
@needs(Right.ADMINISTER, "sweep.run")
def sweep(principal: CurrentPrincipal, body: bodies.Sweep | None = None) -> Response:
    """Collect garbage as `leader gc` does, with the server's settings."""
    dry_run = bool(body and body.dry_run)
    with slow():
        swept = collect_all(
            principal.server.settings,
            principal.server.store,
            dry_run=dry_run,
            forget=body.forget if body else (),
        )
    if not dry_run:
        principal.record("sweep.run", "", owner=None, detail=f"{len(swept['removed'])} removed")
    return as_json(swept)
