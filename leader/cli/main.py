"""The `leader` command. Each subcommand imports what it needs when it runs."""

import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from leader.cli import options, service_commands, terminal
from leader.cli.options import current_settings
from leader.errors import BadInput, LeaderError, Unavailable

if TYPE_CHECKING:
    from collections.abc import Callable

    from leader.cli.detach import Announcer


@click.group(
    cls=options.Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="maki-leader", prog_name="leader")
def cli() -> None:
    """Runs a pipeline from git, each action in its own pod or process, and resumes it after any crash.

    A unique prefix of a job's ID will do. Exit status: 0 complete, 1 failed, 2 bad usage or a bad
    job, 3 a service can't be reached, 4 another leader owns the job, 130 canceled.

    \b
    To begin:
      leader init demo && cd demo && leader run
      leader ui
    """


@cli.command(short_help="Load a job, run it, and exit with its result.")
@options.source
@click.option("--name", help="The job's name. [default: its job-name]")
@click.option("--new-job-id", metavar="ID", help="The new job's id.")
@click.option("--job-id", metavar="ID", help="The same as `leader resume ID`.")
@options.unit
@click.option("--key", help="With a server: a submission with the same key is the same job.")
@options.report
@options.detach
@click.option(
    "--dry-run", is_flag=True, help="Print the pods that would be sent, and start nothing."
)
@options.as_json
def run(
    *,
    name: str | None,
    new_job_id: str | None,
    job_id: str | None,
    unit: str | None,
    key: str | None,
    report: str,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    **source: Any,
) -> int:
    """Load a job, run it, follow it, and exit with its result.

    Ctrl-C cancels the job. Any other end of this process leaves its actions running, for `resume`.

    \b
    Examples:
      leader run
      leader run --repo https://example.com/etl.git --branch main --env prod -p day=2026-01-31
    """
    if job_id is not None:
        for flag, value in {
            "new-job-id": new_job_id,
            "unit": unit,
            "key": key,
            "path": source.pop("path"),
            "env": source.pop("env"),
        }.items():
            if value is not None:
                raise BadInput(
                    f"a job is pinned when it starts, so --{flag} can't go with --job-id"
                )
        return _resume(
            job_id, report=report, detach=detach, dry_run=dry_run, as_json=as_json, **source
        )
    from leader.cli.head_start import start_agent

    settings = current_settings()
    if key is not None and not settings["server"]:
        raise BadInput(
            "--key needs a server. Without one, --new-job-id keeps a job from starting twice"
        )
    if not (dry_run or detach or settings["server"]):
        start_agent(settings)
    from leader.assembly import founding
    from leader.assembly.home import user_name
    from leader.cli import starting
    from leader.cli.presenting import Presentation

    wanted = founding.Wanted(options.request(source), source["params"], unit)
    naming = founding.Naming(job_id=new_job_id, name=name)
    presentation = Presentation(report, as_json)
    if settings["server"]:
        from leader.cli.remote import jobs

        return jobs.run(settings, wanted, naming, key, presentation, detach=detach, dry_run=dry_run)
    if dry_run:
        foreseen = founding.foresee(settings, wanted, naming, user_name())
        return starting.print_foreseen(*foreseen, as_json=as_json)
    return _lead(
        lambda to: starting.run(settings, wanted, naming, presentation, to), detach, as_json
    )


@cli.command()
@options.job_id
@click.option("--branch", metavar="REF", help="Go on with the code of this branch, tag or commit.")
@click.option(
    "--reload", is_flag=True, help="Go on with the job's folder, or its branch, as that is now."
)
@options.params
@click.option(
    "--from",
    "start_from",
    metavar="ACTION",
    multiple=True,
    shell_complete=options.offer,
    help="Run this again, and all that comes after it, past the cache.",
)
@click.option(
    "--repo", metavar="URL|PATH", help="Where to fetch from, if not from where the job did."
)
@click.option(
    "--dry-run", is_flag=True, help="Print what would be kept and run, and start nothing."
)
@options.assume_lost
@options.report
@options.detach
@options.as_json
def resume(*, job_id: str, **how: Any) -> int:
    """Go on with an interrupted, failed or canceled job.

    What still runs is adopted, and what failed gets fresh budgets. What is complete is kept, unless
    --branch, --reload or -p changes something that it depends on, or --from names it.

    \b
    Examples:
      leader resume nightly-7f
      leader resume nightly-7f --branch fix --dry-run
    """
    return _resume(job_id, **how)


