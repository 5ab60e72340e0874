"""Serves the forms. Only the pages use these routes."""

from fastapi import APIRouter, Response
from msgspec import structs
from pydantic import Field

from leader.app.access.rights import Right
from leader.app.jobs.rerun import check_until
from leader.app.jobs.submit import check_request
from leader.core.model.state import ActionFilter
from leader.core.model.steps import Steps
from leader.core.policies import filters
from leader.definition.load import stored_presets
from leader.definition.parsing import readers
from leader.server.api import bodies
from leader.server.api.auth import CurrentPrincipal, slow
from leader.server.api.guard import needs, reads_job
from leader.server.api.responses import as_json

router = APIRouter(prefix="/pages")


class Form(bodies.Source):
    commit: bodies.Commit = None
    until: bodies.Until = Field([])
    no_cache: bool = False
    to_run: bool = False
    """Is true to check all that a start would."""


@router.post("/form")
@needs(Right.OPERATE, "job.submit")
def describe_job(principal: CurrentPrincipal, body: Form) -> Response:
    """Load a job for its parameters, each with the value that it has beside the given ones."""
    server, submitter = principal.server, principal.submitter("job.submit", "", None, body.team)
    principal.check_repo("job.submit", body.repo, submitter.team)
    check_request(request := body.request(commit=body.commit))
    with slow():
        plan = server.submissions.try_loading(request, submitter, to_run=body.to_run)
    check_until(plan, until := tuple(body.until))
    if body.to_run:
        principal.plan_validator(submitter.team)(plan)
    return as_json(
        {
            "name": plan.name,
            "commit": plan.source.commit,
            "actions": sum(not spec.group for spec in plan.specs),
            "declared": list(map(structs.asdict, plan.declared)),
            "params": plan.params,
            "steps": [
                spec.name for spec in plan.specs if not (spec.on_failure_of or spec.in_finally)
            ],
            "has_cache": any(spec.cache for spec in plan.specs),
            "limits": filters.describe(
                Steps(plan), ActionFilter(until=until, no_cache=body.no_cache)
            ),
        }
    )


@router.get("/jobs/{id}/settings")
@reads_job
def get_settings(principal: CurrentPrincipal, id: str) -> Response:
    """Return what a job was started with, for starting another like it."""
    state, _ = principal.server.jobs.load(id)
    job, plan, source = state.job, state.plan, state.job.source
    units = [readers.mapping(preset).get("unit") for preset in stored_presets(plan)]
    return as_json(
        {
            "source": {
                "repo": source.repo,
                "branch": source.ref,
                "path": source.path,
                "env": source.env,
                "unit": next((unit.value for unit in reversed(units) if unit), None),
            },
            "team": job.team,
            "name": None if job.name == plan.name else job.name,
            "params": {name: plan.params[name] for name in plan.given}
            if job.loaded
            else plan.params,
        }
    )
