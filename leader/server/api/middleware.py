"""Checks each request's token, rate and size, before its body is parsed."""

import asyncio
import ipaddress
import math
import time

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leader.app.access.credentials import SESSION_ENDED, Credential, Holder, Invalid, RightsWatch
from leader.app.views.http_protocol import PREFIX, RATE_LIMITED, TRY_ANOTHER
from leader.errors import LeaderError, Unconfirmed
from leader.server.api.auth import Principal
from leader.server.api.responses import failure, refusal
from leader.server.server import Server

MAX_BODY = 128 * 1024
BODY_SECONDS = 30
BURST_SECONDS = 20
MAX_BUCKETS = 10_000
# With any of these the peer is a proxy, and the caller may be anywhere.
FORWARDED = (
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "via",
)
# Signing in takes these, so they need no token.
PUBLIC = frozenset(
    f"{PREFIX}/oidc{path}" for path in ("", "/start", "/callback", "/device", "/device/session")
)
SESSION_PATH = f"{PREFIX}/pages/session"
ELSEWHERE = {"Retry-After": "1", TRY_ANOTHER: "1"}
UNLESS_SET = {b"x-content-type-options": b"nosniff", b"cache-control": b"no-store"}


class RateLimiter:
    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._full_at: dict[str, float] = {}

    def take(self, key: str, now: float) -> float:
        """Count a request. Return 0 if it passes, or else the seconds until one would."""
        if len(self._full_at) >= MAX_BUCKETS:
            self._full_at = dict(
                sorted(self._full_at.items(), key=lambda e: e[1])[MAX_BUCKETS // 2 :]
            )
        full_at = max(self._full_at.get(key, now), now) + 1 / self._rate
        if (wait := full_at - now - BURST_SECONDS) > 0:
            return wait
        self._full_at[key] = full_at
        return 0.0


class AuthMiddleware:
    def __init__(self, app: ASGIApp, server: Server) -> None:
        self._app = app
        self._server = server
        self._buckets = RateLimiter(server.settings.rate_limit)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._server.metrics.requests.labels(message["status"]).inc()
                # A response may set several cookies, so its headers can't go through a dict.
                own = list(message.get("headers", ()))
                names = {name for name, _ in own}
                message["headers"] = own + [e for e in UNLESS_SET.items() if e[0] not in names]
            await send(message)

        if not scope["path"].startswith(PREFIX):
            await self._app(scope, receive, sending)
            return
        if scope["type"] == "websocket":
            await (await self._admit(scope) or self._app)(scope, receive, send)
            return
        body = await self._admit(scope) or await _read_body(receive)
        if isinstance(body, Response):
            await body(scope, receive, sending)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receiving() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, receiving, sending)

    async def _admit(self, scope: Scope) -> Response | None:
        if self._server.is_stopping:
            return refusal(503, "unavailable", "the server is stopping", ELSEWHERE)
        request, address = HTTPConnection(scope), (scope["client"] or ("",))[0]
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        if as_session := scheme.lower() != "bearer":
            # Any site's page can open a WebSocket, and the browser would add the cookie.
            cookies = request.cookies if scope["type"] == "http" else {}
            text = cookies.get(self._server.cookie_name, "")
        shown, credentials = Credential(text, as_session), self._server.credentials
        try:
            found = None if scope["path"] in PUBLIC else await self._find(shown, request, address)
        except Unconfirmed as error:
            return failure(error)
        except LeaderError:
            return _store_is_down()
        caller = found.identity.name if isinstance(found, Holder) else f"from {address}"
        if wait := self._buckets.take(caller, time.monotonic()):
            message = (
                f"too many requests: rate-limit is {self._server.settings.rate_limit} a second"
            )
            return refusal(429, RATE_LIMITED, message, {"Retry-After": str(math.ceil(wait))})
        if isinstance(found, Invalid):
            return refusal(401, "unauthorized", found.reason, {"WWW-Authenticate": "Bearer"})
        scope["leader"], scope["credential"] = self._server, shown
        if found is None:
            return None
        if as_session and not _is_from_own_page(scope["method"], request.headers):
            return refusal(
                403, "forbidden", "a cookie counts only in a request from this server's own pages"
            )
        is_local = _is_loopback(address) and not any(name in request.headers for name in FORWARDED)
        watch = RightsWatch(credentials, shown, found.identity)
        scope["principal"] = Principal(
            self._server, found.identity, address, is_local, as_session, found.token, watch
        )
        return None

    async def _find(
        self, shown: Credential, request: HTTPConnection, address: str
    ) -> Holder | Invalid:
        credentials, people = self._server.credentials, self._server.people
        try:
            return credentials.find_cached(shown) or await run_in_threadpool(
                credentials.find, shown
            )
        except Unconfirmed:
            # A session that was left open here would go on once the provider is back.
            if not people or not _is_sign_out(shown, request):
                raise
            await run_in_threadpool(people.close, shown.text, address)
            return Invalid(SESSION_ENDED)


def _is_sign_out(shown: Credential, request: HTTPConnection) -> bool:
    if (request.scope.get("method"), request.scope["path"]) != ("DELETE", SESSION_PATH):
        return False
    return not shown.is_cookie or _is_from_own_page("DELETE", request.headers)


def _store_is_down() -> Response:
    # The error's own text has the store's address, which is not for strangers.
    return refusal(503, "unavailable", "the server can't use its store", ELSEWHERE)


def _is_from_own_page(method: str, headers: Headers) -> bool:
    """Tell whether a request with a cookie comes from this server's own pages.

    SameSite would let in another port of this host. No other origin can add a header, as there is
    no CORS.
    """
    own = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    return own and (method == "GET" or "leader-page" in headers)


async def _read_body(receive: Receive) -> bytes | Response:
    body, more = b"", True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                if (message := await receive())["type"] != "http.request":
                    raise TimeoutError
                body, more = body + message.get("body", b""), message.get("more_body", False)
                if len(body) > MAX_BODY:
                    return refusal(413, "too-large", f"a request can't pass {MAX_BODY // 1024} KiB")
    except TimeoutError:
        return refusal(408, "too-slow", f"the request did not arrive within {BODY_SECONDS}s")
    return body


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
