"""Defines the `leader schedule` commands."""

import contextlib
from datetime import datetime
from typing import Any

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output.tables import owned_by, print_one, print_rows
from leader.cli.setting_flags import Commands
from leader.definition.parsing.readers import checked_label
from leader.runtime.events import Json


@click.group(cls=Commands)
def schedule() -> None:
    """Have a server run a job at set times."""


@schedule.command()
@options.name
@click.option(
    "--cron",
    required=True,
    metavar="EXPRESSION",
    help="When to run, such as '30 2 * * *', or @daily.",
)
@click.option(
    "--timezone",
    default="UTC",
    show_default=True,
    metavar="ZONE",
    help="The time zone, such as Europe/Berlin.",
)
@options.source
@options.unit
@options.team
@click.option(
    "--catch-up",
    type=click.Choice(["latest", "all", "none"]),
    default="latest",
    show_default=True,
    help="Which of the slots that passed while no server ran still get a job.",
)
@click.option("--replace", is_flag=True, help="Change the schedule if it exists.")
@options.as_json
def add(
    *,
    name: str,
    cron: str,
    timezone: str,
    catch_up: str,
    replace: bool,
    as_json: bool,
    **fields: Any,
) -> int:
    """Add a schedule. Each run takes the commit that the branch has then.

    \b
    Example:
      leader schedule add nightly --cron '30 2 * * *' --timezone Europe/Berlin --repo URL --branch main
    """
    from leader.app.schedules.schedules import ScheduleSpec

    request = options.request(fields)
    spec = ScheduleSpec(
        name=checked_label(name), cron=cron, timezone=timezone, catch_up=catch_up, request=request
    )
    with open_api() as api:
        return _print_state(api.schedules.add(spec, replace=replace), as_json=as_json)


@schedule.command("list")
@options.as_json
def list_schedules(*, as_json: bool) -> int:
    """List schedules, each with its next slot."""

    def row(each: Json) -> tuple[str, ...]:
        source = " ".join(filter(None, (each["repo"], each["path"].strip("."), each["branch"])))
        state = "paused" if each["paused"] else "active"
        last = f"{each['last_job']} {each['last_state'] or ''}" if each["last_job"] else ""
        return each["name"], state, each["cron"], _next_slot(each), owned_by(each), last, source

    heading = ("NAME", "STATE", "CRON", "NEXT", "OWNER", "LAST JOB", "SOURCE")
    if_none = "No schedules yet. Add one with `leader schedule add`."
    with open_api() as api:
        return print_rows(api.schedules.listed(), heading, row, if_none=if_none, as_json=as_json)


@schedule.command()
@options.name
@options.as_json
def pause(*, name: str, as_json: bool) -> int:
    """Start no job for a schedule until it is resumed."""
    with open_api() as api:
        return _print_state(api.schedules.set_paused(name, True), as_json=as_json)


@schedule.command()
@options.name
@options.as_json
def resume(*, name: str, as_json: bool) -> int:
    """Start a paused schedule again, from its next slot."""
    with open_api() as api:
        return _print_state(api.schedules.set_paused(name, False), as_json=as_json)


@schedule.command()
@options.name
@options.as_json
def remove(*, name: str, as_json: bool) -> int:
    """Remove a schedule. Its jobs stay."""
    with open_api() as api:
        return print_one(api.schedules.remove(name), f"{name} is removed", as_json=as_json)


backfill_options = options.together(
    options.name,
    click.option(
        "--from",
        "first",
        required=True,
        metavar="TIME",
        help="The first date or time, such as 2026-01-01, in the schedule's zone.",
    ),
    click.option(
        "--to", "last", required=True, metavar="TIME", help="The last date or time, included."
    ),
    click.option(
        "--rerun",
        type=click.Choice(["failed", "all"]),
        help="Also redo the slots whose jobs have failed or were canceled, or all that have ended.",
    ),
    options.as_json,
)


@schedule.command()
@backfill_options
def backfill(*, name: str, first: str, last: str, rerun: str | None, as_json: bool) -> int:
    """Queue a job for each past slot that has none, or redo slots. NAME may be a pipeline's."""
    with open_api() as api:
        return print_slots(name, api.schedules.backfill(name, first, last, rerun), as_json=as_json)


def print_slots(name: str, slots: list[Json], *, as_json: bool) -> int:
    def row(slot: Json) -> tuple[str, ...]:
        remark = "runs again" if slot.get("rerun") else "exists already"
        return slot["id"], slot["state"], "" if slot["new"] else remark

    if_none = f"{name} has no past slot in that range."
    return print_rows(slots, ("JOB", "STATE", ""), row, if_none=if_none, as_json=as_json)


def _print_state(found: Json, *, as_json: bool) -> int:
    state = "is paused" if found["paused"] else f"runs next at {_next_slot(found)}"
    return print_one(found, f"{found['name']} {state}", as_json=as_json)


def _next_slot(found: Json) -> str:
    """Return the time of the next slot, in the schedule's zone if this machine knows that zone."""
    from zoneinfo import ZoneInfo

    if not found["next_slot"]:
        return ""
    slot = datetime.fromisoformat(found["next_slot"])
    with contextlib.suppress(KeyError):
        slot = slot.astimezone(ZoneInfo(found["timezone"]))
    return f"{slot:%Y-%m-%d %H:%M:%S} {slot.tzinfo}"
