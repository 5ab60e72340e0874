"""Defines the routes for the channels that alerts go to. None of them shows an address."""

from fastapi import APIRouter, Response

from leader.app.access.rights import Right
from leader.app.alerts.status import ChannelJson, ChannelStatuses, TestedJson, send_test
from leader.server.api.auth import CurrentPrincipal, slow
from leader.server.api.guard import needs
from leader.server.api.responses import as_json
from leader.server.api.typed_dicts import model_of

router = APIRouter(tags=["channels"])
Channel = model_of(ChannelJson)


@router.get("/channels", response_model=list[Channel])  # type: ignore[valid-type]
@needs(Right.READ)
def list_channels(principal: CurrentPrincipal) -> Response:
    """List the channels that `notify` may name, and any unknown ones that alerts wait for."""
    listed, visibility = ChannelStatuses(principal.server.store).listed(), principal.visibility
    # An unknown channel's name comes from some team's job.
    known = (each for each in listed if each["service"] or visibility.includes_all_teams)
    return as_json([each for each in known if visibility.includes_channel(each["name"])])


@router.post("/channels/{name}/test", response_model=model_of(TestedJson))
@needs(Right.ADMINISTER, "channel.test")
def test_channel(principal: CurrentPrincipal, name: str) -> Response:
    """Send a test message at once, and say whether the service has accepted it."""
    with slow():
        tested = send_test(principal.server.alerting.channels, name, principal.name)
    principal.record("channel.test", name, owner=None, detail=tested["problem"] or "")
    return as_json(tested)
