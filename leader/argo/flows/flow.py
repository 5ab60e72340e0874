"""Translates a template with `steps` or a `dag` into a group."""

import re
from dataclasses import replace

from leader.argo.actions.variables import variable_name
from leader.argo.expressions import conditions, values
from leader.argo.expressions.values import TRUE, Expr
from leader.argo.flows import arguments, calling, endings, fan_outs, graph, hooks, loops, results
from leader.argo.flows.calling import Call, Translate
from leader.argo.flows.depends import FAILED, SUCCEEDED
from leader.argo.flows.endings import Endings
from leader.argo.flows.graph import Task
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body, Ended, Keys
from leader.argo.reading import catalog
from leader.argo.reading.fields import Fields, scalar_text
from leader.argo.report import Untranslatable

FAILURE_CHECK = "fail-if-unhandled"


class Flow:
    def __init__(self, template: Fields, scope: Scope, call: Translate) -> None:
        self._template = template
        self._scope = scope
        self._call = call
        self._tasks = graph.read(template, scope)
        self._endings: dict[str, Endings] = {}
        self._steps: list[Keys] = []
        self._names: dict[str, str] = {}
        """Maps each task to its step, which has another name if it would hide an outer one."""
        self._inherited: set[str] = set()
        """Names the steps whose artifacts the next one gets if it has no `needs`."""
        for name in self._tasks:
            taken = {*scope.reserved, *self._tasks, *self._names.values()}
            other = catalog.unused(f"{scope.callers[-1].name}-{name}", taken)
            self._names[name] = other if name in scope.reserved else name

    def translate(self) -> Body:
        template, scope = self._template, self._scope
        last = loops.take_last_call(self._tasks, template, scope)
        carried = loops.carry_inputs(last, template, scope) if last else []
        for task in self._tasks.values():
            known = len(scope.workflow.report.unplaced)
            step = self._step(task)
            task.fields.finish("arguments", "depends", "dependencies", *fan_outs.KEYS)
            self._steps.append(calling.with_todo(step, scope.workflow.report.take_since(known)))
        with template.translating("dag"):
            self._add_failure_check()
        body = Body({"flow": self._steps})
        with template.translating("steps" if "steps" in template else "dag"):
            if last:
                body.keys |= loops.keys(
                    last, carried, endings.guard_of(last, self._endings), template, scope
                )
            if not self._steps:
                raise Untranslatable("it has no steps")
        results.add(body, template.child("outputs"), scope)
        return body

    def _step(self, task: Task) -> Keys:
        fields, name = task.fields, self._names[task.name]
        self._scope.needs.clear()
        scope = replace(self._scope, step_name=task.name)
        template = calling.template_of(fields, scope)
        # Within a group, `item` may come to mean that of an inner fan-out.
        is_group = template and (template.is_group or hooks.has_any(fields))
        item = (
            f"{variable_name(name).lower().lstrip('0123456789')}_item"
            if is_group and _has_fan_out(template)
            else "item"
        )
        if item != "item" and item in repr(scope.inputs):
            item += f"_{len(scope.callers)}"
        fan_out = fan_outs.translate(fields, scope, item)
        scope.item = fan_out.item if fan_out else None
        guard, when = TRUE, TRUE
        with fields.translating("depends"):
            guard = endings.guard_of(task, self._endings)
        with fields.translating("when"):
            when = conditions.translate(fields.text("when"), scope.lookup)
        is_per_item = bool(fan_out and re.search(rf"(?<![\w.'-]){item}\b(?!['-])", when.code))
        if is_per_item and guard != TRUE:
            fields.problem(
                "when", "it goes by both `depends` and the item: put the step in a group"
            )
        body = self._body(task, template, scope)
        keys = self._placement(task, guard, when)
        if fan_out:
            keys |= {"for-each": fan_out.for_each, **({"as": item} if item != "item" else {})}
        if task.continues or task.is_handled:
            keys["allow-failure"] = True
        ways = self._endings[task.name] = Endings(
            name,
            guard=guard,
            has_when=when != TRUE and not is_per_item,
            may_fail="allow-failure" in keys,
            items="" if not fan_out else "computed" if fan_out.is_computed else "written",
        )
        ended = Ended(name, body, bool(ways.phases_in("skipped")), bool(fan_out), {SUCCEEDED: TRUE})
        with fields.translating("depends"):
            ended.phases = ways.phases()
        self._scope.steps[task.name] = ended
        results.publish(ended, self._scope)
        if fan_out and "approval" in body.keys:  # each item asks for itself
            body = body.in_group(name)
        return body.step(name, **keys)

    def _body(self, task: Task, template: catalog.Template | None, scope: Scope) -> Body:
        fields, name = task.fields, self._names[task.name]
        if not template:
            fields.unread()
            return calling.unknown()
        given = arguments.read(fields.child("arguments"), template, scope)

        def reads(part: str) -> bool:
            return catalog.reads(self._template.data, task.name, part)

        # A group that has failed shows no outputs, but an action does.
        may_fail = task.continues or task.is_handled or hooks.has_any(fields)
        is_inline = reads("exitCode") or (
            may_fail and not template.is_group and reads("outputs.(parameters|result)")
        )
        body = self._call(Call(template, name, given, reads("outputs.result"), is_inline), scope)
        if not hooks.has_any(fields):
            return body
        state = Expr(
            f"{values.member('actions', name)}.state == 'complete'", "bool", values.COMPARISON
        )
        own = Ended(name, body, phases={SUCCEEDED: state, FAILED: values.negated(state)})
        taken = {name, *scope.reserved, *(each.name for each in scope.steps.values())}
        found = hooks.translate(
            fields, replace(scope, steps={**scope.steps, task.name: own}), self._call, taken
        )
        scope.needs.discard(name)
        group = body.in_group(name, after=found.beside)
        group.keys["finally"] = found.last
        return group

    def _placement(self, task: Task, guard: Expr, when: Expr) -> Keys:
        """Return the keys that say when a step runs."""
        by_step = {step: name for name, step in self._names.items()}
        for_files = [
            name
            for step, name in by_step.items()
            if step in self._scope.needs and name in self._endings
        ]
        above = [by_step[self._steps[-1]["name"]]] if self._steps else []
        needs = list(dict.fromkeys([*task.needs, *for_files]))
        keys: Keys = {}
        if guard != TRUE and endings.is_implied(guard, needs, self._endings):
            guard, after_skip, may_follow = TRUE, False, False
        else:
            after_skip = endings.runs_after_skip(task, needs, self._endings)
            may_follow = task.needs == above and set(for_files) <= {*above, *self._inherited}
        if may_follow:
            self._inherited.update(above)
        else:
            self._inherited = set(needs)
            keys["needs"] = [self._names[name] for name in needs]
            if after_skip:
                keys["run-after-skip"] = True
        with task.fields.translating("when"):
            if (condition := values.all_of([guard, when])) != TRUE:
                keys["when"] = condition.code
        return keys

    def _add_failure_check(self) -> None:
        """Fail the group where Argo would, although the failure had to be allowed for `when` to see it."""
        tasks = self._tasks
        if not any(task.is_handled for task in tasks.values()):
            return
        if (test := endings.unhandled_failure(tasks, self._endings)) != values.FALSE:
            needed = {name for task in tasks.values() for name in task.needs}
            self._steps.append({
                "name": catalog.unused(FAILURE_CHECK, self._names.values()),
                "needs": [self._names[name] for name in tasks if name not in needed],
                "run-after-skip": True,
                "when": test.code,
                "run": "echo 'a step has failed, and no later one has made up for it' >&2; exit 1",
            })  # fmt: skip


def _has_fan_out(template: catalog.Template | None) -> bool:
    """Tell whether a template may hold a fan-out, at any depth."""
    if not template:
        return False
    for step in catalog.calls_in(template.data):
        inner = template.owner.templates.get(scalar_text(step.get("template")))
        if (
            any(key in step for key in fan_outs.KEYS)
            or not inner
            or "steps" in inner
            or "dag" in inner
        ):
            return True
    return False
