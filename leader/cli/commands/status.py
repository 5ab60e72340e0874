"""Defines `leader attach`, `leader status` and `leader list`."""

import itertools

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output import terminal
from leader.errors import BadInput


@options.command()
@options.job_id
@options.report
@options.as_json
def attach(*, job_id: str, report: str, as_json: bool) -> int:
    """Follow a job from its first event, and exit with its result.

    \b
    Examples:
      leader attach nightly-7f
      leader attach nightly-7f --report execution
    """
    from leader.cli.follow import follow_to_end
    from leader.cli.output.options import OutputOptions

    output = OutputOptions(report, as_json)
    with open_api() as api:
        job, _ = api.jobs.header(job_id)
        return output.conclude(follow_to_end(api.jobs, job.id, output, after=0), api.jobs)


@options.command()
@options.job_id
@options.optional_action
@click.option(
    "--attempt",
    type=click.IntRange(min=1),
    metavar="N",
    help="Show what this attempt of ACTION was given, and not the latest.",
)
@click.option("--timeline", is_flag=True, help="Draw where the time went, with memory and CPU.")
@options.as_json
def status(
    *, job_id: str, action: str | None, attempt: int | None, timeline: bool, as_json: bool
) -> int:
    """Show the state of a job and of its actions.

    ACTION shows what one action was given and its attempts, or opens a group, a fan-out or a loop.
    Leave an index out to mean every item or round.

    \b
    Examples:
      leader status nightly-7f
      leader status nightly-7f --timeline
      leader status nightly-7f load --attempt 1
      leader status nightly-7f 'each[3]'
      leader status nightly-7f each/load
    """
    from leader.app.queries.selection import Selection
    from leader.app.views.jobs import status_json
    from leader.cli.output import summary
    from leader.cli.output.status import print_as_table, print_as_timeline

    if attempt and action is None:
        raise BadInput("--attempt needs an action: leader status ID ACTION --attempt N")
    with open_api() as api:
        state, owner = api.jobs.load(job_id)
        state, stream = api.jobs.pending_signals(state.job).shown_in(state), terminal.out()
        selection = None if action is None else Selection(state, action)
        nodes = list(selection.with_descendants() if selection else state.in_order())
        details = None
        if selection and (attempt or selection.is_one_action):
            from leader.app.inspection.details import details_of

            details = details_of(state, selection, attempt, api.jobs.given)
        if as_json:
            stream.json({**status_json(state, owner, nodes), **(details or {})})
            return 0
        summary.print_heading(stream, state, owner)
        (print_as_timeline if timeline else print_as_table)(stream, state, selection)
        if selection and details and not timeline:
            from leader.cli.output.action import print_details

            print_details(stream, state, selection.name, details)
        led = summary.is_led(state.job, owner)
        summary.print_advice(stream, state, api.jobs, among=nodes, led=led)
    return 0


@options.command("list")
@click.option("--state", type=click.Choice(["queued", "running", "complete", "failed", "canceled"]))
@click.option("--pipeline", metavar="NAME", help="List jobs of this pipeline, schedule or name.")
@click.option("--user", metavar="NAME", help="List the jobs that this user owns.")
@click.option("--team", metavar="TEAM", help="List the jobs of this team, or of `none`.")
@click.option("--waiting", is_flag=True, help="List jobs that wait for your approval.")
@click.option("--anyone", is_flag=True, help="List jobs that wait for anyone's approval.")
@click.option(
    "--since",
    metavar="TIME",
    help="List jobs created from this date or time on, or since `yesterday` or `2d` ago.",
)
@click.option(
    "--until",
    metavar="TIME",
    help="List jobs created before this time, or by the end of this date.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="List only the newest N.")
@options.as_json
def list_jobs(
    *,
    state: str | None,
    pipeline: str | None,
    user: str | None,
    team: str | None,
    waiting: bool,
    anyone: bool,
    since: str | None,
    until: str | None,
    limit: int | None,
    as_json: bool,
) -> int:
    """List jobs, newest first.

    \b
    Examples:
      leader list --state failed --limit 5
      leader list --pipeline nightly --since 2d
      leader list --waiting
      leader list --since 2026-01-01 --until 2026-01-31
      leader list --json | jq -r '.[0].id'
    """
    from leader.app.queries.job_filter import Filter
    from leader.app.queries.period import read_period
    from leader.cli.output.summary import none_found, print_list
    from leader.core.model.state import State

    wanted = Filter(
        state=State(state) if state else None,
        pipeline=pipeline,
        user=user,
        team=team,
        waiting=waiting or anyone,
        waiting_for="anyone" if anyone else None,
        period=read_period(since, until, zone=None),
    )
    with open_api() as api:
        jobs = list(itertools.islice(api.jobs.listed(wanted), limit))
    if as_json:
        terminal.out().json(jobs)
    elif jobs:
        print_list(terminal.out(), jobs)
    else:
        terminal.note(none_found(wanted))
    return 0
