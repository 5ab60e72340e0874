"""Changes a job's state, and collects the changes and effects until the caller takes them."""

from leader.core.model import transitions
from leader.core.model.effects import Effect
from leader.core.model.formatting import valid_text
from leader.core.model.items import shown_items
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan
from leader.core.model.state import (
    ActionStatus,
    Attempt,
    Changes,
    Event,
    Intervention,
    State,
    Worker,
)
from leader.core.model.steps import Kind
from leader.core.model.transitions import JobStage

MAX_MESSAGE = 2000


class Transaction:
    def __init__(self, state: JobState, now: float) -> None:
        self.state = state
        self.job = state.job
        self.now = now
        self._stage = transitions.job_stage(state.job)
        self.outages: dict[str, str] = {}
        self._plan: Plan | None = None
        self._dropped: list[str] = []
        self._actions: dict[str, ActionStatus] = {}
        self._attempts: dict[str, Attempt] = {}
        self._workers: dict[str, Worker] = {}
        self._events: list[Event] = []
        self._effects: list[Effect] = []

    def set_plan(self, plan: Plan) -> None:
        self._plan = plan
        self.job.source, self.job.params = plan.source, plan.params
        self.job.concurrency = plan.concurrency
        if not self.job.has_own_priority:
            self.job.priority = plan.priority
        self.state.take_plan(plan)
        if self._stage is JobStage.SUBMITTED:
            self._check_stage()

    def drop(self, action: ActionStatus) -> None:
        """Delete a node. Its attempts stay, so that a new node of that name counts on from them."""
        del self.state.actions[action.name]
        self._actions.pop(action.name, None)
        self._dropped.append(action.name)

    def save_action(self, action: ActionStatus) -> None:
        self.state.add(action)
        self._actions[action.name] = action

    def set_action(self, action: ActionStatus, state: State, message: str = "") -> None:
        action.state, action.message = state, _storable(message)
        self._actions[action.name] = action
        # The attempts' own events say when an action starts.
        if state.ended or message:
            is_group = action.children and self.state.kind_of(action) is Kind.GROUP
            instances = None if is_group else action.children
            self._report("action", message, state=state, action=action.name, instances=instances)

    def save_attempt(self, attempt: Attempt, message: str | None = None) -> None:
        self._attempts[attempt.container] = attempt
        if message is not None and not attempt.standby:
            self._report("attempt", message, state=attempt.phase, attempt=attempt)

    def save_worker(self, worker: Worker) -> None:
        self.state.workers[worker.name] = self._workers[worker.name] = worker

    def set_job(self, state: State, message: str) -> None:
        self.job.state = state
        self._check_stage()
        self._report("job", message, state=state)

    def warn(self, message: str, *, action: str | None = None) -> None:
        self._report("warning", message, action=action)

    def report_intervention(self, action: str, intervention: Intervention) -> None:
        self._report("intervention", str(intervention), state=intervention.verb, action=action)

    def note(self, attempt: Attempt, level: str, text: str) -> None:
        self._report("note", text, state=level, attempt=attempt)

    def effect(self, effect: Effect) -> None:
        self._effects.append(effect)

    def take(self) -> tuple[Changes | None, list[Effect]]:
        """Return the changes and effects, and forget them.

        The changes refer to live records, so encode them before the next fact is handled.
        """
        changes = None
        records = self._actions or self._attempts or self._workers
        if records or self._plan or self._dropped or self._events:
            changes = Changes(
                plan=self._plan,
                dropped=self._dropped,
                actions=list(self._actions.values()),
                attempts=list(self._attempts.values()),
                workers=list(self._workers.values()),
                events=self._events,
            )
        effects = self._effects
        self._actions, self._attempts, self._events, self._effects = {}, {}, [], []
        self._plan, self._dropped, self._workers = None, [], {}
        return changes, effects

    def _check_stage(self) -> None:
        before, self._stage = self._stage, transitions.job_stage(self.job)
        transitions.check(transitions.JOB_TRANSITIONS, before, self._stage)

    def _report(
        self,
        kind: str,
        message: str,
        *,
        state: str | None = None,
        action: str | None = None,
        attempt: Attempt | None = None,
        instances: int | None = None,
    ) -> None:
        self.state.events += 1
        name = attempt.action if attempt else action
        node = self.state.actions.get(name) if name else None
        event = Event(
            seq=self.state.events,
            time=self.now,
            kind=kind,
            message=_storable(message),
            state=state,
            action=name,
            attempt=attempt.number if attempt else None,
            log_length=attempt.log_length if attempt else None,
            instances=instances,
            item=shown_items(self.state, node) if node and node.parent else "",
        )
        self._events.append(event)


def _storable(message: str) -> str:
    """Shorten a message, and replace any lone surrogate that it quotes from JSON."""
    return valid_text(message[:MAX_MESSAGE])
