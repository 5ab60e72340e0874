"""Compares two plans step by step, for a resume with new code or parameters."""

import functools
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from leader.core.model.plan import ActionSpec, Call, Plan
from leader.core.model.steps import Steps
from leader.core.policies import cache_key, restricted_approvals
from leader.core.templating import templates
from leader.expressions import syntax
from leader.expressions.syntax import Expression, Reference

DEFINITION = "its definition changed"

_Side = tuple[ActionSpec, Plan | Call]
"""Pairs a step of one plan with the values that its expressions see."""


class StepChange(NamedTuple):
    """Says how a step differs from the earlier one of its name. Each field is a cause, or empty."""

    context: str = ""
    """Is set if it has another place in the flow, or is given other values."""
    code: str = ""
    """Is set if it does something else."""
    outputs: str = ""
    """Is set if a group's `outputs` must be worked out again."""
    until: str = ""


class PlanChanges:
    def __init__(self, old: Steps, new: Steps) -> None:
        self._old = old
        self._new = new
        self._known: dict[str, StepChange] = {}

    def of(self, spec: ActionSpec) -> StepChange:
        if self._new.plan is self._old.plan:
            return StepChange()
        if spec.name not in self._known:
            before = self._old.specs[spec.name]
            self._known[spec.name] = StepChange(
                self._context(before, spec),
                _code(before, spec),
                self._outputs(before, spec),
                self._until(before, spec),
            )
        return self._known[spec.name]

    def context_of(self, spec: ActionSpec) -> str:
        """Return the `context` of the change to a step that need not be in the new plan as it is."""
        return self._context(self._old.specs[spec.name], spec)

    def has_same_kind(self, spec: ActionSpec) -> bool:
        before = self._old.specs.get(spec.name)
        return before is not None and _kind(before) == _kind(spec)

    def has_same_layout(self, spec: ActionSpec) -> bool:
        """Tell whether the nodes that a step had so far fit it still, at any depth."""
        old, new = self._old.below(self._old.specs[spec.name]), list(self._new.below(spec))
        same_steps = {each.name for each in old} == {each.name for each in new}
        return same_steps and all(map(self.has_same_kind, (spec, *new)))

    def has_other_list(self, spec: ActionSpec) -> bool:
        """Tell whether a fan-out's `for-each` has changed, or a parameter or config value in it."""
        before = self._old.specs[spec.name]
        was, now = self._values(before, spec)
        return before.for_each != spec.for_each or _reads_changed_value(
            templates.list_expressions(spec), (before, was), (spec, now)
        )

    def may_affect(self, spec: ActionSpec) -> bool:
        """Tell whether any file or parameter of the step's job differs, apart from the definition."""
        was, now = self._values(self._old.specs[spec.name], spec)
        return was.code_digest != now.code_digest or was.params.keys() != now.params.keys()

    @functools.cached_property
    def _needs_new_answers(self) -> bool:
        return restricted_approvals.needs_new_answers(self._old.plan, self._new.plan)

    def _values(self, before: ActionSpec, spec: ActionSpec) -> tuple[Plan | Call, Plan | Call]:
        return self._old.values_for(before), self._new.values_for(spec)

    def _context(self, before: ActionSpec, spec: ActionSpec) -> str:
        was, now = self._values(before, spec)
        references = templates.references_of(spec)
        read_before = _params_read(before, was, templates.references_of(before))
        read_now = _params_read(spec, now, references)
        if changed := _changed_params(read_before, read_now, references, now.given):
            return f"the parameter {', '.join(changed)} changed"
        if spec.has_restricted_approval and self._needs_new_answers:
            return restricted_approvals.ASKED_AGAIN
        if _shape(before) != _shape(spec):
            return DEFINITION
        if _config_differs(
            references & templates.references_of(before), (before, was), (spec, now)
        ):
            return "its config changed"
        if _types(references, was) != _types(references, now):
            return "the type of a parameter changed"
        # A key that is filled in when the job is loaded doesn't say which values it was made from.
        if _definition(before) != _definition(spec) and _any_value_changed(was, now):
            return DEFINITION
        old_call, new_call = _call(before), _call(spec)
        if old_call and new_call:
            defaults = syntax.expressions_in(
                templates.value_templates(new_call.late_defaults.values())
            )
            if _reads_changed_value(defaults, (before, old_call), (spec, new_call)):
                return "a value in a default of its parameters changed"
        return ""

    def _outputs(self, before: ActionSpec, spec: ActionSpec) -> str:
        if not before.group or not spec.group:
            return ""
        was, now = self._values(before, spec)
        sides = (before, _call(before) or was), (spec, _call(spec) or now)
        expressions = syntax.expressions_in(spec.group.outputs.values())
        if before.group.outputs != spec.group.outputs or _reads_changed_value(expressions, *sides):
            return "its `outputs` changed"
        return ""

    def _until(self, before: ActionSpec, spec: ActionSpec) -> str:
        if not before.repeat or not spec.repeat:
            return ""
        was, now = self._values(before, spec)
        reads_changed = _reads_changed_value(
            [syntax.parse(spec.repeat.until)], (before, was), (spec, now)
        )
        if before.repeat.until != spec.repeat.until or reads_changed:
            return "its `until` changed"
        return ""


