"""Defines the routes for units."""

from fastapi import APIRouter, Response

from leader.app.access.rights import Right
from leader.app.units import UnitManager, UnitSpec
from leader.app.views.jobs import unit_json
from leader.server.api import bodies, schemas
from leader.server.api.auth import CurrentPrincipal, Principal
from leader.server.api.guard import UNIT, needs
from leader.server.api.responses import as_json

router = APIRouter(tags=["units"])


@router.post("/units", status_code=201, response_model=schemas.Unit)
@needs(Right.OPERATE, "unit.start")
def start_unit(principal: CurrentPrincipal, body: bodies.NewUnit) -> Response:
    """Start a unit. It may still be `starting` in the answer, but jobs can name it at once."""
    submitter = principal.submitter("unit.start", body.name, body.owner, body.team)
    owner, team = submitter.owner, submitter.team
    principal.server.policy_for(team).check_secrets(body.secrets.values(), body.name)
    wanted = UnitSpec(**body.model_dump(exclude={"owner", "team"}), team=team)
    unit = _manager(principal).start(wanted, owner)
    principal.record("unit.start", unit.name, owner=owner)
    return as_json(unit_json(unit), 201)


@router.get("/units", response_model=list[schemas.Unit])
@needs(Right.READ)
def list_units(principal: CurrentPrincipal, all: bool = False) -> Response:
    """List units. With `all`, include those that have ended in the last 30 days."""
    units = _manager(principal).units.listed(ended_too=all)
    return as_json([unit_json(each) for each in units if principal.visibility.includes(each.team)])


@router.get("/units/{name}", response_model=schemas.Unit)
@needs(Right.READ, kind=UNIT)
def get_unit(principal: CurrentPrincipal, name: str) -> Response:
    manager = _manager(principal)
    return as_json(unit_json(manager.refresh(manager.find(name))))


@router.delete("/units/{name}", response_model=schemas.Unit)
@needs(Right.OPERATE, "unit.stop", UNIT)
def stop_unit(principal: CurrentPrincipal, name: str) -> Response:
    """Stop a unit. It is `stopping` until its container has gone, and an action in it is lost."""
    unit = (manager := _manager(principal)).find(name)
    if not unit.is_over:
        principal.record("unit.stop", name, owner=unit.owner)
    return as_json(unit_json(manager.stop(unit, principal.name)))


def _manager(principal: Principal) -> UnitManager:
    return UnitManager(principal.server.settings, principal.server.store)
