"""Defines a call of a template, and finds the template that a step names."""

from collections.abc import Callable
from dataclasses import dataclass, field

from leader.argo.flows.arguments import Arguments
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body, Keys
from leader.argo.reading.catalog import Document, Template
from leader.argo.reading.fields import Fields, Map
from leader.argo.report import Finding, Untranslatable


@dataclass
class Call:
    template: Template
    name: str
    """Names the step."""
    arguments: Arguments = field(default_factory=Arguments)
    wants_result: bool = False
    must_be_inline: bool = False
    """Is true if the caller reads what a `uses` doesn't show."""


Translate = Callable[[Call, Scope], Body]


def unknown() -> Body:
    """Return what stands for a step whose template can't be translated."""
    return Body({"run": "false"}, is_known=False)


def template_of(step: Fields, scope: Scope) -> Template | None:
    """Return the template that a step or a hook runs, or report that there is none."""
    owner = scope.callers[-1].owner if scope.callers else scope.workflow.owner
    key = next((key for key in ("templateRef", "inline") if key in step), "template")
    with step.translating(key):
        if key == "inline":
            return Template(owner, step.text("name"), step.child(key).data)
        if key == "template":
            return named(owner, step.text(key))
        reference = step.child(key)
        step.raw("template")
        return named(
            scope.workflow.catalog.owner(reference.data, step.place()), reference.text("template")
        )
    return None


def named(owner: Document, name: str) -> Template:
    if "{{" in name:
        raise Untranslatable("a template can't be chosen at run time: write a step for each choice")
    if not isinstance(data := owner.templates.get(name), Map):
        raise Untranslatable(f"{owner.name} has no template {name!r}")
    return Template(owner, name, data)


def with_todo(keys: Keys, problems: list[Finding]) -> Keys:
    return {**keys, "todo": [*keys.get("todo", ()), *problems]} if problems else keys
