"""Defines the `leader` command, and turns errors into messages and exit statuses."""

import importlib
import io
import signal
import sys
from collections import UserDict
from typing import Any

import click

from leader.cli.output import terminal
from leader.cli.setting_flags import Commands
from leader.errors import LeaderError, Unavailable

# These are each command's module and function. `leader --help` lists them in this order.
COMMANDS = {
    "run": "run.run",
    "resume": "resume.resume",
    "attach": "status.attach",
    "status": "status.status",
    "list": "status.list_jobs",
    "logs": "logs.logs",
    "artifacts": "artifacts.artifacts",
    "shell": "shell.shell",
    "approve": "approve.approve",
    "reject": "approve.reject",
    "action": "action.action",
    "cancel": "cancel.cancel",
    "init": "init.init",
    "import": "import_jobs.import_jobs",
    "validate": "validate.validate",
    "graph": "validate.graph",
    "schema": "validate.schema",
    "gc": "gc.gc",
    "ui": "serve.ui",
    "serve": "serve.serve",
    "pipeline": "pipeline.pipeline",
    "schedule": "schedule.schedule",
    "unit": "unit.unit",
    "channel": "channel.channel",
    "login": "login.login",
    "logout": "login.logout",
    "session": "login.session",
    "token": "token.token",
    "audit": "token.audit",
    "doctor": "doctor.doctor",
}


class LazyCommands(UserDict[str, Any]):
    """Maps names to commands, and imports a command's module only when it is asked for."""

    def __getitem__(self, name: str) -> Any:
        command = super().__getitem__(name)
        if isinstance(command, str):
            module, function = command.split(".")
            return getattr(importlib.import_module(f"leader.cli.commands.{module}"), function)
        return command


@click.group(
    cls=Commands,
    commands=LazyCommands(COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="maki-leader", prog_name="leader")
def cli() -> None:
    """Run a pipeline from git, each action in its own pod or process, and resume it after any crash.

    Wherever a command takes a job's ID, a unique prefix will do. The exit status is 0 if the job is
    complete, 1 if it has failed, 2 for bad usage or a bad job, 3 if a service can't be reached, 4
    if another leader owns the job, and 130 if it was canceled.

    \b
    To begin:
      leader init demo && cd demo && leader run
      leader ui
    """


@cli.command(cls=click.Command, short_help="Print a shell's completion script.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(*, shell: str) -> int:
    """Print a shell's script for completing commands, job ids and actions.

    \b
    Examples:
      eval "$(leader completion bash)"      # in ~/.bashrc; zsh takes the same line
      leader completion fish | source       # in ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    terminal.out().line(kind(cli, {}, "leader", "_LEADER_COMPLETE").source())
    return 0


def run_command() -> int:
    # SIGTERM raises an exception, so that scratch folders and locks are released.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        exit_status = cli.main(prog_name="leader", standalone_mode=False)
    except click.ClickException as error:
        from leader.definition.source.git_credentials import without_credentials

        error.show(shown := io.StringIO())
        click.echo(without_credentials(shown.getvalue()), err=True, nl=False)
        exit_status = error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    except LeaderError as error:
        terminal.fail(str(error))
        exit_status = error.exit_status
    except OSError as error:
        terminal.fail(str(error))
        exit_status = Unavailable.exit_status
    if failure := terminal.out().failure:
        terminal.fail(f"can't write to standard output: {failure}")
        exit_status = exit_status or Unavailable.exit_status
    return int(exit_status)
