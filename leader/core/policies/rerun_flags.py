"""Checks the flags of a resume against the job, and says which of them stay in force."""

from collections.abc import Collection, Iterable

from msgspec import structs

from leader.core.model.job_state import JobState
from leader.core.model.state import ActionFilter, ActionStatus, State
from leader.core.model.steps import Steps
from leader.core.policies.interventions import upstream_of
from leader.core.policies.rerun_plan import Refusal, RerunOptions, RerunPlan, is_in_earlier_round


def filter_for(state: JobState, steps: Steps, options: RerunOptions) -> ActionFilter:
    """Return the filter that the job goes on with."""
    job, asked, before = state.job, options.filter, state.job.filter
    if asked.only and (options.start_from or asked.until or asked.skip):
        raise Refusal("--only can't go with --from, --until or --skip")
    if asked.only and not job.state.ended:
        raise Refusal(
            f"--only needs a job that has ended. In this one: leader action retry {job.id} ACTION"
        )
    # Whoever mends a failure on the way to `--until` doesn't want the rest to run yet.
    until = asked.until or (() if job.state is State.COMPLETE or asked.only else before.until)
    if gone := [name for name in until if name not in steps.specs]:
        raise Refusal(f"the job runs until {gone[0]}, which it no longer has: give another --until")
    asked = structs.replace(asked, until=until, no_cache=asked.no_cache or before.no_cache)
    if job.state.ended or not before.skip:
        return asked
    skip = (*before.skip, *(name for name in asked.skip if name not in before.skip))
    return structs.replace(asked, skip=skip, skipped_by=asked.skipped_by or before.skipped_by)


def nodes_named(state: JobState, names: Iterable[str]) -> list[str]:
    """Return the nodes that `--only` means. Of a step in a loop, that is the one in the last round."""
    found = []
    for name in names:
        nodes = _nodes_of(state, name)
        if not nodes:
            raise Refusal(f"--only: {name} has never started, and neither has its group")
        if not (last := [each.name for each in nodes if not is_in_earlier_round(state, each)]):
            raise Refusal(f"--only: a later round has used the result of {name}: use --from")
        found += last
    return found


class NamedNodes:
    """Tells which nodes `--from`, `--only` and `--skip` name, and which are around those."""

    def __init__(self, state: JobState, steps: Steps, options: RerunOptions) -> None:
        only = options.filter.only
        self.cause = "--only names it" if only else "--from names it"
        self._state = state
        self._skip = set(options.filter.skip)
        self._steps = set(options.start_from)
        self._nodes = set(nodes_named(state, only) if only else options.start_from)
        specs = (steps.specs[name] for name in self._steps if name in steps.specs)
        nodes = (state.actions[name] for name in self._nodes if name in state.actions)
        self._around_steps = {each.name for spec in specs for each in steps.above(spec)}
        self._around_nodes = {each.name for node in nodes for each in state.path_up(node)}

    def has(self, name: str, step: str | None = None) -> bool:
        """Tell whether a node is named to run again, by its own name or by that of its step."""
        return name in self._nodes or step in self._steps

    def holds(self, node: ActionStatus) -> bool:
        """Tell whether something in a node may be named to run again."""
        return self.holds_step(node.step) or node.name in self._around_nodes

    def holds_step(self, step: str) -> bool:
        return step in self._around_steps

    def skips(self, node: ActionStatus) -> bool:
        path = self._state.path_up(node)
        return any(each.name in self._skip or each.step in self._skip for each in path)


def check_result(state: JobState, steps: Steps, options: RerunOptions, result: RerunPlan) -> None:
    """Raise `Refusal` if a flag could not have its effect."""
    for name in options.filter.skip:
        nodes = _nodes_of(state, name)
        if nodes and all(_stays_complete(state, each, result) for each in nodes):
            raise Refusal(f"--skip: {name} is complete, and would not run again")
    if options.filter.only:
        named = set(nodes_named(state, options.filter.only))
        around = {each.name for name in named for each in state.path_up(state.actions[name])}
        for name in sorted(around):
            _check_can_run_alone(state, steps, state.actions[name], named, result)


def _nodes_of(state: JobState, name: str) -> list[ActionStatus]:
    if name in state.actions:
        return [state.actions[name]]
    return [each for each in state.actions.values() if each.step == name and not each.level]


def _stays_complete(state: JobState, node: ActionStatus, result: RerunPlan) -> bool:
    starts_over = any(each.name in result.reset for each in state.path_up(node))
    return node.state is State.COMPLETE and not (starts_over or result.reruns(node.name))


def _check_can_run_alone(
    state: JobState, steps: Steps, node: ActionStatus, named: Collection[str], result: RerunPlan
) -> None:
    if any(each.name in named for each in state.path_up(state.parent_of(node))):
        return
    if node.name in result.reset and node.name not in named:
        cause = result.reset[node.name]
        raise Refusal(f"--only: all of {node.name} would have to start over ({cause})")
    spec = steps.specs[node.step]
    if node.level or (spec.in_finally and spec.implicit_needs):
        return
    if new := [name for name in spec.needs if name not in state.specs]:
        raise Refusal(f"--only: {node.name} comes after {new[0]}, which has not run")
    for need in upstream_of(state, node):
        if need.name in named or need.name in result.partially_reset or need.name in result.removed:
            continue
        if need.postponed or need.name in result.reset or not state.is_tolerated(need):
            how = "has failed" if need.state is State.FAILED else "has not run"
            raise Refusal(f"--only: {node.name} comes after {need.name}, which {how}")
