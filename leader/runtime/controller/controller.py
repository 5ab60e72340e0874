"""Runs one job's control loop. One thread owns the state, and all others post to its inbox.

Each reconciliation takes the facts that have arrived, and stores what the core makes of them in one
transaction. Only then does it carry out the core's effects and acknowledge the reports.
"""

import functools
import queue
from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct

from leader.core.engine.job import JobStateMachine
from leader.core.model import job_updates
from leader.core.model.effects import (
    CacheLookup,
    CacheStore,
    CleanUp,
    CreateContainer,
    DeleteContainer,
    Effect,
    FlushReports,
    PingExecutor,
    PromoteContainer,
    SendPrepare,
    SendStart,
)
from leader.core.model.facts import (
    CleanedUp,
    ContainerGone,
    ContainerSeen,
    Fact,
    LeaderStalled,
    ReportsFlushed,
)
from leader.core.model.job_state import JobState
from leader.core.model.state import Event, State
from leader.core.model.unit import Unit
from leader.core.policies.rerun_plan import RerunPlan
from leader.core.scheduling.sizing import ActionSizes
from leader.errors import Damaged, StoreRolledBack, Unavailable
from leader.ports.cluster import Cluster, JobContext
from leader.ports.storage import Storage
from leader.ports.store import Lease
from leader.ports.transport import JobAddress, Transport
from leader.runtime.controller.cache import Cache
from leader.runtime.controller.endpoints import EndpointTracker
from leader.runtime.controller.finalizer import Finalizer
from leader.runtime.controller.inbox import Delivery, InboundHandler
from leader.runtime.events import event_json
from leader.runtime.hosts.cluster import HostingCluster
from leader.runtime.hosts.units import Units
from leader.runtime.hosts.workers import Workers
from leader.runtime.limits.permit_allocator import PermitAllocator
from leader.runtime.persistence import journal, signals
from leader.runtime.protocol.start import encode_ping, encode_prepare, encode_start, sharing_with
from leader.runtime.thread_pool import Background
from leader_executor import wire

POLL_SECONDS = 0.5
MAX_BATCH = 5000
STALL_SECONDS = 2.0
# A frozen earlier leader holds its messages until the broker disconnects it, within this time.
HANDOVER_SECONDS = 9.0


class Observer(Struct, frozen=True):
    progressed: Callable[[], None] = lambda: None
    """Is called, in any thread, when new events or output are stored."""
    notify: Callable[[str], None] = lambda _: None
    """Passes on a message that can't be stored, because it is about the store."""


class Ports(Struct, frozen=True, kw_only=True):
    lease: Lease
    cluster: Cluster
    transport: Transport
    storage: Storage
    observer: Observer
    background: Background
    clock: Callable[[], float]
    permit_allocator: PermitAllocator | None = None
    """Is needed only by a job that uses locks, pools or units."""
    inspect_unit: Callable[[Unit], object] = lambda _: None
    on_stored: Callable[[JobState, list[Event]], None] = lambda *_: None
    on_posted: Callable[[], None] = lambda: None
    """Is called, in any thread, when there is something new for `step` to do."""


class Batch(Struct, frozen=True):
    entry: bytes
    record: bytes
    events: list[Event]
    effects: list[Effect]


