"""Defines the routes for schedules."""

from fastapi import APIRouter, Response

from leader.app.access.rights import Right
from leader.app.schedules.schedules import Schedule, ScheduleSpec, schedule_json
from leader.definition.parsing.readers import checked_label
from leader.server.api import bodies, schemas
from leader.server.api.auth import CurrentPrincipal, Principal, slow
from leader.server.api.guard import SCHEDULE, SCHEDULE_OR_PIPELINE, needs
from leader.server.api.responses import as_json
from leader.server.api.routes.pipelines import backfill_pipeline

router = APIRouter(tags=["schedules"])


@router.post("/schedules", status_code=201, response_model=schemas.Schedule)
@needs(Right.OPERATE, "schedule.add")
def add_schedule(principal: CurrentPrincipal, body: bodies.NewSchedule) -> Response:
    if body.replace and (old := principal.server.schedules.get(body.name)):
        submitter = principal.replacer("schedule.replace", old.name, old.submitter, body.team)
    else:
        submitter = principal.submitter("schedule.add", body.name, body.owner, body.team)
    principal.check_repo("schedule.add", body.repo, submitter.team)
    spec = ScheduleSpec(
        name=body.name,
        cron=body.cron,
        timezone=body.timezone,
        catch_up=body.catch_up,
        request=body.request(),
    )

    def check_replaced(old: Schedule) -> None:
        principal.check(Right.OPERATE, "schedule.replace", old.name, old.submitter.ownership)

    with slow():
        stored = principal.server.schedules.add(
            spec,
            submitter,
            user=principal.name,
            replace=body.replace,
            check_replaced=check_replaced,
            validate_plan=principal.plan_validator(submitter.team),
        )
    principal.record(
        "schedule.add", stored.name, owner=stored.submitter.owner, detail=f"{body.cron} {body.repo}"
    )
    return as_json(schedule_json(stored), 201)


@router.get("/schedules", response_model=list[schemas.Schedule])
@needs(Right.READ)
def list_schedules(principal: CurrentPrincipal) -> Response:
    schedules, visibility = principal.server.schedules, principal.visibility
    visible = [each for each in schedules.listed() if visibility.includes(each.submitter.team)]
    return as_json(schedules.shown(visible))


@router.get("/schedules/{name}", response_model=schemas.Schedule)
@needs(Right.READ, kind=SCHEDULE)
def get_schedule(principal: CurrentPrincipal, name: str) -> Response:
    return as_json(principal.server.schedules.shown([principal.server.schedules.find(name)])[0])


@router.delete("/schedules/{name}", response_model=schemas.Schedule)
@needs(Right.OPERATE, "schedule.remove", SCHEDULE)
def remove_schedule(principal: CurrentPrincipal, name: str) -> Response:
    """Remove a schedule. Its jobs stay."""
    return _done(principal, "schedule.remove", principal.server.schedules.remove(name))


@router.post("/schedules/{name}/pause", response_model=schemas.Schedule)
@needs(Right.OPERATE, "schedule.pause", SCHEDULE)
def pause_schedule(principal: CurrentPrincipal, name: str) -> Response:
    return _done(principal, "schedule.pause", principal.server.schedules.set_paused(name, True))


@router.post("/schedules/{name}/resume", response_model=schemas.Schedule)
@needs(Right.OPERATE, "schedule.resume", SCHEDULE)
def resume_schedule(principal: CurrentPrincipal, name: str) -> Response:
    """Resume a paused schedule. The slots of the pause are not caught up."""
    return _done(principal, "schedule.resume", principal.server.schedules.set_paused(name, False))


@router.post("/schedules/{name}/backfill", response_model=list[schemas.Slot])
@needs(Right.OPERATE, "schedule.backfill", SCHEDULE_OR_PIPELINE)
def backfill_schedule(principal: CurrentPrincipal, name: str, body: bodies.Backfill) -> Response:
    """Submit a job for each past slot in the range that has none. Both ends are included.

    The name may also be a pipeline's.
    """
    if principal.server.catalog.get(checked_label(name)):
        return backfill_pipeline(principal, name, body)
    schedule = principal.server.schedules.find(name)
    with slow():
        slots = principal.server.schedules.backfill(schedule, body.first, body.last, body.rerun)
    principal.record(
        "schedule.backfill", name, owner=schedule.submitter.owner, detail=body.as_detail()
    )
    return as_json(slots)


def _done(principal: Principal, verb: str, schedule: Schedule) -> Response:
    principal.record(verb, schedule.name, owner=schedule.submitter.owner)
    return as_json(schedule_json(schedule))
