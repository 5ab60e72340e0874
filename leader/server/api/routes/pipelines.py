"""Defines the routes for pipelines."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from leader.app.access.rights import Right
from leader.app.pipelines.pipelines import PipelineSpec
from leader.app.pipelines.record import Pipeline
from leader.app.views.jobs import job_json
from leader.server.api import bodies, pipeline_models, schemas
from leader.server.api.auth import CurrentPrincipal, Principal, slow
from leader.server.api.guard import PIPELINE, needs
from leader.server.api.responses import as_json

router = APIRouter(tags=["pipelines"])


@router.post("/pipelines", status_code=201, response_model=pipeline_models.Pipeline)
@needs(Right.OPERATE, "pipeline.add")
def add_pipeline(principal: CurrentPrincipal, body: pipeline_models.NewPipeline) -> Response:
    """Add a pipeline, whose branch the server then follows. The branch's head must load."""
    pipelines = principal.server.pipelines
    if body.replace and (old := pipelines.catalog.get(body.name)):
        submitter = principal.replacer("pipeline.replace", old.name, old.submitter, body.team)
    else:
        submitter = principal.submitter("pipeline.add", body.name, body.owner, body.team)
    principal.check_repo("pipeline.add", body.repo, submitter.team)

    def check_replaced(old: Pipeline) -> None:
        principal.check(Right.OPERATE, "pipeline.replace", old.name, old.submitter.ownership)

    with slow():
        stored = pipelines.add(
            PipelineSpec(name=body.name, request=body.request()),
            submitter,
            replace=body.replace,
            check_replaced=check_replaced,
            validate_plan=principal.plan_validator(submitter.team),
        )
    source = f"{body.repo} {body.branch or ''}".strip()
    principal.record("pipeline.add", stored.name, owner=stored.owner, detail=source)
    return as_json(pipelines.views.one(stored, principal.visibility), 201)


@router.get("/pipelines", response_model=list[pipeline_models.Pipeline])
@needs(Right.READ)
def list_all_pipelines(principal: CurrentPrincipal) -> Response:
    # This may be megabytes, and holds no number whose spelling matters.
    listed = msgspec.json.encode(principal.server.pipelines.views.listed(principal.visibility))
    return Response(listed, media_type="application/json")


@router.get("/pipelines/{name}", response_model=pipeline_models.Pipeline)
@needs(Right.READ, kind=PIPELINE)
def get_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    pipelines = principal.server.pipelines
    return as_json(pipelines.views.one(pipelines.catalog.find(name), principal.visibility))


@router.delete("/pipelines/{name}", response_model=pipeline_models.Pipeline)
@needs(Right.OPERATE, "pipeline.remove", PIPELINE)
def remove_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    """Remove a pipeline and its history. Its jobs stay."""
    return _done(principal, "pipeline.remove", principal.server.pipelines.remove(name))


@router.post("/pipelines/{name}/pause", response_model=pipeline_models.Pipeline)
@needs(Right.OPERATE, "pipeline.pause", PIPELINE)
def pause_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    return _done(principal, "pipeline.pause", principal.server.pipelines.set_paused(name, True))


@router.post("/pipelines/{name}/resume", response_model=pipeline_models.Pipeline)
@needs(Right.OPERATE, "pipeline.resume", PIPELINE)
def resume_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    """Resume a paused pipeline. What would have started in the pause is not caught up."""
    return _done(principal, "pipeline.resume", principal.server.pipelines.set_paused(name, False))


@router.post(
    "/pipelines/{name}/runs",
    status_code=201,
    response_model=schemas.Submitted,
    responses={
        200: {"model": schemas.Submitted, "description": "The job that has this key already."}
    },
)
@needs(Right.OPERATE, "pipeline.run", PIPELINE)
def run_pipeline(
    principal: CurrentPrincipal, name: str, body: pipeline_models.NewRun | None = None
) -> Response:
    """Submit a job of a pipeline, even of a paused one."""
    server, body = principal.server, body or pipeline_models.NewRun.model_validate({})
    server.pipelines.await_head(pipeline := server.catalog.find(name))
    job, new = server.pipelines.run(
        name,
        body.request(),
        user=principal.name,
        key=body.key,
        has_room=server.has_room(pipeline.team),
    )
    if new:
        server.note_submitted(job.id)
        principal.record("pipeline.run", name, owner=job.user, detail=job.id)
    return as_json({**job_json(job, None), "new": new}, 201 if new else 200)


@router.get("/pipelines/{name}/runs", response_model=pipeline_models.PipelineRuns)
@needs(Right.READ, kind=PIPELINE)
def list_runs(
    principal: CurrentPrincipal,
    name: str,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: str | None = None,
) -> Response:
    """List a pipeline's jobs, latest slot first, including those that `gc` has removed."""
    pipelines = principal.server.pipelines
    return as_json(pipelines.views.runs(pipelines.catalog.find(name), limit, cursor))


@router.post("/pipelines/{name}/backfill", response_model=list[schemas.Slot])
@needs(Right.OPERATE, "pipeline.backfill", PIPELINE)
def backfill_pipeline(principal: CurrentPrincipal, name: str, body: bodies.Backfill) -> Response:
    """Submit a job for each past slot in the range that has had none, and redo those of `rerun`."""
    pipelines, pipeline = principal.server.pipelines, principal.server.catalog.find(name)
    with slow():
        pipelines.await_head(pipeline)
        slots = pipelines.backfill(name, body.first, body.last, body.rerun)
    principal.record("pipeline.backfill", name, owner=pipeline.owner, detail=body.as_detail())
    return as_json(slots)


def _done(principal: Principal, verb: str, pipeline: Pipeline) -> Response:
    principal.record(verb, pipeline.name, owner=pipeline.owner)
    return as_json(principal.server.pipelines.views.one(pipeline, principal.visibility))
