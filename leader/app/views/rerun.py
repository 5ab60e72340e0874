"""Describes what a resume keeps and what it runs again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from leader.app.views.remaining_failures import blocked_steps, remaining_failures
from leader.core.model.formatting import counted, first_few
from leader.core.model.items import name_with_items
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec, Plan
from leader.core.model.state import ActionStatus, State, Verb
from leader.core.model.steps import Steps
from leader.core.policies.filters import NodeFilter
from leader.core.policies.rerun_plan import FOLLOWS, NAMED_BY_SKIP, RerunPlan

MAX_NAMED = 20
INTERVENES = {Verb.RETRY: "retries", Verb.STOP: "stops", Verb.MARK_COMPLETE: "marks as complete"}


def rerun_text(state: JobState, rerun_plan: RerunPlan) -> str:
    lines = [*_changes(state.plan, rerun_plan.plan)]
    lines += _interventions(state, rerun_plan)
    if rerun_plan.interventions and not (rerun_plan.reset or rerun_plan.partially_reset):
        return "\n".join(lines)
    reruns, rest, skipped, postponed = _sorted_by_fate(state, rerun_plan)
    if _is_aimed(rerun_plan):
        lines += _aimed(state, rerun_plan, reruns)
    else:
        lines.append(f"keeps: {_listed(_kept(state, rerun_plan)) or _rest(state, rerun_plan)}")
        lines += _rerun_lines(reruns)
    lines += _finished_lines(state, rerun_plan)
    if rest:
        lines.append(f"goes on with: {_listed(rest)}")
    elif not (reruns or rerun_plan.interventions):
        lines.append("reruns: nothing")
    if _is_aimed(rerun_plan) and (failures := remaining_failures(state, rerun_plan)):
        lines.append(f"leaves failed: {_listed(failures)}")
    lines += (
        f"still can't run: {_listed(names)} ({failed} has failed)"
        for failed, names in _by_cause(blocked_steps(state, rerun_plan).items()).items()
    )
    if skipped:
        lines.append(f"skips: {_listed(skipped)}")
    if postponed:
        lines.append(f"leaves for a later resume: {_listed(postponed)}")
    if rerun_plan.filter.no_cache and not rerun_plan.interventions:
        lines.append("ignores the cache")
    lines += (
        f"keeps as stale: {_listed(names)} ({cause})"
        for cause, names in _by_cause(_stale_steps(state, rerun_plan)).items()
    )
    if dropped := _dropped(state, rerun_plan):
        lines.append(f"drops: {_listed(dropped)}")
    lines += (
        f"keeps {counted(count, 'result')} of {step} from the old code, in items or rounds that are "
        f"complete (--from {step} reruns them)"
        for step, count in list(rerun_plan.outdated.items())[:MAX_NAMED]
    )
    if state.plan.workspace and state.job.is_finished:
        lines.append("the workspace starts empty, since it was removed when the job completed")
    if rerun_plan.possibly_stale:
        lines.append(
            f"possibly stale: {_listed(rerun_plan.possibly_stale)} (other files or parameters changed, "
            "and they have no `inputs` to say if they read those; --from forces a rerun)"
        )
    return "\n".join(lines)


def rerun_json(state: JobState, rerun_plan: RerunPlan) -> dict[str, Any]:
    reruns, rest, skipped, postponed = _sorted_by_fate(state, rerun_plan)
    return {
        "commit": rerun_plan.plan.source.commit,
        "params": rerun_plan.plan.params,
        "keeps": _kept(state, rerun_plan),
        "reruns": [{"name": name, "cause": cause} for name, cause in reruns],
        "finished_reruns": _finished_work(state, rerun_plan),
        "goes_on_with": rest,
        "skips": skipped,
        "postpones": postponed,
        "stale": [{"name": name, "cause": cause} for name, cause in rerun_plan.stale.items()],
        "drops": _dropped(state, rerun_plan),
        "possibly_stale": rerun_plan.possibly_stale,
        "outdated": [{"name": step, "count": count} for step, count in rerun_plan.outdated.items()],
    }


def _is_aimed(rerun_plan: RerunPlan) -> bool:
    """Tell whether the user has named what to act on, and all else stays as it is."""
    return bool(rerun_plan.interventions or rerun_plan.filter.only)


def _aimed(state: JobState, rerun_plan: RerunPlan, reruns: list[tuple[str, str]]) -> Iterator[str]:
    """Say what runs besides an intervention's own node, what follows, and what stays good."""
    others = [(name, cause) for name, cause in reruns if name not in rerun_plan.interventions]
    yield from _rerun_lines(each for each in others if not each[1].startswith(FOLLOWS))
    if followers := [name for name, cause in others if cause.startswith(FOLLOWS)]:
        yield f"then runs: {_listed(followers)}"
    kept = (state.actions[name] for name in _kept(state, rerun_plan))
    good = [
        node.name
        for node in kept
        if state.is_tolerated(node)
        and not any(each.name in rerun_plan.stale for each in state.leaves(node))
    ]
    if good:
        yield f"keeps: {_listed(good)}"


