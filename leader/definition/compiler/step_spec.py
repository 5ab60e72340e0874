"""Builds the part of a spec that an action and a group share, and the spec of a group."""

from typing import Any

from leader.core.model.plan import ActionSpec, Group, Repeat, Resources, RunPolicy
from leader.core.templating import templates
from leader.definition.compiler.tree import Flow, Step
from leader.definition.schema.action_keys import POLICY_KEYS

MAX_FOLDER_NAME = 255


def placement(step: Step, flow: Flow) -> dict[str, Any]:
    """Return the fields that say where a step stands, and whether it runs."""
    needs = () if step.on_failure_of else flow.before[step.name]
    when = step.keys.get("when")
    return {
        "name": flow.full_name(step.name),
        "member_of": flow.group,
        "library": flow.bound.file.library,
        "needs": tuple(map(flow.full_name, needs)) if flow.group else needs,
        "implicit_needs": bool(needs) and "needs" not in step.keys,
        "run_after_skip": step.keys.get("run-after-skip", False),
        "on_failure_of": step.on_failure_of and flow.full_name(step.on_failure_of),
        "in_finally": step.in_finally,
        "when": when and str(when),
    }


def repetition(step: Step) -> dict[str, Any]:
    """Return the fields that say how often a step runs."""
    found: dict[str, Any] = {}
    if items := step.keys.get("for-each"):
        found["for_each"] = plain(items.listed)
        found["has_late_items"] = items.is_late
        found["item_name"] = step.keys.get("as")
    if repeat := step.keys.get("repeat"):
        found["repeat"] = Repeat(until=str(repeat.until), max=repeat.max)
    return found


def plain(value: Any) -> Any:
    """Return nested lists and mappings with each `Template` as the text that it is."""
    return templates.filled(value, str)


def policy_fields(step: Step) -> dict[str, Any]:
    return {key.replace("-", "_"): step.keys[key] for key in POLICY_KEYS if key in step.keys}


def check_fan_out_keys(step: Step) -> None:
    own, problems = step.own, step.scope.problems
    if step.has("for-each"):
        return
    if "parallelism" in own:
        problems.add(
            own.nodes["parallelism"].place,
            "parallelism: is for the instances of `for-each`; for the whole job, "
            "write it at the top or use --parallelism",
        )
    if "as" in own:
        problems.add(own.nodes["as"].place, "as: names the item of `for-each`, and there is none")


def check_folder_name(step: Step) -> None:
    if len(step.name.encode()) > MAX_FOLDER_NAME:
        step.scope.problems.add(
            step.own.node.place, "this name is too long for the folder of its artifacts"
        )


def of_group(step: Step, flow: Flow) -> ActionSpec:
    check_fan_out_keys(step)
    adopted = step.body.bound.limits if step.body and step.call else {}
    return ActionSpec(
        **placement(step, flow),
        **repetition(step),
        argv=(),
        size=Resources(0, 0),
        group=Group(
            outputs=plain(step.body.outputs or {}) if step.body else {},
            fail_fast=step.own.get("fail-fast", adopted.get("fail-fast", False)),
            call=step.call,
        ),
        policy=RunPolicy(**{"timeout": adopted.get("timeout"), **policy_fields(step)}),
    )
