"""Defines the core's entry point, which takes a job's facts and returns changes and effects."""

from collections import Counter
from collections.abc import Iterable

from leader.core.engine import interventions, reopening
from leader.core.engine.dag import DagScheduler
from leader.core.model import job_updates
from leader.core.model.effects import CleanUp, CreateContainer, Effect
from leader.core.model.facts import (
    ApprovalDecided,
    CacheResult,
    CancelRequested,
    CleanedUp,
    Fact,
    InterventionRequested,
    LeaderStalled,
    PermitKey,
    PermitsGranted,
    QuotaContended,
    ReportsFlushed,
    ServiceChanged,
)
from leader.core.model.failure_cause import MAX_CAUSE, cause_of_failure
from leader.core.model.formatting import show_duration, valid_text
from leader.core.model.job_state import JobState
from leader.core.model.state import Changes, State
from leader.core.model.transaction import Transaction
from leader.core.policies import filters, rerun
from leader.core.policies.rerun_plan import RerunPlan
from leader.core.scheduling.permits import PermitDemand
from leader.core.scheduling.sizing import ActionSizes
from leader.core.scheduling.timers import TimerQueue
from leader.expressions.syntax import ExpressionError

# The job's end waits this long for its containers to be removed.
REMOVAL_DEADLINE = 120.0