def _finished_lines(state: JobState, rerun_plan: RerunPlan) -> Iterator[str]:
    finished, is_aimed = _finished_work(state, rerun_plan), _is_aimed(rerun_plan)
    # Whoever names one action knows that it runs again.
    if finished > (1 if is_aimed else 0):
        actions = counted(finished, "action")
        yield f"finished work that runs again: {actions} (each instance counts as one)"
    if finished and rerun_plan.plan != state.plan and not (rerun_plan.stale or is_aimed):
        yield "(--keep-complete keeps what is complete despite the change)"


def _rerun_lines(reruns: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (f"reruns: {_listed(names)} ({cause})" for cause, names in _by_cause(reruns).items())


class _Fates(NamedTuple):
    reruns: list[tuple[str, str]]
    unfinished: list[str]
    skipped: list[str]
    postponed: list[str]


def _sorted_by_fate(state: JobState, rerun_plan: RerunPlan) -> _Fates:
    """Sort the nodes that are reopened or unfinished by what happens when their turn comes."""
    fates = _Fates([], [], list(rerun_plan.filter.skip), list(rerun_plan.postponed))
    node_filter = NodeFilter(state, Steps(rerun_plan.plan), rerun_plan.filter)
    unfinished = ((name, "") for name in _unfinished(state, rerun_plan))
    blocked = blocked_steps(state, rerun_plan)
    reruns = _reset_nodes if _is_aimed(rerun_plan) else _reruns
    for name, cause in (*reruns(state, rerun_plan), *unfinished):
        node = rerun_plan.added.get(name) or state.actions[name]
        asked = rerun_plan.interventions.get(name)
        is_skipped = node_filter.skip_of(node) or cause == NAMED_BY_SKIP
        if name in blocked or is_skipped or (asked and asked.verb is not Verb.RETRY):
            continue
        has_begun = not cause and node.state is not State.PENDING
        if not (asked or has_begun) and node_filter.why_postponed(node):
            fates.postponed.append(name)
        elif cause:
            fates.reruns.append((name, cause))
        else:
            fates.unfinished.append(name)
    return fates


def _changes(old: Plan, new: Plan) -> Iterator[str]:
    if new.source.digest != old.source.digest:
        place = f"at {new.source.commit[:10]}" if new.source.commit else "as it is now"
        yield f"code: {new.source.repo} {place}"
    elif new is not old:
        yield f"code: unchanged at {new.source.ref}" if new.source.ref else "code: unchanged"
    for name, value in new.params.items():
        if old.params.get(name, value) != value:
            yield f"parameter {name}: {value[:200]!r}, was {old.params[name][:200]!r}"


def _interventions(state: JobState, rerun_plan: RerunPlan) -> Iterator[str]:
    for name, intervention in rerun_plan.interventions.items():
        node = state.actions[name]
        line = f"{INTERVENES[intervention.verb]}: {name_with_items(state, node)}"
        if node.state is State.PENDING:
            line += ", when its turn comes"
        elif node.state is State.RUNNING and not node.children:
            line += ", whose running attempt is ended"
        yield line


def _by_cause(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, cause in pairs:
        found[cause].append(name)
    return found


def _stale_steps(state: JobState, rerun_plan: RerunPlan) -> Iterator[tuple[str, str]]:
    """Yield each stale result with its cause, or the count for a step that has several."""
    by_step = defaultdict(list)
    for name, cause in rerun_plan.stale.items():
        by_step[state.actions[name].step, cause].append(name)
    # The counts come last, since `8 results of fit, best` would read as results of both.
    for (step, cause), names in sorted(by_step.items(), key=lambda each: len(each[1]) > 1):
        if step not in rerun_plan.outdated:
            yield names[0] if len(names) == 1 else f"{len(names)} results of {step}", cause


def _finished_work(state: JobState, rerun_plan: RerunPlan) -> int:
    """Count the complete actions and instances that start over."""
    again = [state.actions[name] for name in rerun_plan.reset if name not in rerun_plan.added]
    rounds = [state.actions[name] for name in rerun_plan.removed if state.actions[name].level]
    each_run = (each for node in (*again, *rounds) for each in state.leaves(node))
    return sum(each.state is State.COMPLETE and each.children is None for each in each_run)


def _top_level(rerun_plan: RerunPlan) -> list[ActionSpec]:
    return [each for each in rerun_plan.plan.specs if not each.member_of and not each.on_failure_of]


def _kept(state: JobState, rerun_plan: RerunPlan) -> list[str]:
    untouched = (s.name for s in _top_level(rerun_plan) if not rerun_plan.reruns(s.name))
    return [name for name in untouched if _has_result(state.actions[name], rerun_plan)]


def _has_result(node: ActionStatus, rerun_plan: RerunPlan) -> bool:
    return node.state.ended and not node.postponed and node.name not in rerun_plan.postponed


def _rest(state: JobState, rerun_plan: RerunPlan) -> str:
    """Say what is kept if no whole step is."""
    complete = sum(n.state is State.COMPLETE and n.children is None for n in state.actions.values())
    if rerun_plan.partially_reset and complete > _finished_work(state, rerun_plan):
        return "no whole step, but the other finished work within those below"
    return "nothing"


def _unfinished(state: JobState, rerun_plan: RerunPlan) -> list[str]:
    untouched = (s.name for s in _top_level(rerun_plan) if not rerun_plan.reruns(s.name))
    return [name for name in untouched if not state.actions[name].state.ended]


def _reruns(state: JobState, rerun_plan: RerunPlan) -> Iterator[tuple[str, str]]:
    """Yield the steps at the top that run again, and then the members of the groups that are kept."""
    for spec in _top_level(rerun_plan):
        if cause := rerun_plan.reset.get(spec.name) or rerun_plan.partially_reset.get(spec.name):
            yield spec.name, cause
    specs = {spec.name: spec for spec in rerun_plan.plan.specs}
    for name, cause in rerun_plan.reset.items():
        node = rerun_plan.added.get(name) or state.actions[name]
        if node.parent and not node.level and not specs[node.step].on_failure_of:
            yield name, cause


def _reset_nodes(state: JobState, rerun_plan: RerunPlan) -> Iterator[tuple[str, str]]:
    """Yield the nodes that start over, those at the top last, and not those reopened around them."""
    specs = {spec.name: spec for spec in rerun_plan.plan.specs}
    nodes = [rerun_plan.added.get(name) or state.actions[name] for name in rerun_plan.reset]
    for node in sorted(nodes, key=lambda each: not each.parent):
        if not specs[node.step].on_failure_of or node.name in rerun_plan.forced:
            yield node.name, rerun_plan.reset[node.name]


def _dropped(state: JobState, rerun_plan: RerunPlan) -> list[str]:
    remaining = {spec.name for spec in rerun_plan.plan.specs}
    return [name for name in state.specs if name not in remaining]


def _listed(names: list[str]) -> str:
    return first_few(names, MAX_NAMED)
