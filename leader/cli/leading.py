"""Leads a job in this process, and prints what happens."""

import contextlib
import functools
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from leader.cli import terminal
from leader.cli.detach import Announcer
from leader.cli.home import Home
from leader.cli.presenting import Presentation
from leader.cli.wiring import Site
from leader.core.facts import CancelRequested
from leader.core.plan import Plan
from leader.core.records import Job, JobState
from leader.core.revision import Revision
from leader.core.sizing import Sizes
from leader.errors import LeaderError, Unavailable
from leader.ports.channel import Mailbox
from leader.ports.cluster import Tenant
from leader.ports.storage import Storage
from leader.ports.store import Lease, Owner, Store
from leader.runtime.background import Workers
from leader.runtime.driver import Driver, Ports, record_problem
from leader.runtime.follower import Follower, Tail
from leader_executor import wire

LEAVING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class Tenure(Struct, frozen=True, kw_only=True):
    """A job that this process owns, and all that it takes to drive it."""

    state: JobState
    length: int
    owner: Owner
    lease: Lease
    store: Store
    site: Site
    storage: Storage
    tenant: Tenant
    sizes: Sizes
    warnings: list[tuple[str, str]]
    revision: Revision | None = None


def tenant_for(job: Job, plan: Plan, site: Site, bundle: Path | None) -> Tenant:
    return Tenant(
        id=job.id,
        slug=job.slug,
        round=job.round,
        installation=job.installation,
        bundle=bundle,
        digest=plan.source.digest,
        secrets=frozenset(name for step in plan.steps for name in step.secrets),
        starts_pods=any(step.starts_pods for step in plan.steps),
        uses_artifacts=any(step.artifacts for step in plan.steps),
        route=site.channel.route(Mailbox(job.slug, job.round)),
        key_for=functools.partial(wire.derive_key, job.secret),
        grace=site.settings["grace-period"],
        patience=site.settings["orphan-timeout"],
    )


class Observer:
    def __init__(self) -> None:
        self.wake = threading.Event()

    def progressed(self) -> None:
        self.wake.set()

    def notify(self, message: str) -> None:
        terminal.warn(message)


def lead(tenure: Tenure, presentation: Presentation, announcer: Announcer | None = None) -> int:
    """Returns the exit status. The caller releases the lease."""
    state, site, observer, workers = tenure.state, tenure.site, Observer(), Workers()
    ports = Ports(
        lease=tenure.lease,
        cluster=site.cluster,
        channel=site.channel,
        storage=tenure.storage,
        observer=observer,
        background=workers,
        clock=time.time,
    )
    driver = Driver(state, tenure.length, tenure.owner.token, ports)
    follower = _follower(tenure, presentation, observer.wake)
    printer = threading.Thread(
        target=presentation.show_beside,
        args=(state.job.id, follower.follow(leading=lambda: driver.length)),
        daemon=True,
    )

    def on_listening() -> None:
        if announcer:
            announcer.lifted(site.home.leader_logs / f"{state.job.slug}.log")
        else:
            printer.start()

    try:
        with _signals(driver) as received, _no_thread_dies_unnoticed(driver):
            _open(driver, tenure)
            driver.run(on_listening)
    finally:
        if driver.finished:
            follower.hurry()
        workers.close()
        site.channel.close()
        if not driver.finished:
            follower.stop()
        if printer.is_alive():
            printer.join(None if driver.finished else 1)
    if driver.finished:
        with contextlib.suppress(Unavailable):  # they are empty, or else `gc` knows of them
            site.channel.discard(Mailbox(state.job.slug, state.job.round))
        copies = Home(site.settings.home, state.job.installation).bundles
        shutil.rmtree(copies / state.job.slug, ignore_errors=True)
        return presentation.conclude(state, tenure.storage)
    terminal.note(
        f"Left {state.job.id}; its actions run on. To go on: leader resume {state.job.id}"
    )
    return 128 + received[-1] if received else Unavailable.exit_status


def _open(driver: Driver, tenure: Tenure) -> None:
    try:
        driver.open(tenure.tenant, tenure.sizes, tenure.warnings, tenure.revision)
    except LeaderError as error:
        if tenure.state.job.barrier:
            with contextlib.suppress(LeaderError):
                record_problem(tenure.lease, tenure.state, tenure.length, str(error))
        raise


def _follower(tenure: Tenure, presentation: Presentation, wake: threading.Event) -> Follower:
    """One that begins where this leader does."""
    storage = tenure.storage
    follower = Follower(
        tenure.store,
        tenure.state.job.id,
        storage,
        wants_output=presentation.wants_output,
        wake=wake,
    )
    follower.position = tenure.length
    for attempt in tenure.state.live_attempts():
        if attempt.nonce and presentation.wants_output(*(key := (attempt.action, attempt.number))):
            follower.tails[key] = Tail(storage.log_length(*key))
    return follower


@contextlib.contextmanager
def _no_thread_dies_unnoticed(driver: Driver) -> Iterator[None]:
    """Without one of its adapters' threads a leader would wait for ever, so it leaves instead."""
    before = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if failure.thread and failure.thread.name.startswith("leader-"):
            terminal.fail(f"{failure.thread.name} has failed: {failure.exc_value!r}")
            driver.leave()
        else:
            before(failure)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = before


@contextlib.contextmanager
def _signals(driver: Driver) -> Iterator[list[int]]:
    """Ctrl-C cancels the job, and a second one leaves it. The others only end the leader."""
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        if number == signal.SIGINT and not received:
            driver.post(CancelRequested())
        else:
            driver.leave()
        received.append(number)

    # Under nohup, SIGHUP stays ignored.
    heeded = [n for n in LEAVING_SIGNALS if signal.getsignal(n) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, *heeded)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
