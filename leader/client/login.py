"""Signs a person in by the device flow, and out again. The server speaks to the provider."""

import contextlib
import time
from collections.abc import Callable

from leader.client import saved_logins
from leader.client.http import HttpClient
from leader.client.saved_logins import Login
from leader.config.settings import Settings
from leader.errors import BadInput, LeaderError, Unauthorized, Unavailable, Warn
from leader.runtime.events import Json

# RFC 8628 gives this.
SLOW_DOWN_SECONDS = 5


def log_in(settings: Settings, warn: Warn, on_code: Callable[[str, str], None]) -> Json:
    """Return who has signed in. `on_code` gets the address to open, and the code to confirm there."""
    client = HttpClient(settings, warn, secret="")
    try:
        device = client.call("POST", "/oidc/device")
    except Unauthorized:
        raise BadInput("this server is of a release with no single sign-on: use a token") from None
    on_code(device["verification_uri_complete"] or device["verification_uri"], device["user_code"])
    answer = _await_session(client, device, warn)
    # The session that this one replaces could otherwise never be signed out.
    with contextlib.suppress(LeaderError):
        log_out(settings, warn)
    saved_logins.save(settings, Login(settings.server, answer["name"], answer["secret"]))
    identity = HttpClient(settings, warn, secret=answer["secret"]).call("GET", "/me")
    return {**identity, "expires": answer["expires"]}


def log_out(settings: Settings, warn: Warn) -> str | None:
    """End the saved session, and return whose it was. It is kept if the server can't be told."""
    if not (login := saved_logins.read(settings)):
        return None
    with contextlib.suppress(Unauthorized):
        HttpClient(settings, warn, secret=login.secret).call("DELETE", "/pages/session")
    saved_logins.delete(settings, login)
    return login.name


def _await_session(client: HttpClient, device: Json, warn: Warn) -> Json:
    interval, deadline = max(device["interval"], 1), time.monotonic() + device["expires_in"]
    while time.monotonic() < deadline:
        time.sleep(interval)
        try:
            body = {"device_code": device["device_code"]}
            answer: Json = client.call("POST", "/oidc/device/session", body)
        except Unavailable as error:
            warn(f"{error} (trying again)")
            continue
        if answer["status"] == "complete":
            return answer
        if answer["status"] == "slow_down":
            interval += SLOW_DOWN_SECONDS
    raise BadInput("the code was not confirmed in time: run `leader login` again")
