"""Defines the route that opens a shell. It is a WebSocket, which OpenAPI can't describe."""

import asyncio
import contextlib
import shlex
import threading

import msgspec
from fastapi import APIRouter, Response, WebSocket
from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocketDisconnect

from leader.app import log
from leader.app.access.rights import Ownership, Right
from leader.app.shell.request import OnFrame, ShellRequest
from leader.app.shell.session import ShellSession
from leader.app.views import http_protocol
from leader.core.model.state import Job
from leader.errors import BadInput, Busy, Conflict, Forbidden, LeaderError
from leader.server.api.auth import CurrentPrincipal, Principal
from leader.server.api.guard import JOB, needs
from leader.server.api.responses import as_json
from leader_executor.terminal import frames

VERB = "job.shell"
MAX_SHELLS = 32
REQUEST_SECONDS = 30
TOKEN_CHECK_SECONDS = 0.5

router = APIRouter()
_room = threading.BoundedSemaphore(MAX_SHELLS)


@router.get("/jobs/{id}/shell")
@needs(Right.OPERATE, VERB, JOB)
def check_shell(principal: CurrentPrincipal, id: str) -> Response:
    """Tell whether this token may open a shell in a job. A WebSocket that a proxy broke ends here too."""
    return as_json({"id": _permitted_job(principal, id).id})


@router.websocket("/jobs/{id}/shell")
@needs(Right.OPERATE, VERB, JOB)
async def open_shell(socket: WebSocket, id: str) -> None:
    """Take a request as JSON, and then exchange frames until one says how the shell has ended."""
    await socket.accept()
    # A send raises either of these once the connection is closed.
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                request = _decode(await _receive(socket))
            shell = await run_in_threadpool(_Shell, socket.scope["principal"], id, request)
            await _serve(socket, shell)
        except (LeaderError, OSError) as error:
            await socket.send_bytes(_error_frame(error))
        await socket.close()


class _Shell:
    """Runs one shell in a thread, and audits it."""

    def __init__(self, principal: Principal, prefix: str, request: ShellRequest) -> None:
        server, job = principal.server, _permitted_job(principal, prefix)
        principal.check_repo(VERB, job.source.repo, job.team, is_read=request.reload)
        self.principal = principal
        settings, validate = server.settings.for_team(job.team), principal.plan_validator(job.team)
        self.session = ShellSession(
            settings, server.store, job.id, request, validate, self._admitted
        )
        self._job = job
        self._request = request
        self._was_admitted = False

    def start(self, on_frame: OnFrame) -> None:
        if not _room.acquire(blocking=False):
            raise Busy(f"this server has {MAX_SHELLS} shells open already")
        threading.Thread(target=self._run, args=(on_frame,), name="shell", daemon=True).start()

    def _run(self, on_frame: OnFrame) -> None:
        try:
            status = self.session.run(on_frame)
            last, ending = frames.EXITED + b"%d" % status, f"exit status {status}"
        except Exception as error:
            if not isinstance(error, LeaderError | OSError):
                log.bug("a shell has failed", error)
            if isinstance(error, Forbidden):
                self._record(VERB, "refused")
            last, ending = _error_frame(error), str(error)
        finally:
            _room.release()
        if self._was_admitted:
            self._record(f"{VERB}.end", f"{self._request.action}: {ending}")
        on_frame(last)

    def _admitted(self, description: str) -> None:
        self._was_admitted = True
        self._record(VERB, f"{description}: {shlex.join(self._request.command) or 'a shell'}")

    def _record(self, verb: str, detail: str) -> None:
        self.principal.record(verb, self._job.id, owner=self._job.user, detail=detail)


def _permitted_job(principal: Principal, prefix: str) -> Job:
    server = principal.server
    job, _ = server.jobs.header(prefix)
    role = server.settings.shell_role
    if role == "none":
        principal.record(VERB, job.id, owner=job.user, detail="refused")
        raise Forbidden("this server opens no shells, since its shell-role is none")
    if role == "admin":
        principal.check(Right.ADMINISTER, VERB, job.id, Ownership())
    if job.loaded and job.target.cluster != server.settings.cluster:
        raise Conflict(
            f"the cluster of {job.id} is {job.target.cluster}, and this server's is "
            f"{server.settings.cluster}: open the shell without the server"
        )
    return job


async def _serve(socket: WebSocket, shell: _Shell) -> None:
    loop, unsent = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def on_frame(frame: bytes) -> None:
        with contextlib.suppress(RuntimeError):  # the server has stopped
            loop.call_soon_threadsafe(unsent.put_nowait, frame)

    shell.start(on_frame)
    tasks = [asyncio.create_task(each(socket, shell)) for each in (_read, _watch_token)]
    try:
        while True:
            await socket.send_bytes(frame := await unsent.get())
            if frame[:1] in (frames.EXITED, frames.ERROR):
                return
    finally:
        shell.session.stop("its terminal has gone")
        for task in tasks:
            task.cancel()


async def _read(socket: WebSocket, shell: _Shell) -> None:
    try:
        while True:
            shell.session.send(await _receive(socket))
    except WebSocketDisconnect:
        is_stopping = shell.principal.server.is_stopping
        shell.session.stop("the server is stopping" if is_stopping else "its terminal has gone")


async def _watch_token(_socket: WebSocket, shell: _Shell) -> None:
    while not await run_in_threadpool(shell.principal.has_lost_rights):
        await asyncio.sleep(TOKEN_CHECK_SECONDS)
    is_token = shell.principal.token is not None
    shell.session.stop(
        "its token is no longer valid" if is_token else "its session has ended, or has lost rights"
    )


async def _receive(socket: WebSocket) -> bytes:
    if (message := await socket.receive())["type"] != "websocket.receive":
        raise WebSocketDisconnect
    return bytes(message.get("bytes") or (message.get("text") or "").encode())


def _decode(data: bytes) -> ShellRequest:
    try:
        return msgspec.json.decode(data, type=ShellRequest)
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"the first message must be the request, as JSON: {error}") from None


def _error_frame(error: Exception) -> bytes:
    return frames.ERROR + msgspec.json.encode(http_protocol.error_json(error)[0])
