"""Defines the routes by which people sign in through the provider. They need no token.

Nothing is stored until a sign-in has succeeded, so any replica can take each step.
"""

import contextlib
import re
import secrets
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from msgspec import structs
from pydantic import BaseModel, Field

from leader.app import log
from leader.app.views.http_protocol import PREFIX
from leader.errors import BadInput, Busy, Conflict, Forbidden, LeaderError
from leader.runtime.events import timestamp
from leader.server.api.guard import public
from leader.server.api.responses import as_json
from leader.server.server import Server

if TYPE_CHECKING:
    from leader.app.oidc.sessions import PeopleSessions

SIGN_IN_SECONDS = 900
PROBLEM_SECONDS = 60
# Strangers can call these routes, so a slow provider must not take every thread.
MAX_CALLS = 8
OWN_PAGE = re.compile(r"/(?![/\\])[!-~]{0,1000}")

router = APIRouter(prefix="/oidc")
_calls = threading.BoundedSemaphore(MAX_CALLS)


class DevicePoll(BaseModel):
    device_code: str = Field(pattern=r"^[!-~]+$", max_length=4000)


@router.get("")
@public
def get_sign_in(request: Request) -> Response:
    """Tell the sign-in page where a sign-in starts, and why the last one has failed."""
    server = _server(request)
    problem = request.cookies.get(name := f"{server.cookie_name}-problem")
    start = f"{server.public_url}{PREFIX}/oidc/start" if server.people else None
    response = as_json({"start": start, "problem": problem and unquote(problem)})
    if problem:
        _set_cookie(response, server, name, "", 0)
    return response


@router.get("/start")
@public
def start_sign_in(request: Request, page: str = "/") -> Response:
    server = _server(request)
    people = _people(server)
    state, nonce, verifier = secrets.token_hex(16), secrets.token_hex(16), secrets.token_hex(32)
    try:
        with _calling():
            url = people.provider.authorization_url(state=state, nonce=nonce, verifier=verifier)
    except LeaderError as error:
        return _back_with(error, server, page)
    response = RedirectResponse(url, 303)
    kept = urlencode({"nonce": nonce, "verifier": verifier, "page": _own_page(page)})
    # Each sign-in has its own cookie, so that two tabs don't spoil each other's.
    _set_cookie(response, server, f"{server.cookie_name}-{state}", quote(kept), SIGN_IN_SECONDS)
    return response


@router.get("/callback")
@public
def finish_sign_in(
    request: Request,
    state: str = "",
    code: str = "",
    refusal: Annotated[str, Query(alias="error")] = "",
    error_description: str = "",
) -> Response:
    server = _server(request)
    people, name = _people(server), f"{server.cookie_name}-{state}"
    kept = {key: each[0] for key, each in parse_qs(unquote(request.cookies.get(name, ""))).items()}
    if kept.keys() != {"nonce", "verifier", "page"}:
        problem = BadInput("this sign-in was not started in this browser, or took too long")
        return _back_with(problem, server, "/")
    try:
        if refusal or not code:
            said = ": ".join(filter(None, (refusal, error_description))) or "with no code"
            raise Forbidden(f"the sign-in provider answers {said[:300]}")
        with _calling():
            grant = people.provider.redeem_code(code, kept["verifier"])
            secret, session = people.open(
                grant, is_device=False, address=_address(request), nonce=kept["nonce"]
            )
    except LeaderError as error:
        response = _back_with(error, server, kept["page"])
    else:
        response = RedirectResponse(f"{server.public_url}{_own_page(kept['page'])}", 303)
        seconds = int(session.expires - time.time())
        _set_cookie(response, server, server.cookie_name, secret, seconds)
    _set_cookie(response, server, name, "", 0)
    return response


@router.post("/device")
@public
def start_device_sign_in(request: Request) -> Response:
    with _calling():
        return as_json(structs.asdict(_people(_server(request)).provider.new_device_code()))


@router.post("/device/session")
@public
def finish_device_sign_in(request: Request, body: DevicePoll) -> Response:
    people = _people(_server(request))
    from leader.app.oidc.provider import StillPending

    with _calling():
        try:
            grant = people.provider.redeem_device_code(body.device_code)
        except StillPending as pending:
            return as_json({"status": str(pending)})
        secret, session = people.open(grant, is_device=True, address=_address(request))
    about = {"name": session.person.name, "expires": timestamp(session.expires)}
    return as_json({"status": "complete", "secret": secret, **about})


def _server(request: Request) -> Server:
    server: Server = request.scope["leader"]
    return server


def _people(server: Server) -> "PeopleSessions":
    if not server.people:
        raise Conflict("this server has no single sign-on: use a token")
    return server.people


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


@contextlib.contextmanager
def _calling() -> Iterator[None]:
    if not _calls.acquire(blocking=False):
        raise Busy(f"this server is busy with {MAX_CALLS} sign-ins")
    try:
        yield
    finally:
        _calls.release()


def _own_page(page: str) -> str:
    return page if OWN_PAGE.fullmatch(page) else "/"


def _back_with(error: LeaderError, server: Server, page: str) -> Response:
    """Return to the sign-in page. The message is in a cookie, so that no link can put one there."""
    log.warn(f"a sign-in has failed: {error}")
    response = RedirectResponse(f"{server.public_url}{_own_page(page)}", 303)
    message = quote(str(error)[:400], safe="", errors="replace")[:3000]
    _set_cookie(response, server, f"{server.cookie_name}-problem", message, PROBLEM_SECONDS)
    return response


def _set_cookie(response: Response, server: Server, name: str, value: str, seconds: int) -> None:
    public = urlsplit(server.public_url)
    response.set_cookie(
        name,
        value,
        max_age=seconds,
        path=public.path + PREFIX,
        secure=public.scheme == "https",
        httponly=True,
        # The way back from the provider begins on another site, where a strict cookie is left out.
        samesite="strict" if name == server.cookie_name else "lax",
    )
