"""Serves what the home page and a pipeline's page show. These routes are not for other programs."""

import hashlib
import time
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response
from msgspec import structs
from pydantic import Field

from leader.app.access.rights import Right
from leader.app.inspection.credentials import masked_values
from leader.app.pipelines.history import pipeline_of
from leader.app.pipelines.slots import first_schedule
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence.stored_jobs import read_jobs
from leader.server.api import bodies
from leader.server.api.auth import CurrentPrincipal, Principal, slow
from leader.server.api.guard import PIPELINE, needs
from leader.server.api.responses import as_json
from leader.server.api.routes.output import Offset
from leader.server.web.home import home, visible_entries

COLUMNS = 30
CHARTED = 120
MAX_NEIGHBOURS = 20

router = APIRouter(prefix="/pages")


class RunForm(bodies.Body):
    params: dict[bodies.Text, str] = Field({})


@router.get("/home")
@needs(Right.READ)
def get_home(
    principal: CurrentPrincipal,
    search: Annotated[str, Query(max_length=200)] = "",
    show: str = "all",
    offset: Offset = 0,
    version: str = "",
) -> Response:
    shown = home(principal.server.overview, principal.visibility, search, show, offset)
    return _unless_seen(shown, version)


@router.get("/home/names")
@needs(Right.READ)
def list_names(principal: CurrentPrincipal) -> Response:
    entries = visible_entries(principal.server.overview, principal.visibility)
    return as_json([entry["name"] for entry in entries])


@router.get("/pipelines/{name}")
@needs(Right.READ, kind=PIPELINE)
def get_pipeline_page(
    principal: CurrentPrincipal, name: str, cursor: str | None = None, version: str = ""
) -> Response:
    server, visibility = principal.server, principal.visibility
    pipeline, views = server.catalog.find(name), server.pipelines.views
    described, runs = views.one(pipeline, visibility), views.runs(pipeline, CHARTED, cursor)["runs"]
    columns = runs[:COLUMNS]
    stored = read_jobs(server.store, [run["id"] for run in columns])
    jobs = [e for e in stored if pipeline_of(e.job) == name and visibility.includes(e.job.team)]
    by_id = {job.id: job for job, _ in jobs}
    for run in columns:
        job = by_id.get(run["id"])
        run["removed"] = job is None
        run["began"] = job and timestamp(job.pauses[-1][1] if job.pauses else job.started)
    seen = server.catalog.seen_by(pipeline.team)
    schedule = first_schedule(pipeline, seen)
    upstream = [each for each in described["upstream"] if each in seen]
    shown = {
        "pipeline": {**described, "params": masked_values(pipeline.request.params)},
        "has_params": bool(pipeline.declared),
        "slot_zone": schedule and schedule.timezone,
        "neighbours": _neighbours(principal, upstream, described["downstream"]),
        "runs": columns,
        "older": columns[-1]["id"].removeprefix(f"{name}-") if len(runs) > COLUMNS else None,
        "charted": [run for run in runs if run["seconds"] is not None],
        "grid": server.grids.of_jobs(jobs),
    }
    return _unless_seen(shown, version)


@router.post("/pipelines/{name}/form")
@needs(Right.OPERATE, "pipeline.run", PIPELINE)
def describe_run(principal: CurrentPrincipal, name: str, body: RunForm) -> Response:
    """Load a pipeline for its parameters, each with the value that it has beside the given ones."""
    pipeline = principal.server.catalog.find(name)
    params = {**pipeline.request.params, **body.params}
    request = structs.replace(pipeline.request, commit=pipeline.commit, params=params)
    with slow():
        plan = principal.server.submissions.try_loading(request, pipeline.submitter, to_run=False)
    return as_json(
        {
            "commit": pipeline.commit,
            "actions": sum(not spec.group for spec in plan.specs),
            "declared": list(map(structs.asdict, plan.declared)),
            "params": plan.params,
            "fixed": list(pipeline.request.params),
        }
    )


def _neighbours(principal: Principal, *sides: list[str]) -> Json:
    """Give the latest runs of the first few pipelines on each side, as far as they are visible."""
    pipelines, known = principal.server.pipelines, principal.server.catalog.all()
    near = (known.get(name) for side in sides for name in side[:MAX_NEIGHBOURS])
    visible = [each for each in near if each and principal.visibility.includes(each.team)]
    return {
        each["name"]: {"runs": each["runs"], "paused": each["paused"]}
        for each in pipelines.views.several(visible, principal.visibility)
    }


def _unless_seen(shown: Json, seen: str) -> Response:
    version = hashlib.sha256(msgspec.json.encode(shown)).hexdigest()[:16]
    if version == seen:
        return Response(status_code=204)
    body = msgspec.json.encode({**shown, "version": version, "now": time.time()})
    return Response(body, media_type="application/json")
