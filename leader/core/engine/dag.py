"""Decides when each node is ready, and what follows from its end.

A fan-out, a loop and a group all run the same way: they get children, and end when those have.
`action.ActionRunner` takes a ready action through the cache and its attempts.
"""

import functools
from collections import deque
from collections.abc import Collection, Iterator, Sequence

from leader.core.engine.action import ActionRunner
from leader.core.engine.approvals import Approvals, awaits_answer
from leader.core.engine.conclusions import Conclusions, apply_verdict
from leader.core.engine.expansion import Expansion
from leader.core.model.formatting import counted, show_duration
from leader.core.model.state import ActionStatus, State, Verb
from leader.core.model.steps import Kind
from leader.core.model.transaction import Transaction
from leader.core.policies.filters import NodeFilter
from leader.core.policies.stopping import failing_fast, why_stopped
from leader.core.scheduling.dependencies import Dependencies
from leader.core.scheduling.sizing import ActionSizes
from leader.core.scheduling.timers import TimerQueue
from leader.core.templating.renderer import ActionRenderer
from leader.expressions.syntax import ExpressionError

# Expressions take time, so one call considers only this many nodes of a large fan-out.
MAX_CONSIDERED = 1000


class DagScheduler:
    def __init__(self, transaction: Transaction, timers: TimerQueue, sizes: ActionSizes) -> None:
        self._transaction = transaction
        self._state = state = transaction.state
        self._timers = timers
        self.renderer = ActionRenderer(state)
        self._filter = NodeFilter(state, state.steps, state.job.filter)
        self.runs = ActionRunner(
            transaction, timers, self.renderer, sizes, node_filter=self._filter, settle=self._settle
        )
        self._conclusions = Conclusions(
            transaction, self.renderer, self.runs, self._filter, next_round=self._next_round
        )
        self.approvals = Approvals(
            transaction,
            timers,
            on_approved=self._start_approved,
            on_refused=lambda action, cause: self._settle(action, State.FAILED, cause),
        )
        self._dependencies = Dependencies(state)
        self._expansion = Expansion(transaction)
        # These are the pending nodes for which it can now be decided whether they run.
        self._due: deque[ActionStatus] = deque()
        # A resume can reopen a node and none of its children, for example to work out new `outputs`.
        self._to_conclude: deque[ActionStatus] = deque()

    @property
    def unfinished(self) -> int:
        return self._dependencies.unfinished(None)

    @property
    def before_finally(self) -> int:
        return self._dependencies.before_finally(None)

    @property
    def has_work(self) -> bool:
        """Tell whether `advance` has more to do at once."""
        return bool(self._due or self._to_conclude or self.runs.can_open)

    def begin(self) -> None:
        self.runs.adopt()
        self._follow(self._state.children_of(None))
        if self._transaction.job.fault:
            self.stop()

    def advance(self) -> None:
        for _ in range(MAX_CONSIDERED):
            if self._to_conclude:
                self._conclude(self._to_conclude.popleft())
            elif self._due:
                if (node := self._due.popleft()).state is State.PENDING:
                    self._consider(node)
            else:
                # Items that are under way come first, so the next one opens only if room is left.
                self.runs.launch_ready()
                if not self._due and (queued := self.runs.next_to_open()):
                    self._open(queued)
                elif not self._due:
                    break
        self.runs.launch_ready()
        self.runs.prestarts.advance()
        if not self.has_work:
            self.runs.retire_idle_workers()

    def stop(self, group: ActionStatus | None = None) -> None:
        """Stop each node in a group, or in the job, that a cancel, a halt or a fault applies to."""
        for node in list(self._stoppable(group)):
            if node.state.ended or not (cause := why_stopped(self._state, node)):
                continue
            self._cancel(node, cause)

    def stop_one(self, node: ActionStatus) -> None:
        """Stop a node that a user has given a verdict. Any other gets that when its turn comes."""
        if node.state is State.PENDING or not self._is_followed(node):
            return
        if node.children and node.state is State.RUNNING:
            self.stop(node)
        else:
            self._cancel(node, str(node.intervention))

    def take_on_again(self, names: Collection[str]) -> None:
        """Take on the nodes that were reopened while the job runs."""
        state, reopened = self._state, set(names)
        self.runs.forget_all()
        self._expansion.count_nodes()
        by_parent: dict[str | None, list[ActionStatus]] = {}
        for node in (state.actions[name] for name in names):
            if node.parent not in reopened and self._is_followed(node):
                by_parent.setdefault(node.parent, []).append(node)
        for nodes in by_parent.values():
            siblings = state.children_of(state.parent_of(nodes[0]))
            self._dependencies.count_again(siblings)
            self.runs.prestarts.add(siblings)
        pending = (node for node in self._due if node.state is State.PENDING)
        self._due = deque(filter(self._dependencies.can_decide, pending))
        self._to_conclude = deque(each for each in self._to_conclude if each.name not in by_parent)
        for nodes in by_parent.values():
            self._take_on(nodes)

    def _is_followed(self, node: ActionStatus) -> bool:
        """Tell whether a node is counted, which it isn't in an item that waits to be opened again."""
        around = self._state.path_up(self._state.parent_of(node))
        return all(each.state is State.RUNNING for each in around)

    def _cancel(self, node: ActionStatus, cause: str) -> None:
        if not self.runs.stop(node, cause):
            self._expansion.cancel_below(node, cause)
            self._settle(node, State.CANCELED, cause)

    def _stoppable(self, parent: ActionStatus | None) -> Iterator[ActionStatus]:
        """Yield the unfinished nodes that don't end by way of their children."""
        for node in self._state.children_of(parent):
            if node.children and node.state is State.RUNNING:
                yield from self._stoppable(node)
            elif node.state is State.PENDING and not node.level:
                if not self._state.spec_of(node).on_failure_of:  # that waits for its action's end
                    yield node
            elif not node.state.ended:
                yield node

    # These methods start a node.

    def _follow(self, children: Sequence[ActionStatus]) -> None:
        """Take on nodes of one parent, whether they are new or an earlier leader left them."""
        self._dependencies.add(children)
        self.runs.prestarts.add(children)
        self._take_on(children)

    def _take_on(self, children: Sequence[ActionStatus]) -> None:
        state = self._state
        for node in children:
            if node.children and node.state is State.RUNNING:
                self.runs.ready_queue.hold(node)
        for node in (each for each in children if not each.state.ended):
            if node.state is State.PENDING:
                if self._dependencies.can_decide(node):
                    self._due.append(node)
            elif node.children and node.state is State.RUNNING:
                self._follow_children(node)
            elif self._transaction.job.fault and why_stopped(state, node):
                continue  # `begin` stops it, and going on with it could raise the fault again
            elif awaits_answer(state, node):
                self.approvals.await_answer(node)
            elif state.kind_of(node) is Kind.ACTION:
                self.runs.proceed(node)
            else:
                self.runs.enqueue(node)

    def _follow_children(self, node: ActionStatus) -> None:
        self._follow(self._state.children_of(node))
        if self._state.kind_of(node) is Kind.GROUP:
            self._start_clock(node)
        if not self._dependencies.unfinished(node.name):
            self._to_conclude.append(node)

    def _consider(self, node: ActionStatus) -> None:
        spec = self._state.spec_of(node)
        try:
            if ending := self._without_running(node):
                self._settle(node, *ending)
            elif not self.renderer.condition_holds(node):
                self._settle(node, State.SKIPPED, f"`{spec.when}` is false")
            elif spec.approval and not node.level:
                self.approvals.ask(node, self.renderer.question(node))
            else:
                self._start(node)
        except ExpressionError as error:
            self._settle(node, State.FAILED, str(error))

    def _without_running(self, node: ActionStatus) -> tuple[State, str] | None:
        state, spec = self._state, self._state.spec_of(node)
        if spec.on_failure_of and not node.level:
            (handled,) = state.siblings(node, [spec.on_failure_of])
            if handled.state is not State.FAILED:
                return State.SKIPPED, ""
        if cause := why_stopped(state, node):
            return State.CANCELED, cause
        if not node.level and (need := self._dependencies.obstacle(node)):
            failed = need.state is State.FAILED
            return State.CANCELED, f"{need.name} failed" if failed else need.message
        if ending := self._conclusions.as_asked(node):
            return ending
        runs_anyway = spec.implicit_needs or spec.run_after_skip or node.level
        written = state.siblings(node, () if runs_anyway else spec.needs)
        if written and all(map(_skips_followers, written)):
            return State.SKIPPED, "all that it needs was skipped"
        return None

    def _start_approved(self, node: ActionStatus, message: str) -> None:
        try:
            self._start(node, message)
        except ExpressionError as error:
            self._settle(node, State.FAILED, str(error))

    def _start(self, node: ActionStatus, message: str = "") -> None:
        spec, kind = self._state.spec_of(node), self._state.kind_of(node)
        self.renderer.check_item(node)
        if not spec.runs and not spec.group:
            self._settle(node, State.COMPLETE, message)
        elif kind is Kind.ACTION:
            self.runs.start(node, message)
        elif kind is Kind.FAN_OUT:
            self._fan_out(node)
        elif node.item is not None:
            self._transaction.set_action(node, State.QUEUED)
            self.runs.enqueue(node)
        else:
            self._open(node)

    def _fan_out(self, node: ActionStatus) -> None:
        if instances := self._expansion.instances(node, self.renderer.items(node)):
            self._transaction.set_action(node, State.RUNNING, counted(len(instances), "instance"))
            self._follow(instances)
        else:
            self._conclude(node)

    def _open(self, node: ActionStatus) -> None:
        """Give a group or a loop its children, or go on with those that a resume has kept."""
        if node.failures:  # this is the group's next attempt
            self._expansion.clear(node)
            node.not_before, node.since, node.halt_reason, node.timed_out = 0.0, None, "", False
        try:
            if not node.children and self._state.kind_of(node) is Kind.LOOP:
                self._next_round(node)
                return
            if not node.children:
                self.renderer.params_of(node)
                self._expansion.members(node)
            self._transaction.set_action(node, State.RUNNING)
            self._follow_children(node)
        except ExpressionError as error:
            self._settle(node, State.FAILED, str(error))

    def _next_round(self, loop: ActionStatus) -> None:
        new_round = self._expansion.next_round(loop)
        self._transaction.set_action(loop, State.RUNNING, f"round {new_round.index}")
        self._follow([new_round])

    def _start_clock(self, group: ActionStatus) -> None:
        if group.since is None:
            group.since = self._transaction.now
            self._transaction.save_action(group)
        if (timeout := self._state.spec_of(group).policy.timeout) is not None:
            time_out = functools.partial(self._time_out, group, timeout)
            self._timers.at(group.since + timeout, ("group", group.name), time_out)

    def _time_out(self, group: ActionStatus, timeout: float) -> None:
        if self._dependencies.before_finally(group.name) and not group.timed_out:
            group.timed_out = True
            group.halt_reason = f"{group.name} timed out after {show_duration(timeout)}"
            self._transaction.set_action(group, State.RUNNING, group.halt_reason)
            self.stop(group)

    # These methods end a node.

    def _settle(self, node: ActionStatus, state: State, message: str = "") -> None:
        if node.intervention and node.state is not State.PENDING:
            state, message = apply_verdict(node, state, message)
        self._transaction.set_action(node, state, message)
        self.approvals.close(node)
        self.runs.settled(node)
        halted = self._halt(node) if state is State.FAILED else []
        self._due += self._dependencies.ended(node)
        if node.parent and not self._dependencies.unfinished(node.parent):
            self._conclude(self._state.actions[node.parent])
        if halted:
            self.stop(halted[-1])

    def _halt(self, failed: ActionStatus) -> list[ActionStatus | None]:
        """Apply `fail-fast` to the groups around a failed node, and return those that it is new to."""
        halted = []
        for group in failing_fast(self._state, failed):
            holder = group or self._transaction.job
            if not holder.halt_reason:
                holder.halt_reason = f"{failed.name} failed, and fail-fast is set"
                halted.append(group)
                if group:
                    self._transaction.save_action(group)
        return halted

    def _conclude(self, node: ActionStatus) -> None:
        """Decide what follows once all of a node's children have ended."""
        self._timers.cancel(("group", node.name))
        if ending := self._conclusions.of(node):
            self.runs.forget_children(node)
            self._settle(node, *ending)


def _skips_followers(need: ActionStatus) -> bool:
    """Tell whether a need was skipped by the job itself. `--skip` lets the followers run."""
    by_user = need.intervention and need.intervention.verb is Verb.SKIP
    return need.state is State.SKIPPED and not by_user
