"""Approves or rejects an action that waits for approval."""

import time
from collections.abc import Callable

from leader.app.access.approvers import approvers_of, why_not
from leader.app.access.rights import Visibility
from leader.app.queries import logs
from leader.app.queries.selection import Selection
from leader.core.engine.approvals import awaits_answer, show_answer
from leader.core.model.formatting import first_few, valid_text
from leader.core.model.items import name_with_items
from leader.core.model.job_state import JobState
from leader.core.model.state import ApprovalDecision
from leader.errors import BadInput, Conflict, Forbidden
from leader.ports.store import Owner, Store
from leader.runtime.persistence import signals

# A live leader gets this long to read an answer, which stands either way.
READ_SECONDS = 10.0
POLL_SECONDS = 0.1
MAX_COMMENT = 2000


def decide(
    store: Store,
    state: JobState,
    name: str,
    caller: Visibility,
    *,
    approved: bool,
    comment: str = "",
) -> ApprovalDecision:
    """Store a user's answer to an approval, or raise `Conflict` if the action takes none."""
    if reason := why_not(caller, state.job, approvers_of(state, name), approves=approved):
        raise Forbidden(f"{caller.who.name} may not do that: {reason}")
    if len(comment := comment.strip()) > MAX_COMMENT:
        raise BadInput(f"a comment has at most {MAX_COMMENT} characters").about("comment")
    if "\0" in comment or valid_text(comment) != comment:
        raise BadInput("the comment holds a NUL or invalid Unicode").about("comment")
    if name not in state.actions:
        _refuse_several(state, name)
    action = logs.find_action(state, name)
    if action.answer:
        raise Conflict(f"{name} was {show_answer(action.answer)} already")
    if not state.spec_of(action).approval or action.level:
        raise Conflict(f"{name} has no `approval`")
    if not awaits_answer(state, action):
        raise Conflict(f"{name} is {action.state}, and waits for no answer")
    mine = ApprovalDecision(
        approved=approved, user=caller.who.name, time=time.time(), comment=comment
    )
    if (standing := signals.put_decision(store, state.job, action, mine)) != mine:
        raise Conflict(f"{name} was {show_answer(standing)} already")
    return mine


def _refuse_several(state: JobState, name: str) -> None:
    """Refuse a name that stands for a step in every item, since each item gets its own answer."""
    if (selection := Selection(state, name)).is_one_node:
        return
    nodes = selection.nodes
    waiting = [name_with_items(state, each) for each in nodes if awaits_answer(state, each)]
    choices = (
        f"answer one of {first_few(waiting, 5)}" if waiting else "none of those waits for an answer"
    )
    raise BadInput(f"{name} stands for a step in each item: {choices}")


def await_effect(
    load: Callable[[str], tuple[JobState, Owner | None]],
    state: JobState,
    owner: Owner | None,
    name: str,
) -> tuple[JobState, Owner | None]:
    """Wait until the job's leader has read an answer, and raise `BadInput` if that came too late."""
    action, deadline = state.actions[name], time.monotonic() + READ_SECONDS
    while owner and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        state, owner = load(state.job.id)
        if name not in state.actions or not awaits_answer(state, state.actions[name]):
            break
    action = state.actions.get(name, action)
    if action.state.ended and not action.answer:
        raise BadInput(f"the answer came too late: {name} is {action.state} ({action.message})")
    return state, owner
