"""Defines `leader run`."""

from typing import TYPE_CHECKING, Any

import click

from leader.cli import options
from leader.cli.api import open_api, warm_up
from leader.cli.commands.resume import resume
from leader.cli.output import terminal
from leader.errors import BadInput

if TYPE_CHECKING:
    from leader.app.api import JobsApi
    from leader.app.views.started import Started
    from leader.definition.request import RunRequest


@options.command(short_help="Load a job, run it, and exit with its result.")
@options.source
@click.option("--name", help="The job's name. [default: its job-name]")
@click.option("--new-job-id", metavar="ID", help="The new job's id.")
@click.option("--job-id", metavar="ID", help="The same as `leader resume ID`.")
@options.unit
@options.team
@options.until
@options.no_cache
@options.priority
@click.option("--key", help="With a server, a second run with this key starts no second job.")
@options.report
@options.detach
@options.wait_for_cleanup
@click.option(
    "--dry-run", is_flag=True, help="Print the pods that would be sent, and start nothing."
)
@options.as_json
def run(
    *,
    new_job_id: str | None,
    job_id: str | None,
    key: str | None,
    report: str,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    **fields: Any,
) -> int:
    """Load a job, run it, follow it, and exit with its result.

    Ctrl-C cancels the job. If this process ends in any other way, the job's actions run on, and
    `leader resume` takes the job up again.

    \b
    Examples:
      leader run
      leader run --repo https://example.com/etl.git --branch main --env prod -p day=2026-01-31
    """
    if job_id is not None:
        return _resume_instead()
    if dry_run:
        return _dry_run(options.request(fields), new_job_id, key, as_json=as_json)
    if not detach:
        warm_up()
    request = options.request(fields)
    from leader.cli.follow import start_and_follow
    from leader.cli.output.options import OutputOptions

    def start(jobs: "JobsApi") -> "Started":
        started = jobs.run(request, job_id=new_job_id, key=key)
        if not started.is_new:
            terminal.note(f"{started.job_id} has that key already, so nothing new was started")
        return started

    return start_and_follow(start, OutputOptions(report, as_json), detach=detach)


def _resume_instead() -> int:
    context = click.get_current_context()
    given = dict(context.params)
    del given["name"]
    for flag in ("new-job-id", "unit", "team", "key", "path", "env", "priority"):
        if given.pop(flag.replace("-", "_")) is not None:
            raise BadInput(f"a job is pinned when it starts, so --{flag} can't go with --job-id")
    assert resume.callback
    return int(resume.callback(**given))


def _dry_run(request: "RunRequest", job_id: str | None, key: str | None, *, as_json: bool) -> int:
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    with open_api() as api:
        result = api.jobs.dry_run(request, job_id=job_id, key=key)
    for warning in result["warnings"]:
        terminal.warn(warning)
    if as_json:
        terminal.out().json(result["requests"])
    else:
        terminal.out().write(
            yaml.dump_all(result["requests"], Dumper=Dumper, sort_keys=False).encode()
        )
    return 0
