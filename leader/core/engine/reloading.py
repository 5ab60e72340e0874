"""Gives a job that a backfill has reopened its new plan, while the job is still in the queue."""

import copy

from msgspec import structs

from leader.core.engine import reopening
from leader.core.model import job_updates
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan
from leader.core.model.state import Changes, State
from leader.core.model.transaction import Transaction
from leader.core.policies.rerun import plan_rerun
from leader.core.policies.rerun_plan import RerunOptions


def load_again(state: JobState, plan: Plan, now: float) -> Changes:
    """Reset what a resume with this plan would, or with `--rerun all` every action."""
    job, transaction = state.job, Transaction(state, now)
    assert job.submission
    steps = (spec.name for spec in plan.specs if not (spec.member_of or spec.in_finally))
    options = RerunOptions(start_from=tuple(steps) if job.submission.rerun == "all" else ())
    # The planner runs `finally` again only for a job that has ended.
    ended = copy.copy(state)
    ended.job = structs.replace(job, state=State.FAILED)
    reopening.apply(plan_rerun(ended, plan, options), transaction)
    job_updates.note_loaded(job, plan)
    transaction.set_job(State.QUEUED, "loaded again")
    return transaction.take()[0] or Changes()