def _call(spec: ActionSpec) -> Call | None:
    return spec.group.call if spec.group else None


def _kind(spec: ActionSpec) -> tuple[bool, ...]:
    return spec.for_each is None, spec.repeat is None, spec.group is None


def _shape(spec: ActionSpec) -> tuple[object, ...]:
    ordering = (set(spec.needs), spec.implicit_needs, spec.on_failure_of, spec.in_finally)
    call = _call(spec)
    late_values = (call.late_arguments, call.late_defaults) if call else None
    return *ordering, spec.run_after_skip, *_kind(spec), late_values, spec.for_each, spec.item_name


def _code(before: ActionSpec, spec: ActionSpec) -> str:
    if before.requirements != spec.requirements:
        return "its requirements changed"
    if _definition(before) != _definition(spec):
        return DEFINITION
    if before.file_digest != spec.file_digest:
        return "its file changed"
    return "its inputs changed" if before.inputs != spec.inputs else ""


def _definition(spec: ActionSpec) -> tuple[object, ...]:
    question = spec.approval.question if spec.approval else None
    late = (spec.late.image, spec.late.patches) if spec.late else (None, ())
    return *cache_key.recipe(spec), cache_key.optional_keys(spec), late, spec.when, question


def _named_params(references: Collection[Reference], values: Plan | Call) -> dict[str, str]:
    if ("params",) in references:
        return values.params
    named = {path[1] for path in references if path[0] == "params"}
    return {name: value for name, value in values.params.items() if name in named}


def _types(references: Collection[Reference], values: Plan | Call) -> dict[str, str]:
    """Return the types of the parameters that expressions read, leaving out plain text."""
    named = {path[1] for path in references if path[0] == "params" and len(path) > 1}
    reads_all = ("params",) in references
    typed = (each for each in values.declared if each.type != "text")
    return {each.name: each.type for each in typed if reads_all or each.name in named}


def _reads_changed_value(expressions: Iterable[Expression], old: _Side, new: _Side) -> bool:
    references = templates.references_in(expressions)
    return (
        _named_params(references, old[1]) != _named_params(references, new[1])
        or _types(references, old[1]) != _types(references, new[1])
        or _config_differs(references, old, new)
    )


def _any_value_changed(was: Plan | Call, now: Plan | Call) -> bool:
    return _differs_in_common(was.params, now.params) or _differs_in_common(was.config, now.config)


def _differs_in_common(old: Any, new: Any) -> bool:
    """Compare two values, leaving out the keys that only one of them has."""
    if isinstance(old, dict) and isinstance(new, dict):
        return any(_differs_in_common(old[key], new[key]) for key in old.keys() & new.keys())
    return bool(old != new)


def _params_read(
    spec: ActionSpec, values: Plan | Call, references: Collection[Reference]
) -> dict[str, str]:
    """Return the parameters that a step reads. An action without `inputs` may read any of them."""
    if not spec.inputs and not spec.group:
        return values.params
    wanted = {*(spec.inputs.params if spec.inputs else ()), *_named_params(references, values)}
    return {name: value for name, value in values.params.items() if name in wanted}


def _changed_params(
    was: dict[str, str],
    now: dict[str, str],
    references: Collection[Reference],
    given: Collection[str],
) -> list[str]:
    """List the changed parameters. An added or removed one counts only if the step sees it."""
    takes_all = ("params",) in references
    return [
        name
        for name in {**was, **now}
        if was.get(name) != now.get(name)
        and (takes_all or name in given or (name in was and name in now))
    ]


def _config_differs(references: Collection[Reference], *sides: _Side) -> bool:
    old, new = (values.config if spec.config is None else spec.config for spec, values in sides)
    paths = (path[1:] for path in references if path[0] == "config")
    return any(_value_at(old, path) != _value_at(new, path) for path in paths)


def _value_at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
