"""The actions: which may start, and what follows from each one's end."""

from collections import deque
from collections.abc import Mapping

from leader.core import retry
from leader.core.agenda import Agenda
from leader.core.amounts import show_duration
from leader.core.containers import Containers
from leader.core.ledger import Ledger
from leader.core.plan import Size
from leader.core.records import Action, Attempt, Outcome, Reason, State

CANCELED = "the job was canceled"


class Flow:
    def __init__(self, ledger: Ledger, agenda: Agenda, sizes: Mapping[str, Size]) -> None:
        self.containers = Containers(ledger, agenda, on_end=self._ended, on_cleared=self._cleared)
        self.unfinished = 0
        self._ledger = ledger
        self._agenda = agenda
        self._sizes = sizes
        self._actions = ledger.state.actions
        self._ready: deque[Action] = deque()
        self._unmet: dict[str, int] = {}
        self._dependents: dict[str, list[str]] = {name: [] for name in self._actions}
        self._handlers: dict[str, str] = {}
        for step in ledger.steps.values():
            for need in step.needs:
                self._dependents[need].append(step.name)
            if step.handles:
                self._handlers[step.handles] = step.name

    def rearm(self) -> None:
        """Gives what failed or was canceled fresh budgets, and its error action too."""
        for name, action in self._actions.items():
            unsuccessful = action.state in (State.FAILED, State.CANCELED)
            if unsuccessful and not self._ledger.steps[name].handles:
                self._reset(action)
                if handler := self._handlers.get(name):
                    self._reset(self._actions[handler])

    def begin(self) -> None:
        self.unfinished = sum(not action.state.ended for action in self._actions.values())
        self.containers.adopt()
        busy = {lifecycle.attempt.action for lifecycle in self.containers.live.values()}
        for name, action in self._actions.items():
            step = self._ledger.steps[name]
            unmet = sum(self._actions[need].state is not State.COMPLETE for need in step.needs)
            self._unmet[name] = unmet
            if action.state is State.PENDING and not unmet and not step.handles:
                self._queue(action)
            elif not action.state.ended and action.state is not State.PENDING and name not in busy:
                self._await_turn(action)

    def launch_ready(self) -> None:
        while self._ready and len(self.containers.live) < self._ledger.job.parallelism:
            action = self._ready.popleft()
            self._ledger.set_action(action, State.QUEUED)
            self.containers.launch(action.name, self._sizes[action.name])

    def note_started(self, attempt: Attempt) -> None:
        action = self._actions[attempt.action]
        if attempt.nonce and not attempt.outcome and action.state is State.QUEUED:
            self._ledger.set_action(action, State.RUNNING)

    def cancel(self) -> None:
        self._ready.clear()
        live = list(self.containers.live.values())
        busy = {lifecycle.attempt.action for lifecycle in live}
        for name, action in self._actions.items():
            unarmed = self._ledger.steps[name].handles and action.state is State.PENDING
            if not action.state.ended and name not in busy and not unarmed:
                self._agenda.cancel(("backoff", name))
                self._settle(action, State.CANCELED, CANCELED)
        for lifecycle in live:
            lifecycle.stop(Outcome(Reason.CANCELED, CANCELED))

    def _reset(self, action: Action) -> None:
        action.failures = action.relaunches = 0
        action.not_before = 0.0
        self._ledger.set_action(action, State.PENDING)

    def _queue(self, action: Action, message: str = "") -> None:
        self._ledger.set_action(action, State.QUEUED, message)
        self._await_turn(action)

    def _await_turn(self, action: Action) -> None:
        attempts = self._ledger.state.attempts[action.name]
        if attempts and attempts[-1].abandoned:
            message = f"waits for {attempts[-1].container} to go, as it may still run"
            self._ledger.set_action(action, State.QUEUED, message)
        elif action.not_before > self._ledger.now:
            key = ("backoff", action.name)
            self._agenda.at(action.not_before, key, lambda: self._ready.append(action))
        else:
            self._ready.append(action)

    def _cleared(self, attempt: Attempt) -> None:
        if (action := self._actions[attempt.action]).state is State.QUEUED:
            self._await_turn(action)

    def _ended(self, attempt: Attempt) -> None:
        action, outcome = self._actions[attempt.action], attempt.outcome
        assert outcome is not None
        if outcome.success:
            self._complete(action)
            return
        if self._ledger.job.canceling:
            self._settle(action, State.CANCELED, CANCELED)
            return
        policy = self._ledger.steps[action.name].policy
        decision = retry.decide(policy, action, outcome, started=attempt.nonce is not None)
        action.failures, action.relaunches = decision.failures, decision.relaunches
        if decision.delay is None:
            self._fail(action, "; ".join(filter(None, (outcome.message, decision.budget))))
        else:
            action.not_before = self._ledger.now + decision.delay
            wait = f" in {show_duration(decision.delay)}" if decision.delay else ""
            self._queue(action, decision.budget + wait)

    def _complete(self, action: Action) -> None:
        self._settle(action, State.COMPLETE)
        for name in self._dependents[action.name]:
            self._unmet[name] -= 1
            if not self._unmet[name] and self._actions[name].state is State.PENDING:
                self._queue(self._actions[name])

    def _fail(self, action: Action, message: str) -> None:
        self._settle(action, State.FAILED, message)
        doomed = deque(self._dependents[action.name])
        while doomed:
            if (dependent := self._actions[doomed.popleft()]).state is State.PENDING:
                self._settle(dependent, State.CANCELED, f"{action.name} failed")
                doomed.extend(self._dependents[dependent.name])

    def _settle(self, action: Action, state: State, message: str = "") -> None:
        self._ledger.set_action(action, state, message)
        self.unfinished -= 1
        if handler := self._handlers.get(action.name):
            if state is State.FAILED:
                self._queue(self._actions[handler])
            else:
                self._settle(self._actions[handler], State.SKIPPED)
