"""Decides which nodes `--until`, `--only` and `--skip` keep from running."""

from collections.abc import Iterable

from leader.core.model.formatting import first_few
from leader.core.model.graph import predecessors
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec
from leader.core.model.state import ActionFilter, ActionStatus, Intervention, Verb
from leader.core.model.steps import Steps

MAX_NAMED = 20


def steps_up_to(steps: Steps, last: Iterable[str]) -> set[str]:
    """Return the steps that run on the way to these, with their error actions and each `finally`."""
    whole: set[str] = set()
    pending = [steps.specs[name] for name in last]
    around = {group.name for spec in pending for group in steps.above(spec)}
    pending += [before for name in around for before in _before(steps, steps.specs[name])]
    while pending:
        if (spec := pending.pop()).name not in whole:
            whole.add(spec.name)
            pending += _before(steps, spec)
    started = whole | around
    for spec in steps.plan.specs:
        is_reached = spec.member_of is None or spec.member_of in around
        if spec.on_failure_of in started or (spec.in_finally and is_reached):
            whole.add(spec.name)
    below = {each.name for name in whole for each in steps.below(steps.specs[name])}
    return whole | around | below


def _before(steps: Steps, spec: ActionSpec) -> list[ActionSpec]:
    found = [steps.specs[name] for name in predecessors(spec)]
    if spec.in_finally:
        found += (each for each in steps.members_of(spec.member_of) if not each.in_finally)
    return found


def describe(steps: Steps, wanted: ActionFilter) -> str:
    """Say what `--until` and `--no-cache` mean for a new job, or return empty text."""
    parts = []
    if wanted.until:
        reached = steps_up_to(steps, wanted.until)
        left = [
            spec.name
            for spec in steps.plan.specs
            if spec.name not in reached
            and (spec.member_of is None or spec.member_of in reached)
            and not spec.on_failure_of
        ]
        later = first_few(left, MAX_NAMED) or "nothing"
        parts.append(f"runs until {', '.join(wanted.until)}, and leaves {later} for a later resume")
    if wanted.no_cache:
        cached = [spec.name for spec in steps.plan.specs if spec.cache]
        parts.append(f"ignores the cache for {first_few(cached, MAX_NAMED) or 'no action'}")
    return "; ".join(parts)


class NodeFilter:
    def __init__(self, state: JobState, steps: Steps, wanted: ActionFilter) -> None:
        """Set up the filter. For a preview, `steps` are those of a plan that the job lacks so far."""
        self._state = state
        self._steps = steps
        self._wanted = wanted
        self._up_to = steps_up_to(steps, wanted.until) if wanted.until else None

    def why_postponed(self, node: ActionStatus) -> str:
        """Return why a node that has not started is left for a later resume, or empty text."""
        wanted = self._wanted
        if not (wanted.until or wanted.only) or self._is_retried(node):
            return ""
        spec = self._steps.specs[node.step]
        if any(each.in_finally or each.on_failure_of for each in (spec, *self._steps.above(spec))):
            return ""
        if self._up_to is not None and node.step not in self._up_to:
            return f"left for a later resume by --until {', '.join(wanted.until)}"
        if wanted.only and not self.is_named(node, wanted.only):
            return f"left for a later resume by --only {', '.join(wanted.only)}"
        return ""

    def skip_of(self, node: ActionStatus) -> Intervention | None:
        skip = self._wanted.skipped_by
        if skip and self.is_named(node, self._wanted.skip) and not self._is_retried(node):
            return skip
        return None

    def may_start_over(self, group: ActionStatus) -> bool:
        """Tell whether a group may use its `attempts`. That would drop the results that `--only` keeps."""
        return not self._wanted.only or self.is_named(group, self._wanted.only)

    def is_named(self, node: ActionStatus, names: tuple[str, ...]) -> bool:
        """Tell whether one of the names is that of the node, of its step, or of one around it."""
        return any(each.name in names or each.step in names for each in self._state.path_up(node))

    def _is_retried(self, node: ActionStatus) -> bool:
        interventions = (each.intervention for each in self._state.path_up(node))
        return any(each and each.verb is Verb.RETRY for each in interventions)
