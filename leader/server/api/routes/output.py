"""Defines the routes that read what a job has produced."""

import base64
import functools
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from fastapi import APIRouter, Query, Response
from msgspec import structs

from leader.app.queries import artifacts, logs
from leader.app.queries.jobs import OnPoll, once_loaded
from leader.app.queries.selection import Selection
from leader.core.model.job_state import JobState
from leader.core.model.state import Archive
from leader.errors import BadInput, NotFound
from leader.ports.storage import LogChunk
from leader.runtime.persistence import journal, ownership
from leader.runtime.watch.follower import Item
from leader.server.api import schemas
from leader.server.api.auth import CurrentPrincipal
from leader.server.api.guard import reads_job
from leader.server.api.responses import (
    BYTES,
    LINES,
    ThreadedResponse,
    as_json,
    json_in_pieces,
    lines,
)

router = APIRouter(tags=["jobs"])

Number = Annotated[int | None, Query(ge=1, le=10**9)]
Offset = Annotated[int, Query(ge=0, le=2**53)]
ArchiveName = Annotated[str, Query(pattern=r"^[A-Za-z0-9][A-Za-z0-9-]{0,99}$")]
MAX_ARCHIVE = 2**44
# Whatever an action wrote, a browser must not run it as a page of this origin.
INERT = {"Content-Security-Policy": "sandbox; default-src 'none'"}


def _streaming(media_type: str, description: str) -> dict[str, Any]:
    return {
        "response_class": Response,
        "responses": {200: {"content": {media_type: {}}, "description": description}},
    }


A_LINE_EACH = (
    "A line of JSON each, by `type`: `event`; `output`, with `action`, `attempt`, `offset` and `data` in "
    "Base64; `notice`; `ping`; and last `end` or `error`. If it stops without either, ask again."
)


@router.get("/jobs/{id}/events", **_streaming(LINES, A_LINE_EACH))
@reads_job
def follow_job(
    principal: CurrentPrincipal,
    id: str,
    after: Annotated[int, Query(ge=0, description="Leaves out events up to this `seq`.")] = 0,
    output: Annotated[bool, Query(description="With the actions' output.")] = False,
) -> Response:
    """Stream a job's events, from the first one until the job has ended."""
    jobs, job_id = principal.server.jobs, journal.resolve_id(principal.server.store, id)
    return lines(
        job_id,
        lambda on_poll: jobs.events(job_id, output=output, after=after, on_poll=on_poll),
        principal.is_stopping,
    )


@router.get("/jobs/{id}/logs", **_streaming(LINES, A_LINE_EACH))
@reads_job
def get_logs(
    principal: CurrentPrincipal,
    id: str,
    action: str | None = None,
    attempt: Number = None,
    follow: bool = False,
) -> Response:
    """Stream the output of the whole job, of a group, a fan-out or a loop, or of one action."""
    jobs = principal.server.jobs
    state, _ = jobs.load(id)
    if state.job.loaded or not follow:
        logs.chosen_attempts(state, action, attempt)

    def produce(on_poll: OnPoll) -> Iterator[Item]:
        if follow:
            return jobs.logs(once_loaded(jobs.load, state, on_poll), action, attempt, on_poll)
        return jobs.logs(state, action, attempt, None)

    return lines(state.job.id, produce, principal.is_stopping)


@router.get(
    "/jobs/{id}/log", **_streaming("text/plain", "The bytes that it wrote, and nothing else.")
)
@reads_job
def get_log(
    principal: CurrentPrincipal, id: str, action: str, attempt: Number = None, follow: bool = False
) -> Response:
    """Return the output of one action's latest attempt, or of the attempt that is named."""
    jobs = principal.server.jobs
    state, _ = jobs.load(id)

    def produce(on_poll: OnPoll) -> Iterator[bytes]:
        loaded = once_loaded(jobs.load, state, on_poll) if follow else state
        if not logs.is_one_log(loaded, action):
            example = Selection(loaded, action).example()
            raise BadInput(f"{action} stands for several actions: name one, as in {example}")
        items = jobs.logs(loaded, action, attempt, on_poll if follow else None)
        return (item.data for item in items if isinstance(item, LogChunk))

    return ThreadedResponse(produce, principal.is_stopping, "text/plain", headers=INERT)


