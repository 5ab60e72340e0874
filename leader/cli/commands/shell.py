"""Defines `leader shell`."""

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.core.model.formatting import valid_text
from leader.errors import BadInput


@options.command()
@options.job_id
@options.action
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--reload", is_flag=True, help="Take the job's folder or branch as it is now.")
@click.option(
    "--attempt",
    type=click.IntRange(min=1),
    metavar="N",
    help="The attempt to be like. [default: the last]",
)
def shell(
    *, job_id: str, action: str, command: tuple[str, ...], reload: bool, attempt: int | None
) -> int:
    """Open a shell in a new container like an action's.

    It has the attempt's image, size, files, variables, secrets, dependencies and inputs, and the
    action's command is in its history. It changes nothing in the job, and is removed when you leave
    it. With a COMMAND, it runs that and exits with its status.

    \b
    Examples:
      leader shell nightly-7f load
      leader shell nightly-7f 'each[3]/load' --reload
      leader shell nightly-7f load -- dbt debug
    """
    from leader.app.shell.request import ShellRequest
    from leader.cli.foreground import shell_terminal

    if any(valid_text(word) != word for word in (action, *command)):
        raise BadInput("the action's name and the command must be UTF-8")
    request = ShellRequest(
        action=action,
        attempt=attempt,
        reload=reload,
        command=command,
        size=shell_terminal.size(),
        term=shell_terminal.kind(),
    )
    with open_api() as api:
        return shell_terminal.ShellTerminal(api.shell(job_id, request), request).run()
