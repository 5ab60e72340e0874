"""Gives the names in an expression their values, as seen from one node."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from leader.core.model import failure_cause, param_types
from leader.core.model.failure_cause import Ending
from leader.core.model.items import item_of
from leader.core.model.job_state import JobState
from leader.core.model.plan import Call, Plan
from leader.core.model.state import ActionStatus, Job, State
from leader.core.model.steps import Kind
from leader.core.templating import fanout
from leader.expressions import functions
from leader.expressions.syntax import Reference

# Only a step under `finally` sees these parts of `job`.
ENDING_NAMES = ("state", "failures", "duration")
ANSWER_NAMES = ("approved", "by", "at", "comment")


def job_names(
    *, job_id: str, user: str, slot: float, previous_slot: float | None, timezone: str
) -> dict[str, str]:
    return {
        "id": job_id,
        "user": user,
        "slot": functions.moment(slot),
        "previous_slot": "" if previous_slot is None else functions.moment(previous_slot),
        "timezone": timezone,
    }


def names_of(job: Job) -> dict[str, str]:
    return job_names(
        job_id=job.id,
        user=job.user,
        slot=job.slot,
        previous_slot=job.previous_slot,
        timezone=job.timezone,
    )


class Viewpoint(NamedTuple):
    """Holds what an expression can see. A job that is run by `uses` sees nothing of its caller."""

    nodes: list[ActionStatus]
    """Lists the nodes whose item or round it sees, from the inside out."""
    groups: list[ActionStatus | None]
    """Lists the groups whose members it sees, from the inside out. None is the job."""

    @property
    def caller(self) -> ActionStatus | None:
        """Return the node that runs the expression's file by `uses`, if there is one."""
        return self.groups[-1]


def viewpoint(state: JobState, node: ActionStatus | None, *, inside: bool = False) -> Viewpoint:
    """Return what a node's keys see. With `inside`, that includes the members of a group."""
    nodes: list[ActionStatus] = []
    groups: list[ActionStatus | None] = []
    for each in state.path_up(node):
        if state.kind_of(each) is Kind.GROUP and (inside or each is not node):
            groups.append(each)
            if call_of(state, each):
                return Viewpoint(nodes, groups)
        nodes.append(each)
    return Viewpoint(nodes, [*groups, None])


def call_of(state: JobState, node: ActionStatus) -> Call | None:
    group = state.spec_of(node).group
    return group.call if group else None


