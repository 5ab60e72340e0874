"""Keeps users from getting round an approval that has `approvers` or `self: false`.

The rules don't depend on who asks: an approver has no need to get round a question.
"""

from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec, Approvers, Plan
from leader.core.model.state import ActionStatus, Job
from leader.core.model.steps import Steps
from leader.core.policies.rerun_plan import Refusal, RerunPlan

ASKED_AGAIN = "its approval holds only for the files and parameters that it was asked for"


def starters_of(job: Job) -> set[str]:
    """Return whom `self: false` means: those who have chosen what the job runs.

    A pipeline's triggers are in its repository, so whoever added the pipeline has chosen none.
    """
    trigger = job.submission.trigger if job.submission else None
    first = (trigger and trigger.user) if job.pipeline else job.user
    return {name for name in (first, *job.changed_by) if name}


def needs_new_answers(old: Plan, new: Plan) -> bool:
    return (old.source.digest, old.params, old.specs) != (new.source.digest, new.params, new.specs)


def check_mark(state: JobState, node: ActionStatus) -> None:
    """Refuse to mark a node as complete if it is, or holds, an approval that was not given."""
    for each in (node, *state.descendants(node)):
        spec = state.spec_of(each)
        unasked = [] if each.children else list(state.steps.below(spec))
        own = [] if each.level or _is_approved(each) else [spec]
        if restricted := next((s for s in (*own, *unasked) if s.has_restricted_approval), None):
            raise Refusal(f"{node.name} can't be marked complete: {_needs_answer(restricted)}")


def check_resume(state: JobState, steps: Steps, result: RerunPlan) -> None:
    """Refuse a resume that skips such an approval, or keeps its answer for other work."""
    for name in result.filter.skip:
        spec = steps.specs.get(state.actions[name].step if name in state.actions else name)
        for each in (spec, *steps.below(spec)) if spec else ():
            is_instance = each is spec and name in state.actions and state.actions[name].level
            if each.has_restricted_approval and not is_instance:
                raise Refusal(f"--skip can't name {name}: {_needs_answer(each)}")
    if steps.plan is state.plan or not needs_new_answers(state.plan, steps.plan):
        return
    gone = {*result.reset, *result.removed}
    for node in filter(_is_approved, state.actions.values()):
        spec = steps.specs.get(node.step)
        is_kept = gone.isdisjoint(each.name for each in state.path_up(node))
        if is_kept and spec and spec.has_restricted_approval:
            raise Refusal(
                f"{node.name} was approved for other files or parameters, and must be asked "
                f"again: resume with --from {node.step}, and without --only"
            )


def check_not_loosened(old: Plan, new: Plan) -> None:
    """Refuse a new plan that drops such an approval, lets others answer it, or goes round it."""
    specs = {spec.name: spec for spec in new.specs}
    for before in (spec for spec in old.specs if spec.has_restricted_approval):
        assert before.approval
        now = specs.get(before.name)
        if not now or not now.approval:
            change = "removes the approval of"
        elif not _is_as_strict(now.approval.approvers, before.approval.approvers):
            change = "lets others answer"
        elif (now.when, now.policy.allow_failure) != (before.when, before.policy.allow_failure):
            change = "changes `when` or `allow-failure` of"
        elif freed := (_followers(old, before) & specs.keys()) - _followers(new, now):
            change = f"lets {min(freed)} run without"
        else:
            continue
        raise Refusal(
            f"the new definition {change} {before.name}, which has `approvers` or `self: false`. "
            "A resume can't do that: start a new job"
        )


def _is_as_strict(new: Approvers, old: Approvers) -> bool:
    # Names also grant the right to answer, so a list where there was none lets others answer.
    has_no_others = set(new.names) <= set(old.names) and bool(new.names) == bool(old.names)
    return has_no_others and (old.allows_self or not new.allows_self)


def _followers(plan: Plan, spec: ActionSpec) -> set[str]:
    """Return the steps that wait for this one, or for a group around it."""
    needed_by: dict[str, list[str]] = {}
    for each in plan.specs:
        for need in each.needs:
            needed_by.setdefault(need, []).append(each.name)
    found: set[str] = set()
    pending = [each.name for each in (spec, *Steps(plan).above(spec))]
    while pending:
        new = set(needed_by.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def _is_approved(node: ActionStatus) -> bool:
    return bool(node.answer and node.answer.approved)


def _needs_answer(spec: ActionSpec) -> str:
    return f"{spec.name} has `approvers` or `self: false`, so only an approval lets the job pass it"
