"""Reads lists of steps into a tree of flows, with their names, defaults and error actions."""

from collections import ChainMap, Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from leader.core.model.plan import MAX_GROUP_DEPTH
from leader.definition.compiler import order
from leader.definition.compiler.calls import Calls
from leader.definition.compiler.inheritance import Defaults, GroupDefaults, Role
from leader.definition.compiler.job_file import BoundFile
from leader.definition.compiler.step_count import StepCount
from leader.definition.compiler.tree import Flow, Step
from leader.definition.parsing import deadline
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Fields, Unresolved
from leader.definition.schema.defaults import over
from leader.definition.schema.group_keys import is_group
from leader.definition.source.library_address import Address
from leader.expressions.syntax import OPENING


class _Position(Struct, frozen=True, kw_only=True):
    """Says where a flow stands in the job."""

    bound: BoundFile
    defaults: Defaults
    users: tuple[Address, ...]
    """Lists the files that lead here by `uses`, and ends with the flow's own."""
    group: str | None = None
    depth: int = 0
    role: Role = Role()
    workers: int | None = None
    """Holds the `workers` of the nearest group around it that has any, which reaches through `uses`."""
    presets: tuple[Node, ...] = ()
    """Holds the keys from the settings, and the `pod` of each `uses` that leads here."""
    outside: tuple[dict[str, Step], ...] = ()
    """Holds the steps of the flows around it in the same file."""


class FlowReader:
    """Reads a job's steps, and adds any mistakes to the problems of their file's scope."""

    def __init__(self, calls: Calls, presets: tuple[Node, ...]) -> None:
        self._calls = calls
        self._presets = presets
        self._count = StepCount(calls)

    def read(self, job: BoundFile) -> Flow:
        self._count.check_ahead(job)
        defaults = Defaults(job, self._presets, None)
        position = _Position(
            bound=job, defaults=defaults, users=(job.file.address,), presets=self._presets
        )
        return self._flow(job.file.flow, job.file.top, position)

    def _flow(self, nodes: list[Node], holder: Fields, position: _Position) -> Flow:
        """Read the steps of a job or of a group, whose own keys are `holder`."""
        deadline.check()
        problems, last = position.bound.scope.problems, holder.get("finally", [])
        shared_defaults = position.defaults.of(position.bound.shared)
        self._count.add([*nodes, *last], problems, error_by_default="error" in shared_defaults)
        written: dict[str, Step] = {}
        for listed, in_finally in ((nodes, False), (last, True)):
            for node in listed:
                with problems.gathering():
                    _add(written, node, position, in_finally=in_finally)
        steps = {each.name: each for each in _with_error_actions(written, position)}
        before = order.predecessors(steps, ChainMap(*position.outside), problems)
        flow = Flow(
            bound=position.bound,
            group=position.group,
            steps=steps,
            before=before,
            order=order.dependency_order(steps, before, problems),
            outputs=None if "outputs" in holder.wrong else holder.get("outputs", {}),
            is_cleanup=position.role.is_cleanup,
        )
        for step in steps.values():
            if step.is_group:
                with problems.gathering():
                    self._read_body(step, flow, position)
        return flow

    def _read_body(self, step: Step, flow: Flow, outer: _Position) -> None:
        own = step.own
        if outer.depth == MAX_GROUP_DEPTH:
            raise DefinitionError(
                own.node.place, f"groups are nested deeper than the limit of {MAX_GROUP_DEPTH}"
            )
        own_role = Role(step.is_cleanup, step.on_failure_of is not None)
        inner: dict[str, Any] = {
            "group": flow.full_name(step.name),
            "depth": outer.depth + 1,
            "workers": own.get("workers", outer.workers),
            "role": Role(*map(any, zip(outer.role, own_role, strict=True))),
        }
        if "uses" in own:
            if called := self._calls.bind(step, outer.users):
                step.call, bound = called
                presets = inner["presets"] = (*outer.presets, *_pod_preset(step))
                defaults = Defaults(bound, presets, inner["role"], inner["workers"])
                users = (*outer.users, bound.file.address)
                position = _Position(bound=bound, defaults=defaults, users=users, **inner)
                step.body = self._flow(bound.file.flow, bound.file.top, position)
        elif own.get("flow"):
            position = structs.replace(
                outer,
                defaults=GroupDefaults(
                    outer.defaults, own.get("defaults"), own_role, own.get("workers")
                ),
                outside=(flow.steps, *outer.outside),
                **inner,
            )
            step.body = self._flow(own["flow"], own, position)
        elif not own.wrong & {"flow", "uses"}:
            raise DefinitionError(
                own.node.place,
                f"{step.name!r} has no actions: list them under `flow`, or name a folder in `uses`",
            )


def _pod_preset(step: Step) -> tuple[Node, ...]:
    """Return the `pod` of a `uses` as defaults for its library, with the caller's values in it."""
    if "pod" not in step.own:
        return ()
    written = step.own.nodes["pod"]
    if step.scope.is_late(written):
        step.scope.problems.add(
            written.place,
            "pod: on a `uses`, it can use only what is known when the job starts: pass the value "
            "through `with`, and put `pod` in the job that is used",
        )
        return ()
    try:
        return (Node(written.place, {"pod": _as_written(step.scope.filled(written))}),)
    except Unresolved:  # the job is only checked, and a parameter has no value
        return ()


def _as_written(node: Node) -> Node:
    """Return a node in which nothing would be taken for an expression."""
    if isinstance(node.value, str):
        return Node(node.place, node.value.replace(OPENING, "${{ '${{' }}"), node.plain)
    if isinstance(node.value, list):
        return node.holding([_as_written(each) for each in node.value])
    return node.holding({key: _as_written(each) for key, each in node.value.items()})


def _add(steps: dict[str, Step], node: Node, position: _Position, *, in_finally: bool) -> None:
    bound, group = position.bound, is_group(node)
    config = bound.shared if group else bound.config_scope_of(node)
    own = config.keys.step(node)
    if (name := own.get("name")) in steps:
        first = steps[name].own.node.place.line
        raise DefinitionError(node.place, f"the name {name!r} is used twice, first on line {first}")
    if name:
        keys = own if group else over(position.defaults.of(config, is_cleanup=in_finally), own)
        steps[name] = Step(
            name=name, own=own, keys=keys, config=config, in_finally=in_finally, is_group=group
        )
    elif "name" not in own.wrong:
        raise DefinitionError(node.place, f"this {'group' if group else 'action'} has no `name`")


def _with_error_actions(steps: dict[str, Step], position: _Position) -> Iterator[Step]:
    bound = position.bound
    errors = {name: each.keys["error"] for name, each in steps.items() if "error" in each.keys}
    uses = Counter(error.get("name") for error in errors.values())
    taken = set(steps)
    for name, step in steps.items():
        yield step
        if (error := errors.get(name)) is None:
            continue
        own = error.get("name")
        # One error action may serve many, through `defaults` or an anchor. Each gets its own run.
        handler = own if own and uses[own] == 1 else f"{name}.{own or 'error'}"
        if handler in taken:
            bound.scope.problems.add(error.node.place, f"the name {handler!r} is used twice")
            continue
        taken.add(handler)
        group = is_group(error.node)
        yield Step(
            name=handler,
            own=error,
            keys=error
            if group
            else over(position.defaults.of(step.config, is_cleanup=True), error),
            config=bound.config_scope_of(error.node) if "config" in error else step.config,
            in_finally=step.in_finally,
            on_failure_of=name,
            is_group=group,
        )
