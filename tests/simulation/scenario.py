"""One run: a generated job, led by the production core and driver, through faults and then calm."""

import contextlib
import functools

from leader.core.engine.approvals import awaits_answer
from leader.core.model.state import ApprovalDecision, State, Verb
from leader.core.model.transaction import Transaction
from leader.core.policies.interventions import plan_intervention
from leader.core.policies.rerun import must_end_first, plan_rerun
from leader.core.policies.rerun_plan import Refusal
from leader.errors import NotOwner, Unavailable
from leader.ports.cluster import JobContext
from leader.runtime.controller.controller import JobController, Ports
from leader.runtime.limits.permit_allocator import PermitAllocator
from leader.runtime.persistence import journal, signals
from leader_executor import wire
from tests.simulation import steering
from tests.simulation.broker import Broker
from tests.simulation.cluster import Client, Cluster
from tests.simulation.direct import Network
from tests.simulation.executor import Executor
from tests.simulation.hosts import UNIT, UnitHost, WorkerHost
from tests.simulation.jobs import change, generate_job
from tests.simulation.process import Crash, Process
from tests.simulation.promises import Promises
from tests.simulation.store import Lease, SharedRecords, Storage, Store
from tests.simulation.world import World, promise
from tests.support.jobs import sizes_of

SESSION_SECONDS = 10
HEALED_DEADLINE = 3000
FAULT = "Leader met an error of its own"


class Scenario:
    """The classes are attributes, so that a test can put a broken one in their place."""

    driver_class = JobController
    lease_class = Lease
    executor_class = Executor

    def __init__(self, seed, *, trace=None):
        self.world = world = World(seed, trace=trace)
        state = generate_job(world.random)
        self.promises = Promises(world, state)
        self.store = Store(world, state, self.promises)
        self.promises.signals = self.store.signals
        self.storage = Storage(world)
        self.is_direct = seed % 2 == 1
        self.network = Network(world, lambda: self.cluster.up) if self.is_direct else Broker(world)
        self.cluster = Cluster(world, self._boot)
        self.unit_host = UnitHost(self.store, self.network, self._new_executor)
        self.uses_permits = any(spec.lock or spec.unit for spec in state.plan.specs)
        self.leaders = []
        self._rounds = world.random.choice((1, 1, 2, 3))
        self.changes_left = world.random.choice((0, 0, 1, 2))
        self._heal_at = world.random.uniform(5, 60)
        self._last_heard = 0.0
        self.reserved = world.random.random() < 0.7

    def run(self):
        self._start_leader()
        self._tick()
        promise(self.world.run(self._over, self._heal_at + HEALED_DEADLINE), "the job hangs")
        self.promises.check_logs(self.storage)
        self.world.healed = True
        promise(self.world.run(self._tidy, self.world.now + HEALED_DEADLINE), "something leaks")
        # What a deposed leader takes is freed by whoever next wants it, once the job has ended.
        deposed = {"freeze", "partition", "rival leader", "store outage"} & set(self.world.injected)
        promise(deposed or list(self.store.records) == [("units", "u")], "a lock was not freed")
        promise(deposed or not self.store.unit.allocations, "the unit was not freed")
        return self

    def _boot(self, pod):
        if pod.executor_config.get("worker"):
            return WorkerHost(pod, self.network, self._new_executor)
        return self._new_executor(pod, self.network)

    def _new_executor(self, pod, network):
        return self.executor_class(pod, network, self.promises)

    def _over(self):
        job = self.promises.state.job
        done = job.is_finished and not self.changes_left
        return done or (job.state.ended and job.generation >= self._rounds)

    def _tidy(self):
        return not (
            self.cluster.pods
            or self.cluster.secrets
            or any(each.process.alive for each in self.leaders)
        )

    def _tick(self):
        world, owner = self.world, self.store.writer
        world.after(1, self._tick)
        world.healed = world.healed or world.now >= self._heal_at
        if not world.healed:
            self._disturb()
        self._answer()
        if self._over() or world.now < self.store.down_until or not self.cluster.up:
            return
        if owner.alive and not owner.frozen and world.now >= owner.cut_off_until:
            self._last_heard = world.now
        expired = not owner.alive or world.now - self._last_heard > SESSION_SECONDS
        if (expired and world.random.random() < 0.4) or world.fault("rival leader"):
            self._start_leader()

    def _answer(self):
        state, random = self.promises.state, self.world.random
        for action in state.actions.values():
            if awaits_answer(state, action) and random.random() < 0.15:
                answer = ApprovalDecision(
                    approved=random.random() < 0.8, user="user", time=self.world.now
                )
                if signals.put_decision(self.store, state.job, action, answer).approved:
                    self.promises.meaning.approved.add((action.name, action.question))

    def _disturb(self):
        world, random = self.world, self.world.random
        if world.fault("partition"):
            self.store.writer.cut_off_until = world.now + random.uniform(1, 40)
        if world.fault("store outage"):
            self.store.down_until = max(self.store.down_until, world.now + random.uniform(1, 60))
        if world.fault("cluster outage"):
            self.cluster.down_until = max(
                self.cluster.down_until, world.now + random.uniform(1, 60)
            )
        self.network.disturb()
        for fault, force in (("cancel", False), ("forced cancel", True)):
            if world.fault(fault):
                signals.request_cancel(self.store, self.promises.state.job, force=force)
        for verb in (Verb.RETRY, Verb.STOP, Verb.MARK_COMPLETE):
            state = self.promises.state
            if state.job.state is State.RUNNING and world.fault(verb.value):
                name, intervention = steering.some_intervention(world, state, verb)
                world.note("user", verb, name)
                signals.put_intervention(self.store, state.job, name, intervention)
        if self.unit_host.executor and world.fault("pod death"):
            self.unit_host.executor.kill()
        if self.unit_host.executor and world.fault("unit loss"):
            self.unit_host.vanish()
        if self.cluster.pods:
            self._disturb_pod(random.choice(list(self.cluster.pods.values())))

    def _disturb_pod(self, pod):
        world = self.world
        if world.fault("pod deletion"):
            pod.delete()
        if pod.executor and world.fault("pod death"):
            pod.executor.kill()
        if world.fault("unreachable node"):
            pod.unreachable_until = world.now + world.random.choice((30, 30, 1000))
            pod.delete()

    def _start_leader(self):
        self._last_heard = self.world.now
        self.leaders.append(Leader(self, f"leader-{len(self.leaders)}"))


