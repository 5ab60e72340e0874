"""Makes the changes to a job that happen while no state machine runs it.

They cover the time before its start, the moment when a leader takes it over, and the time after a
fault or after its end. A function that returns `Changes` leaves it to the caller to store them.
"""

from collections.abc import Collection

from msgspec import structs

from leader.core.model import transitions
from leader.core.model.formatting import valid_text
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan
from leader.core.model.state import (
    ActionFilter,
    Changes,
    ExecutionTarget,
    Job,
    Outcome,
    Reason,
    State,
)
from leader.core.model.transaction import Transaction

UNLOADED = "waits for a server to load it"
CANCELED_IN_QUEUE = "canceled before it started"
MAX_CAUSE = 20_000
MAX_PAUSES = 100

# These changes happen before the job starts.


def mark_loaded(state: JobState, plan: Plan, now: float, warnings: Collection[str] = ()) -> Changes:
    """Give a submitted job the plan that a server has loaded for it."""
    job, transaction = state.job, Transaction(state, now)
    transaction.set_plan(plan)
    for warning in warnings:
        transaction.warn(warning)
    note_loaded(job, plan)
    return _changes(transaction)


def note_loaded(job: Job, plan: Plan) -> None:
    assert job.submission
    if not job.submission.named:
        job.name = plan.name
    job.submission.failing_since = None
    _stop_waiting_for_load(job)
    job.message = "waits for its turn" if plan.concurrency else "waits for a server to have room"


def note_upstream(job: Job, ended: float | None) -> None:
    """Record how recent the upstream results are that a pipeline's job is loaded with."""
    assert job.submission
    job.submission.upstream_ended = ended


def hold(state: JobState, reason: str, now: float) -> Changes:
    """Record which slot a pipeline's job waits for before it is loaded."""
    assert state.job.submission
    state.job.submission.held = True
    return wait_in_queue(state, reason, now)


def _stop_waiting_for_load(job: Job) -> None:
    if job.submission:
        job.submission.rerun, job.submission.held = "", False


def note_load_failure(job: Job, now: float) -> float:
    """Return when the job's load first failed for a passing cause, which may be now."""
    assert job.submission
    if job.submission.failing_since is None:
        job.submission.failing_since = now
    return job.submission.failing_since


def wait_in_queue(state: JobState, reason: str, now: float) -> Changes:
    """Record why a job may not start yet."""
    transaction = Transaction(state, now)
    state.job.barrier, state.job.message = False, reason
    transaction.set_job(State.QUEUED, reason)
    return _changes(transaction)


def end_unstarted(state: JobState, result: State, cause: str, now: float) -> Changes:
    """End a job of which nothing has run, so that `finally` has nothing to clean up."""
    job, transaction = state.job, Transaction(state, now)
    # A job that a backfill has reopened keeps the results that it has.
    for action in [each for each in state.actions.values() if not each.state.ended]:
        action.state = State.CANCELED
        transaction.save_action(action)
    _stop_waiting_for_load(job)
    cause = valid_text(cause[:MAX_CAUSE])
    job.barrier, job.message, job.ended = False, cause, now
    transaction.set_job(result, cause.partition("\n")[0])
    return _changes(transaction)


def refuse(state: JobState, cause: str, exit_status: int, now: float) -> Changes:
    """Fail a job that can't start, with the exit status that `leader run` is to have for it."""
    if state.job.submission:
        state.job.submission.refusal = exit_status
    return end_unstarted(state, State.FAILED, cause, now)


def note_changed_by(job: Job, user: str) -> None:
    """Record that someone has chosen what a job runs, so that `self: false` means them too."""
    if user and user not in job.changed_by:
        job.changed_by += (user,)


def submit_again(state: JobState, plan: Plan, now: float) -> Changes:
    """Put a job that ended before it was loaded back in the queue."""
    job, transaction = state.job, Transaction(state, now)
    assert job.submission
    transaction.set_plan(plan)
    job.generation += 1
    job.ended, job.message, job.fault, job.failure = None, UNLOADED, "", ""
    job.submission.refusal, job.submission.failing_since = 0, None
    transaction.set_job(State.QUEUED, "resumed")
    return _changes(transaction)


def reopen(state: JobState, rerun: str, now: float) -> Changes:
    """Put a slot's ended job back in the queue for a backfill, so that it is loaded again."""
    job = state.job
    assert job.submission
    job.submission.backfill, job.submission.reopened = True, now
    if not job.loaded:
        source = structs.replace(state.plan.source, commit=None)
        return submit_again(state, structs.replace(state.plan, source=source, params={}), now)
    transaction = Transaction(state, now)
    job.generation += 1
    clear_end(job, now)
    job.submission.rerun, job.submission.refusal, job.message = rerun, 0, UNLOADED
    transaction.set_job(State.QUEUED, "reopened by a backfill")
    return _changes(transaction)


