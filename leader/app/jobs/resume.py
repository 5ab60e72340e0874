"""Resumes a job: waits for its lease, and leads it on, perhaps with changes."""

import functools
import time
from typing import Any

from leader.app.jobs import admit, rerun, submit
from leader.app.jobs.runner import JobRunner
from leader.app.jobs.session import ResumeOptions
from leader.app.views.rerun import rerun_json, rerun_text
from leader.app.views.started import Started
from leader.config.settings import Settings
from leader.core.model.job_state import JobState
from leader.core.model.state import Job, State
from leader.core.policies.rerun import must_end_first
from leader.errors import Conflict, NotOwner
from leader.ports.store import Store
from leader.runtime.persistence import journal, ownership, signals
from leader.runtime.persistence.owned_job import OwnedJob

POLL_SECONDS = 0.05


def resume(store: Store, runner: JobRunner, job_id: str, options: ResumeOptions) -> Started:
    """Resume a job, or raise `NotOwner` if another leader keeps it."""
    began, started = time.monotonic(), Started(job_id)
    was_canceled = signals.is_canceled(store, journal.decode_job(store.header(job_id)))
    while True:
        header = store.header(job_id)
        job = journal.decode_job(header)
        if not was_canceled:
            signals.refuse_if_canceled(store, job)
        if job.is_finished and not options.changes.reopens_complete_job:
            return Started(job_id, is_new=False)
        if not runner.has_queue:
            rerun.check_loaded(job)
        elif _is_left_to_the_queue(job, options):
            return started
        work = functools.partial(_resume_as_owner, runner, options, started, was_canceled)
        if runner.own(store, job, header.owner, work):
            return started
        if time.monotonic() - began > runner.takeover_timeout(header.owner):
            who = f": {ownership.describe(header.owner)}" if header.owner else ""
            raise NotOwner(
                f"another leader owns {job_id}{who}. Follow it with `leader attach {job_id}`"
            )
        time.sleep(POLL_SECONDS)


def dry_run(settings: Settings, state: JobState, options: ResumeOptions) -> dict[str, Any]:
    """Return what a resume would keep and run again, as a `summary` and as a `revision` in JSON."""
    plan = rerun.preview(settings, state, options.changes, options.repo)
    options.validate_plan(plan.plan)
    return {"summary": rerun_text(state, plan), "revision": rerun_json(state, plan)}


def _is_left_to_the_queue(job: Job, options: ResumeOptions) -> bool:
    if job.state is not State.QUEUED or not (job.is_queued or job.concurrency):
        return False
    if options.changes or job.barrier:
        raise Conflict(f"{job.id} has not started: cancel it first")
    return True


def _resume_as_owner(
    runner: JobRunner, options: ResumeOptions, started: Started, was_canceled: bool, owned: OwnedJob
) -> None:
    job = owned.state.job
    if not was_canceled:
        signals.refuse_if_canceled(owned.store, job)
    if not job.loaded:
        started.after = owned.state.events
        submit.submit_again(owned, options)
        return
    if options.changes and must_end_first(owned.state):
        runner.lead(owned, options.to_end_first())
        owned = owned.reload()
        if owned.state.job.is_finished and not options.changes.reopens_complete_job:
            started.is_new = False
            return
    started.state = owned.state
    if job.state is State.QUEUED and job.concurrency:
        runner.accepted(job)
        if not admit.wait_for_admission(runner, owned):
            return
    runner.lead(owned, options, started)
