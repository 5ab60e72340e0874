"""Writes jobs and units as the JSON that users' programs read. Fields may be added, never changed."""

from collections.abc import Iterable, Iterator

from leader.app.views.explain import explain, why_stale
from leader.app.views.job_schema import (
    ActionJson,
    ApprovalJson,
    AttemptJson,
    JobJson,
    StatusJson,
    TriggerJson,
)
from leader.core.model.failure_cause import MAX_CAUSE
from leader.core.model.items import item_of
from leader.core.model.job_state import JobState
from leader.core.model.state import (
    ActionStatus,
    ApprovalDecision,
    Attempt,
    Job,
    State,
    Trigger,
    TriggerKind,
)
from leader.core.model.steps import Kind
from leader.core.model.unit import READY, Unit
from leader.core.templating import fanout
from leader.expressions import exact_json
from leader.expressions.syntax import TooCostly
from leader.ports.store import Owner
from leader.runtime.events import Json, timestamp


def job_json(job: Job, owner: Owner | None) -> JobJson:
    source, settings = job.source, job.target.settings
    return {
        "id": job.id,
        "name": job.name,
        "state": job.state,
        "message": job.message,
        "canceling": job.canceling and not job.state.ended,
        "skipped": job.skipped,
        "partial": job.partial,
        "until": list(job.filter.until),
        "failure": _failure(job),
        "awaiting_approval": [] if job.state.ended else list(job.open_questions.values()),
        "repo": source.repo,
        "branch": source.ref,
        "commit": source.commit,
        "path": source.path,
        "env": source.env,
        "params": job.params,
        "outputs": job.outputs,
        "user": job.user,
        "team": job.team,
        "cluster": settings["cluster"],
        "namespace": settings.get("namespace"),
        "tag": job.slug,
        "broker": job.broker,
        "leader": {"host": owner.host, "pid": owner.pid} if owner and not job.state.ended else None,
        "leaked": sorted(job.leaked),
        "submitted": job.submission is not None,
        "schedule": job.submission.schedule if job.submission else None,
        "pipeline": job.pipeline,
        "trigger": _trigger_json(job),
        "priority": job.priority,
        "slot": timestamp(job.slot),
        "timezone": job.timezone,
        "created": timestamp(job.created),
        "started": timestamp(job.started),
        "ended": timestamp(job.ended),
    }


def _trigger_json(job: Job) -> TriggerJson | None:
    if not job.submission or not (job.submission.trigger or job.submission.schedule):
        return None
    trigger = job.submission.trigger or Trigger(kind=TriggerKind.SCHEDULE)
    return {
        "kind": trigger.kind,
        "cron": trigger.cron,
        "commit": trigger.commit,
        "before": trigger.before,
        "pipeline": trigger.pipeline,
        "job": trigger.job,
        "user": trigger.user,
        "backfill": job.is_backfill,
    }


def _failure(job: Job) -> str:
    """Return why a failed job failed. With no action to blame, its message says why."""
    if job.state is not State.FAILED:
        return ""
    return job.failure or job.message.partition("\n")[0][:MAX_CAUSE]


def status_json(
    state: JobState, owner: Owner | None, only: Iterable[ActionStatus] | None = None
) -> StatusJson:
    actions = [action_json(state, each) for each in (state.in_order() if only is None else only)]
    return {**job_json(state.job, owner), "actions": actions, "prestarted": _prestarted(state)}


def status_text(state: JobState, owner: Owner | None) -> Iterator[str]:
    """Yield the text of `status_json` an action at a time, since the whole may take gigabytes."""
    yield exact_json.dumps(job_json(state.job, owner)).removesuffix("}") + ', "actions": ['
    for position, action in enumerate(state.in_order()):
        yield (", " if position else "") + exact_json.dumps(action_json(state, action))
    yield f'], "prestarted": {exact_json.dumps(_prestarted(state))}}}'


def _prestarted(state: JobState) -> dict[str, str]:
    return {each.action: each.container for each in state.standby.values() if not each.outcome}


def answer_json(answer: ApprovalDecision) -> ApprovalJson:
    return {
        "approved": answer.approved,
        "by": answer.user,
        "at": timestamp(answer.time),
        "comment": answer.comment,
    }


