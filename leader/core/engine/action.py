"""Takes a ready action through the cache and its attempts, up to its result."""

from collections.abc import Callable

from msgspec import structs

from leader.core.engine.attempt import AttemptStateMachine
from leader.core.engine.attempt_tracker import AttemptTracker
from leader.core.engine.prestart import Prestarts
from leader.core.model.effects import CacheLookup, CacheStore
from leader.core.model.facts import CacheResult, ContainerFact, PermitsGranted
from leader.core.model.formatting import valid_text
from leader.core.model.plan import ActionSpec, Resources
from leader.core.model.state import ActionResult, ActionStatus, Attempt, Outcome, Reason, State
from leader.core.model.steps import Kind
from leader.core.model.transaction import MAX_MESSAGE, Transaction
from leader.core.policies import retry
from leader.core.policies.cache_key import CacheKeys
from leader.core.policies.filters import NodeFilter
from leader.core.policies.stopping import why_stopped
from leader.core.scheduling.permits import PermitWaitlist
from leader.core.scheduling.ready_queue import ReadyQueue
from leader.core.scheduling.sizing import ActionSizes, FittedSize
from leader.core.scheduling.timers import TimerQueue
from leader.core.scheduling.worker_profiles import WorkerProfiles
from leader.core.scheduling.worker_queue import WorkerQueue
from leader.core.templating.renderer import ActionRenderer

SUPERSEDED = Outcome(Reason.CANCELED, "the job was resumed with changes")