@cli.command()
@options.job_id
@options.report
@options.as_json
def attach(*, job_id: str, report: str, as_json: bool) -> int:
    """Follow a job from its first report, and exit with its result.

    \b
    Examples:
      leader attach nightly-7f
      leader attach nightly-7f --report execution
    """
    from leader.cli import reading
    from leader.cli.presenting import Presentation

    return reading.attach(current_settings(), job_id, Presentation(report, as_json))


@cli.command()
@options.job_id
@click.option("--timeline", is_flag=True, help="Draw where the time went, with memory and CPU.")
@options.as_json
def status(*, job_id: str, timeline: bool, as_json: bool) -> int:
    """Show how a job and its actions stand.

    \b
    Examples:
      leader status nightly-7f
      leader status nightly-7f --timeline
    """
    from leader.cli import reading

    return reading.status(current_settings(), job_id, timeline=timeline, as_json=as_json)


@cli.command("list")
@click.option("--state", type=click.Choice(["queued", "running", "complete", "failed", "canceled"]))
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the newest so many.")
@options.as_json
def list_jobs(*, state: str | None, limit: int | None, as_json: bool) -> int:
    """List jobs, newest first.

    \b
    Examples:
      leader list --state failed --limit 5
      leader list --json | jq -r '.[0].id'
    """
    from leader.cli import reading

    return reading.list_jobs(current_settings(), state, limit, as_json=as_json)


@cli.command()
@options.job_id
@options.optional_action
@click.option(
    "--attempt", type=click.IntRange(min=1), metavar="N", help="[default: an action's latest]"
)
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the action or job ends.")
@options.as_json
def logs(
    *, job_id: str, action: str | None, attempt: int | None, follow: bool, as_json: bool
) -> int:
    """Print a job's output, or one action's bytes and nothing else.

    \b
    Examples:
      leader logs nightly-7f -f
      leader logs nightly-7f load --attempt 1 | less
    """
    from leader.cli.logs import logs

    return logs(current_settings(), job_id, action, attempt, follow=follow, as_json=as_json)


@cli.command()
@options.job_id
@options.optional_action
@click.option("--to", metavar="DIR", help="Download them, each action's into a folder of its name.")
@click.option(
    "--attempt", type=click.IntRange(min=1), metavar="N", help="[default: the one that counts]"
)
@options.as_json
def artifacts(*, job_id: str, action: str | None, **how: Any) -> int:
    """List or download the files that actions have kept.

    \b
    Examples:
      leader artifacts nightly-7f
      leader artifacts nightly-7f report --to out
    """
    from leader.cli.artifacts import artifacts

    return artifacts(current_settings(), job_id, action, **how)


@cli.command()
@options.job_id
@options.action
@options.as_json
def approve(*, job_id: str, action: str, as_json: bool) -> int:
    """Let an action that waits for approval go on.

    \b
    Example:
      leader approve nightly-7f publish
    """
    from leader.cli.answering import answer

    return answer(current_settings(), job_id, action, approved=True, as_json=as_json)


@cli.command()
@options.job_id
@options.action
@options.as_json
def reject(*, job_id: str, action: str, as_json: bool) -> int:
    """Fail an action that waits for approval.

    \b
    Example:
      leader reject nightly-7f publish
    """
    from leader.cli.answering import answer

    return answer(current_settings(), job_id, action, approved=False, as_json=as_json)


@cli.command()
@options.job_id
@click.option("--force", is_flag=True, help="Stop the actions under `finally` too.")
@options.assume_lost
@options.as_json
def cancel(*, job_id: str, force: bool, assume_lost: bool, as_json: bool) -> int:
    """Stop a job, and wait until it has ended.

    \b
    Example:
      leader cancel nightly-7f
    """
    from leader.assembly.tenure import Takeover
    from leader.cli import canceling

    settings, how = current_settings(), Takeover(assume_lost=assume_lost)
    if settings["server"]:
        from leader.cli.remote import jobs

        return jobs.cancel(settings, job_id, how, force=force, as_json=as_json)
    return canceling.cancel(settings, job_id, how, force=force, as_json=as_json)