class JobStateMachine:
    def __init__(
        self, state: JobState, sizes: ActionSizes, now: float, rerun_plan: RerunPlan | None = None
    ) -> None:
        """Start a new job, go on with an interrupted one, or reopen one that has ended.

        To reopen a job, the caller must have raised its generation.
        """
        self.state = state
        self._transaction = transaction = Transaction(state, now)
        self._timers = TimerQueue(transaction)
        self._awaiting_removal = False
        self._cleaning_up = False
        self._cancel_noted = False
        self._left: list[str] = []
        self._outputs: dict[str, str] = {}
        self._outputs_error = ""
        job = state.job
        assert rerun_plan or not job.is_finished
        if rerun_plan or job.state.ended:
            reopening.apply(rerun_plan or rerun.plan_rerun(state, state.plan), transaction)
            job_updates.clear_end(job, now)
        elif job.is_queued and job.pauses:
            # The time that a reopened job has spent in the queue is no part of its duration.
            job.pauses = (*job.pauses[:-1], (job.pauses[-1][0], now))
        if job.submission:
            job.submission.refusal = 0
        transaction.set_job(State.RUNNING, "resumed" if job.started else "started")
        if not job.started and (limits := filters.describe(state.steps, job.filter)):
            transaction.set_job(State.RUNNING, limits)
        job.started = job.started or now
        job.barrier, job.message = False, job.fault
        self._dag = DagScheduler(transaction, self._timers, sizes)
        self._containers = self._dag.runs.containers
        self._dag.begin()
        if state.plan.timeout is not None:
            job.deadline = job.deadline or now + state.plan.timeout
            self._timers.at(job.deadline, "deadline", self._time_out)

    @property
    def questions(self) -> list[str]:
        """List the keys of the approvals that the job waits for."""
        return list(self._dag.approvals.open)

    @property
    def demands(self) -> dict[PermitKey, PermitDemand]:
        room = self.state.parallelism - self._containers.attempts
        return self._dag.runs.permits.demands(room=room)

    @property
    def in_outage(self) -> bool:
        return bool(self._transaction.outages)

    def warn(self, warnings: Iterable[tuple[str, str]]) -> None:
        """Record warnings about steps, except about those that have ended."""
        for step, warning in warnings:
            if not self.state.actions[self.state.steps.outermost(step).name].state.ended:
                self._transaction.warn(warning, action=step)

    def handle(self, fact: Fact, now: float) -> None:
        self._transaction.now = now
        if self.state.job.state.ended:
            return
        match fact:
            case ReportsFlushed():
                self._timers.flushed(fact.number)
            case ServiceChanged():
                self._service_changed(fact)
            case LeaderStalled():
                self._restart_clocks()
            case CancelRequested():
                self._cancel(force=fact.force)
            case ApprovalDecided():
                self._dag.approvals.handle(fact)
            case InterventionRequested():
                interventions.handle(fact, self._transaction, self._dag)
            case CacheResult():
                self._dag.runs.cache_result(fact)
            case PermitsGranted():
                self._dag.runs.permits_granted(fact)
            case QuotaContended():
                self._dag.runs.prestarts.quota_contended = fact.contended
            case CleanedUp():
                self._finish(fact.problem)
            case _:
                self._dag.runs.handle(fact)

    def advance(self, now: float) -> tuple[Changes | None, list[Effect]]:
        """Do what is due, and return the changes and effects since the last call."""
        self._transaction.now = now
        if not self.state.job.state.ended:
            self._timers.run_due()
            self._dag.advance()
            self._end_if_done()
        changes, effects = self._transaction.take()
        return changes, [
            each
            for each in effects
            if not isinstance(each, CreateContainer) or self._is_wanted(each)
        ]

    def next_time(self) -> float | None:
        return self._transaction.now if self._dag.has_work else self._timers.next_time()

    def _is_wanted(self, effect: CreateContainer) -> bool:
        if effect.worker:
            return not self.state.workers[effect.container].retired
        return effect.container in self._containers.live

    def _service_changed(self, fact: ServiceChanged) -> None:
        outages = self._transaction.outages
        if fact.problem and fact.service not in outages:
            outages[fact.service] = f"waiting for {fact.service}: {fact.problem}"
            self._transaction.warn(outages[fact.service])
        elif not fact.problem and fact.service in outages:
            del outages[fact.service]
            self._transaction.set_job(State.RUNNING, f"{fact.service} is back")
            self._restart_clocks()
        self.state.job.message = "; ".join(outages.values()) or self.state.job.fault

    def _restart_clocks(self) -> None:
        for machine in self._containers.live.values():
            machine.restart_clock()
        self._awaiting_removal = False
        self._timers.cancel("removal")

    def _cancel(self, *, force: bool) -> None:
        job, dag = self.state.job, self._dag
        if force and dag.unfinished and not job.forcing:
            job.canceling = job.forcing = True
        elif (dag.before_finally or job.fault) and not job.canceling:
            job.canceling = True
        else:
            if dag.unfinished and not (dag.before_finally or job.forcing or self._cancel_noted):
                self._cancel_noted = True
                job.message = f"`finally` runs on: to stop it too, leader cancel {job.id} --force"
                self._transaction.warn(job.message)
            return
        self._transaction.set_job(State.RUNNING, "canceling")
        dag.stop()

    def _time_out(self) -> None:
        job = self.state.job
        if self._dag.before_finally and not (job.canceling or job.timed_out or job.fault):
            job.timed_out = True
            job.halt_reason = (
                f"the job timed out after {show_duration(self.state.plan.timeout or 0)}"
            )
            self._transaction.set_job(State.RUNNING, job.halt_reason)
            self._dag.stop()

    def _end_if_done(self) -> None:
        if self._dag.unfinished or self._containers.live or self._cleaning_up:
            return
        self._containers.workers.retire_idle()
        job, presence = self.state.job, self._containers.presence
        waits = job.waits_for_cleanup or job.canceling
        if presence.all_gone if waits else presence.all_deleted:
            self._clean_up()
        elif not self._awaiting_removal:
            self._awaiting_removal = True
            self._timers.after(REMOVAL_DEADLINE, "removal", self._give_up_on_removal)

    def _give_up_on_removal(self) -> None:
        self._left = self._containers.presence.names[:10]
        self._clean_up()

    def _clean_up(self) -> None:
        self._cleaning_up = True
        self._timers.cancel("removal")
        complete = self.state.result(with_finally=True) is State.COMPLETE and not self._is_partial()
        try:
            self._outputs = self._dag.renderer.outputs(None) if complete else {}
        except ExpressionError as error:
            self._outputs_error = valid_text(str(error)[:MAX_CAUSE])
        self._transaction.effect(CleanUp(complete=complete and not self._outputs_error))

    def _is_partial(self) -> bool:
        return any(node.postponed for node in self.state.actions.values())

    def _finish(self, problem: str | None) -> None:
        job = self.state.job
        problems = [problem] if problem else []
        if self._left:
            problems.append(
                f"not removed within {show_duration(REMOVAL_DEADLINE)}: {', '.join(self._left)}"
            )
        job.ended, job.message = self._transaction.now, "; ".join(problems)
        if problems:
            job.cleanup_incomplete = True
            self._transaction.warn(job.message)
        state = self.state.result(with_finally=True)
        job.outputs = self._outputs
        if mistake := self._outputs_error:
            state = State.CANCELED if job.canceling else State.FAILED
            job.message = "; ".join([mistake, *problems])
            job.failure = mistake
            self._transaction.warn(mistake)
        elif job.fault:
            job.message = "; ".join([job.fault, *problems])
            job.failure = job.fault
        elif job.timed_out and state is not State.COMPLETE:
            job.message = "; ".join([job.halt_reason, *problems])
            job.failure = job.halt_reason
        elif state is State.FAILED:
            job.failure = cause_of_failure(self.state)
        counts = Counter(each.state for each in self.state.actions.values() if not each.children)
        shown = (State.COMPLETE, State.FAILED, State.CANCELED)
        summary = ", ".join(f"{counts[s]} {s}" for s in shown if counts[s])
        if state is State.COMPLETE and self._is_partial():
            job.partial = True
            summary = ", ".join(filter(None, (summary, "the rest is left for a later resume")))
        self._transaction.set_job(state, summary or "nothing ran")