class JobController:
    def __init__(self, state: JobState, length: int, ports: Ports) -> None:
        """Set up a controller. `length` is that of the journal that `state` was read from."""
        self.state = state
        self.finished = False
        self.length = self._first_length = length
        self._ports = ports
        self._inbox: queue.SimpleQueue[Fact | Delivery | None] = queue.SimpleQueue()
        self._taken: list[Fact | Delivery | None] = []
        self._handler = InboundHandler(
            state.job,
            transport=ports.transport,
            storage=ports.storage,
            post=self.post,
            on_output=ports.observer.progressed,
            recipient_for=self._recipient_for,
        )
        self._endpoints = EndpointTracker(ports.transport, self._handler)
        self._cache = Cache(state.job, ports.storage, ports.background, self.post)
        self._unsaved: Batch | None = None
        self._unacknowledged: list[Callable[[], None]] = []
        self._finalizer: Finalizer | None = None
        self._next_poll = 0.0
        self._polls = 0
        self._handover_ends = 0.0
        self._store_down = False
        self._leaving = False
        self._announced = False
        self._failure: Exception | None = None

    def post(self, item: Fact | Delivery | None) -> None:
        """Add to the inbox, where None only wakes. This is safe in any thread, and in a signal handler."""
        self._inbox.put(item)
        self._ports.on_posted()

    def fail(self, error: Exception) -> None:
        """Make `run` raise an error that another of the job's threads has met."""
        self._failure = self._failure or error
        self.post(None)

    def leave(self) -> None:
        """Make `run` return with the job unfinished. This is as safe as `post`."""
        self._leaving = True
        self.post(None)

    def open(
        self,
        context: JobContext,
        sizes: ActionSizes,
        warnings: Iterable[tuple[str, str]],
        rerun_plan: RerunPlan | None = None,
    ) -> None:
        """Start listening. The first reconciliation stores the broker's address and lifts the barrier."""
        ports, state = self._ports, self.state
        self._context = context
        # Loading may have been slow, and a leader that was replaced meanwhile must set nothing up.
        ports.lease.poll()
        self._cluster = self._hosting_cluster()
        ports.transport.open(JobAddress(state.job.slug, state.job.generation), self._handler)
        expected = {name: uid for name, uid in state.live_containers().items() if uid}
        ports.cluster.open(context, expected, self.post)
        if state.job.broker and state.job.state is State.RUNNING:
            self._handover_ends = ports.clock() + HANDOVER_SECONDS
        job_updates.set_broker(state.job, ports.transport.address)
        self._machine = JobStateMachine(state, sizes, ports.clock(), rerun_plan)
        self._machine.warn(warnings)
        self._last_reconcile = ports.clock()

    def run(self, on_listening: Callable[[], None] = lambda: None) -> None:
        """Reconcile until the job has ended. Raise `NotOwner` if another leader takes over."""
        while (pause := self.step(on_listening)) is not None:
            if pause > 0:
                self._wait(pause)

    def step(self, on_listening: Callable[[], None] = lambda: None) -> float | None:
        """Reconcile once, and return the seconds until the next step is due, or None after the last."""
        if self.finished or self._leaving:
            return None
        if self._failure:
            raise self._failure
        pause = self.reconcile() - self._ports.clock()
        if not self._announced and self.length > self._first_length:
            self._announced = True
            on_listening()
        if self.finished:
            return None
        return min(pause, POLL_SECONDS) if self._inbox.empty() else 0.0

    def reconcile(self) -> float:
        """Do what can be done now, and return when to do so again if nothing is posted first."""
        try:
            self._reconcile()
        except (Damaged, StoreRolledBack):
            raise
        except Unavailable as error:
            if not self._store_down:
                self._store_down = True
                self._ports.transport.suspend(True)
                self._ports.observer.notify(f"waiting for the store: {error}")
            self._next_poll = 0.0
            return self._ports.clock() + POLL_SECONDS
        permit_allocator = self._ports.permit_allocator
        permits_due = (
            permit_allocator.next_time(self._machine.demands) if permit_allocator else None
        )
        times = (self._machine.next_time(), permits_due, self._next_poll)
        return min(time for time in times if time is not None)

    def _hosting_cluster(self) -> HostingCluster:
        ports, state, context, units = self._ports, self.state, self._context, None
        if ports.permit_allocator:
            units = Units(
                state,
                context,
                ports.permit_allocator,
                transport=ports.transport,
                post=self.post,
                background=ports.background,
                inspect=ports.inspect_unit,
            )
        workers = Workers(state, context, ports.transport)
        return HostingCluster(
            ports.cluster, state, workers=workers, units=units, post=self.post, clock=ports.clock
        )

    def _recipient_for(self, container: str) -> str:
        return self._cluster.recipient_for(container)

    def _wait(self, seconds: float) -> None:
        try:
            self._taken.append(self._inbox.get(timeout=seconds))
        except queue.Empty:
            return

    def _reconcile(self) -> None:
        ports = self._ports
        if self._unsaved:
            self._save(self._unsaved)
        if ports.permit_allocator and self.length > self._first_length and not self.finished:
            self._sync_permits(ports.permit_allocator)
        if not self.finished and not 0 < self._next_poll - ports.clock() <= POLL_SECONDS:
            self._poll()
        if self.finished:
            return
        self._taken += [self._inbox.get() for _ in range(min(self._inbox.qsize(), MAX_BATCH))]
        taken, self._taken, now = self._taken, [], ports.clock()
        if not 0 <= now - self._last_reconcile < STALL_SECONDS:
            self._machine.handle(LeaderStalled(), now)
        self._last_reconcile = now
        for item in taken:
            self._handle(item, now)
        changes, effects = self._machine.advance(now)
        if changes:
            entry, record = journal.encode_changes(changes), journal.encode_job(self.state.job)
            self._save(Batch(entry, record, changes.events, effects))
        else:
            self._carry_out(effects)
        self._cluster.reconcile(in_outage=self._machine.in_outage)
        if self._finalizer:
            self._finalizer.reconcile(now, caching=bool(self._cache.unwritten))

    def _sync_permits(self, permit_allocator: PermitAllocator) -> None:
        """Sync the job's permits. This comes first, because only then is all of the core's state stored."""
        now = self._ports.clock()
        for granted in permit_allocator.sync(self._machine.demands, self.length, now):
            self._machine.handle(granted, now)

    def _poll(self) -> None:
        # Looking for interventions costs every job a request, so only every other poll does.
        lease, job, questions = self._ports.lease, self.state.job, self._machine.questions
        facts = list(signals.read(lease, job, questions, with_requests=self._polls % 2 == 0))
        self._polls += 1
        self._next_poll = self._ports.clock() + POLL_SECONDS
        self._confirm_lease()
        for fact in facts:
            self._machine.handle(fact, self._ports.clock())

    def _handle(self, item: Fact | Delivery | None, now: float) -> None:
        report = item.fact if isinstance(item, Delivery) else item
        if isinstance(item, Delivery):
            self._unacknowledged.append(item.acknowledge)
        fact = self._cluster.take(report) if report else None
        if isinstance(fact, ContainerSeen | ContainerGone):
            self._endpoints.take(fact, in_unit=self._cluster.is_in_unit(fact.container))
        if isinstance(fact, CleanedUp) and self._finalizer:
            fact = CleanedUp("; ".join(filter(None, (self._finalizer.problem, fact.problem))))
        if fact:
            self._machine.handle(fact, now)

    def _save(self, batch: Batch) -> None:
        self._unsaved = batch
        self._ports.lease.append(self.length, batch.entry, batch.record)
        self._unsaved = None
        self.length += len(batch.entry)
        self._carry_out(batch.effects)
        self._confirm_lease()
        transport = self._ports.transport
        if transport.address:
            for event in batch.events:
                transport.publish(msgspec.json.encode(event_json(self.state.job.id, event)))
        self.finished = self.state.job.state.ended
        self._ports.on_stored(self.state, batch.events)
        self._ports.observer.progressed()

    def _confirm_lease(self) -> None:
        """Acknowledge the reports, now that the lease is confirmed.

        Even a report that changed nothing waits for this, since it may be meant for a newer leader.
        """
        for acknowledge in self._unacknowledged:
            acknowledge()
        self._unacknowledged.clear()
        if self._store_down:
            self._store_down = False
            self._ports.transport.suspend(False)
            self._ports.observer.notify("the store is back")

    def _carry_out(self, effects: list[Effect]) -> None:
        cluster, transport = self._cluster, self._ports.transport
        # Start messages go first, because a command waits for each.
        for effect in sorted(effects, key=lambda effect: not isinstance(effect, SendStart)):
            match effect:
                case CreateContainer():
                    cluster.create(effect)
                case PromoteContainer():
                    self._ports.cluster.promote(effect)
                case SendStart() | SendPrepare() | PingExecutor():
                    transport.reply(cluster.recipient_for(effect.container), self._message(effect))
                case DeleteContainer():
                    cluster.remove(effect.container, effect.uid)
                case FlushReports():
                    flushed = ReportsFlushed(effect.number)
                    transport.flush(wire.REPORTS, functools.partial(self.post, flushed))
                case CacheLookup():
                    self._cache.look_up(effect)
                case CacheStore():
                    self._cache.store(effect)
                case CleanUp():
                    self._begin_finalizing(complete=effect.complete)

    def _begin_finalizing(self, *, complete: bool) -> None:
        ports, now = self._ports, self._last_reconcile
        held_back = now < self._handover_ends and not self._logs_are_whole()
        if complete and any(spec.launcher for spec in self.state.plan.specs):
            self._handler.discards_environments = True
        self._finalizer = Finalizer(
            self._handler,
            ports.transport,
            ports.cluster,
            canceled=self.state.job.canceling,
            complete=complete,
            not_before=self._handover_ends if held_back else now,
            now=now,
            wake=lambda: self.post(None),
        )

    def _logs_are_whole(self) -> bool:
        started = (each for row in self.state.attempts.values() for each in row if each.nonce)
        try:
            return all(
                each.log_length is not None
                and self._ports.storage.holds_log(each.action, each.number, each.log_length)
                for each in started
            )
        except OSError:
            return False

    def _message(self, effect: SendStart | SendPrepare | PingExecutor) -> bytes:
        key = self._handler.key_for(effect.container)
        artifacts = self._ports.storage.artifacts
        if isinstance(effect, PingExecutor):
            return encode_ping(effect, key)
        max_relayed = None if self._context.on_this_machine else self._ports.transport.max_relayed
        sharing = None
        if effect.spec.launcher and max_relayed is not None:
            grant = self._handler.environments.grant(effect.container, effect.spec)
            sharing = sharing_with(grant, artifacts, max_relayed)
        if isinstance(effect, SendPrepare):
            return encode_prepare(effect, key, sharing)
        return encode_start(effect, key, artifacts, max_relayed=max_relayed, sharing=sharing)
