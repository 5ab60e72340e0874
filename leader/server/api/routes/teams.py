"""Defines the route that lists teams."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from leader.app.access.rights import Ownership, Right
from leader.server.api.auth import CurrentPrincipal
from leader.server.api.guard import needs
from leader.server.api.responses import as_json

router = APIRouter(tags=["administration"])


class Team(BaseModel):
    name: str
    private: bool
    namespace: str | None = Field(description="It is null if the team has none of its own.")
    member: bool = Field(description="The caller belongs to it.")
    may_operate: bool = Field(description="The caller may start and steer its jobs.")


@router.get("/teams", response_model=list[Team])
@needs(Right.READ)
def list_teams(principal: CurrentPrincipal) -> Response:
    """List the teams. A private one is listed only for its members and for admins."""
    return as_json(
        [
            {
                "name": name,
                "private": team.private,
                "namespace": team.namespace,
                "member": name in principal.identity.teams,
                "may_operate": principal.may(Right.OPERATE, Ownership(team=name)),
            }
            for name, team in sorted(principal.server.settings.teams.items())
            if principal.visibility.includes(name)
        ]
    )
