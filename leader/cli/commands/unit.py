"""Defines the `leader unit` commands."""

import time
from typing import TYPE_CHECKING, Any

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output import terminal
from leader.cli.output.tables import owned_by, print_one, print_rows, shown_time
from leader.cli.setting_flags import Commands, take_flag
from leader.core.model.formatting import show_duration
from leader.definition.parsing.readers import checked_label
from leader.errors import BadInput, Unavailable
from leader.runtime.events import Json

if TYPE_CHECKING:
    from leader.app.api import UnitsApi

POLL_SECONDS = 0.2
# What a unit waits for is printed only after this time, since quick phases aren't worth a line.
QUIET_SECONDS = 3.0
STOPPING_SECONDS = 120.0


@click.group(cls=Commands)
def unit() -> None:
    """Keep a container running, so that actions start in it at once."""


@unit.command()
@options.name
@click.option("--idle-timeout", default="30m", show_default=True, metavar="TIME|never")
@click.option("--spark", is_flag=True, help="Use Spark's image, and a size that suits it.")
@click.option("--cpu", metavar="CPU", help="The unit's CPU. [default: 500m; 1 for Spark]")
@click.option("--memory", metavar="SIZE", help="The unit's memory. [default: 1Gi; 2Gi for Spark]")
@click.option(
    "--secret",
    "secrets",
    multiple=True,
    metavar="NAME=SECRET/KEY",
    help="A secret that its actions may ask for.",
)
@options.team
@options.as_json
def start(*, name: str, secrets: tuple[str, ...], as_json: bool, **fields: Any) -> int:
    """Start a unit, and wait until it is ready. --image chooses its image.

    \b
    Example:
      leader unit start dev && leader run --unit dev
    """
    from leader.app.units import UnitSpec
    from leader.core.model.unit import STARTING_SECONDS

    references = {key: text for key, _, text in (each.partition("=") for each in secrets)}
    spec = UnitSpec(
        name=checked_label(name), image=take_flag("image"), secrets=references, **fields
    )
    with open_api() as api:
        found = _wait_while(api.units, api.units.start(spec), "starting", STARTING_SECONDS + 60)
        found = _wait_while(api.units, found, "stopping", STOPPING_SECONDS)
    if found["state"] == "ended":
        raise BadInput(f"the unit {name} did not start: {found['message']}")
    text = f"{name} is ready. To use it: leader run --unit {name}"
    return print_one(found, text, as_json=as_json)


@unit.command("list")
@click.option("--all", "ended_too", is_flag=True, help="Also list those that have ended, and why.")
@options.as_json
def list_units(*, ended_too: bool, as_json: bool) -> int:
    """List units, newest first."""

    def row(each: Json) -> tuple[str, ...]:
        timeout = show_duration(each["idle_timeout"]) if each["idle_timeout"] else "never"
        remark = each["message"] or each["job"] or ""
        if each["reason"]:
            remark = f"{each['reason']}: {each['message']}"
        actions, active = str(each["actions"]), shown_time(each["last_active"])
        return each["name"], each["state"], owned_by(each), actions, active, timeout, remark

    with open_api() as api:
        units = api.units.listed(ended_too=ended_too)
    heading = ("NAME", "STATE", "OWNER", "ACTIONS", "LAST ACTIVE", "TIMEOUT", "")
    if_none = "No units. Start one with `leader unit start NAME`."
    return print_rows(units, heading, row, if_none=if_none, as_json=as_json)


@unit.command()
@options.name
@options.as_json
def stop(*, name: str, as_json: bool) -> int:
    """Stop a unit, and wait until it has gone. An action that runs in it is lost."""
    with open_api() as api:
        found = _wait_while(api.units, api.units.stop(name), "stopping", STOPPING_SECONDS)
    return print_one(found, f"{name} has ended ({found['reason']})", as_json=as_json)


def _wait_while(units: "UnitsApi", found: Json, state: str, seconds: float) -> Json:
    began, shown = time.monotonic(), ""
    while found["state"] == state:
        if (waited := time.monotonic() - began) > seconds:
            raise Unavailable(f"{found['name']} is still {state}: {found['message']}")
        if state == "starting" and found["message"] not in ("", shown) and waited > QUIET_SECONDS:
            shown = found["message"]
            terminal.note(f"{found['name']}: {shown}")
        time.sleep(POLL_SECONDS)
        now = units.get(found["name"])
        # Another unit can take the name only once this one has ended.
        found = now if now["container"] == found["container"] else {**found, "state": "ended"}
    return found
