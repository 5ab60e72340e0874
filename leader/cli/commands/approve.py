"""Defines `leader approve` and `leader reject`."""

import click

from leader.cli import options
from leader.cli.api import open_api
from leader.cli.output import terminal

_comment = click.option("--comment", default="", metavar="TEXT", help="Store this with the answer.")


@options.command()
@options.job_id
@options.action
@_comment
@options.as_json
def approve(*, job_id: str, action: str, comment: str, as_json: bool) -> int:
    """Let an action that waits for approval go on.

    \b
    Example:
      leader approve nightly-7f publish
    """
    return _decide(job_id, action, comment, approved=True, as_json=as_json)


@options.command()
@options.job_id
@options.action
@_comment
@options.as_json
def reject(*, job_id: str, action: str, comment: str, as_json: bool) -> int:
    """Fail an action that waits for approval.

    \b
    Example:
      leader reject nightly-7f publish --comment "The totals are off"
    """
    return _decide(job_id, action, comment, approved=False, as_json=as_json)


def _decide(prefix: str, name: str, comment: str, *, approved: bool, as_json: bool) -> int:
    from leader.app.jobs.approve import await_effect
    from leader.app.views.jobs import status_json
    from leader.config.paths import user_name
    from leader.core.engine.approvals import show_answer

    with open_api() as api:
        state, owner = api.jobs.load(prefix)
        decision = api.jobs.decide(
            state, name, approved=approved, user=user_name(), comment=comment
        )
        state, owner = await_effect(api.jobs.load, state, owner, name)
    if as_json:
        terminal.out().json(status_json(state, owner))
    else:
        terminal.out().line(terminal.harmless(f"{name} is {show_answer(decision)}"))
    if not owner and not state.job.state.ended:
        terminal.note(
            f"{state.job.id} has no leader. The answer is kept, and takes effect with: "
            f"leader resume {state.job.id}"
        )
    return 0
