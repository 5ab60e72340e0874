"""The core's one way in: a job that takes facts, and gives changes to store and orders."""

from collections import Counter
from collections.abc import Mapping

from leader.core.agenda import Agenda
from leader.core.amounts import show_duration
from leader.core.facts import (
    CancelRequested,
    CleanedUp,
    Fact,
    LeaderStalled,
    ReportsDrained,
    ServiceChanged,
)
from leader.core.flow import Flow
from leader.core.ledger import Ledger
from leader.core.orders import CleanUp, Create, Order
from leader.core.plan import Size
from leader.core.records import Changes, JobState, State

# How long the job's end waits for its containers to be removed.
REMOVAL_DEADLINE = 120.0


class Machine:
    def __init__(self, state: JobState, sizes: Mapping[str, Size], now: float) -> None:
        self.state = state
        self._ledger = Ledger(state, now)
        self._agenda = Agenda(self._ledger)
        self._flow = Flow(self._ledger, self._agenda, sizes)
        self._awaiting_removal = False
        self._cleaning_up = False
        self._left: list[str] = []

    def start(self, warnings: Mapping[str, str] | None = None) -> None:
        """Starts a new job, goes on with an interrupted one, or reopens one that didn't complete.

        To reopen, the caller has counted the job's round up.
        """
        ledger, job = self._ledger, self.state.job
        assert job.state is not State.COMPLETE
        if job.state.ended:
            job.canceling, job.ended = False, None
            self._flow.rearm()
        ledger.set_job(State.RUNNING, "resumed" if job.started else "started")
        job.started = job.started or ledger.now
        job.barrier, job.message = False, ""
        for action, warning in (warnings or {}).items():
            if not self.state.actions[action].state.ended:
                ledger.warn(warning, action=action)
        self._flow.begin()

    def handle(self, fact: Fact, now: float) -> None:
        self._ledger.now = now
        if self.state.job.state.ended:
            return
        match fact:
            case ReportsDrained():
                self._agenda.drained(fact.marker)
            case ServiceChanged():
                self._service_changed(fact)
            case LeaderStalled():
                self._restart_clocks()
            case CancelRequested():
                self._cancel()
            case CleanedUp():
                self._finish(fact.problem)
            case _:
                self._flow.containers.handle(fact)
                if lifecycle := self._flow.containers.live.get(fact.container):
                    self._flow.note_started(lifecycle.attempt)

    def advance(self, now: float) -> tuple[Changes | None, list[Order]]:
        """Does what is due, and hands over all that has built up since the last call."""
        self._ledger.now = now
        if not self.state.job.state.ended:
            self._agenda.run_due()
            self._flow.launch_ready()
            self._wind_up()
        changes, orders = self._ledger.take()
        live = self._flow.containers.live
        return changes, [o for o in orders if not isinstance(o, Create) or o.container in live]

    def next_time(self) -> float | None:
        return self._agenda.next_time()

    def _service_changed(self, fact: ServiceChanged) -> None:
        outages = self._ledger.outages
        if fact.problem and fact.service not in outages:
            outages[fact.service] = f"waiting for {fact.service}: {fact.problem}"
            self._ledger.warn(outages[fact.service])
        elif not fact.problem and fact.service in outages:
            del outages[fact.service]
            self._ledger.set_job(State.RUNNING, f"{fact.service} is back")
            self._restart_clocks()
        self.state.job.message = "; ".join(outages.values())

    def _restart_clocks(self) -> None:
        for lifecycle in self._flow.containers.live.values():
            lifecycle.restart_clock()
        self._awaiting_removal = False
        self._agenda.cancel("removal")

    def _cancel(self) -> None:
        if not self.state.job.canceling and self._flow.unfinished:
            self.state.job.canceling = True
            self._ledger.set_job(State.RUNNING, "canceling")
            self._flow.cancel()

    def _wind_up(self) -> None:
        if self._flow.unfinished or self._cleaning_up:
            return
        if not self._flow.containers.present:
            self._agenda.cancel("removal")
            self._clean_up()
        elif not self._awaiting_removal:
            self._awaiting_removal = True
            self._agenda.after(REMOVAL_DEADLINE, "removal", self._clean_up)

    def _clean_up(self) -> None:
        self._cleaning_up = True
        self._left = sorted(self._flow.containers.present)[:10]
        self._ledger.order(CleanUp())

    def _finish(self, problem: str | None) -> None:
        job = self.state.job
        problems = [problem] if problem else []
        if self._left:
            problems.append(
                f"not removed within {show_duration(REMOVAL_DEADLINE)}: {', '.join(self._left)}"
            )
        job.ended, job.message = self._ledger.now, "; ".join(problems)
        if problems:
            job.untidy = True
            self._ledger.warn(job.message)
        counts = Counter(action.state for action in self.state.actions.values())
        if not counts[State.FAILED] and not counts[State.CANCELED]:
            state = State.COMPLETE
        else:
            state = State.CANCELED if job.canceling else State.FAILED
        shown = (State.COMPLETE, State.FAILED, State.CANCELED)
        self._ledger.set_job(state, ", ".join(f"{counts[s]} {s}" for s in shown if counts[s]))
