"""The life of a replica's process."""

import contextlib
import gc
import ipaddress
import os
import resource
import signal
import socket
import ssl
import threading
from collections.abc import Callable

import uvicorn

from leader.assembly import keeping
from leader.assembly.settings import Settings
from leader.errors import BadInput, Unavailable
from leader.service import log
from leader.service.api.app import build_app
from leader.service.replica import Person, Replica
from leader.service.tokens import new_text

MAX_CONNECTIONS = 2000
MAX_FILES = 65536
ANSWERING_SECONDS = 3

TlsFiles = tuple[str, str | None]


def serve(settings: Settings, host: str, port: int) -> int:
    log.set_up(quiet=False)
    tls = _tls_files(settings)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        replica = Replica(settings, keeping.open_store(settings, stack))
        if replica.tokens.make_first(settings.token_file):
            log.info(f"an admin's token is in {settings.token_file}")
        return _run(
            replica, listener, tls, lambda: _tell_address(settings, listener, secure=bool(tls))
        )


def serve_personally(
    settings: Settings, port: int, user: str, on_listening: Callable[[str, str], None]
) -> int:
    """`on_listening` gets two links that sign in, of which the second does so only once."""
    log.set_up(quiet=True)
    with contextlib.ExitStack() as stack:
        listener, person = stack.enter_context(_listen("127.0.0.1", port)), Person(user, new_text())
        replica = Replica(settings, keeping.open_store(settings, stack), person)
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/#token="
        return _run(
            replica,
            listener,
            None,
            lambda: on_listening(link + person.token, link + replica.tokens.stand_in()),
        )


def _http_server(replica: Replica, tls: TlsFiles | None) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(replica),
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=ANSWERING_SECONDS,
        ssl_certfile=tls and tls[0],
        ssl_keyfile=tls and tls[1],
    )
    return uvicorn.Server(config)


def _run(
    replica: Replica, listener: socket.socket, tls: TlsFiles | None, announce: Callable[[], None]
) -> int:
    _allow_many_files()
    gc.set_threshold(10_000)
    server, (wake, bell) = _http_server(replica, tls), os.pipe()

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        # Without one of its threads a job would wait for ever, so another replica had better have it.
        name = failure.thread.name if failure.thread else "a thread"
        log.bug(f"{name} has failed", failure.exc_value)
        if name.startswith("leader-"):
            os.write(bell, bytes([Unavailable.exit_status]))

    threading.excepthook = thread_failed
    heeded = [signal.SIGTERM, signal.SIGINT]
    heeded += [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN)
    for number in heeded:
        signal.signal(number, lambda *_: os.write(bell, b"\0"))
    answering = threading.Thread(
        target=server.run, args=([listener],), name="leader-http", daemon=True
    )
    replica.start()
    answering.start()
    announce()
    gc.freeze()
    status = os.read(wake, 1)[0]
    log.info("handing over")
    server.should_exit = True
    replica.hand_over()
    answering.join(ANSWERING_SECONDS + 1)
    log.info("stopped")
    return status


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=MAX_CONNECTIONS)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Unavailable(f"can't listen on {host}:{port}: {cause}") from None
    # Connections inherit it. Without it, each answer's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _tls_files(settings: Settings) -> TlsFiles | None:
    certificate, key = settings["tls-cert"], settings["tls-key"]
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
    return str(certificate), key and str(key)


def _tell_address(settings: Settings, listener: socket.socket, *, secure: bool) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http{'s' * secure}://{f'[{host}]' if ':' in host else host}:{port}"
    log.info(
        f"listening on {url}",
        url=url,
        store=("zookeeper" if settings["zookeeper"] else "sqlite"),
        cluster=settings["cluster"],
    )
    if not secure and not ipaddress.ip_address(host).is_loopback:
        log.warn(
            "tokens cross the network in the clear: set tls-cert, or put a proxy with TLS in front"
        )
    if settings["webhook"] and not settings["webhook-secret"]:
        log.warn("webhooks are not signed: set webhook-secret")


def _allow_many_files() -> None:
    """Each job takes about ten."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        most = MAX_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
