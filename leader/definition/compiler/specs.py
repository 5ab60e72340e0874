"""Turns a tree of flows into a flat list of specs, and checks each step's expressions on the way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import structs

from leader.core.model.plan import MAX_NODES, ActionSpec
from leader.definition.compiler import action_spec, step_spec
from leader.definition.compiler.frameworks import Frameworks, framework_keys
from leader.definition.compiler.references import References, Site, may_be_false
from leader.definition.compiler.tree import Flow, Step
from leader.definition.compiler.visibility import Level, Visible
from leader.definition.parsing import deadline
from leader.definition.schema.defaults import PROGRAM_KEYS

# Without these, checking the rest of an action would find mistakes that aren't there.
ESSENTIAL_KEYS = {*PROGRAM_KEYS, "runner", "approval", "needs", "when", "for-each", "flow", "uses"}

FrameworkKeys = Mapping[str, Mapping[str, Any]]


class Built(NamedTuple):
    specs: list[ActionSpec]
    """Lists the steps as they are written, with each group before its members."""
    nodes: int
    """Counts the nodes that they are sure to come to."""


class SpecBuilder:
    """Builds specs, and adds any mistakes to the problems of their file's scope."""

    def __init__(self) -> None:
        self.frameworks = Frameworks()
        self._references = References()

    def build(self, top: Flow) -> tuple[ActionSpec, ...]:
        return tuple(self._flow(Level(top), Site(top.bound.scope, Visible()), {}).specs)

    def _flow(self, level: Level, around: Site, outer_keys: FrameworkKeys) -> Built:
        deadline.check()
        flow, built, skippable = level.flow, {}, set[str]()
        others = {
            **{name: keys for name, keys in outer_keys.items() if name not in flow.steps},
            **framework_keys(flow.steps.values()),
        }
        for name in flow.order:
            step, needs = flow.steps[name], flow.before[name]
            is_explicit = step.on_failure_of or (
                "needs" in step.keys and not step.keys.get("run-after-skip")
            )
            guarded = bool(is_explicit and needs) and skippable.issuperset(needs)
            if guarded or step.on_failure_of or may_be_false(step.keys.get("when"), step.scope):
                skippable.add(name)
            if step.is_group or not step.keys.wrong & ESSENTIAL_KEYS:
                site = Site(
                    step.scope,
                    around.visible.at(level, step),
                    around.may_be_skipped or guarded,
                    around.may_have_no_items,
                )
                with step.scope.problems.gathering():
                    built[name] = self._step(step, flow, site, others, name in skippable)
        ended = around._replace(scope=flow.bound.scope, visible=around.visible.at(level, None))
        for name, text in (flow.outputs or {}).items():
            place = flow.bound.file.top.node.place
            self._references.check_texts(f"outputs: {name}", [text], ended, place)
        specs = [spec for name in flow.steps if name in built for spec in built[name].specs]
        return Built(specs, _total(built, flow))

    def _step(
        self, step: Step, flow: Flow, whole: Site, others: FrameworkKeys, is_skippable: bool
    ) -> Built:
        """Build one step. `whole` is what it sees before it has an item or a round of its own."""
        references, keys, place = self._references, step.keys, step.own.node.place
        texts: action_spec.Texts
        if step.is_group:
            spec, texts = step_spec.of_group(step, flow), {"with": step.late_texts}
        else:
            spec, texts = action_spec.build(step, flow, self.frameworks, others)
        repeats = step.is_group or spec.runs
        per_item = whole.visible.with_item_of(step) if repeats else whole.visible
        if spec.when:
            references.check_condition(
                "when", keys["when"], whole._replace(visible=per_item), place
            )
        if spec.when and spec.for_each is not None:
            references.try_on_items(spec, keys["when"], whole, place)
        if is_skippable:
            whole = whole._replace(may_be_skipped=True)
        if spec.approval:
            references.check_texts("approval", [keys["approval"].question], whole, place)
        count = 1
        if spec.for_each is not None:
            count = references.count_items(
                keys["for-each"], whole, step.keys.nodes["for-each"].place
            )
        work = whole._replace(
            visible=per_item.with_round_of(step) if repeats else per_item,
            may_have_no_items=whole.may_have_no_items or not count,
        )
        for key, listed in texts.items():
            references.check_texts(key, listed, work, place)
        members, in_until = Built([], 0), work.visible
        if step.body and step.call:
            members = self._flow(Level(step.body), work._replace(visible=Visible()), {})
        elif step.body:
            members = self._flow(level := Level(step.body), work, others)
            in_until = in_until.at(level, None)
        if any(member.artifacts for member in members.specs):
            step_spec.check_folder_name(step)
        if spec.repeat and (step.body or not step.is_group):
            site = work._replace(visible=structs.replace(in_until, in_until=True))
            references.check_condition("until", keys["repeat"].until, site, place)
        each = 1 + members.nodes + (spec.repeat is not None)
        return Built([spec, *members.specs], each if spec.for_each is None else 1 + count * each)


def _total(built: dict[str, Built], flow: Flow) -> int:
    """Add up a flow's nodes. A flow with too many is reported, and then counts as having none."""
    if (total := sum(each.nodes for each in built.values())) <= MAX_NODES:
        return total
    largest = flow.steps[max(built, key=lambda name: built[name].nodes)]
    largest.scope.problems.add(
        largest.own.node.place,
        f"{largest.name!r} takes the job over the limit of {MAX_NODES} nodes, which counts every "
        f"action, group, instance and round: it comes to at least {total}",
    )
    return 0