class Names:
    def __init__(self, state: JobState) -> None:
        self._state = state
        self._job = names_of(state.job)
        self._plans_params = param_types.typed(state.plan.declared, state.plan.params)
        # Each instance of one fan-out may read these of another, so they are worked out only once.
        self._gathered: dict[str, tuple[dict[str, str], bool]] = {}
        self._states: dict[str, list[str]] = {}
        self._exit_codes: dict[str, list[Any]] = {}
        self._moments: dict[str, dict[str, float]] = {}
        self._endings: dict[str, Ending] = {}

    def forget(self, name: str) -> None:
        for known in (self._gathered, self._states, self._exit_codes, self._moments, self._endings):
            known.pop(name, None)

    def ending(self, node: ActionStatus) -> Ending | None:
        """Tell a node under a `finally` how the flow before the nearest one has ended."""
        state = self._state
        for each in state.path_up(node):
            if not each.level and state.spec_of(each).in_finally:
                if each.name not in self._endings:
                    self._endings[each.name] = failure_cause.ending(state, state.parent_of(each))
                return self._endings[each.name]
        return None

    def values(
        self, view: Viewpoint, references: Iterable[Reference], params: dict[str, str]
    ) -> dict[str, Any]:
        """Return the names that these references need. `params` are those of the view's file."""
        names: dict[str, Any] = {"actions": {}, "job": self._job, "item": None}
        for root, *path in references:
            if root == "actions":
                other = self._find(view, path[0])
                self._describe(other, path[1:], names["actions"].setdefault(path[0], {}))
            elif root == "params":
                names["params"] = self._typed(view, params)
            elif root == "config":
                names["config"] = self._config(view)
            elif root == "job" and (not path or path[0] in ENDING_NAMES):
                names["job"] = {**self._job, **self._ending(view)}
            elif root in ("round", "previous"):
                names.update(self._round(view))
            elif root != "job":
                names.update(self._items(view))
        return names

    def _holder(self, view: Viewpoint) -> Plan | Call:
        return (view.caller and call_of(self._state, view.caller)) or self._state.plan

    def _typed(self, view: Viewpoint, params: dict[str, str]) -> dict[str, Any]:
        if not view.caller:
            return self._plans_params
        return param_types.typed(self._holder(view).declared, params)

    def _config(self, view: Viewpoint) -> dict[str, Any]:
        own = self._state.spec_of(view.nodes[0]).config if view.nodes else None
        return self._holder(view).config if own is None else own

    def _ending(self, view: Viewpoint) -> dict[str, Any]:
        if not view.nodes or not (ending := self.ending(view.nodes[0])):
            return {}
        state = self._state
        last = next(
            e for e in state.path_up(view.nodes[0]) if not e.level and state.spec_of(e).in_finally
        )
        flow = (
            e for e in state.children_of(state.parent_of(last)) if not state.spec_of(e).in_finally
        )
        duration = round(self._times(flow)["ended"] - state.job.created)
        return {"state": ending.state.value, "failures": ending.failures, "duration": duration}

    def _times(self, nodes: Iterable[ActionStatus]) -> dict[str, float]:
        """Return when the latest attempts below these nodes ran, or with none, when the job was created."""
        state, created = self._state, self._state.job.created
        leaves = (leaf for node in nodes for leaf in state.leaves(node))
        latest = [each for leaf in leaves for each in state.attempts[leaf.name][-1:]]
        return {
            "started": min((each.started for each in latest if each.started), default=created),
            "ended": max((each.ended for each in latest if each.ended), default=created),
        }

    def _items(self, view: Viewpoint) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for node in reversed(view.nodes):
            if node.item is not None:
                found["item"], found["index"] = item_of(node), node.index
                if name := self._state.spec_of(node).item_name:
                    found[name] = found["item"]
        return found

    def _round(self, view: Viewpoint) -> dict[str, Any]:
        node = next(filter(self._state.is_round, view.nodes))
        outputs = {}
        if node.index and node.parent:
            before = self._state.child_at(self._state.actions[node.parent], node.index - 1)
            outputs = dict(before.result.outputs)
        return {"round": node.index, "previous": {"outputs": outputs}}

    def _find(self, view: Viewpoint, name: str) -> ActionStatus:
        for group in view.groups:
            parent = group.name if group else None
            node = self._state.actions.get(f"{parent}/{name}" if parent else name)
            if node and node.parent == parent and not node.level:
                # In `until`, a loop's own name stands for the round that has just ended.
                return next((each for each in view.nodes if each.step == node.step), node)
        raise KeyError(name)

    def _describe(self, node: ActionStatus, path: list[str], known: dict[str, Any]) -> None:
        known["state"] = node.state.value
        if path[0] == "states":
            if node.name not in self._states:
                self._states[node.name] = [n.state.value for n in self._state.children_of(node)]
            known["states"] = self._states[node.name]
        elif path[0] in ("started", "ended"):
            if node.name not in self._moments:
                self._moments[node.name] = self._times([node])
            known[path[0]] = functions.moment(self._moments[node.name][path[0]])
        elif path[0] == "exit_code":
            known["exit_code"] = self._exit_code(node)
        elif path[0] == "approval":
            known["approval"] = self._answer(node)
        elif path[0] == "outputs":
            known["outputs"] = self._outputs(node, wanted=path[1:2], so_far=known.get("outputs"))

    def _answer(self, node: ActionStatus) -> dict[str, Any]:
        answer = next(each for each in self._state.path_up(node) if not each.level).answer
        if not answer:
            return {"approved": False, "by": "", "at": "", "comment": ""}
        at = functions.moment(answer.time)
        return {"approved": answer.approved, "by": answer.user, "at": at, "comment": answer.comment}

    def _exit_code(self, node: ActionStatus) -> int | list[Any] | None:
        if self._state.kind_of(node) is Kind.FAN_OUT and node.children is not None:
            if node.name not in self._exit_codes:
                instances = self._state.children_of(node)
                self._exit_codes[node.name] = [self._exit_code(each) for each in instances]
            return self._exit_codes[node.name]
        if node.children:
            return self._exit_code(self._state.child_at(node, node.children - 1))
        return 0 if node.state is State.COMPLETE else node.exit_code

    def _outputs(
        self, node: ActionStatus, *, wanted: list[str], so_far: dict[str, str] | None
    ) -> dict[str, str]:
        if node.children is None or self._state.kind_of(node) is not Kind.FAN_OUT:
            return dict(node.result.outputs)
        if node.name not in self._gathered:
            instances = self._state.children_of(node)
            any_ran = any(each.state is State.COMPLETE for each in instances)
            self._gathered[node.name] = fanout.gather(instances), any_ran
        gathered, any_ran = self._gathered[node.name]
        if any_ran:
            return gathered
        # No instance has said which outputs exist, so every one that is asked for is a list of nulls.
        nulls = dict.fromkeys(wanted, json.dumps([None] * node.children))
        return {**nulls, **(so_far or gathered)}
