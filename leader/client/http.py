"""Sends requests to a server, through whichever of its replicas answers."""

import contextlib
import json
import ssl
import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import urllib3
from urllib3.exceptions import (
    ConnectTimeoutError,
    HTTPError,
    LocationValueError,
    ProxyError,
    SSLError,
)

from leader.app.http_pool import pool_for, proxy_for, root_cause
from leader.app.views import http_protocol
from leader.client import saved_logins
from leader.config.settings import LOOPBACK, Settings
from leader.errors import BadInput, Unauthorized, Unavailable, Warn

CONNECT_SECONDS = 5
ANSWER_SECONDS = 60
# This is for requests that fetch a repository or collect garbage.
SLOW_SECONDS = 1000
# A server that has answered this command may be away for this long, as in a restart.
PATIENCE_SECONDS = 60
RETRY_SECONDS = 0.25
RATE_LIMITED_SECONDS = 1.0
IN_DOUBT = ". It may have been done all the same: look before you repeat it"


class ConnectionLost(Unavailable):
    """Says that no whole answer came."""


class TryAnotherReplica(ConnectionLost):
    """Says that a replica has refused a request without looking at it."""


# After one of these, the request has certainly had no effect.
NOT_SENT = (ConnectTimeoutError, ProxyError, TryAnotherReplica)


def segment(name: str) -> str:
    """Quote a user's text as one segment of a path."""
    if not name.strip(".") or "/" in name:
        raise BadInput(f"{name[:80]!r} can't be a name or an id")
    return quote(name, safe="", errors="replace")


class Way(NamedTuple):
    """Holds what another library needs in order to call a replica."""

    server: str
    authorization: str
    tls: ssl.SSLContext | None
    proxy: str | None


