"""Defines the `leader pipeline` commands."""

from typing import Any

import click

from leader.cli import options
from leader.cli.api import leads_jobs, open_api
from leader.cli.commands.schedule import backfill_options, print_slots
from leader.cli.output import pipelines, terminal
from leader.cli.output.tables import print_one, print_rows
from leader.cli.setting_flags import Commands
from leader.definition.parsing.readers import checked_label
from leader.runtime.events import Json


@click.group(cls=Commands)
def pipeline() -> None:
    """Have a server follow a branch, and start jobs as its maki.yml says."""


@pipeline.command()
@options.name
@click.option("--repo", metavar="URL|PATH", help="A git repository. [default: .]")
@click.option(
    "--branch", metavar="REF", help="The branch or tag to follow. [default: the default branch]"
)
@click.option("--path", metavar="DIR", help="The job's folder in the repository.")
@click.option("--env", metavar="NAME", help="The environment, under env/. [default: default]")
@options.params
@options.unit
@options.team
@click.option("--replace", is_flag=True, help="Change the pipeline if it exists.")
@options.as_json
def add(*, name: str, replace: bool, as_json: bool, **fields: Any) -> int:
    """Add a pipeline. From then on, its triggers are those in git.

    \b
    Example:
      leader pipeline add nightly --repo https://example.com/etl.git --branch main --path nightly
    """
    from leader.app.pipelines.pipelines import PipelineSpec

    spec = PipelineSpec(name=checked_label(name), request=options.request(fields))
    with open_api() as api:
        added = api.pipelines.add(spec, replace=replace)
    for each in added["attention"]:
        terminal.warn(each["message"])
    return _print_state(added, as_json=as_json)


@pipeline.command("list")
@options.as_json
def list_pipelines(*, as_json: bool) -> int:
    """List pipelines, each with its last job and what needs a person."""
    if_none = "No pipelines yet. Add one with `leader pipeline add`."
    with open_api() as api:
        found = api.pipelines.listed()
    return print_rows(found, pipelines.HEADING, pipelines.row, if_none=if_none, as_json=as_json)


@pipeline.command()
@options.name
@options.as_json
def show(*, name: str, as_json: bool) -> int:
    """Show a pipeline's commit, triggers, errors and latest jobs."""
    with open_api() as api:
        found = api.pipelines.get(name)
    if as_json:
        terminal.out().json(found)
    else:
        pipelines.print_pipeline(terminal.out(), found)
    return 0


@pipeline.command()
@options.name
@options.params
@click.option("--key", help="A second call with this key starts no second job.")
@options.priority
@options.report
@click.option("--detach", is_flag=True, help="Print the job's id, and don't follow it.")
@options.as_json
def run(
    *,
    name: str,
    params: dict[str, str],
    key: str | None,
    priority: int | None,
    report: str,
    detach: bool,
    as_json: bool,
) -> int:
    """Queue a job of a pipeline now. Through a server, follow it and exit with its result.

    \b
    Example:
      leader pipeline run nightly -p day=2026-01-31
    """
    from leader.app.views.started import Started
    from leader.cli.follow import start_and_follow
    from leader.cli.output.options import OutputOptions
    from leader.definition.request import RunRequest

    with open_api() as api:
        job = api.pipelines.run(name, RunRequest(params=params, priority=priority), key=key)
        failure = api.pipelines.get(name)["load_error"]
    if not job["new"]:
        terminal.note(f"{job['id']} has that key already, so nothing new was started")
    elif failure:
        terminal.warn(
            f"{failure['commit'][:12]} doesn't load, so the job runs {job['commit'][:12]}"
        )
    # Only a server starts a pipeline's job, and without `server` there may be none to wait for.
    if detach or leads_jobs():
        return print_one(job, job["id"], as_json=as_json)
    return start_and_follow(
        lambda _: Started(job["id"]), OutputOptions(report, as_json), detach=False
    )


@pipeline.command()
@options.name
@options.as_json
def pause(*, name: str, as_json: bool) -> int:
    """Let no trigger start a job of a pipeline until it is resumed."""
    with open_api() as api:
        return _print_state(api.pipelines.set_paused(name, True), as_json=as_json)


@pipeline.command()
@options.name
@options.as_json
def resume(*, name: str, as_json: bool) -> int:
    """Let a paused pipeline's triggers start jobs again, from now on."""
    with open_api() as api:
        return _print_state(api.pipelines.set_paused(name, False), as_json=as_json)


@pipeline.command()
@options.name
@options.as_json
def remove(*, name: str, as_json: bool) -> int:
    """Remove a pipeline and its history. Its jobs stay."""
    with open_api() as api:
        removed = api.pipelines.remove(name)
    if removed["downstream"]:
        terminal.warn(f"`after` still names {name} in {', '.join(removed['downstream'])}")
    return print_one(removed, f"{name} is removed", as_json=as_json)


@pipeline.command()
@backfill_options
def backfill(*, name: str, first: str, last: str, rerun: str | None, as_json: bool) -> int:
    """Queue a job for each past slot that has had none, or redo slots and what follows them."""
    with open_api() as api:
        return print_slots(name, api.pipelines.backfill(name, first, last, rerun), as_json=as_json)


def _print_state(found: Json, *, as_json: bool) -> int:
    triggers = ", and ".join(pipelines.triggers_of(found)) or "only when it is called"
    state = "is paused" if found["paused"] else f"runs {triggers}"
    return print_one(found, f"{found['name']} {state}", as_json=as_json)
