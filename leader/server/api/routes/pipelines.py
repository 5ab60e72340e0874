"""Defines the routes for pipelines."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from leader.app.pipelines.pipelines import PipelineSpec
from leader.app.pipelines.record import Pipeline
from leader.app.views.jobs import job_json
from leader.server.api import bodies, pipeline_models, schemas
from leader.server.api.auth import CurrentPrincipal, Principal, slow
from leader.server.api.responses import as_json

router = APIRouter(tags=["pipelines"])


@router.post("/pipelines", status_code=201, response_model=pipeline_models.Pipeline)
def add_pipeline(principal: CurrentPrincipal, body: pipeline_models.NewPipeline) -> Response:
    """Add a pipeline, whose branch the server then follows. The branch's head must load."""
    submitter = principal.submitter("pipeline.add", body.name, body.owner)
    principal.check_repo("pipeline.add", body.repo)
    pipelines = principal.server.pipelines

    def check_replaced(old: Pipeline) -> None:
        principal.check("pipeline.replace", old.name, owner=old.owner)

    with slow():
        stored = pipelines.add(
            PipelineSpec(name=body.name, request=body.request(), team=body.team),
            submitter,
            replace=body.replace,
            check_replaced=check_replaced,
            validate_plan=principal.validate_plan,
        )
    source = f"{body.repo} {body.branch or ''}".strip()
    principal.record("pipeline.add", stored.name, owner=stored.owner, detail=source)
    return as_json(pipelines.views.one(stored), 201)


@router.get("/pipelines", response_model=list[pipeline_models.Pipeline])
def list_all_pipelines(principal: CurrentPrincipal) -> Response:
    # This may be megabytes, and holds no number whose spelling matters.
    listed = msgspec.json.encode(principal.server.pipelines.views.listed())
    return Response(listed, media_type="application/json")


@router.get("/pipelines/{name}", response_model=pipeline_models.Pipeline)
def get_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    pipelines = principal.server.pipelines
    return as_json(pipelines.views.one(pipelines.catalog.find(name)))


@router.delete("/pipelines/{name}", response_model=pipeline_models.Pipeline)
def remove_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    """Remove a pipeline and its history. Its jobs stay."""
    _own_pipeline(principal, "pipeline.remove", name)
    return _done(principal, "pipeline.remove", principal.server.pipelines.remove(name))


@router.post("/pipelines/{name}/pause", response_model=pipeline_models.Pipeline)
def pause_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    _own_pipeline(principal, "pipeline.pause", name)
    return _done(principal, "pipeline.pause", principal.server.pipelines.set_paused(name, True))


@router.post("/pipelines/{name}/resume", response_model=pipeline_models.Pipeline)
def resume_pipeline(principal: CurrentPrincipal, name: str) -> Response:
    """Resume a paused pipeline. What would have started in the pause is not caught up."""
    _own_pipeline(principal, "pipeline.resume", name)
    return _done(principal, "pipeline.resume", principal.server.pipelines.set_paused(name, False))


@router.post(
    "/pipelines/{name}/runs",
    status_code=201,
    response_model=schemas.Submitted,
    responses={
        200: {"model": schemas.Submitted, "description": "The job that has this key already."}
    },
)
def run_pipeline(
    principal: CurrentPrincipal, name: str, body: pipeline_models.NewRun | None = None
) -> Response:
    """Submit a job of a pipeline, even of a paused one."""
    server, body = principal.server, body or pipeline_models.NewRun.model_validate({})
    server.pipelines.await_head(_own_pipeline(principal, "pipeline.run", name))
    job, new = server.pipelines.run(
        name, body.request(), user=principal.name, key=body.key, has_room=server.has_room
    )
    if new:
        server.note_submitted(job.id)
        principal.record("pipeline.run", name, owner=job.user, detail=job.id)
    return as_json({**job_json(job, None), "new": new}, 201 if new else 200)


@router.get("/pipelines/{name}/runs", response_model=pipeline_models.PipelineRuns)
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
def backfill_pipeline(principal: CurrentPrincipal, name: str, body: bodies.Backfill) -> Response:
    """Submit a job for each past slot in the range that has had none, and redo those of `rerun`."""
    pipelines, pipeline = (
        principal.server.pipelines,
        _own_pipeline(principal, "pipeline.backfill", name),
    )
    with slow():
        pipelines.await_head(pipeline)
        slots = pipelines.backfill(name, body.first, body.last, body.rerun)
    principal.record("pipeline.backfill", name, owner=pipeline.owner, detail=body.as_detail())
    return as_json(slots)


def _own_pipeline(principal: Principal, verb: str, name: str) -> Pipeline:
    pipeline = principal.server.pipelines.catalog.find(name)
    principal.check(verb, name, owner=pipeline.owner)
    return pipeline


def _done(principal: Principal, verb: str, pipeline: Pipeline) -> Response:
    principal.record(verb, pipeline.name, owner=pipeline.owner)
    return as_json(principal.server.pipelines.views.one(pipeline))
