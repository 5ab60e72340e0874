"""Translates a template that calls itself as its last step into `repeat`."""

from leader.argo.expressions import conditions, values
from leader.argo.expressions.values import Expr
from leader.argo.flows import arguments, fan_outs, hooks
from leader.argo.flows.graph import Task, ancestors
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.catalog import maps_in
from leader.argo.reading.fields import Fields, dig
from leader.argo.report import Untranslatable

MAX_ROUNDS = 1000


def take_last_call(tasks: dict[str, Task], template: Fields, scope: Scope) -> Task | None:
    """Remove and return the task by which a template calls itself, if that makes it a loop."""
    owner, name, _ = scope.callers[-1]
    own = {"name": owner.name, "template": name}
    calls = [
        t
        for t in tasks.values()
        if t.fields.data.get("template") == name or t.fields.data.get("templateRef") == own
    ]
    if len(calls) != 1 or len(tasks) == 1 or "outputs" in template:
        return None
    last, fields = calls[0], calls[0].fields
    is_plain = not (
        last.continues or hooks.has_any(fields) or any(key in fields for key in fan_outs.KEYS)
    )
    is_last = not any(last.name in task.needs for task in tasks.values())
    in_loop = "previous.outputs" in repr(scope.inputs)
    if (
        not is_plain
        or not is_last
        or in_loop
        or "when" not in fields
        or "." in fields.text("depends")
    ):
        return None
    if len(ancestors(tasks, [last.name])) < len(tasks):
        fields.note("name", f"each round of {name} ends before the next begins")
    return tasks.pop(last.name)


def carry_inputs(last: Task, template: Fields, scope: Scope) -> list[str]:
    """Have each input that changes come from the round before, and return their names."""
    given = {
        str(e.get("name")): e.get("value")
        for e in maps_in(dig(last.fields.data, "arguments", "parameters"))
    }
    carried = [
        name
        for name in scope.inputs
        if str(given.get(name)).replace(" ", "") != f"{{{{inputs.parameters.{name}}}}}"
    ]
    with last.fields.translating("arguments"):
        if dig(template.data, "inputs", "artifacts"):
            raise Untranslatable(
                "a loop gets the last round's artifacts in $LEADER_INPUTS: read them there"
            )
        for name in carried:
            first = scope.inputs[name]
            code = f"previous.outputs.get({name!r}, {values.as_expr(first).code})"
            scope.inputs[name] = (Expr(code, samples=values.samples(first)),)
    return carried


def keys(last: Task, carried: list[str], guard: Expr, template: Fields, scope: Scope) -> Keys:
    """Return the keys that repeat a group for as long as its template would call itself."""
    fields, again, outputs = last.fields, values.FALSE, {}
    with fields.translating("when"):
        again = values.all_of([guard, conditions.translate(fields.text("when"), scope.lookup)])
    given = arguments.read(fields.child("arguments"), scope.callers[-1], scope)
    inner = Scope(scope.workflow, scope.folder, scope.callers, from_caller=scope.from_caller)
    arguments.bind(template.child("inputs"), given, inner)
    with fields.translating("arguments"):
        outputs = {
            name: values.render(values.with_default(inner.inputs[name], ("",))) for name in carried
        }
    fields.finish("template", "templateRef")
    return {"repeat": {"until": values.negated(again).code, "max": MAX_ROUNDS}, "outputs": outputs}
