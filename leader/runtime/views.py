"""Jobs and events as the JSON that users' programs read. Fields may be added, never changed."""

from datetime import UTC, datetime
from typing import Any

from leader.core.plan import Step
from leader.core.records import Attempt, Event, Job, JobState, Phase, State
from leader.ports.store import Owner

Json = dict[str, Any]


def job_json(job: Job, owner: Owner | None) -> Json:
    source, settings = job.source, job.placement.settings
    return {
        "id": job.id,
        "name": job.name,
        "state": job.state,
        "message": job.message,
        "repo": source.repo,
        "branch": source.ref,
        "commit": source.commit,
        "path": source.path,
        "env": source.env,
        "params": {},
        "user": job.user,
        "cluster": settings["cluster"],
        "namespace": settings.get("namespace"),
        "tag": job.slug,
        "broker": job.broker,
        "leader": {"host": owner.host, "pid": owner.pid} if owner and not job.state.ended else None,
        "created": timestamp(job.created),
        "started": timestamp(job.started),
        "ended": timestamp(job.ended),
    }


def status_json(state: JobState, owner: Owner | None) -> Json:
    actions = [_action_json(state, step) for step in state.plan.steps]
    return {**job_json(state.job, owner), "actions": actions}


def event_json(job_id: str, event: Event) -> Json:
    return {
        "job": job_id,
        "seq": event.seq,
        "time": timestamp(event.time),
        "kind": event.kind,
        "action": event.action,
        "attempt": event.attempt,
        "state": event.state,
        "message": event.message,
    }


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def explain(state: JobState, step: Step) -> str:
    """In a line, why an action waits or how it came to its end."""
    action, attempts = state.actions[step.name], state.attempts[step.name]
    if attempts and not (live := attempts[-1]).outcome:
        usual = {
            Phase.ASKED: "asking for a container",
            Phase.SUBMITTED: "its container is starting",
        }
        return live.waiting or usual.get(live.phase, "")
    if (
        action.state is State.QUEUED
        and action.not_before
        and attempts
        and not attempts[-1].abandoned
    ):
        cause = attempts[-1].outcome.message if attempts[-1].outcome else ""
        return f"{cause}; the next attempt is due at {timestamp(action.not_before)}"
    if action.state is State.QUEUED:
        return action.message or f"waits for a slot: the parallelism is {state.job.parallelism}"
    if action.state is not State.PENDING:
        return action.message
    if step.handles:
        return f"runs if {step.handles} fails"
    unmet = [need for need in step.needs if state.actions[need].state is not State.COMPLETE]
    more = f" and {len(unmet) - 3} more" if len(unmet) > 3 else ""
    return f"waits for {', '.join(unmet[:3]) or 'a leader'}{more}"


def _action_json(state: JobState, step: Step) -> Json:
    action, attempts = state.actions[step.name], state.attempts[step.name]
    return {
        "name": action.name,
        "state": action.state,
        "message": explain(state, step),
        "outputs": {},
        "cached": False,
        "attempts": [_attempt_json(attempt) for attempt in attempts],
    }


def _attempt_json(attempt: Attempt) -> Json:
    outcome = attempt.outcome
    return {
        "number": attempt.number,
        "container": attempt.container,
        "node": attempt.node,
        "image": attempt.image,
        "phase": attempt.phase,
        "reason": outcome.reason if outcome else None,
        "exit_code": outcome.exit_code if outcome else None,
        "message": outcome.message if outcome else attempt.waiting,
        "cpu": attempt.size.millicores / 1000,
        "memory": attempt.size.memory,
        "asked": timestamp(attempt.asked),
        "started": timestamp(attempt.started),
        "ended": timestamp(attempt.ended),
    }
