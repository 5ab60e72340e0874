"""Defines the routes that submit, list and steer jobs."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from leader.app.access.approvers import approvers_of
from leader.app.access.rights import Ownership, Right
from leader.app.jobs import approve, cancel, create, intervene, resume, submit
from leader.app.jobs.identity import JobIdentity
from leader.app.jobs.rerun import ResumeChanges
from leader.app.jobs.session import ResumeOptions
from leader.app.queries import listing
from leader.app.queries.period import read_period
from leader.app.views.jobs import answer_json, job_json, status_text
from leader.core.model.state import Intervention, State, Verb
from leader.definition.request import RunRequest
from leader.errors import BadInput, Forbidden
from leader.runtime.events import Json
from leader.server.api import bodies, schemas
from leader.server.api.auth import CurrentPrincipal, Principal, slow
from leader.server.api.guard import JOB, needs, reads_job
from leader.server.api.job_query import JobQuery
from leader.server.api.responses import as_json, json_in_pieces

router = APIRouter(tags=["jobs"])


@router.post(
    "/jobs",
    status_code=201,
    response_model=schemas.Submitted,
    responses={
        200: {"model": schemas.Submitted, "description": "The job that has this key already."}
    },
)
@needs(Right.OPERATE, "job.submit")
def submit_job(principal: CurrentPrincipal, body: bodies.NewJob) -> Response:
    """Submit a job. The answer comes once it is stored, and a job that then can't be loaded fails."""
    server, (request, submitter) = principal.server, _checked(principal, body)
    job, new = server.submissions.submit(
        request, submitter, job_id=body.id, key=body.key, has_room=server.has_room(submitter.team)
    )
    if new:
        server.note_submitted(job.id)
        source = f"{request.repo} {request.branch or ''}".strip()
        principal.record("job.submit", job.id, owner=job.user, detail=source)
    return as_json({**job_json(job, None), "new": new}, 201 if new else 200)


@router.post("/dry-runs", response_model=schemas.Foreseen)
@needs(Right.OPERATE, "job.submit")
def try_job(principal: CurrentPrincipal, body: bodies.NewJob) -> Response:
    """Load a job, and return the pods that would be sent. Nothing is stored."""
    server, (request, submitter) = principal.server, _checked(principal, body)
    submit.check_request(request)
    identity = JobIdentity(
        user=submitter.owner, team=submitter.team, job_id=body.id, name=body.name
    )
    settings, policy = server.settings.for_team(submitter.team), server.policy_for(submitter.team)
    with slow():
        return as_json(create.dry_run(settings, request, identity, policy.check_plan))


@router.get("/jobs", response_model=schemas.Page)
@needs(Right.READ)
def list_jobs(principal: CurrentPrincipal, asked: Annotated[JobQuery, Query()]) -> Response:
    """List jobs, newest first."""
    given = asked.model_dump(exclude={"state", "since", "until", "limit", "cursor"})
    period = read_period(asked.since, asked.until)
    wanted = listing.Filter(state=asked.state and State(asked.state), period=period, **given)
    page = principal.server.listing.page(wanted, asked.limit, asked.cursor, principal.visibility)
    return as_json(page)


@router.get("/jobs/{id}", response_model=schemas.Status)
@reads_job
def get_job(principal: CurrentPrincipal, id: str) -> Response:
    """Return a job with its actions. In every route, a unique prefix of the id will do."""
    jobs = principal.server.jobs
    state, owner = jobs.load(id)
    text = status_text(jobs.pending_signals(state.job).shown_in(state), owner)
    return json_in_pieces(piece.encode() for piece in text)


@router.post("/jobs/{id}/cancel", status_code=202, response_model=schemas.Job)
@needs(Right.OPERATE, "job.cancel", JOB)
def cancel_job(principal: CurrentPrincipal, id: str, body: bodies.Cancel | None = None) -> Response:
    """Request a job's cancel. The answer comes at once, and the job ends when its actions stop."""
    server, body = principal.server, body or bodies.Cancel()
    job, _ = server.jobs.header(id)
    if not job.state.ended:
        principal.record("job.cancel", job.id, owner=job.user, detail="force" if body.force else "")
        cancel.cancel(
            server.store, server.runner, job, force=body.force, assume_lost=body.assume_lost
        )
    job, owner = server.jobs.header(job.id)
    return as_json(job_json(server.jobs.pending_signals(job).shown_in_job(job), owner), 202)


