"""Serves what the list of jobs and a job's page show. These routes are not for other programs."""

import time
import zlib
from collections.abc import Callable
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from leader.app.access.approvers import approvers_of, why_not
from leader.app.access.rights import Right
from leader.app.queries.logs import find_action
from leader.bootstrap import stores
from leader.core.model.job_state import JobState
from leader.core.model.state import Attempt, State
from leader.errors import NotFound
from leader.ports.storage import Storage
from leader.ports.store import Owner
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence import journal, ownership
from leader.runtime.persistence.pending_signals import read_pending_signals
from leader.server.api.auth import CurrentPrincipal, Principal
from leader.server.api.guard import needs, reads_job
from leader.server.api.responses import as_json
from leader.server.api.routes.output import Offset
from leader.server.web import log_search, log_window, views

PIPELINES, RUNS = 8, 12

router = APIRouter(prefix="/pages")
Position = Annotated[int | None, Query(ge=0, le=2**53)]


@router.get("/pipelines")
@needs(Right.READ)
def list_pipelines(principal: CurrentPrincipal) -> Response:
    return as_json(principal.server.listing.pipelines(PIPELINES, RUNS, principal.visibility))


@router.get("/jobs/{id}")
@reads_job
def get_overview(principal: CurrentPrincipal, id: str, version: str = "") -> Response:
    return _if_changed(principal, id, version, views.overview)


@router.get("/jobs/{id}/action")
@reads_job
def get_action(
    principal: CurrentPrincipal,
    id: str,
    name: str,
    version: str = "",
    state: State | None = None,
    step: str = "",
    search: str = "",
    offset: Offset = 0,
) -> Response:
    wanted = views.Filter(state, step, search.strip(), offset)

    def view(job: JobState, owner: Owner | None) -> Json:
        return views.action_page(job, owner, find_action(job, name), wanted)

    return _if_changed(principal, id, version, view)


@router.get("/jobs/{id}/notes")
@reads_job
def get_notes(principal: CurrentPrincipal, id: str, action: str, attempt: int) -> Response:
    store = principal.server.store
    notes = principal.server.states.notes(
        store.header(journal.resolve_id(store, id)), action, attempt
    )
    return as_json(
        [
            {"time": timestamp(each.time), "level": each.state, "text": each.message}
            for each in notes
        ]
    )


@router.get("/jobs/{id}/unread")
@reads_job
def get_unread(principal: CurrentPrincipal, id: str) -> Response:
    """Serve `leader status`, which shows a stored cancel or answer as the pages do."""
    jobs = principal.server.jobs
    return as_json(msgspec.to_builtins(jobs.pending_signals(jobs.header(id)[0])))


@router.get("/jobs/{id}/log")
@reads_job
def get_log_window(
    principal: CurrentPrincipal,
    id: str,
    action: str,
    attempt: int,
    start: Position = None,
    before: Position = None,
) -> Response:
    return as_json(
        log_window.window(*_log_of(principal, id, action, attempt), start=start, before=before)
    )


@router.get("/jobs/{id}/matches")
@reads_job
def search_log(
    principal: CurrentPrincipal,
    id: str,
    action: str,
    attempt: int,
    text: Annotated[str, Query(min_length=1, max_length=200)],
    start: Offset = 0,
) -> Response:
    return as_json(log_search.search(*_log_of(principal, id, action, attempt), text, start))


def _if_changed(
    principal: Principal, prefix: str, seen: str, view: Callable[[JobState, Owner | None], Json]
) -> Response:
    store = principal.server.store
    header = store.header(journal.resolve_id(store, prefix))
    owner = ownership.live_owner(header.owner)
    pending = read_pending_signals(store, journal.decode_job(header))
    version = f"{header.length}-{owner is not None}-{pending.cancel}-{len(pending.answers)}"
    # The page says who may answer, which changes with the caller's groups.
    version += f"-{zlib.crc32(msgspec.json.encode(principal.identity))}"
    if version == seen:
        return Response(status_code=204)
    with principal.server.states.reading(header) as state:
        shown = view(pending.shown_in(state), owner)
        shown["job"]["answering"] = _answering(principal, state, shown)
        body = msgspec.json.encode({**shown, "version": version, "now": time.time()})
    return Response(body, media_type="application/json")


def _answering(principal: Principal, state: JobState, shown: Json) -> Json:
    """Say for each question on a page why the caller may not approve it, or reject it."""
    names = [each["action"] for each in shown.get("questions", ())]
    names += [shown["action"]["name"]] if shown.get("question") is not None else []
    return {
        name: {
            verb: why_not(principal.visibility, state.job, approvers_of(state, name), approves=yes)
            for verb, yes in (("approve", True), ("reject", False))
        }
        for name in names
    }


def _log_of(principal: Principal, prefix: str, action: str, number: int) -> tuple[Storage, Attempt]:
    server = principal.server
    with server.states.reading(
        server.store.header(journal.resolve_id(server.store, prefix))
    ) as state:
        if not 1 <= number <= len(attempts := state.attempts.get(action, [])):
            raise NotFound(f"{action[:200]} has no attempt {number}")
        return stores.job_storage(server.settings, state.job), attempts[number - 1]
