"""Defines the options that several commands share."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from leader.cli.completion import offer
from leader.cli.setting_flags import WithSettings
from leader.core.model.formatting import valid_text
from leader.errors import BadInput

if TYPE_CHECKING:
    from leader.definition.request import RunRequest

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

command = functools.partial(click.command, cls=WithSettings)


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


name = click.argument("name")
job_id = click.argument("job_id", metavar="ID", shell_complete=offer)
action = click.argument("action", shell_complete=offer)
optional_action = click.argument("action", required=False, shell_complete=offer)
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON alone on standard output."
)
report = click.option(
    "--report",
    type=click.Choice(["code", "execution", "none"]),
    default="code",
    help="Events and the actions' output (the default), events only, or neither.",
)
wait_for_cleanup = click.option(
    "--wait-for-cleanup",
    is_flag=True,
    help="Wait until the job's pods have terminated.",
)
detach = click.option(
    "--detach", is_flag=True, help="Lead the job in the background, and print its id."
)
unit = click.option("--unit", metavar="NAME", help="Run its actions in this unit.")
team = click.option(
    "--team", metavar="TEAM", help="The team that it belongs to. [default: your only team]"
)
assume_lost = click.option(
    "--assume-lost",
    is_flag=True,
    help="Go on although the machine or cluster that ran the job is gone.",
)


until = click.option(
    "--until",
    metavar="ACTION",
    multiple=True,
    help="Run only this action and what it needs. A plain resume then does the rest.",
)
no_cache = click.option("--no-cache", is_flag=True, help="Take no result from the cache.")
priority = click.option(
    "--priority",
    type=click.IntRange(-1000, 1000),
    metavar="N",
    help="A higher one goes first in a server's queue and in pools. [default: the job's own]",
)


def read_pairs(
    _context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    """Read the values of a flag that takes KEY=VALUE."""
    found: dict[str, str] = {}
    flag = option.opts[0]
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise BadInput(f"{flag} {name[:80]!r} has no value: write {flag} {name[:80]}=VALUE")
        if valid_text(name + value) != name + value:
            raise BadInput(f"{flag} {name[:80]!r} is not UTF-8")
        found[name] = value
    return found


params = click.option(
    "-p",
    "--param",
    "params",
    metavar="KEY=VALUE",
    multiple=True,
    callback=read_pairs,
    help="A parameter's value. May be repeated.",
)
source = together(
    click.option("--repo", metavar="URL|PATH", help="A git repository or a folder. [default: .]"),
    click.option(
        "--branch",
        metavar="REF",
        help="A branch, tag or commit. [default: a folder's files as they are; a URL's default branch]",
    ),
    click.option("--path", metavar="DIR", help="The job's folder in the repository."),
    click.option("--env", metavar="NAME", help="The environment, under env/. [default: default]"),
    params,
)


def request(fields: dict[str, Any]) -> "RunRequest":
    """Return the request that a command's flags make up. They are named as its fields are."""
    from leader.definition.request import RunRequest

    for flag in ("repo", "branch", "path", "env", "team"):
        if fields.get(flag) == "":
            raise BadInput(f"--{flag} is empty")
    return RunRequest(**{flag: value for flag, value in fields.items() if value is not None})
