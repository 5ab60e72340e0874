"""Leads a job in this process, and prints what happens."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from leader.assembly.desk import StoreDesk
from leader.assembly.driving import drive, driver_for
from leader.assembly.tenure import Tenure
from leader.cli import terminal
from leader.cli.detach import Announcer
from leader.cli.presenting import Presentation
from leader.core.facts import CancelRequested
from leader.errors import Unavailable
from leader.runtime.driver import Driver
from leader.runtime.follower import Follower, Tail

LEAVING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class Observer:
    def __init__(self) -> None:
        self.wake = threading.Event()

    def progressed(self) -> None:
        self.wake.set()

    def notify(self, message: str) -> None:
        terminal.warn(message)


def lead(tenure: Tenure, presentation: Presentation, announcer: Announcer | None = None) -> int:
    """Returns the exit status. The caller releases the lease."""
    claim, site, job, observer = tenure.claim, tenure.site, tenure.claim.state.job, Observer()
    follower = _follower(tenure, presentation, observer.wake)
    printer: threading.Thread | None = None

    def on_listening() -> None:
        nonlocal printer
        if announcer:
            announcer.lifted(site.home.leader_logs / f"{job.slug}.log")
            return
        # In the driver's own thread, as only there does its state hold still.
        board, items = (
            presentation.board(lambda: claim.state),
            follower.follow(leading=lambda: driver.length),
        )
        printer = threading.Thread(
            target=presentation.show_beside, args=(job.id, items, board), daemon=True
        )
        printer.start()

    try:
        with (
            driver_for(tenure, observer) as driver,
            _signals(driver) as received,
            _no_thread_dies_unnoticed(driver),
        ):
            drive(driver, tenure, on_listening)
            if driver.finished:
                follower.hurry()
    finally:
        if printer:
            if not driver.finished:
                follower.stop()
            printer.join(None if driver.finished else 1)
    if driver.finished:
        claim.put_away()
        return presentation.conclude(
            claim.state, StoreDesk(site.settings, claim.store, terminal.warn)
        )
    terminal.note(f"Left {job.id}; its actions run on. To go on: leader resume {job.id}")
    return 128 + received[-1] if received else Unavailable.exit_status


def _follower(tenure: Tenure, presentation: Presentation, wake: threading.Event) -> Follower:
    """One that begins where this leader does."""
    storage = tenure.storage
    follower = Follower(
        tenure.claim.store,
        tenure.claim.state.job.id,
        storage,
        wants_output=presentation.wants_output,
        wake=wake,
    )
    follower.position = tenure.claim.length
    for attempt in tenure.claim.state.live_attempts():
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
