"""Tracks the actions that wait for an approval."""

import itertools
from collections.abc import Callable

from leader.core.model.facts import ApprovalDecided
from leader.core.model.formatting import show_duration
from leader.core.model.job_state import JobState
from leader.core.model.plan import Approvers
from leader.core.model.state import ActionStatus, ApprovalDecision, State
from leader.core.model.transaction import Transaction
from leader.core.scheduling.timers import TimerQueue

# A new leader waits this long at least, so that it reads a decision that came in its absence.
LEAST_PATIENCE_SECONDS = 2.0
QUESTION = "needs approval: "
# The job's record must stay small, so it names only this many of the actions that wait.
MAX_NAMED = 20
MAX_SHOWN_COMMENT = 200


def question_key(action: ActionStatus) -> str:
    return f"answer-{action.question}"


def awaits_answer(state: JobState, action: ActionStatus) -> bool:
    """Tell whether an action waits for an approval, and not for its next probe."""
    asked = state.spec_of(action).approval and not action.level and not action.answer
    return bool(asked) and action.state is State.WAITING


def show_answer(answer: ApprovalDecision) -> str:
    verdict = f"{'approved' if answer.approved else 'rejected'} by {answer.user}"
    comment = " ".join(answer.comment.split())
    if len(comment) > MAX_SHOWN_COMMENT:
        comment = f"{comment[:MAX_SHOWN_COMMENT]}…"
    return f"{verdict}: {comment}" if comment else verdict


class Approvals:
    def __init__(
        self,
        transaction: Transaction,
        timers: TimerQueue,
        *,
        on_approved: Callable[[ActionStatus, str], None],
        on_refused: Callable[[ActionStatus, str], None],
    ) -> None:
        self.open: dict[str, ActionStatus] = {}
        self._by_approvers: dict[Approvers, dict[str, None]] = {}
        self._approvers_of: dict[str, Approvers] = {}
        self._transaction = transaction
        self._timers = timers
        self._on_approved = on_approved
        self._on_refused = on_refused
        self._name_in_job()

    def ask(self, action: ActionStatus, question: str) -> None:
        self._transaction.job.questions += 1
        action.question, action.since = self._transaction.job.questions, self._transaction.now
        action.asked = self._transaction.now
        self._transaction.set_action(action, State.WAITING, f"{QUESTION}{question}")
        self.await_answer(action)

    def await_answer(self, action: ActionStatus) -> None:
        self.open[key := question_key(action)] = action
        approval = self._transaction.state.spec_of(action).approval
        assert approval
        self._approvers_of[key] = approval.approvers
        self._by_approvers.setdefault(approval.approvers, {})[key] = None
        self._name_in_job()
        if approval.timeout is not None:
            message = f"not answered within {show_duration(approval.timeout)}"
            due = max(
                (action.since or 0) + approval.timeout,
                self._transaction.now + LEAST_PATIENCE_SECONDS,
            )
            self._timers.at(due, key, lambda: self._on_refused(action, message))

    def close(self, action: ActionStatus) -> None:
        if (key := question_key(action)) in self.open:
            del self.open[key]
            approvers = self._approvers_of.pop(key)
            del self._by_approvers[approvers][key]
            if not self._by_approvers[approvers]:
                del self._by_approvers[approvers]
            self._timers.cancel(key)
            self._name_in_job()

    def handle(self, fact: ApprovalDecided) -> None:
        if action := self.open.get(fact.question):
            self.close(action)
            action.answer, action.since = fact.answer, None
            decide = self._on_approved if fact.answer.approved else self._on_refused
            decide(action, show_answer(fact.answer))

    def _name_in_job(self) -> None:
        """Put the open requests in the job's record, from which a list of jobs shows them."""
        first = itertools.islice(self.open, MAX_NAMED)
        # Many requests for some approvers must not hide the one request for others.
        groups = itertools.islice(self._by_approvers.values(), MAX_NAMED)
        named = dict.fromkeys([*first, *(next(iter(keys)) for keys in groups)])
        restricted: dict[Approvers, tuple[str, ...]] = {}
        for key in named:
            if (approvers := self._approvers_of[key]).is_restricted:
                restricted[approvers] = (*restricted.get(approvers, ()), key)
        self._transaction.job.open_questions = {key: self.open[key].name for key in named}
        self._transaction.job.restricted_questions = tuple(restricted.items())
