"""Defines the `leader channel` commands."""

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output.tables import print_one, print_rows, shown_time
from leader.cli.setting_flags import Commands
from leader.errors import Unavailable
from leader.runtime.events import Json


@click.group(cls=Commands)
def channel() -> None:
    """List and test the channels that a server sends alerts to."""


@channel.command("list")
@options.as_json
def list_channels(*, as_json: bool) -> int:
    """List the channels that `notify` may name, and say which of them fail."""

    def row(each: Json) -> tuple[str, ...]:
        since = shown_time(each["failing_since"])
        problem = f"{each['problem']}, since {since}" if each["problem"] else ""
        return each["name"], each["service"] or "", str(each["waiting"]), problem

    heading = ("NAME", "SERVICE", "WAITING", "PROBLEM")
    if_none = "There are no channels. A server takes them from its setting `channels`."
    with open_api() as api:
        return print_rows(api.admin.channels(), heading, row, if_none=if_none, as_json=as_json)


@channel.command()
@options.name
@options.as_json
def test(*, name: str, as_json: bool) -> int:
    """Send a test message to a channel, and say whether its service has accepted it."""
    with open_api() as api:
        tested = api.admin.test_channel(name)
    if not tested["sent"] and not as_json:
        raise Unavailable(f"the channel {name} {tested['problem']}")
    print_one(tested, f"a test message is sent to {name}", as_json=as_json)
    return 0 if tested["sent"] else Unavailable.exit_status
