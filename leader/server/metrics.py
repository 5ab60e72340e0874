"""Counts what one replica has done, for Prometheus. No label holds a user's text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, Attempt, Event, Phase, Reason, State

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.running = self._gauge("jobs_running", "Jobs that this replica leads.")
        self.queue_depth = self._gauge("queue_depth", "Jobs that wait to start, on all replicas.")
        self.is_primary = self._gauge(
            "on_duty", "1 on the primary replica, which collects garbage and fires schedules."
        )
        self.threads = self._gauge("threads", "Threads in this process.")
        self.requests = self._counter("requests", "Requests that were answered.", "status")
        self.sweeps = self._counter(
            "sweeps", "Garbage collections of jobs and of units.", "of", "result"
        )
        self.swept = self._counter("swept", "What garbage collection has removed.", "kind")
        self.reclaimed = self._counter(
            "units_reclaimed", "Units that garbage collection has ended.", "reason"
        )
        self.slots = self._counter("slots", "Slots of schedules that got a job.")
        self.webhooks = self._counter("webhooks", "Tries to deliver one.", "result")
        self.alerts = self._counter("alerts", "Tries to send a message.", "channel", "result")
        self.alerts_waiting = Gauge(
            "leader_alerts_waiting",
            "Alerts that are stored and not sent yet. Only the primary replica has this.",
            ["channel"],
            registry=self.registry,
        )
        self._jobs = self._counter("jobs", "Jobs that have ended.", "state")
        self._taken_up = self._counter(
            "jobs_led", "Jobs that were started, or resumed or adopted.", "how"
        )
        self._actions = self._counter("actions", "Actions that have ended.", "state")
        self._attempts = self._counter("attempts", "Attempts that have ended.", "reason")
        self._relaunches = self._counter(
            "relaunches", "Attempts that replace a lost or unlaunched one."
        )
        self._queued = self._histogram("queue", "From a job's submission to its start.")
        self._launch = self._histogram(
            "launch", "From asking for a container to its command's start."
        )
        self._hand_off = self._histogram(
            "handoff", "From the end of an action's last need to its start."
        )
        for state in (State.COMPLETE, State.FAILED, State.CANCELED):
            self._jobs.labels(state)
            self._actions.labels(state)

    def observe(self, state: JobState, events: list[Event]) -> None:
        for event in events:
            if event.kind == "job":
                self._of_job(state, event)
            elif event.kind == "action" and State(event.state or "").ended:
                self._actions.labels(event.state).inc()
            elif event.kind == "attempt" and event.action and event.attempt:
                self._of_attempt(state, state.attempts[event.action][event.attempt - 1], event)

    def _of_job(self, state: JobState, event: Event) -> None:
        if State(event.state or "").ended:
            self._jobs.labels(event.state).inc()
        elif event.state == State.RUNNING and event.message in ("started", "resumed"):
            self._taken_up.labels(event.message).inc()
            if event.message == "started":
                self._queued.observe(max(event.time - state.job.created, 0))

    def _of_attempt(self, state: JobState, attempt: Attempt, event: Event) -> None:
        # The node is gone if this attempt's end has made its group start over.
        action = state.actions.get(attempt.action)
        if event.state == Phase.ENDED and attempt.outcome:
            self._attempts.labels(reason := attempt.outcome.reason).inc()
            if reason in (Reason.LOST, Reason.LAUNCH_FAILED) and action and not action.state.ended:
                self._relaunches.inc()
        elif event.state == Phase.RUNNING and event.message.startswith("running"):
            if not attempt.prestarted:
                self._launch.observe(max(event.time - attempt.asked, 0))
            needs = _handed_off_by(state, action) if action and attempt.number == 1 else []
            ran = (each for need in needs for each in state.leaves(need))
            if ends := [a.ended for each in ran for a in state.attempts[each.name][-1:] if a.ended]:
                self._hand_off.observe(max(event.time - max(ends), 0))

    def _gauge(self, name: str, text: str) -> Gauge:
        return Gauge(f"leader_{name}", text, registry=self.registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"leader_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str) -> Histogram:
        return Histogram(f"leader_{name}_seconds", text, buckets=SECONDS, registry=self.registry)


def _handed_off_by(state: JobState, action: ActionStatus) -> list[ActionStatus]:
    """Return the nodes whose end let an action start. A fan-out counts once, by its first item."""
    for node in state.path_up(action):
        if not node.level and (needs := state.spec_of(node).needs):
            return state.siblings(node, needs)
        if not node.level and (state.spec_of(node).on_failure_of or state.spec_of(node).in_finally):
            break
        if node.level and node.index:
            loop = state.parent_of(node) if state.is_round(node) else None
            return [state.child_at(loop, node.index - 1)] if loop else []
    return []
