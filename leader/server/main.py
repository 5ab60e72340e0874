"""Starts and stops a replica's process."""

import contextlib
import gc
import ipaddress
import os
import resource
import select
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable

import uvicorn

from leader.app import log
from leader.app.access.policy import AdmissionPolicy
from leader.app.access.tokens import new_text
from leader.app.alerts.channels import Channels
from leader.bootstrap import backends, stores
from leader.config.settings import Settings
from leader.errors import BadInput, Damaged, Refused, StoreRolledBack, Unavailable
from leader.server.api.starting import StartingApp
from leader.server.application import build_app
from leader.server.background.webhooks import signing_key
from leader.server.server import Server, SingleUser

MAX_CONNECTIONS = 2000
MAX_WEBSOCKET_MESSAGE = 256 * 1024
MAX_FILES = 65536
ANSWERING_SECONDS = 3
RETRY_SECONDS = 1.0
SIGNAL_SECONDS = 0.5
# A load balancer must be the one to close an idle connection, or it sends requests into a closed
# one. AWS's wait 60 s, and Google's 600 s.
IDLE_SECONDS = 650
# While another thread computes, the event loop waits this long after each call on a socket. With
# Python's 5 ms, one large job's load would make a broker miss the heartbeats of hundreds of others.
SWITCH_SECONDS = 0.0005

TlsFiles = tuple[str, str | None]


def serve(settings: Settings, host: str, port: int) -> int:
    log.set_up(quiet=False)
    tls = _tls_files(settings)
    _check_settings(settings)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        process = _Process(listener, tls)
        if not (server := _await_services(settings, stack, process)):
            return 0
        if server.tokens.make_first(settings.token_file):
            log.info(f"an admin's token is in {settings.token_file}")
        return process.run(server, lambda: _tell_address(settings, listener, secure=bool(tls)))


def serve_single_user(
    settings: Settings, port: int, user: str, on_listening: Callable[[str, str], None]
) -> int:
    """Serve one user. `on_listening` gets two links that sign in, and the second works only once."""
    log.set_up(quiet=True)
    _check_settings(settings)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen("127.0.0.1", port))
        single_user = SingleUser(user, new_text())
        server = Server(settings, stores.open_store(settings, stack), single_user)
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/#token="
        return _Process(listener, None).run(
            server,
            lambda: on_listening(link + single_user.token, link + server.tokens.single_use_token()),
        )


def _check_settings(settings: Settings) -> None:
    """Refuse bad settings before any service is waited for."""
    backends.check_broker_setting(settings, log.warn)
    signing_key(settings.webhook_secret)
    try:
        signing_key(settings.git_webhook_secret)
    except BadInput as error:
        raise BadInput(f"git-{error}") from None
    Channels(settings)
    for team in (None, *settings.teams):
        AdmissionPolicy(settings.for_team(team))


def _await_services(
    settings: Settings, stack: contextlib.ExitStack, process: "_Process"
) -> Server | None:
    """Make the replica once its services answer. Return None if a signal comes first."""
    # Waiting would not repair a SQLite file.
    store = None if settings.zookeeper else stores.open_store(settings, stack)
    process.answer_probes()
    while True:
        try:
            store = store or stores.open_store(settings, stack)
            return Server(settings, store)
        except (Refused, Damaged, StoreRolledBack):
            raise
        except Unavailable as error:
            if process.app.problem != str(error):
                log.warn(f"waiting to start: {error}")
            process.app.problem = str(error)
        if process.wait(RETRY_SECONDS) is not None:
            return None


class _Process:
    """Owns the HTTP server and the signals, which both outlast the wait for a replica's services."""

    def __init__(self, listener: socket.socket, tls: TlsFiles | None) -> None:
        self.app = StartingApp()
        self._server = _http_server(self.app, tls)
        self._answering = threading.Thread(
            target=self._server.run, args=([listener],), name="leader-http", daemon=True
        )
        self._stop_reader, self._stop_writer = os.pipe()
        _allow_many_files()
        gc.set_threshold(10_000)
        sys.setswitchinterval(SWITCH_SECONDS)
        threading.excepthook = self._thread_failed
        heeded = [signal.SIGTERM, signal.SIGINT]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            heeded.append(signal.SIGHUP)
        for number in heeded:
            signal.signal(number, lambda *_: self._stop(0))

    def answer_probes(self) -> None:
        if not self._answering.is_alive():
            self._answering.start()

    def wait(self, seconds: float) -> int | None:
        """Return the exit status if the process is told to stop within that time."""
        if select.select([self._stop_reader], [], [], seconds)[0]:
            return os.read(self._stop_reader, 1)[0]
        return None

    def run(self, server: Server, announce: Callable[[], None]) -> int:
        app = build_app(server, server.settings.path_prefix or "")
        server.start()
        self.app.ready = app
        self.answer_probes()
        announce()
        gc.freeze()
        # A signal that another thread takes doesn't end this wait, and its handler runs only here.
        while (status := self.wait(SIGNAL_SECONDS)) is None:
            pass
        log.info("handing over")
        self._server.should_exit = True
        server.hand_over()
        self._answering.join(ANSWERING_SECONDS + 1)
        log.info("stopped")
        return status

    def _stop(self, status: int) -> None:
        os.write(self._stop_writer, bytes([status]))

    def _thread_failed(self, failure: threading.ExceptHookArgs) -> None:
        name = failure.thread.name if failure.thread else "a thread"
        if isinstance(failure.exc_value, StoreRolledBack):
            log.bug(str(failure.exc_value), None)
        else:
            log.bug(f"{name} has failed", failure.exc_value)
        # These threads serve all jobs, so another replica had better take over.
        if name.startswith("leader-"):
            self._stop(Unavailable.exit_status)


def _http_server(app: StartingApp, tls: TlsFiles | None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=MAX_WEBSOCKET_MESSAGE,
        ws_per_message_deflate=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=ANSWERING_SECONDS,
        ssl_certfile=tls and tls[0],
        ssl_keyfile=tls and tls[1],
    )
    return uvicorn.Server(config)


def _listen(host: str, port: int) -> socket.socket:
    """Listen on an address. `::` stands for all addresses of the families that this machine has."""
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(
            address[:2], family=family, backlog=MAX_CONNECTIONS, dualstack_ipv6=host == "::"
        )
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Unavailable(f"can't listen on {host}:{port}: {cause}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _tls_files(settings: Settings) -> TlsFiles | None:
    certificate, key = settings.tls_cert, settings.tls_key
    if not certificate:
        if key:
            raise BadInput("tls-key needs tls-cert")
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, lambda: b"")
    except OSError as error:
        raise BadInput(
            f"tls-cert and tls-key must be a certificate and its key, in PEM: {error}"
        ) from None
    return str(certificate), str(key) if key else None


def _tell_address(settings: Settings, listener: socket.socket, *, secure: bool) -> None:
    host, port = listener.getsockname()[:2]
    scheme = "https" if secure else "http"
    url = f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
    log.info(
        f"listening on {url}",
        url=url,
        store=("zookeeper" if settings.zookeeper else "sqlite"),
        cluster=settings.cluster,
    )
    if not secure and not ipaddress.ip_address(host).is_loopback:
        log.warn(
            "tokens cross the network in the clear: set tls-cert, or put a proxy with TLS in front"
        )
    if settings.webhook and not settings.webhook_secret:
        log.warn("webhooks are not signed: set webhook-secret")
    if settings.channels and not settings.public_url:
        log.warn("alerts have no link: set public-url")


def _allow_many_files() -> None:
    """Raise the limit on open files, since each job takes about ten."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        most = MAX_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