class HttpClient:
    def __init__(self, settings: Settings, warn: Warn, secret: str | None = None) -> None:
        """Set up the client. A `secret` takes the place of the user's own, and may be empty."""
        self._secret = secret
        self._settings = settings
        self._warn = warn
        self._servers = list(settings.server)
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._headers = {"Content-Type": "application/json"}
        self._has_answered = False

    def check_settings(self) -> None:
        """Read the token, the certificate and the proxy, or raise `BadInput`."""
        if not self._pools:
            if secret := (_token(self._settings) if self._secret is None else self._secret):
                self._headers["Authorization"] = f"Bearer {secret}"
            tls = _tls(self._settings)
            self._pools = {server: pool_for(server, tls) for server in self._servers}

    def way_to_server(self) -> Way:
        """Return the way to the replica that has answered last."""
        self.check_settings()
        server = self._servers[0]
        return Way(server, self._headers["Authorization"], _tls(self._settings), proxy_for(server))

    def call(
        self, method: str, path: str, body: Any = None, *, slow: bool = False, **query: Any
    ) -> Any:
        """Send a request, and return the JSON of its answer."""
        seconds = SLOW_SECONDS if slow else ANSWER_SECONDS
        response = self._request(method, _target(path, query), body, seconds, preload=True)
        try:
            return json.loads(response.data)
        except ValueError:
            raise Unavailable(f"{self._servers[0]} is no Leader server") from None

    def stream(self, path: str, **query: Any) -> Iterator[bytes]:
        """Connect at once, and return the answer's bytes. Reading them may raise `ConnectionLost`."""
        return self._read(
            self._request("GET", _target(path, query), None, ANSWER_SECONDS, preload=False)
        )

    def _read(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        try:
            with contextlib.closing(response):
                yield from response.stream(2**20)
        except (HTTPError, OSError) as error:
            raise self._unreachable(error) from None

    def _request(
        self, method: str, target: str, body: Any, seconds: int, *, preload: bool
    ) -> urllib3.BaseHTTPResponse:
        """Try the replicas in turn. Once a request may have arrived, repeat it only if that is safe."""
        self.check_settings()
        is_idempotent = method == "GET" or "key" in (body or ())
        deadline, tries, in_doubt = time.monotonic() + PATIENCE_SECONDS, 0, False
        while True:
            tries += 1
            try:
                return self._send(method, target, body, seconds, preload=preload, deadline=deadline)
            except (HTTPError, OSError, ConnectionLost) as error:
                lost = self._unreachable(error)
                if method != "GET" and not isinstance(error, (*NOT_SENT, SSLError)):
                    in_doubt = True
                may_repeat = is_idempotent or isinstance(error, NOT_SENT)
            tried_all = tries >= len(self._servers)
            may_wait = (self._has_answered or in_doubt) and time.monotonic() < deadline
            if not may_repeat or (tried_all and not may_wait):
                raise ConnectionLost(f"{lost}{IN_DOUBT}") if in_doubt else lost
            if tries == 2 * len(self._servers):
                self._warn(f"{lost} (waiting up to {PATIENCE_SECONDS}s)")
            self._servers.append(self._servers.pop(0))
            if tried_all:
                time.sleep(RETRY_SECONDS)

    def _send(
        self, method: str, target: str, body: Any, seconds: int, *, preload: bool, deadline: float
    ) -> urllib3.BaseHTTPResponse:
        """Send a request to the first replica, and again for as long as its rate limit refuses it."""
        while True:
            try:
                response = self._pools[self._servers[0]].request(
                    method,
                    self._servers[0] + target,
                    body=None if body is None else json.dumps(body),
                    headers=self._headers,
                    timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds),
                    preload_content=preload,
                )
            except LocationValueError:
                raise BadInput(f"server: {self._servers[0]} is no address") from None
            if response.status < 300:
                self._has_answered = True
                return response
            self._raise_unless_rate_limited(response, deadline)
            time.sleep(RATE_LIMITED_SECONDS)

    def _raise_unless_rate_limited(
        self, response: urllib3.BaseHTTPResponse, deadline: float
    ) -> None:
        try:
            found = json.loads(response.data)
            error = http_protocol.as_error(found, response.status)
        except (ValueError, KeyError, TypeError):
            kind = ConnectionLost if response.status in (502, 503, 504) else Unavailable
            raise kind(
                f"{self._servers[0]} answers {response.status}, and not as a Leader server would"
            ) from None
        if found["code"] == http_protocol.RATE_LIMITED and time.monotonic() < deadline:
            return
        if response.status == 401:
            raise Unauthorized(self._why_unauthorized(found["message"]))
        if response.headers.get(http_protocol.TRY_ANOTHER):
            raise TryAnotherReplica(str(error))
        raise error

    def _why_unauthorized(self, message: str) -> str:
        server = self._servers[0]
        if self._headers.get("Authorization", "").startswith(
            f"Bearer {http_protocol.SESSION_PREFIX}"
        ):
            return f"your session on {server} has ended: run `leader login`"
        cause = message if " expired " in message else f"{server} does not know the token"
        return (
            f"{cause}. An admin can make another, as can whoever reaches its store: "
            "leader token create NAME --role ROLE --server ''"
        )

    def _unreachable(self, error: BaseException) -> ConnectionLost:
        if isinstance(error, ConnectionLost):
            return error
        error = root_cause(error)
        cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"{cause}. If the authority is your own, set server-ca"
        proxy = self._pools[self._servers[0]].proxy
        way = f" through the proxy {proxy.host}:{proxy.port}" if proxy else ""
        return ConnectionLost(f"the server at {self._servers[0]} can't be reached{way}: {cause}")


def _target(path: str, query: dict[str, Any]) -> str:
    given = urlencode({k: v for k, v in query.items() if v is not None}, errors="replace")
    return http_protocol.PREFIX + (f"{path}?{given}" if given else path)


def _token(settings: Settings) -> str:
    """Return the token. One that a server on this machine has made is sent to no other machine."""
    if settings.token:
        return str(settings.token)
    if login := saved_logins.read(settings):
        return login.secret
    if all(urlsplit(server).hostname in LOOPBACK for server in settings.server):
        with contextlib.suppress(OSError, ValueError):
            if (text := settings.token_file.read_text("ascii").strip()).isprintable():
                return text
    raise BadInput("the server needs a token: set LEADER_TOKEN, or run `leader login`")


def _tls(settings: Settings) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=settings.server_ca) if settings.server_ca else None
    except OSError as error:
        raise BadInput(
            f"server-ca: {settings.server_ca} is no certificate in PEM: {error}"
        ) from None
