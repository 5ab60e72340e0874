"""Defines `leader login`, `leader logout` and the `leader session` commands."""

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output import terminal
from leader.cli.output.tables import print_one, print_rows, shown_time
from leader.cli.setting_flags import Commands, current_settings
from leader.config.settings import Settings
from leader.errors import BadInput
from leader.runtime.events import Json


@options.command()
@options.as_json
def login(*, as_json: bool) -> int:
    """Sign in to a server through its provider, with a browser on any device.

    \b
    Example:
      leader login --server https://leader.example.com
    """
    from leader.client.login import log_in

    def on_code(address: str, code: str) -> None:
        terminal.note(terminal.harmless(f"Open {address} and confirm the code {code}"))

    who = log_in(settings := _settings(), terminal.warn, on_code)
    if settings.token:
        terminal.warn("commands will use the token that is set, until you unset LEADER_TOKEN")
    teams = f" in {', '.join(who['teams'])}" if who["teams"] else ""
    text = f"Signed in as {who['name']} ({who['role']}{teams}) until {shown_time(who['expires'])}"
    return print_one(who, terminal.harmless(text), as_json=as_json)


@options.command()
@options.as_json
def logout(*, as_json: bool) -> int:
    """End the session that `leader login` has opened."""
    from leader.client.login import log_out

    name = log_out(_settings(), terminal.warn)
    text = f"{name} is signed out" if name else "Nobody is signed in to this server"
    return print_one({"name": name}, terminal.harmless(text), as_json=as_json)


@click.group(cls=Commands)
def session() -> None:
    """List and end the sessions of people who have signed in."""


@session.command("list")
@options.as_json
def list_sessions(*, as_json: bool) -> int:
    """List the open sessions, newest first."""

    def row(each: Json) -> tuple[str, ...]:
        times = (shown_time(each[key]) for key in ("created", "confirmed", "expires"))
        return each["id"], each["name"], each["client"], *times

    heading = ("ID", "NAME", "CLIENT", "CREATED", "CONFIRMED", "EXPIRES")
    with open_api() as api:
        found = api.admin.sessions()
    return print_rows(found, heading, row, if_none="Nobody is signed in.", as_json=as_json)


@session.command()
@click.argument("which", metavar="ID|NAME")
@options.as_json
def end(*, which: str, as_json: bool) -> int:
    """End one session, or all those of a person. Their jobs go on."""

    def row(each: Json) -> tuple[str, ...]:
        return each["id"], each["name"], each["client"]

    with open_api() as api:
        ended = api.admin.end_sessions(which)
    return print_rows(ended, ("ENDED", "NAME", "CLIENT"), row, if_none="", as_json=as_json)


def _settings() -> Settings:
    if not (settings := current_settings()).server:
        raise BadInput("say which server: set LEADER_SERVER, or give --server")
    return settings