@router.get("/jobs/{id}/artifacts", response_model=list[schemas.Artifact])
@reads_job
def list_artifacts(
    principal: CurrentPrincipal, id: str, action: str | None = None, attempt: Number = None
) -> Response:
    state, _ = principal.server.jobs.load(id)
    read = functools.partial(principal.server.jobs.archive, state.job)
    return as_json(
        [
            file
            for artifact in artifacts.chosen(state, action, attempt)
            for file in artifacts.index(read, artifact)
        ]
    )


@router.get("/jobs/{id}/artifact", **_streaming(BYTES, "The file."))
@reads_job
def get_artifact(
    principal: CurrentPrincipal, id: str, action: str, path: str, attempt: Number = None
) -> Response:
    state, _ = principal.server.jobs.load(id)
    read = functools.partial(principal.server.jobs.archive, state.job)
    artifact = _kept_by(state, action, attempt)
    if not (file := artifacts.find_file(artifacts.index(read, artifact), path)):
        raise NotFound(f"{action} has kept no file {path[:200]!r}")
    saved_as = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.rpartition('/')[2], safe='')}"
    }
    return ThreadedResponse(
        lambda _: artifacts.one_file(read, artifact, file),
        principal.is_stopping,
        BYTES,
        headers=INERT | saved_as,
    )


# With these three routes, the `leader` command prints from the same records as it would in the store.


@router.get("/jobs/{id}/record", include_in_schema=False)
@reads_job
def get_record(
    principal: CurrentPrincipal,
    id: str,
    with_journal: Annotated[bool, Query(alias="journal")] = True,
) -> Response:
    store = principal.server.store
    header = store.header(job_id := journal.resolve_id(store, id))
    record = {
        "job": structs.replace(journal.decode_job(header), secret=""),
        "owner": ownership.live_owner(header.owner),
    }

    def pieces() -> Iterator[bytes]:
        yield msgspec.json.encode(record).removesuffix(b"}") + b',"journal":"'
        # Base64 can be joined only after whole groups of three bytes.
        rest = b""
        for piece in journal.read_bytes(store, job_id, 0, header.length if with_journal else 0):
            data = rest + piece
            whole = len(data) - len(data) % 3
            yield base64.b64encode(data[:whole])
            rest = data[whole:]
        yield base64.b64encode(rest) + b'"}'

    return json_in_pieces(pieces())


@router.get("/jobs/{id}/tail", include_in_schema=False)
@reads_job
def get_tail(principal: CurrentPrincipal, id: str, action: str, attempt: Number = None) -> Response:
    server = principal.server
    # One summary asks for many tails, so the journal must not be read again for each.
    with server.states.reading(server.store.header(journal.resolve_id(server.store, id))) as state:
        job, found = state.job, logs.chosen_attempts(state, action, attempt)[:1]
    return Response(b"".join(server.jobs.tail(job, each) for each in found), media_type=BYTES)


@router.get("/jobs/{id}/archive", include_in_schema=False)
@reads_job
def get_archive(
    principal: CurrentPrincipal,
    id: str,
    action: str,
    name: ArchiveName,
    size: Offset,
    start: Offset,
) -> Response:
    jobs = principal.server.jobs
    job, _ = jobs.header(id)
    artifact = artifacts.ArtifactRef(
        action, "", Archive(name=name, size=min(size, MAX_ARCHIVE), digest="", index=0)
    )
    return ThreadedResponse(
        lambda _: jobs.archive(job, artifact, start), principal.is_stopping, BYTES, headers=INERT
    )


def _kept_by(state: JobState, action: str, attempt: int | None) -> artifacts.ArtifactRef:
    for artifact in artifacts.chosen(state, action, attempt):
        if artifact.action == action:
            return artifact
    raise NotFound(f"{action} has no artifacts of its own")