@router.post("/jobs/{id}/resume", response_model=schemas.Resumed)
@needs(Right.OPERATE, "job.resume", JOB)
def resume_job(principal: CurrentPrincipal, id: str, body: bodies.Resume | None = None) -> Response:
    """Resume a job without queuing it. The answer comes once it runs again."""
    server, body = principal.server, body or bodies.Resume.model_validate({})
    job, _ = server.jobs.header(id)
    if body.commit and not (body.reload or body.branch):
        raise BadInput("`commit` says what `branch` or `reload` stands for: give one of those too")
    is_read = bool(body.repo or body.reload or body.branch)
    principal.check_repo("job.resume", body.repo or job.source.repo, job.team, is_read=is_read)
    submit.check_request(RunRequest(repo="/", branch=body.branch, params=body.params))
    changes = ResumeChanges(
        branch=body.branch,
        commit=body.commit,
        reload=body.reload,
        params=body.params,
        start_from=tuple(body.start_from),
        only=tuple(body.only),
        skip=tuple(body.skip),
        until=tuple(body.until),
        keep_complete=body.keep_complete,
        no_cache=body.no_cache,
        user=principal.name,
    )
    options = ResumeOptions(
        assume_lost=body.assume_lost,
        repo=body.repo,
        changes=changes,
        wait_for_cleanup=body.wait_for_cleanup,
        validate_plan=principal.plan_validator(job.team),
    )
    answer: Json = {"id": job.id, "resumed": False, "after": 0, "summary": None, "revision": None}
    with slow():
        if body.dry_run:
            state, _ = server.jobs.load(job.id)
            return as_json(
                answer | resume.dry_run(server.settings.for_team(job.team), state, options)
            )
        started = resume.resume(server.store, server.runner, job.id, options)
    if started.is_new:
        flags = [changes.as_flags()]
        # The address itself stays out of the log, because it may have a login.
        flags += ["--repo"] if body.repo else []
        flags += ["--assume-lost"] if body.assume_lost else []
        principal.record("job.resume", job.id, owner=job.user, detail=" ".join(flags).strip())
        answer |= {"resumed": True, "after": started.after, "summary": started.summary}
    return as_json(answer)


@router.post("/jobs/{id}/retry", response_model=schemas.Intervened)
@needs(Right.OPERATE, "action.retry", JOB)
def retry_action(principal: CurrentPrincipal, id: str, body: bodies.Intervene) -> Response:
    """Run one action again while the rest of the job runs. A job that has ended is resumed."""
    return _intervene(principal, id, Verb.RETRY, body, {})


@router.post("/jobs/{id}/stop", response_model=schemas.Intervened)
@needs(Right.OPERATE, "action.stop", JOB)
def stop_action(principal: CurrentPrincipal, id: str, body: bodies.Intervene) -> Response:
    """Stop one action, which then fails with no further attempt."""
    return _intervene(principal, id, Verb.STOP, body, {})


@router.post("/jobs/{id}/mark-complete", response_model=schemas.Intervened)
@needs(Right.OPERATE, "action.mark-complete", JOB)
def mark_complete(principal: CurrentPrincipal, id: str, body: bodies.MarkComplete) -> Response:
    """Take one action to be complete. A job that has ended is resumed, so that its followers run."""
    return _intervene(principal, id, Verb.MARK_COMPLETE, body, body.outputs)


@router.post("/jobs/{id}/approve", response_model=schemas.Approval)
@needs(Right.READ, "job.approve", JOB)
def approve_action(principal: CurrentPrincipal, id: str, body: bodies.Answer) -> Response:
    """Approve an action. That takes the right to steer the job, or being among its `approvers`."""
    return _answer(principal, "job.approve", id, body)


@router.post("/jobs/{id}/reject", response_model=schemas.Approval)
@needs(Right.READ, "job.reject", JOB)
def reject_action(principal: CurrentPrincipal, id: str, body: bodies.Answer) -> Response:
    return _answer(principal, "job.reject", id, body)


def _checked(principal: Principal, body: bodies.NewJob) -> tuple[RunRequest, submit.Submitter]:
    submitter = principal.submitter("job.submit", body.id or "", body.owner, body.team)
    principal.check_repo("job.submit", body.repo, submitter.team)
    request = body.request(
        name=body.name,
        commit=body.commit,
        wait_for_cleanup=body.wait_for_cleanup,
        until=tuple(body.until),
        no_cache=body.no_cache,
        priority=body.priority,
    )
    return request, submitter


def _intervene(
    principal: Principal, prefix: str, verb: Verb, body: bodies.Intervene, outputs: dict[str, str]
) -> Response:
    server, (job, _) = principal.server, principal.server.jobs.header(prefix)
    asked = Intervention(verb=verb, user=principal.name, time=time.time(), outputs=outputs)
    answer: Json = {"id": job.id, "resumed": False, "pending": False, "after": 0, "revision": None}
    if body.dry_run:
        return as_json(answer | intervene.preview(server.jobs.load(job.id)[0], body.action, asked))
    if job.state.ended:
        principal.check_repo(f"action.{verb}", job.source.repo, job.team, is_read=False)
    options = ResumeOptions(validate_plan=principal.plan_validator(job.team))
    with slow():
        done = intervene.intervene(server.store, server.runner, job.id, body.action, asked, options)
    principal.record(f"action.{verb}", job.id, owner=job.user, detail=body.action)
    answer |= {"resumed": not done.runs_on, "pending": done.is_pending}
    return as_json(answer | {"after": done.after, "summary": done.summary})


def _answer(principal: Principal, verb: str, prefix: str, body: bodies.Answer) -> Response:
    state, _ = principal.server.jobs.load(prefix)
    job = state.job
    if not approvers_of(state, body.action).names:
        principal.check(Right.OPERATE, verb, job.id, Ownership(job.user, job.team))
    try:
        answer = approve.decide(
            principal.server.store,
            state,
            body.action,
            principal.visibility,
            approved=verb == "job.approve",
            comment=body.comment,
        )
    except Forbidden:
        principal.record(verb, job.id, owner=job.user, detail="refused")
        raise
    detail = f"{body.action}: {answer.comment}" if answer.comment else body.action
    principal.record(verb, job.id, owner=job.user, detail=detail)
    return as_json(answer_json(answer))