class ActionRunner:
    def __init__(
        self,
        transaction: Transaction,
        timers: TimerQueue,
        renderer: ActionRenderer,
        sizes: ActionSizes,
        *,
        node_filter: NodeFilter,
        settle: Callable[[ActionStatus, State, str], None],
    ) -> None:
        self._keys = CacheKeys(transaction.state, renderer, sizes.cache)
        self.containers = AttemptTracker(
            transaction,
            timers,
            renderer,
            runs_in=self._keys.runs_in,
            on_end=self._ended,
            on_cleared=self._cleared,
        )
        self._transaction = transaction
        self._state = transaction.state
        self._timers = timers
        self._renderer = renderer
        self._sizes = sizes
        self._settle = settle
        self.ready_queue = ReadyQueue(transaction.state)
        self.permits = PermitWaitlist(transaction)
        self.prestarts = Prestarts(
            transaction.state,
            self.containers,
            self.ready_queue,
            self._size,
            node_filter=node_filter,
            reserved=sizes.reserved,
        )
        self._profiles = WorkerProfiles(transaction.state, sizes)
        self._worker_queue = WorkerQueue(transaction.state, self.containers.workers.count_busy)
        # This holds the key of each lookup that is under way.
        self._lookups: dict[str, str] = {}
        self._waiting_for_removal: set[str] = set()
        self._cache_failed = False

    def adopt(self) -> None:
        self.containers.adopt()
        for machine in list(self.containers.live.values()):
            if machine.attempt.superseded:
                machine.stop(SUPERSEDED)
                continue
            self._keep_from_cache_if_moved(machine.attempt)
            if not machine.attempt.standby:
                self.ready_queue.hold(self._state.actions[machine.attempt.action])
        self.prestarts.adopt()

    def start(self, action: ActionStatus, message: str) -> None:
        """Queue an action, or raise `ExpressionError` before any container is asked for."""
        spec = self._renderer.spec(action.name)
        if spec.late and (warning := self._fitted(action).warning):
            self._transaction.warn(warning, action=action.name)
        self._transaction.set_action(action, State.QUEUED, message)
        self.proceed(action)

    def proceed(self, action: ActionStatus) -> None:
        cache = self._state.spec_of(action).cache
        if self.containers.of_action(action.name):
            return
        if cache and (action.forced or self._transaction.job.filter.no_cache):
            cause = "it was asked to run again" if action.forced else "the job has --no-cache"
            self._note_miss(action, f"it was not looked up, as {cause}")
            self._enqueue_action(action)
        elif cache:
            oldest = 0.0 if cache.ttl is None else self._transaction.now - cache.ttl
            key = self._lookups[action.name] = self._keys.of(action)
            self._transaction.effect(
                CacheLookup(action.name, key, oldest, self._keys.parts_of(action))
            )
        else:
            self._enqueue_action(action)

    def enqueue(self, node: ActionStatus) -> None:
        """Put a node in the ready queue, once its backoff has passed."""
        if node.not_before > self._transaction.now:
            key = ("backoff", node.name)
            self._timers.at(node.not_before, key, lambda: self.ready_queue.add(node))
        else:
            self.ready_queue.add(node)

    def cache_result(self, fact: CacheResult) -> None:
        # The action may have ended meanwhile, and its group may even have started over.
        if self._lookups.get(fact.action) != fact.key:
            return
        del self._lookups[fact.action]
        action = self._state.actions[fact.action]
        if fact.problem and not self._cache_failed:
            self._cache_failed = True
            self._transaction.warn(
                f"runs, as the cache can't be read: {fact.problem}", action=action.name
            )
        if fact.result is None:
            self._note_miss(
                action, f"it can't be read: {fact.problem}" if fact.problem else fact.miss
            )
            self._enqueue_action(action)
        else:
            action.result, action.cached_from = fact.result, fact.job
            self._settle(action, State.COMPLETE, f"cached from {fact.job}")

    def permits_granted(self, fact: PermitsGranted) -> None:
        freed = self.permits.grant(fact)
        if not fact.refusal:
            self.ready_queue.put_first(freed)
            return
        for action in freed:
            self.ready_queue.release(action)
            if not action.state.ended:  # fail-fast may have ended it already
                self._settle(action, State.FAILED, fact.refusal)

    def settled(self, node: ActionStatus) -> None:
        self._lookups.pop(node.name, None)
        self._waiting_for_removal.discard(node.name)
        self.ready_queue.release(node)
        self.prestarts.settled(node)
        self.permits.settled(node)
        self._worker_queue.remove(node)
        self._profiles.settled(node)

    def forget_children(self, node: ActionStatus) -> None:
        """Forget what was worked out for the nodes below one that has ended."""
        for child in self._state.children_of(node):
            self._renderer.forget(child.name)
            self._keys.forget(child.name)

    def forget_all(self) -> None:
        """Forget all that was worked out from results, since some of those are about to change."""
        for name in self._state.actions:
            self._renderer.forget(name)
            self._keys.forget(name)

    def restart(self, node: ActionStatus) -> None:
        """Give a node that runs, or waits to run again, its next attempt now and fresh budgets."""
        message = str(node.intervention)
        is_waiting = self._timers.cancel(("backoff", node.name))
        node.not_before = 0.0
        if machine := self.containers.of_action(node.name):
            machine.attempt.superseded = is_waiting = True
            self._transaction.save_attempt(machine.attempt)
            machine.stop(Outcome(Reason.CANCELED, message))
        if self._state.kind_of(node) is Kind.ACTION:
            node.failures, node.relaunches, node.since = 0, 0, None
        self._transaction.set_action(node, State.QUEUED)
        if is_waiting:
            self._enqueue_action(node)

    def start_over(self, group: ActionStatus) -> None:
        """Queue a group for its next attempt."""
        self.forget_children(group)
        self.prestarts.no_longer_under_way(group)
        self.ready_queue.release(group)
        self.enqueue(group)

    @property
    def can_open(self) -> bool:
        """Tell whether a group or a loop waits, and the job has room that no other action wants."""
        on_their_way = len(self._lookups) + self._worker_queue.waiting_in_items
        return self.ready_queue.any_to_open and self._room() > on_their_way

    def next_to_open(self) -> ActionStatus | None:
        return self.ready_queue.next_to_open() if self.can_open else None

    def launch_ready(self) -> None:
        while self._room() > 0 and (action := self.ready_queue.next() or self._worker_queue.next()):
            spec, profile = self._state.spec_of(action), None
            if spec.policy.workers:
                rendered = self._renderer.spec(action.name)
                profile = self._profiles.register(spec, rendered, self._size(action))
                if not self._worker_queue.admit(action, profile):
                    continue
            if not self.permits.admit(action, self._renderer.lock_of(action)):
                continue
            self._worker_queue.remove(action)
            if action.since is None and spec.wait:
                action.since = self._transaction.now
            self._transaction.set_action(action, State.QUEUED)
            self.prestarts.became_ready(action.name)
            self.containers.launch(action.name, self._size(action), profile)
            self._note_start(self.containers.of_action(action.name))
            self.prestarts.under_way(action)

    def retire_idle_workers(self) -> None:
        """Retire the idle workers that no action is to come for, or whose room another one needs."""
        if self.containers.needing_room or self.prestarts.quota_contended:
            self.containers.workers.retire_idle()
        else:
            self.containers.workers.retire_idle(keep=self._profiles.is_wanted)

    def handle(self, fact: ContainerFact) -> None:
        self._note_start(self.containers.handle(fact))

    def stop(self, action: ActionStatus, cause: str) -> bool:
        """Stop an action's attempt, and return whether it has one. Its end then settles the action."""
        self._timers.cancel(("backoff", action.name))
        if machine := self.containers.of_action(action.name):
            machine.stop(Outcome(Reason.CANCELED, cause))
        return machine is not None

    def _note_miss(self, action: ActionStatus, cause: str) -> None:
        action.cache_miss = valid_text(cause[:MAX_MESSAGE])
        self._transaction.save_action(action)

    def _room(self) -> int:
        return self._state.parallelism - self.containers.attempts - self.permits.expected

    def _keep_from_cache_if_moved(self, attempt: Attempt) -> None:
        """Mark an attempt that was asked for with another image than this leader's keys name."""
        spec = self._state.spec_of(self._state.actions[attempt.action])
        if attempt.runs_in != self._keys.runs_in(spec):
            attempt.from_older_plan = True
            self._transaction.save_attempt(attempt)

    def _note_start(self, machine: AttemptStateMachine | None) -> None:
        if machine and machine.attempt.nonce and not machine.attempt.superseded:
            action = self._state.actions[machine.attempt.action]
            if action.state is State.QUEUED:
                self._transaction.set_action(action, State.RUNNING)

    def _fitted(self, action: ActionStatus) -> FittedSize:
        if self._state.spec_of(action).late:
            return self._sizes.fit_late(self._renderer.spec(action.name))
        sizes = self._sizes
        return FittedSize(sizes.first[action.step], sizes.most_memory.get(action.step, 0))

    def _size(self, action: ActionStatus) -> Resources:
        first, most_memory, _ = self._fitted(action)
        if (grown := min(action.memory or 0, most_memory)) > first.memory:
            return structs.replace(first, memory=grown)
        return first

    def _enqueue_action(self, action: ActionStatus) -> None:
        attempts = self._state.attempts[action.name]
        if attempts and (attempts[-1].abandoned or not attempts[-1].outcome):
            self._waiting_for_removal.add(action.name)
            message = f"waits for {attempts[-1].container} to go, as it may still run"
            self._transaction.set_action(action, State.QUEUED, message)
        else:
            self.enqueue(action)

    def _cleared(self, attempt: Attempt) -> None:
        if attempt.action in self._waiting_for_removal:
            self._waiting_for_removal.remove(attempt.action)
            self._enqueue_action(self._state.actions[attempt.action])

    def _ended(self, attempt: Attempt, result: ActionResult | None) -> None:
        if attempt.standby:
            self.prestarts.discarded(attempt)
            return
        self.permits.release(attempt)
        if attempt.superseded:
            self._cleared(attempt)
            return
        action, outcome = self._state.actions[attempt.action], attempt.outcome
        assert outcome is not None
        spec = self._state.spec_of(action)
        self.ready_queue.release(action)
        # A lost attempt has left no result, so the action keeps that of the attempt before.
        if outcome.success or result is not None:
            action.result = result or ActionResult()
        action.exit_code = outcome.exit_code or None
        if outcome.success:
            if spec.cache and not attempt.from_older_plan:
                key, parts = self._keys.of(action), self._keys.parts_of(action)
                now = self._transaction.now
                self._transaction.effect(CacheStore(key, action.result, now, parts))
            self._settle(action, State.COMPLETE, "")
        elif cause := why_stopped(self._state, action):
            self._settle(action, State.CANCELED, cause)
        else:
            self._retry(action, spec, attempt, outcome)

    def _retry(
        self, action: ActionStatus, spec: ActionSpec, attempt: Attempt, outcome: Outcome
    ) -> None:
        now, most_memory = self._transaction.now, self._fitted(action).most_memory
        decision = retry.decide(spec, action, attempt, most_memory=most_memory, now=now)
        if decision.delay is None:
            cause = "; ".join(filter(None, (outcome.message, decision.remark)))
            self._settle(action, State.FAILED, cause)
            return
        action.not_before = now + decision.delay
        state = State.WAITING if decision.probing else State.QUEUED
        self._transaction.set_action(action, state, decision.remark)
        self._enqueue_action(action)
