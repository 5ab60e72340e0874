"""`approve` and `reject`."""

import contextlib
import time

from leader.cli import keeping, terminal
from leader.cli.home import user_name
from leader.cli.reading import find_action
from leader.cli.settings import Settings
from leader.core.approvals import awaits_answer, show_answer
from leader.core.records import Action, Answer, JobState
from leader.errors import BadInput
from leader.runtime import journal, notes, ownership
from leader.runtime.views import status_json

# How long to wait for a live leader to take the answer. It stands even if none does.
TAKEN_SECONDS = 10.0
POLL_SECONDS = 0.1


def answer(settings: Settings, prefix: str, name: str, *, approved: bool, as_json: bool) -> int:
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        job_id = journal.resolve_id(store, prefix)
        state, head = journal.load(store, job_id)
        _check_asked(state, action := find_action(state, name))
        mine = Answer(approved=approved, user=user_name(), time=time.time())
        if (standing := notes.leave_answer(store, state.job, action, mine)) != mine:
            raise BadInput(f"{name} was {show_answer(standing)} already")
        deadline = time.monotonic() + TAKEN_SECONDS
        while (owner := ownership.live_owner(head.owner)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            state, head = journal.load(store, job_id)
            if name not in state.actions or not awaits_answer(state, state.actions[name]):
                break
    now = state.actions.get(name, action)
    if now.state.ended and not now.answer:
        raise BadInput(f"the answer came too late: {name} is {now.state} ({now.message})")
    if as_json:
        terminal.out().json(status_json(state, owner))
    else:
        terminal.out().line(terminal.harmless(f"{name} is {show_answer(mine)}"))
    if not owner and not state.job.state.ended:
        terminal.note(f"{job_id} has no leader. The answer counts on: leader resume {job_id}")
    return 0


def _check_asked(state: JobState, action: Action) -> None:
    if action.answer:
        raise BadInput(f"{action.name} was {show_answer(action.answer)} already")
    if not state.step_of(action).approval or action.parent:
        raise BadInput(f"{action.name} has no `approval`")
    if not awaits_answer(state, action):
        raise BadInput(f"{action.name} is {action.state}, and waits for no answer")
