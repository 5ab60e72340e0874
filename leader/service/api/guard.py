"""What every request passes before its body is parsed: a token, a rate, and a size."""

import asyncio
import ipaddress
import math
import time

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leader.assembly.protocol import PREFIX, RATE_LIMITED, TRY_ANOTHER
from leader.errors import LeaderError
from leader.service.api.answers import refusal
from leader.service.api.caller import Caller
from leader.service.replica import Replica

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
ELSEWHERE = {"Retry-After": "1", TRY_ANOTHER: "1"}
ON_EVERY_ANSWER = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


class Buckets:
    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._full_at: dict[str, float] = {}

    def take(self, key: str, now: float) -> float:
        """Returns 0, or the seconds until a request would pass."""
        if len(self._full_at) >= MAX_BUCKETS:
            self._full_at = dict(
                sorted(self._full_at.items(), key=lambda e: e[1])[MAX_BUCKETS // 2 :]
            )
        full_at = max(self._full_at.get(key, now), now) + 1 / self._rate
        if (wait := full_at - now - BURST_SECONDS) > 0:
            return wait
        self._full_at[key] = full_at
        return 0.0


class Guard:
    def __init__(self, app: ASGIApp, replica: Replica) -> None:
        self._app = app
        self._replica = replica
        self._buckets = Buckets(replica.settings["rate-limit"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._replica.metrics.requests.labels(message["status"]).inc()
                message["headers"] = [*message.get("headers", ()), *ON_EVERY_ANSWER]
            await send(message)

        if not scope["path"].startswith(PREFIX):
            await self._app(scope, receive, sending)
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
        headers, address, tokens = (
            Headers(scope=scope),
            (scope["client"] or ("",))[0],
            self._replica.tokens,
        )
        scheme, _, text = headers.get("authorization", "").partition(" ")
        token = None
        if self._replica.is_stopping:
            return refusal(503, "unavailable", "the server is stopping", ELSEWHERE)
        if scheme.lower() == "bearer":
            try:
                token = tokens.recall(text) or await run_in_threadpool(tokens.find, text)
            except LeaderError:  # its text, with the store's address, is not for strangers
                return refusal(503, "unavailable", "the server can't use its store", ELSEWHERE)
        if wait := self._buckets.take(token.name if token else f"from {address}", time.monotonic()):
            message = (
                f"too many requests: rate-limit is {self._replica.settings['rate-limit']} a second"
            )
            return refusal(429, RATE_LIMITED, message, {"Retry-After": str(math.ceil(wait))})
        if not token:
            message = (
                "the token is not known"
                if text
                else "a token is needed, as `Authorization: Bearer TOKEN`"
            )
            return refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
        is_local = _is_loopback(address) and not any(name in headers for name in FORWARDED)
        scope["caller"] = Caller(self._replica, token.name, token.role, address, is_local)
        return None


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
