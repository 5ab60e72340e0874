"""Serves signing in and out. Only the pages and `leader logout` use these routes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from leader.app.access.identity import identity_json
from leader.app.access.rights import Right
from leader.app.access.sessions import SESSION_SECONDS
from leader.app.views.http_protocol import PREFIX
from leader.errors import Forbidden
from leader.server.api.auth import CurrentPrincipal, Principal
from leader.server.api.guard import needs
from leader.server.api.responses import as_json

router = APIRouter(prefix="/pages")
# The path prefix as the browser sees it, which a proxy may have removed from the request.
PathPrefix = Annotated[str, Query(pattern=r"^(/[A-Za-z0-9._~%@:+=-]+)*$", max_length=500)]


@router.get("/session")
@needs(Right.READ)
def get_session(principal: CurrentPrincipal) -> Response:
    server = principal.server
    about = {"personal": server.single_user is not None, "cluster": server.settings.cluster}
    return as_json({**identity_json(principal.identity), **about})


@router.post("/session")
@needs(Right.READ)
def sign_in(principal: CurrentPrincipal, request: Request, prefix: PathPrefix = "") -> Response:
    if principal.by_cookie or not principal.token:
        raise Forbidden("signing in takes a token")
    server = principal.server
    # The browser is about to replace this cookie, and could then never sign it out.
    _close(principal, request.cookies.get(server.cookie_name, ""))
    schemes = (request.scope["scheme"], request.headers.get("origin", "").partition(":")[0])
    response = get_session(principal)
    response.set_cookie(
        server.cookie_name,
        server.sessions.open(principal.token),
        max_age=SESSION_SECONDS,
        path=prefix + PREFIX,
        secure="https" in schemes,
        httponly=True,
        samesite="strict",
    )
    return response


@router.delete("/session")
@needs(Right.READ)
def sign_out(principal: CurrentPrincipal, request: Request, prefix: PathPrefix = "") -> Response:
    server = principal.server
    _close(principal, request.cookies.get(server.cookie_name) or request.scope["credential"].text)
    response = as_json({})
    response.delete_cookie(server.cookie_name, path=prefix + PREFIX)
    return response


def _close(principal: Principal, secret: str) -> None:
    principal.server.sessions.close(secret)
    if principal.server.people:
        principal.server.people.close(secret, principal.address)
