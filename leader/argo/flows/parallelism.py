"""Translates a template's `parallelism`, which limits how many of its steps and items run at once."""

import re

from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.fields import Fields


def apply(template: Fields, steps: list[Keys], scope: Scope) -> None:
    if "parallelism" not in template:
        return
    if not re.fullmatch("[1-9][0-9]{0,8}", written := template.text("parallelism")):
        template.problem("parallelism", "must be a whole number above 0")
        return
    limit, before = int(written), _ancestors(steps)
    beside = {
        step["name"]: [
            n
            for n in before
            if n != step["name"] and n not in before[step["name"]] and step["name"] not in before[n]
        ]
        for step in steps
    }
    for step in steps:
        if "for-each" in step:
            step["parallelism"] = limit
    crowded = [
        s
        for s in steps
        if beside[s["name"]] and ("for-each" in s or len(beside[s["name"]]) >= limit)
    ]
    sharing = {name for step in crowded for name in (step["name"], *beside[step["name"]])}
    lock = {"name": f"${{{{ job.id }}}}/{scope.callers[-1].name}", "limit": limit}
    for step in (step for step in steps if step["name"] in sharing):
        if "flow" in step or "uses" in step or "lock" in step:
            template.note(
                "parallelism",
                "it limits each fan-out by itself, and not the groups that run side by side",
            )
        elif "approval" not in step:
            step["lock"] = lock


def _ancestors(steps: list[Keys]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    above: list[str] = []
    for step in steps:
        needs = step.get("needs", above)
        found[step["name"]] = set(needs).union(*(found.get(name, ()) for name in needs))
        above = [step["name"]]
    return found