def unit_json(unit: Unit) -> Json:
    state = "busy" if unit.is_busy else "idle" if unit.state == READY else unit.state
    settings = unit.target.settings
    return {
        "name": unit.name,
        "state": unit.state if unit.is_over else state,
        "owner": unit.owner,
        "team": unit.team,
        "reason": unit.reason,
        "message": unit.message,
        "container": unit.id,
        "job": next((allocation.job for allocation in unit.allocations if allocation.held), None),
        "actions": unit.ticket,
        "cluster": settings["cluster"],
        "namespace": settings.get("namespace"),
        "image": unit.image,
        "cpu": unit.size.millicores / 1000,
        "memory": unit.size.memory,
        "idle_timeout": unit.idle_timeout,
        "created": timestamp(unit.created),
        "last_active": timestamp(unit.last_active),
        "ended": timestamp(unit.ended),
    }


def action_json(state: JobState, action: ActionStatus) -> ActionJson:
    """Describe a node. Write it with `exact_json`, which keeps the spelling of its item."""
    kind, stale = state.kind_of(action), why_stale(state, action)
    found: ActionJson = {
        "name": action.name,
        "kind": kind,
        "step": action.step,
        "parent": action.parent,
        "state": action.state,
        "message": explain(state, action),
        "outputs": outputs_of(state, action),
        "cached": _is_cached(state, action),
        "stale": bool(stale),
        "attempts": [_attempt_json(attempt) for attempt in state.attempts[action.name]],
    }
    _add_notes(found, action, stale)
    if action.cached_from:
        found["cached_from"] = action.cached_from
    if action.children is not None and kind is Kind.FAN_OUT:
        found["instances"] = action.children
    if action.children is not None and kind is Kind.LOOP:
        found["rounds"] = action.children
    if action.item is not None:
        found["instance_of"] = action.parent
    for each in reversed(list(state.path_up(action))):
        if each.item is not None:
            found["item"] = item_of(each)
        elif each.level:
            found["round"] = each.index
    if (group := state.spec_of(action).group) and group.call:
        found["uses"] = group.call.uses
    if (approval := state.spec_of(action).approval) and approval.approvers.is_restricted:
        rule = approval.approvers
        found["approvers"] = {"names": list(rule.names), "allows_self": rule.allows_self}
    if answer := action.answer:
        found["approval"] = answer_json(answer)
    return found


def _add_notes(found: ActionJson, action: ActionStatus, stale: str) -> None:
    if stale:
        found["stale_reason"] = stale
    if action.postponed:
        found["postponed"] = True
    if action.cache_miss:
        found["cache_miss"] = action.cache_miss
    if did := action.intervention:
        found["intervention"] = {"verb": did.verb, "by": did.user, "at": timestamp(did.time)}


def outputs_of(state: JobState, node: ActionStatus) -> dict[str, str]:
    """Return a node's outputs. A fan-out's are lists, and are left out if they are too large."""
    if not node.children or state.kind_of(node) is not Kind.FAN_OUT:
        return dict(node.result.outputs)
    try:
        return fanout.gather(state.children_of(node))
    except TooCostly:
        return {}


def _is_cached(state: JobState, node: ActionStatus) -> bool:
    if not node.children:
        return node.cached_from is not None
    # A group's error actions are skipped whenever it goes well.
    leaves = (each for each in state.descendants(node) if not each.children)
    due = (each for each in leaves if each.level or each.state is not State.SKIPPED)
    first = next(due, None)
    return bool(first and first.cached_from) and all(each.cached_from for each in due)


def _attempt_json(attempt: Attempt) -> AttemptJson:
    outcome, usage = attempt.outcome, attempt.usage
    return {
        "number": attempt.number,
        "container": attempt.container,
        "commit": attempt.commit,
        "node": attempt.node,
        "image": attempt.image,
        "unit": attempt.unit,
        "worker": attempt.worker,
        "lock": attempt.lock,
        "prestarted": attempt.prestarted,
        "phase": attempt.phase,
        "reason": outcome.reason if outcome else None,
        "exit_code": outcome.exit_code if outcome else None,
        "message": outcome.message if outcome else attempt.waiting,
        "cpu": attempt.size.millicores / 1000,
        "memory": attempt.size.memory,
        "application_id": attempt.application,
        "diagnostics": attempt.diagnostics,
        "gpu": attempt.size.gpus,
        "disk": attempt.size.disk,
        "peak_memory": usage.memory if usage else None,
        "peak_cpu": usage.millicores / 1000 if usage else None,
        "cpu_seconds": usage.cpu_seconds if usage else None,
        "asked": timestamp(attempt.asked),
        "submitted": timestamp(attempt.submitted),
        "started": timestamp(attempt.started),
        "ended": timestamp(attempt.ended),
    }
