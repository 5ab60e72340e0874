"""Translates exit handlers and lifecycle hooks."""

import re
from dataclasses import replace
from typing import NamedTuple

from leader.argo.expressions import expr
from leader.argo.flows import arguments, calling
from leader.argo.flows.calling import Call, Translate
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.catalog import unused
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable

_AT_START = re.compile(r"""\s*(true|[\w.\[\]"'-]+\.status\s*==\s*["']Running["'])\s*""")


class Hooks(NamedTuple):
    beside: list[Keys]
    """Lists the steps that start together with what they belong to."""
    last: list[Keys]


def has_any(holder: Fields) -> bool:
    return bool(holder.raw("onExit") or holder.raw("hooks"))


def translate(holder: Fields, scope: Scope, call: Translate, taken: set[str]) -> Hooks:
    """Return the hooks of a workflow or of a step. `taken` holds the names of the steps beside them."""
    found, listed = Hooks([], []), holder.child("hooks")
    for key in sorted(listed.data, key=lambda key: key == "exit"):
        if key == "exit" and holder.text("onExit"):
            listed.note(key, "Argo runs `onExit` in its place, so it is left out")
            continue
        known, hook = len(scope.workflow.report.unplaced), listed.child(key)
        source = hook.text("expression")
        at_start = key != "exit" and _AT_START.fullmatch(source)
        keys: Keys = {"needs": []} if at_start else {}
        with hook.translating("expression"):
            if source and not at_start:
                if key != "exit" and (
                    ".status" not in source or re.search("Running|Pending|!=", source)
                ):
                    raise Untranslatable(
                        "a hook runs at the start or at the end: make it a step with `when`"
                    )
                keys["when"] = expr.translate(source, scope.lookup).code
        own = replace(scope, is_exiting=False, steps={}) if at_start else scope
        template = calling.template_of(hook, scope)
        name = unused(template.name if template and key == "exit" else key, taken)
        taken.add(name)
        body = calling.unknown()
        if template:
            given = arguments.read(hook.child("arguments"), template, own)
            body = call(Call(template, name, given), own)
        hook.finish("arguments")
        # In Argo, only the workflow's own exit handler can fail it.
        if key != "exit" or scope.callers:
            keys["allow-failure"] = True
        step = calling.with_todo(body.step(name, **keys), scope.workflow.report.take_since(known))
        (found.beside if at_start else found.last).append(step)
    with holder.translating("onExit"):
        if handler := holder.text("onExit"):
            owner = scope.callers[-1].owner if scope.callers else scope.workflow.owner
            name, keys = unused(handler, taken), {"allow-failure": True} if scope.callers else {}
            given = arguments.Arguments({} if scope.callers else dict(scope.workflow.params))
            found.last.append(
                call(Call(calling.named(owner, handler), name, given), scope).step(name, **keys)
            )
    return found
