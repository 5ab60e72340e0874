"""Defines the `leader action` commands, which act on one action of a job."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output import terminal
from leader.cli.output.tables import print_one
from leader.cli.setting_flags import Commands

if TYPE_CHECKING:
    from leader.app.api import JobsApi
    from leader.app.views.started import Started


@click.group(cls=Commands)
def action() -> None:
    """Retry, stop or mark one action, while the rest of its job runs.

    If the job has ended, retry and mark-complete resume it for that action and what waited for it.
    """


def _shared_options(function: Callable[..., Any]) -> Callable[..., Any]:
    dry_run = click.option("--dry-run", is_flag=True, help="Print what would happen, and stop.")
    return options.job_id(options.action(dry_run(options.as_json(function))))


@action.command()
@_shared_options
@options.report
@options.detach
def retry(**given: Any) -> int:
    """Run an action again, with all its attempts.

    One that runs is stopped first. Of a fan-out or a group, the parts that failed run again.

    \b
    Examples:
      leader action retry nightly-7f 'load[3]'
      leader action retry nightly-7f load
    """
    return _intervene("retry", **given)


@action.command()
@_shared_options
def stop(**given: Any) -> int:
    """Stop an action, which then fails with no further attempt.

    \b
    Example:
      leader action stop nightly-7f 'load[3]'
    """
    return _intervene("stop", **given)


@action.command("mark-complete")
@_shared_options
@click.option(
    "--output",
    "outputs",
    metavar="KEY=VALUE",
    multiple=True,
    callback=options.read_pairs,
    help="An output for later actions to read. May be repeated.",
)
@options.report
@options.detach
def mark_complete(**given: Any) -> int:
    """Take an action to be complete, so that its followers run.

    \b
    Example:
      leader action mark-complete nightly-7f extract --output rows=1200
    """
    return _intervene("mark-complete", **given)


def _intervene(
    verb: str,
    *,
    job_id: str,
    action: str,
    dry_run: bool,
    as_json: bool,
    outputs: dict[str, str] | None = None,
    report: str = "code",
    detach: bool = False,
) -> int:
    from leader.cli.follow import start_and_follow
    from leader.cli.output.options import OutputOptions
    from leader.config.paths import user_name
    from leader.core.model.state import Intervention, Verb

    asked = Intervention(verb=Verb(verb), user=user_name(), time=time.time(), outputs=outputs or {})
    if dry_run:
        with open_api() as api:
            result = api.jobs.dry_intervene(job_id, action, asked)
        return print_one(result["revision"], result["summary"], as_json=as_json)

    def start(jobs: "JobsApi") -> "Started":
        started = jobs.intervene(job_id, action, asked)
        if started.runs_on:
            _report(jobs, started, as_json=as_json)
        return started

    return start_and_follow(start, OutputOptions(report, as_json), detach=detach)


def _report(jobs: "JobsApi", started: "Started", *, as_json: bool) -> None:
    from leader.app.views.jobs import status_json

    terminal.note(started.summary or "")
    if as_json:
        terminal.out().json(status_json(*jobs.load(started.job_id)))
    if started.is_pending:
        terminal.note(
            "No leader has read this yet. It is kept, and if the job has no leader, it takes "
            f"effect with: leader resume {started.job_id}"
        )
