"""Implements `Shell` through a server, on one WebSocket, so that one replica serves all of it."""

import contextlib
import json
import queue
import threading

import msgspec
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from leader.app.shell.request import OnFrame, ShellRequest
from leader.app.views import http_protocol
from leader.client.http import CONNECT_SECONDS, HttpClient, segment
from leader.errors import Unavailable
from leader_executor.terminal import frames


class HttpShell:
    def __init__(self, client: HttpClient, prefix: str, request: ShellRequest) -> None:
        self._client = client
        self._path = f"/jobs/{segment(prefix)}/shell"
        self._request = request
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def send(self, frame: bytes) -> None:
        self._unsent.put(frame)

    def run(self, on_frame: OnFrame) -> int:
        # A plain request finds a replica that answers, and explains a bad token or a refusal.
        self._client.call("GET", self._path)
        with self._connect() as socket:
            threading.Thread(target=self._write, args=(socket,), daemon=True).start()
            try:
                return _read(socket, on_frame)
            finally:
                self._unsent.put(None)

    def _connect(self) -> ClientConnection:
        way = self._client.way_to_server()
        try:
            return connect(
                f"ws{way.server.removeprefix('http')}{http_protocol.PREFIX}{self._path}",
                additional_headers={"Authorization": way.authorization},
                ssl=way.tls if way.server.startswith("https:") else None,
                proxy=way.proxy,
                compression=None,
                open_timeout=2 * CONNECT_SECONDS,
                close_timeout=1,
            )
        except InvalidStatus as error:
            status = error.response.status_code
            with contextlib.suppress(ValueError, KeyError, TypeError):
                raise http_protocol.as_error(json.loads(error.response.body), status) from None
            raise Unavailable(
                f"{way.server} answers {status} to a WebSocket: a proxy in front of it must pass "
                "the headers Upgrade and Connection on"
            ) from None
        except (WebSocketException, OSError) as error:
            raise Unavailable(f"no WebSocket to {way.server} can be opened: {error}") from None

    def _write(self, socket: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            socket.send(msgspec.json.encode(self._request))
            while frame := self._unsent.get():
                socket.send(frame)


def _read(socket: ClientConnection, on_frame: OnFrame) -> int:
    try:
        while True:
            frame = socket.recv(decode=False)
            if frame.startswith(frames.EXITED):
                return int(frame[1:])
            if frame.startswith(frames.ERROR):
                raise http_protocol.as_error(json.loads(frame[1:]))
            on_frame(frame)
    except ConnectionClosed:
        raise Unavailable("the connection to the server was lost, which ends the shell") from None