class Leader:
    def __init__(self, scenario, name):
        self.process = process = Process(scenario.world, name)
        self._scenario = scenario
        self._world = world = scenario.world
        self._wake_at = None
        if scenario.leaders:
            scenario.leaders[-1].depose()
        self._lease = lease = scenario.lease_class(scenario.store, process)
        state, header = journal.load(scenario.store, "job")
        rerun_plan = self._rerun_plan(state)
        state.job.generation += state.job.state.ended
        self._transport = scenario.network.new_transport(process, self._note_delivery)
        allocator = PermitAllocator(
            SharedRecords(scenario.store, lease, process), state.job, {}, {"u": UNIT}
        )
        ports = Ports(
            lease=lease,
            cluster=Client(scenario.cluster, process, scenario.promises),
            transport=self._transport,
            storage=scenario.storage,
            observer=self,
            background=lambda task: world.after(world.lag(), process.receive, task),
            clock=lambda: world.now,
            permit_allocator=allocator if scenario.uses_permits else None,
        )
        context = JobContext(
            id="job", slug="job", generation=state.job.generation, installation="test", bundle=None, route={},
            digest="",
            key_for=functools.partial(wire.derive_key, state.job.secret), grace=10, orphan_timeout=3600,
        )  # fmt: skip
        world.note(name, "starts")
        self._controller = scenario.driver_class(state, header.length, ports)
        sizes = sizes_of(rerun_plan.plan if rerun_plan else state.plan, reserved=scenario.reserved)
        self._controller.open(context, sizes, [], rerun_plan)
        process.on_news = lambda: self._wake(world.random.random() / 100)
        self._wake(0)

    def _rerun_plan(self, state):
        """What a user who resumes with changes gets. A complete job is only resumed that way."""
        scenario, job = self._scenario, state.job
        wanted = job.is_finished or (job.started and self._world.random.random() < 0.3)
        if not scenario.changes_left or not wanted or (job.canceling and not job.state.ended):
            return None
        if must_end_first(state):
            return None
        scenario.changes_left -= 1
        world, process = self._world, self.process
        if job.state.ended and world.random.random() < 0.25:
            verb = world.random.choice((Verb.RETRY, Verb.MARK_COMPLETE))
            name, intervention = steering.some_intervention(world, state, verb)
            with contextlib.suppress(Refusal):
                rerun_plan = plan_intervention(state, name, intervention)
                process.intervened = [(name, verb)]
                world.note(process.name, verb, name)
                return rerun_plan
        while True:
            plan, start_from, altered = change(world.random, state.plan)
            options = steering.some_flags(world, state, plan, start_from)
            with contextlib.suppress(Refusal):
                rerun_plan = plan_rerun(state, plan, options)
                process.options = options
                process.altered = {
                    name: kind
                    for name, kind in altered.items()
                    if kind != "from" or options.start_from
                }
                world.note(process.name, "alters", altered, options)
                return rerun_plan

    def depose(self):
        self._scenario.promises.misdelivered.update(self._transport.held())

    def progressed(self):
        pass

    def notify(self, message):
        self._world.note(self.process.name, message)

    def _note_delivery(self, data):
        if self._scenario.store.writer is not self.process:
            self._scenario.promises.misdelivered.add(data)

    def _wake(self, seconds):
        if self._wake_at is None or self._world.now + seconds < self._wake_at:
            self._wake_at = self._world.now + seconds
            self._world.after(seconds, self._reconcile, self._wake_at)

    def _reconcile(self, scheduled):
        process = self.process
        if scheduled != self._wake_at:
            return
        self._wake_at = None
        if process.frozen or not process.alive:
            return
        try:
            if self._may_store_fault() and self._world.fault("leader bug"):
                self._store_fault()
                raise Crash
            due = self._controller.reconcile()
        except Crash:
            self._end("crashes")
        except NotOwner:
            self._end("is deposed")
        else:
            if self._controller.finished:
                self._end("is done")
            else:
                self._wake(max(due - self._world.now, 0.001))

    def _may_store_fault(self):
        job = self._scenario.promises.state.job
        return job.state is State.RUNNING and not job.fault and self.process.altered is None

    def _store_fault(self):
        """Store an unexpected exception as the fault boundary does, from the stored state."""
        state, header = journal.load(self._scenario.store, "job")
        transaction = Transaction(state, self._world.now)
        state.job.fault = state.job.message = FAULT
        transaction.warn(FAULT)
        changes, _ = transaction.take()
        with contextlib.suppress(Unavailable):
            self._lease.append(
                header.length, journal.encode_changes(changes), journal.encode_job(state.job)
            )

    def _end(self, how):
        self._world.note(self.process.name, how)
        self.process.alive = False
        self._world.after(self._world.random.random() / 10, self._transport.drop)
