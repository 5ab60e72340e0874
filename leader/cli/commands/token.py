"""Defines the `leader token` commands and `leader audit`."""

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output.tables import print_one, print_rows, shown_time
from leader.cli.setting_flags import Commands
from leader.runtime.events import Json


@click.group(cls=Commands)
def token() -> None:
    """Create, list and revoke the tokens that give access to a server."""


@token.command()
@options.name
@click.option("--role", required=True, type=click.Choice(["viewer", "operator", "admin"]))
@click.option(
    "--team",
    "teams",
    metavar="TEAM",
    multiple=True,
    help="A team that it belongs to. May be repeated.",
)
@click.option("--expires", metavar="DURATION", help="Let it work only for this long, such as 90d.")
@options.as_json
def create(
    *, name: str, role: str, teams: tuple[str, ...], expires: str | None, as_json: bool
) -> int:
    """Make a token, and print it this one time. The jobs that it starts belong to NAME."""
    with open_api() as api:
        created = api.admin.create_token(name, role, teams, expires)
    return print_one(created, created["token"], as_json=as_json)


@token.command("list")
@options.as_json
def list_tokens(*, as_json: bool) -> int:
    """List the tokens' names, roles and teams, and when each expires and was last used."""

    def row(each: Json) -> tuple[str, ...]:
        teams = ",".join(each.get("teams", ()))
        expires = "expired" if each.get("expired") else shown_time(each.get("expires"))
        times = shown_time(each["created"]), expires, shown_time(each.get("last_used"))
        return each["name"], each["role"], *times, teams

    heading = ("NAME", "ROLE", "CREATED", "EXPIRES", "LAST USED", "TEAMS")
    if_none = "No tokens are stored. Make one with `leader token create`."
    with open_api() as api:
        return print_rows(api.admin.tokens(), heading, row, if_none=if_none, as_json=as_json)


@token.command()
@options.name
@options.as_json
def revoke(*, name: str, as_json: bool) -> int:
    """Revoke a token. Its jobs, units and schedules go on."""
    text = f"{name} is revoked. Its jobs, units and schedules go on"
    with open_api() as api:
        return print_one(api.admin.revoke_token(name), text, as_json=as_json)


@options.command()
@click.option(
    "--limit", type=click.IntRange(1, 10_000), default=100, show_default=True, metavar="N"
)
@click.option("--actor", default="", metavar="TEXT", help="Only what such people or tokens did.")
@click.option("--verb", default="", metavar="TEXT", help="Only such verbs, like approve or token.")
@click.option("--subject", default="", metavar="TEXT", help="Only what was done to such things.")
@options.as_json
def audit(*, limit: int, actor: str, verb: str, subject: str, as_json: bool) -> int:
    """Show who did what through a server, newest first."""
    from leader.app.access.audit import AuditFilter

    def row(entry: Json) -> tuple[str, ...]:
        keys = ("actor", "verb", "subject", "owner", "detail")
        return shown_time(entry["time"]), *(entry[key] or "" for key in keys)

    heading = ("TIME", "ACTOR", "DID", "TO", "OWNER", "")
    if_none = "Nothing has been done through a server."
    if actor or verb or subject:
        if_none = "No entry matches."
    with open_api() as api:
        found = api.admin.audit(limit, AuditFilter(actor=actor, verb=verb, subject=subject))
    return print_rows(found, heading, row, if_none=if_none, as_json=as_json)
