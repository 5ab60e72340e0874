"""Predicts the containers that a job will ask for, as far as that is known before it starts."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from leader.core.model import param_types
from leader.core.model.effects import CreateContainer
from leader.core.model.job_state import JobState, indexed_name
from leader.core.model.names import container_name, worker_name
from leader.core.model.plan import ActionSpec, Call, Plan
from leader.core.model.state import Job
from leader.core.model.steps import Steps
from leader.core.policies.filters import steps_up_to
from leader.core.scheduling.sizing import ActionSizes
from leader.core.scheduling.worker_profiles import profile_of
from leader.core.templating import fanout, templates
from leader.core.templating.names import names_of
from leader.expressions import evaluation, syntax
from leader.expressions.syntax import Expression, ExpressionError, Reference

Names = dict[str, Any]
# This stands for a parameter whose value is not known until its group starts.
LATE = object()


def first_containers(job: Job, plan: Plan, sizes: ActionSizes) -> list[CreateContainer]:
    """Return one container for each step that runs something, with its expressions unfilled."""
    return [
        CreateContainer(container_name(job.slug, spec.name, 1), spec, 1, sizes.first[spec.name])
        for spec in plan.specs
        if spec.runs
    ]


def planned_containers(job: Job, plan: Plan, sizes: ActionSizes) -> Iterator[CreateContainer]:
    """Yield the containers with their expressions filled in, as far as they are known.

    An expression that reads an action's result stays as it is, and such a fan-out has one instance.
    A loop has its first round.
    """
    steps = Steps(plan)
    reached = steps_up_to(steps, job.filter.until) if job.filter.until else set(steps.specs)
    for name, written, names in _actions(steps, None, "", _file_names(plan, names_of(job))):
        if written.name not in reached:
            continue
        spec, size = structs.replace(written, name=name), sizes.first[written.name]
        with contextlib.suppress(ExpressionError):
            spec = _as_far_as_known(spec, names)
            if spec.late:
                size = sizes.fit_late(spec).first
        yield CreateContainer(container_name(job.slug, name, 1), spec, 1, size)


def as_workers(
    state: JobState, sizes: ActionSizes, containers: Iterable[CreateContainer]
) -> Iterator[CreateContainer]:
    """Replace the containers of the actions that have `workers` with as many workers as they can use."""
    counts: Counter[str] = Counter()
    for effect in containers:
        if not (limit := effect.spec.policy.workers):
            yield effect
        elif counts[profile := profile_of(state, sizes, effect.spec, effect.size)] < limit:
            counts[profile] += 1
            name = worker_name(state.job.slug, counts.total())
            yield structs.replace(effect, container=name, worker=True)


def _file_names(values: Plan | Call, job: dict[str, str]) -> Names:
    params = param_types.typed(values.declared, values.params)
    late = dict.fromkeys((each.name for each in values.declared), LATE)
    return {"params": {**late, **params}, "config": values.config, "job": job}


def _actions(
    steps: Steps, group: str | None, prefix: str, outer: Names
) -> Iterator[tuple[str, ActionSpec, Names]]:
    for spec in steps.members_of(group):
        names = outer if spec.config is None else {**outer, "config": spec.config}
        for name, own in _runs_of(spec, prefix + spec.local_name, names):
            if spec.group:
                inside = _file_names(spec.group.call, own["job"]) if spec.group.call else own
                yield from _actions(steps, spec.name, f"{name}/", inside)
            elif spec.runs:
                yield name, spec, own


def _runs_of(spec: ActionSpec, name: str, names: Names) -> Iterator[tuple[str, Names]]:
    runs = [(name, names)]
    if spec.for_each is not None:
        runs = [(indexed_name(name, i), each) for i, each in enumerate(_instances(spec, names))]
    for run, own in runs:
        if spec.repeat:
            yield indexed_name(run, 0), {**own, "round": 0, "previous": {"outputs": {}}}
        else:
            yield run, own


def _instances(spec: ActionSpec, names: Names) -> list[Names]:
    """Return the names that each instance sees."""
    item_names = ("item", spec.item_name) if spec.item_name else ("item",)
    if all(_is_known(names, each) for each in templates.list_expressions(spec)):
        with contextlib.suppress(ExpressionError):
            items = fanout.items_of(
                spec,
                lambda text: evaluation.evaluate(syntax.parse(text), names),
                lambda template: evaluation.render(template, names),
            )
            return [
                {**names, **dict.fromkeys(item_names, item), "index": index}
                for index, item in enumerate(items)
            ]
    return [{key: value for key, value in names.items() if key not in (*item_names, "index")}]


def _as_far_as_known(spec: ActionSpec, names: Names) -> ActionSpec:
    known = functools.partial(_is_known, names)
    filled = templates.rendered(spec, lambda text: evaluation.render(text, names, only=known))
    if any(syntax.OPENING in text for text in templates.texts_in(filled.patches)) and spec.late:
        # A cluster could not read a patch that has an expression in place of a number.
        return structs.replace(filled, patches=spec.patches)
    return filled


def _is_known(names: Names, expression: Expression) -> bool:
    return all(_has_value(names, reference) for reference in expression.references)


def _has_value(names: Names, reference: Reference) -> bool:
    root, *path = reference
    if root == "job" and path:
        return path[0] in names["job"]
    if root == "params":
        read = [names["params"].get(path[0])] if path else names["params"].values()
        return all(value is not LATE for value in read)
    return root in names