def clear_end(job: Job, now: float) -> None:
    """Forget how a job has ended, or has begun to, since it goes on."""
    job.canceling = job.forcing = job.timed_out = job.partial = False
    if job.ended and job.started is not None:
        job.pauses = (*job.pauses, (job.ended, now))[-MAX_PAUSES:]
    job.halt_reason, job.deadline, job.ended = "", None, None
    job.fault = job.failure = ""
    job.outputs = {}


# These changes happen when a leader takes the job over.


def begin_generation(job: Job) -> None:
    """Give an ended job its next generation, so that earlier messages and cancels don't reach it."""
    if job.state.ended:
        job.generation += 1


def place(job: Job, target: ExecutionTarget, parallelism: int) -> None:
    """Record where the job runs from now on, and how many of its actions may run at once."""
    job.target, job.parallelism = target, parallelism


def wait_for_cleanup(job: Job) -> None:
    """Have the job end only once its containers have gone, from now on and after any resume."""
    job.waits_for_cleanup = True


def set_filter(job: Job, wanted: ActionFilter) -> None:
    job.filter = wanted


def set_priority(job: Job, priority: int | None) -> None:
    """Overrule the priority of the job's definition, if the user has given one."""
    if priority is not None:
        job.priority, job.has_own_priority = priority, True


def set_broker(job: Job, address: str | None) -> None:
    job.broker = address


def set_message(job: Job, message: str) -> None:
    job.message = message


def with_signals(job: Job, *, cancel: bool, answered: Collection[str]) -> Job:
    """Return a copy of the job as it will be once a leader has read its cancel and its answers."""
    unanswered = {key: name for key, name in job.open_questions.items() if key not in answered}
    return structs.replace(job, canceling=job.canceling or cancel, open_questions=unanswered)


# These changes follow a fault in Leader itself.


def fail_unstarted(state: JobState, fault: str, *, canceled: bool, now: float) -> Changes:
    state.job.fault = state.job.failure = fault
    return end_unstarted(state, State.CANCELED if canceled else State.FAILED, fault, now)


def record_fault(state: JobState, fault: str, now: float) -> Changes:
    """Record a running job's first fault. Its next leader stops its actions, and runs `finally`."""
    transaction = Transaction(state, now)
    state.job.fault = state.job.message = fault
    transaction.warn(fault)
    return _changes(transaction)


def abort(state: JobState, *, canceled: bool, gone: Collection[str], now: float) -> Changes:
    """End a job whose state machine keeps failing. `gone` names the containers that were removed."""
    job, transaction = state.job, Transaction(state, now)
    job.canceling = job.canceling or canceled
    for attempt in state.live_attempts():
        attempt.outcome = Outcome(Reason.CANCELED, job.fault)
        attempt.ended, attempt.waiting = now, ""
        # A later resume waits for such a container, so an action never runs twice at once.
        attempt.abandoned = attempt.host not in gone
        transaction.save_attempt(attempt, job.fault)
    for worker in state.workers.values():
        if not worker.retired:
            worker.retired = True
            transaction.save_worker(worker)
    for action in state.actions.values():
        if not action.state.ended:
            transaction.set_action(action, State.CANCELED, job.fault)
    result = state.result(with_finally=True)
    abort_record(job, job.fault, result, now)
    transaction.set_job(result, job.fault)
    return _changes(transaction)


def abort_record(job: Job, fault: str, result: State, now: float) -> None:
    """End a job in its record alone, and leave the cleaning up to `gc`."""
    stage = transitions.job_stage(job)
    transitions.check(transitions.JOB_TRANSITIONS, stage, transitions.JobStage(result))
    job.fault = job.failure = job.message = job.fault or fault
    job.state, job.ended, job.barrier, job.cleanup_incomplete = result, now, False, True


# These changes happen after the job has ended.


def mark_cleaned_up(job: Job, forgotten: Collection[str]) -> None:
    """Record that `gc` has removed what the job left, and stop looking for some leaked containers."""
    job.cleanup_incomplete = False
    job.leaked = {name: time for name, time in job.leaked.items() if name not in forgotten}


def _changes(transaction: Transaction) -> Changes:
    return transaction.take()[0] or Changes()
