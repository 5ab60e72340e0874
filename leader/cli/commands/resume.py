"""Defines `leader resume`."""

from typing import TYPE_CHECKING, Any

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.completion import offer
from leader.cli.output import terminal
from leader.cli.output.tables import print_one

if TYPE_CHECKING:
    from leader.app.api import JobsApi
    from leader.app.views.started import Started


@options.command()
@options.job_id
@click.option("--branch", metavar="REF", help="Go on with the code of this branch, tag or commit.")
@click.option("--reload", is_flag=True, help="Read the job's folder or branch again, as it is now.")
@options.params
@click.option(
    "--from",
    "start_from",
    metavar="ACTION",
    multiple=True,
    shell_complete=offer,
    help="Run this action and all that follow it again, without the cache.",
)
@click.option(
    "--only",
    metavar="ACTION",
    multiple=True,
    shell_complete=offer,
    help="Run this action again and no other. The results after it are marked as stale.",
)
@click.option(
    "--skip",
    metavar="ACTION",
    multiple=True,
    shell_complete=offer,
    help="Leave this action out, and let its followers run.",
)
@click.option(
    "--keep-complete",
    is_flag=True,
    help="Keep what is complete although its code has changed, and mark it as stale.",
)
@options.until
@options.no_cache
@click.option("--repo", metavar="URL|PATH", help="Fetch from here, if the repository has moved.")
@click.option(
    "--dry-run", is_flag=True, help="Print what would be kept and run, and start nothing."
)
@options.assume_lost
@options.report
@options.detach
@options.wait_for_cleanup
@options.as_json
def resume(
    *,
    job_id: str,
    repo: str | None,
    report: str,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    wait_for_cleanup: bool,
    assume_lost: bool = False,
    **changes: Any,
) -> int:
    """Go on with an interrupted, failed or canceled job.

    Actions that still run are adopted, and those that failed get all their attempts again. A
    complete action is kept, unless --from names it, or --branch, --reload or -p changes something
    that it depends on.

    \b
    Examples:
      leader resume nightly-7f
      leader resume nightly-7f --branch fix --dry-run
      leader resume nightly-7f --reload --keep-complete
      leader resume nightly-7f --only report
    """
    from leader.app.jobs.rerun import ResumeChanges
    from leader.app.jobs.session import ResumeOptions
    from leader.cli.follow import start_and_follow
    from leader.cli.output.options import OutputOptions
    from leader.config.paths import user_name

    wanted = ResumeOptions(
        assume_lost=assume_lost,
        repo=repo,
        wait_for_cleanup=wait_for_cleanup,
        changes=ResumeChanges(**changes, user=user_name()),
    )
    if dry_run:
        with open_api() as api:
            result = api.jobs.dry_resume(job_id, wanted)
        return print_one(result["revision"], result["summary"], as_json=as_json)

    def start(jobs: "JobsApi") -> "Started":
        started = jobs.resume(job_id, wanted)
        if not started.is_new:
            terminal.note(f"{started.job_id} is complete already")
            if not detach:
                started.state, _ = jobs.load(started.job_id)
        return started

    return start_and_follow(start, OutputOptions(report, as_json), detach=detach)