@cli.command()
@click.argument("folder", default=".")
@options.as_json
def init(*, folder: str, as_json: bool) -> int:
    """Write a small job that runs, in FOLDER or here.

    \b
    Example:
      leader init demo && cd demo && leader run
    """
    from leader.cli.init import init

    return init(folder, as_json=as_json)


@cli.command()
@options.source
@options.as_json
def validate(*, as_json: bool, **source: Any) -> int:
    """Check a job's definition, and start nothing.

    \b
    Examples:
      leader validate
      leader validate --branch fix --env prod
    """
    from leader.cli import inspecting

    return inspecting.validate(
        current_settings(), options.request(source), source["params"], as_json=as_json
    )


@cli.command()
@options.source
@click.option("--format", "form", type=click.Choice(["text", "mermaid", "dot"]), default="text")
@options.as_json
def graph(*, form: str, as_json: bool, **source: Any) -> int:
    """Draw a job's actions as text, Mermaid or DOT.

    \b
    Example:
      leader graph --format dot | dot -Tsvg > job.svg
    """
    from leader.cli import inspecting

    chosen = "json" if as_json else form
    return inspecting.graph(current_settings(), options.request(source), source["params"], chosen)


@cli.command()
@options.as_json
def schema(*, as_json: bool) -> int:
    """Print the JSON Schema of maki.yml, for editors.

    \b
    Example:
      leader schema > maki.schema.json
    """
    from leader.definition.maki import json_schema

    terminal.out().json(json_schema())
    return 0


@cli.command()
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@options.as_json
def gc(*, dry_run: bool, as_json: bool) -> int:
    """Remove what ended jobs left behind, and jobs past --retention.

    \b
    Example:
      leader gc --retention 30d --dry-run
    """
    from leader.cli.gc import gc

    return gc(current_settings(), dry_run=dry_run, as_json=as_json)


@cli.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def ui(*, port: int, no_browser: bool) -> int:
    """Open the web interface on this machine's jobs, or on the server's.

    \b
    Example:
      leader ui
    """
    from leader.cli.ui import ui

    return ui(current_settings(), port, browse=not no_browser)


@cli.command(cls=click.Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(*, shell: str) -> int:
    """Print a shell's script for completing commands, job ids and actions.

    \b
    Examples:
      eval "$(leader completion bash)"      # in ~/.bashrc; likewise for zsh
      leader completion fish | source       # in ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    terminal.out().line(kind(cli, {}, "leader", "_LEADER_COMPLETE").source())
    return 0


for _command in service_commands.COMMANDS:
    cli.add_command(_command)


def _resume(
    job_id: str,
    *,
    repo: str | None,
    report: str,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    assume_lost: bool = False,
    **changes: Any,
) -> int:
    from leader.assembly.revising import Change
    from leader.assembly.tenure import Takeover
    from leader.cli import resuming
    from leader.cli.presenting import Presentation

    settings, presentation = current_settings(), Presentation(report, as_json)
    how = Takeover(assume_lost=assume_lost, repo=repo, change=Change(**changes))
    if settings["server"]:
        from leader.cli.remote import jobs

        return jobs.resume(settings, job_id, how, presentation, detach=detach, dry_run=dry_run)
    if dry_run:
        return resuming.dry_run(settings, job_id, how, as_json=as_json)
    return _lead(
        lambda to: resuming.resume(settings, job_id, how, presentation, to), detach, as_json
    )


def _lead(command: "Callable[[Announcer | None], int]", detach: bool, as_json: bool) -> int:
    from leader.cli.detach import Announcer, start_detached

    announcer = Announcer.of_this_process()
    if detach and not announcer:
        return start_detached(as_json=as_json)
    try:
        return command(announcer)
    finally:
        if announcer:
            announcer.close()


def run_command() -> int:
    # As an exception, so that scratch folders and locks are let go of.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        status = cli.main(prog_name="leader", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    except LeaderError as error:
        terminal.fail(str(error))
        status = error.exit_status
    except OSError as error:
        terminal.fail(str(error))
        status = Unavailable.exit_status
    if failure := terminal.out().failure:
        terminal.fail(f"can't write to standard output: {failure}")
        status = status or Unavailable.exit_status
    return int(status)
