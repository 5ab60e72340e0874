"""Defines the routes that say what an action was given, and why actions have failed."""

import functools

from fastapi import APIRouter, Response

from leader.app.failures import grouping
from leader.app.failures.next_commands import resume_with_fix
from leader.app.failures.report import FailuresJson, failure_json
from leader.app.inspection import given
from leader.app.queries import logs
from leader.app.queries.selection import Selection
from leader.bootstrap import stores
from leader.core.model.state import Attempt, State
from leader.ports.storage import Storage
from leader.runtime.persistence import journal
from leader.server.api.auth import CurrentPrincipal
from leader.server.api.guard import reads_job
from leader.server.api.responses import as_json
from leader.server.api.routes.output import Number
from leader.server.api.typed_dicts import model_of

router = APIRouter(tags=["jobs"])


@router.get("/jobs/{id}/given", response_model=model_of(given.GivenJson))
@reads_job
def get_given(
    principal: CurrentPrincipal, id: str, action: str, attempt: Number = None
) -> Response:
    """Return an action's command, variables, files and inputs, as they were filled in."""
    server = principal.server
    job_id = journal.resolve_id(server.store, id)
    with server.states.reading(server.store.header(job_id)) as state:
        wanted = given.find_wanted(state, action, attempt)
        if not wanted.attempt:
            return as_json(given.known_so_far(state, wanted))
    return as_json(given.given_to_attempt(server.store, job_id, wanted.attempt))


@router.get("/jobs/{id}/failures", response_model=model_of(FailuresJson))
@reads_job
def get_failures(principal: CurrentPrincipal, id: str, action: str | None = None) -> Response:
    """Return the failures in a job or in one of its nodes. Those that are alike are listed once."""
    server = principal.server
    with server.states.reading(server.store.header(journal.resolve_id(server.store, id))) as state:
        nodes = state.in_order() if action is None else Selection(state, action).with_descendants()
        job, found = state.job, grouping.failures_among(state, nodes)
        resume = resume_with_fix(state) if job.state is State.FAILED else None
    short: list[Attempt] = []

    @functools.cache
    def storage() -> Storage:
        return stores.job_storage(server.settings, job)

    def read_tail(attempt: Attempt) -> bytes:
        # A result may be stored a moment before the end of its log.
        if storage().log_length(attempt.action, attempt.number) < (attempt.log_length or 0):
            short.append(attempt)
        return logs.tail(storage(), attempt)

    groups = grouping.grouped(found, read_tail)
    answer: FailuresJson = {
        "failures": [failure_json(job.id, group) for group in groups],
        "more": len(found) - sum(group.size for group in groups),
        "resume": resume,
        "logs_pending": bool(short),
    }
    return as_json(answer)
