"""Defines the routes for the channels that alerts go to. None of them shows an address."""

from fastapi import APIRouter, Response

from leader.app.alerts.status import ChannelJson, ChannelStatuses, TestedJson, send_test
from leader.server.api.auth import CurrentPrincipal, slow
from leader.server.api.responses import as_json
from leader.server.api.typed_dicts import model_of

router = APIRouter(tags=["channels"])
Channel = model_of(ChannelJson)


@router.get("/channels", response_model=list[Channel])  # type: ignore[valid-type]
def list_channels(principal: CurrentPrincipal) -> Response:
    """List the channels that `notify` may name, and any unknown ones that alerts wait for."""
    return as_json(ChannelStatuses(principal.server.store).listed())


@router.post("/channels/{name}/test", response_model=model_of(TestedJson))
def test_channel(principal: CurrentPrincipal, name: str) -> Response:
    """Send a test message at once, and say whether the service has accepted it."""
    principal.check("channel.test", name, owner=None)
    with slow():
        tested = send_test(principal.server.alerting.channels, name, principal.name)
    principal.record("channel.test", name, owner=None, detail=tested["problem"] or "")
    return as_json(tested)
