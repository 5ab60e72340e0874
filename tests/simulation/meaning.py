"""That a job's keys mean what the manual says, checked against what really runs."""

import json
import zlib

from leader.core.model.state import State, Verb
from tests.simulation.jobs import SECOND_ROUND
from tests.simulation.steering import upstream
from tests.simulation.world import promise


class Meaning:
    def __init__(self, state, commands):
        self.approved = set()
        """Each an action's name and the number of its question."""
        self.marked = set()
        self.keeps_stale_results = False
        """Is true once a node may have been made from values that have changed since."""
        self._state = state
        self._commands = commands

    def check_start(self, action, start_message, inputs, running):
        """`running` names the other actions whose commands run."""
        state, spec, env = self._state, self._state.spec_of(action), start_message["env"]
        given = {name for _, name, _, _ in json.loads(zlib.decompress(inputs))} if inputs else set()
        path = list(state.path_up(action))
        for node in path:
            if not node.level:
                self._check_turn(node)
                sources = self._needs(node)
            elif node.item is not None:
                self._check_instance(node, running)
                sources = []
            else:
                sources = self._check_round(node)
            for kept in (each for source in sources for each in self._kept_by(source)):
                promise(kept.result.archive.name in given, "an action lacks its needs' artifacts")
        if "SEEN" in spec.env:
            need = self._needs(next(each for each in path if not each.level))[0]
            promise(env["SEEN"] == self._output(need, "value"), "an output arrived changed")
        if instance := next((each for each in path if each.item is not None), None):
            item = json.loads(instance.item)
            promise(
                env["LEADER_ITEM"] == ("null" if item is None else item), "the item is another's"
            )
        if spec.lock:
            holders = [
                name for name in running if state.spec_of(state.actions[name]).lock == spec.lock
            ]
            promise(len(holders) < spec.lock.limit, "a lock has too many holders")

    def check_complete(self, node):
        state, spec = self._state, self._state.spec_of(node)
        children = state.children_of(node)
        if _verb(node) is Verb.MARK_COMPLETE:
            promise(node.name in self.marked, "an action was marked unasked")
            given = node.intervention.outputs.items()
            promise(given <= node.result.outputs.items(), "a mark's outputs are lost")
        elif node.children is None:
            self._check_success(node, spec)
        elif state.kind_of(node) == "fan-out":
            ended = {each.state for each in children}
            promise(ended <= {State.COMPLETE, State.SKIPPED}, "a fan-out is complete too soon")
        elif state.kind_of(node) == "loop":
            promise(
                all(each.state is State.COMPLETE for each in children) and self._ends(children[-1]),
                "a loop is complete too soon",
            )
            promise(node.result.outputs == children[-1].result.outputs, "a loop's result is wrong")
        else:
            promise(self._flow_is_complete(node), "a group is complete too soon")
            promise(
                node.result.outputs["value"] == self._output(children[0], "value", ""),
                "a group's outputs are not its actions'",
            )

    def check_end(self):
        state, job = self._state, self._state.job
        complete = self._flow_is_complete(None) and not job.fault
        if job.fault:
            promise(job.fault in job.message and job.failure == job.fault, "a fault is not told")
        promise(job.failure or job.state is not State.FAILED, "a job failed with no cause")
        postponed = any(each.postponed for each in state.actions.values())
        promise(job.partial == (complete and postponed), "a partial job doesn't say so")
        promise(complete == (job.state is State.COMPLETE), "the job's result is not its actions'")
        for node in state.actions.values():
            spec, around = state.spec_of(node), list(state.path_up(node))[1:]
            timed_out = any(each.timed_out for each in around)
            if any(_verb(each) or each.postponed for each in (node, *around)):
                continue
            if node.level:
                halted = timed_out or any(each.halt_reason for each in around)
                handles = any(state.spec_of(each).on_failure_of for each in around)
                excused = halted or not complete or (handles and (job.canceling or job.timed_out))
                promise(node.state is not State.CANCELED or excused, "an instance never ran")
            elif spec.on_failure_of:
                (handled,) = state.siblings(node, [spec.on_failure_of])
                stopped = job.canceling or job.timed_out or job.fault or timed_out
                ran = node.state in (State.COMPLETE, State.FAILED)
                unopened = any(each.state is State.CANCELED for each in around)
                promise(
                    handled.state is not State.FAILED or ran or stopped or unopened,
                    "an error action did not run",
                )
            elif spec.in_finally and (spec.implicit_needs or not spec.needs):
                unopened = any(each.state is State.CANCELED and not each.since for each in around)
                ran = node.state is not State.CANCELED
                promise(ran or job.forcing or unopened, "`finally` did not run")

    def _check_turn(self, node):
        state, spec, needs = self._state, self._state.spec_of(node), self._needs(node)
        regardless = spec.in_finally and spec.implicit_needs
        promise(
            all(need.state.ended if regardless else self._lets_go(need) for need in needs),
            "an action ran before its needs",
        )
        promise(
            all(each.state.ended for each in upstream(state, node).values()),
            "an action ran before one further upstream",
        )
        promise(
            spec.in_finally or not any(each.postponed for each in needs),
            "an action ran before a need that was left for later",
        )
        promise(
            spec.implicit_needs
            or spec.run_after_skip
            or not needs
            or any(n.state is not State.SKIPPED or _verb(n) is Verb.SKIP for n in needs)
            or (node.children and self.keeps_stale_results),
            "an action ran although its needs were skipped",
        )
        if spec.on_failure_of:
            (handled,) = state.siblings(node, [spec.on_failure_of])
            promise(handled.state is State.FAILED, "an error action ran with no failure")
        for need in (each for each in needs if state.spec_of(each).has_restricted_approval):
            promise(
                _verb(need) not in (Verb.SKIP, Verb.MARK_COMPLETE)
                or (need.answer and need.answer.approved),
                "a user got round an approval that has approvers",
            )
        promise(
            not spec.approval or (node.name, node.question) in self.approved,
            "an action ran with no approval",
        )
        is_kept = node.children and self.keeps_stale_results
        if spec.when and spec.when.startswith("params") and not is_kept:
            holds = f"'{state.plan.params['flag']}'" in spec.when
            promise(holds, "an action ran though `when` is false")
        if spec.in_finally:
            members = state.children_of(state.parent_of(node))
            flow = [each for each in members if not state.spec_of(each).in_finally]
            promise(all(each.state.ended for each in flow), "`finally` ran before the flow ended")

    def _check_instance(self, node, running):
        state, spec = self._state, self._state.spec_of(node)
        fan_out, items = state.parent_of(node), spec.for_each
        if not isinstance(items, list) and not self.keeps_stale_results:
            items = json.loads(self._output(self._needs(fan_out)[0], "list"))
        if isinstance(items, list):
            promise(json.loads(node.item) == items[node.index], "an instance got another's item")
        if spec.when and spec.when.startswith("item"):
            promise(json.loads(node.item) != "y", "an action ran though `when` is false")
        others = {
            each.name
            for name in running
            for each in state.path_up(state.actions[name])
            if each.parent == fan_out.name and each is not node
        }
        limit = spec.policy.parallelism
        promise(not limit or len(others) < limit, "too many instances run at once")

    def _check_round(self, node):
        """Returns the round before, if there is one."""
        loop = self._state.parent_of(node)
        earlier = self._state.children_of(loop)[: node.index]
        promise(
            all(each.state is State.COMPLETE and not self._ends(each) for each in earlier),
            "a round ran out of turn",
        )
        most = self._state.spec_of(node).repeat.max
        promise(node.index < loop.first_round + most, "a loop ran past its `max`")
        return earlier[-1:]

    def _check_success(self, action, spec):
        candidates = [self._commands.get((action.name, len(self._state.attempts[action.name])))]
        if action.cached_from:
            promise(spec.cache and not action.forced, "a result came from the cache unasked")
            candidates = [
                each for each in self._commands.values() if each.recipe == (spec.name, spec.argv)
            ]
        promise(
            any(
                each and each.succeeded and each.outputs == action.result.outputs
                for each in candidates
            ),
            "an action is complete without a success",
        )

    def _needs(self, node):
        return self._state.siblings(node, self._state.spec_of(node).needs)

    def _kept_by(self, node):
        """The complete actions with artifacts that make up a node's result."""
        children = self._state.children_of(node)
        if self._state.kind_of(node) == "loop":
            children = children[-1:]
        if node.children is None and node.state is State.COMPLETE:
            keeps = self._state.spec_of(node).artifacts and _verb(node) is not Verb.MARK_COMPLETE
            return [node] if keeps and (node.result.archive or not node.stale) else []
        return [each for child in children for each in self._kept_by(child)]

    def _ends(self, last_round):
        if self._state.spec_of(last_round).repeat.until == SECOND_ROUND:
            return last_round.index >= 1
        return last_round.result.outputs.get("list", "[]") == "[]"

    def _flow_is_complete(self, group):
        members = self._state.children_of(group)
        return all(self._lets_go(m) for m in members if not self._state.spec_of(m).on_failure_of)

    def _lets_go(self, node):
        allowed = node.state is State.FAILED and self._state.spec_of(node).policy.allow_failure
        return allowed or node.state in (State.COMPLETE, State.SKIPPED)

    def _output(self, node, name, default=None):
        if node.children is None or self._state.kind_of(node) != "fan-out":
            return node.result.outputs.get(name, default)
        column = [each.result.outputs.get(name) for each in self._state.children_of(node)]
        if default is not None and all(each is None for each in column):
            return default
        return json.dumps(column)


def _verb(node):
    return node.intervention.verb if node.intervention else None
