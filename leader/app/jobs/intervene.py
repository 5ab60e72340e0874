"""Retries, stops or marks one action, through the job's leader or by resuming a job that has ended."""

import time
from typing import Any

from msgspec import structs

from leader.app.jobs import rerun, resume
from leader.app.jobs.rerun import ResumeChanges
from leader.app.jobs.runner import JobRunner
from leader.app.jobs.session import ResumeOptions
from leader.app.queries.selection import Selection
from leader.app.views.rerun import rerun_json, rerun_text
from leader.app.views.started import Started
from leader.core.model.formatting import first_few, valid_text
from leader.core.model.items import name_with_items
from leader.core.model.job_state import JobState
from leader.core.model.state import Intervention, Job
from leader.core.policies.interventions import JOB_IS_ENDING
from leader.core.policies.rerun import must_end_first
from leader.errors import BadInput, Conflict
from leader.ports.store import Store
from leader.runtime.persistence import journal, ownership, signals
from leader_executor import outputs

# A live leader gets this long to read a request, which stands either way.
READ_SECONDS = 10.0
POLL_SECONDS = 0.05
# The outputs are part of a signal, and of a request to a server.
MAX_OUTPUT_BYTES = 64 * 1024


def preview(state: JobState, name: str, intervention: Intervention) -> dict[str, Any]:
    """Return what an intervention would do, as a `summary` and as a `revision` in JSON."""
    _check(state, name, intervention)
    plan = rerun.plan_intervention(state, name, intervention)
    return {"summary": rerun_text(state, plan), "revision": rerun_json(state, plan)}


def intervene(
    store: Store,
    runner: JobRunner,
    job_id: str,
    name: str,
    intervention: Intervention,
    options: ResumeOptions,
) -> Started:
    """Have the job's leader do it, or resume the job with it if it has ended, also meanwhile."""
    state, _ = journal.load(store, job_id)
    _check(state, name, intervention)
    if not (state.job.state.ended or must_end_first(state)):
        summary = preview(state, name, intervention)["summary"]
        number = signals.put_intervention(store, state.job, name, intervention)
        job = _once_read(store, job_id, number)
        refusal, is_read = job.refusals.get(number), job.interventions >= number
        if refusal and refusal != JOB_IS_ENDING:
            raise Conflict(refusal)
        if not refusal and (is_read or not job.state.ended):
            return Started(job_id, summary=summary, runs_on=True, is_pending=not is_read)
    _wait_for_end(store, job_id)
    changes = ResumeChanges(action=name, intervention=intervention)
    return resume.resume(store, runner, job_id, structs.replace(options, changes=changes))


def _check(state: JobState, name: str, intervention: Intervention) -> None:
    if not state.job.started:
        raise Conflict(f"{state.job.id} has not started")
    if name not in state.actions:
        nodes = Selection(state, name).nodes
        if not nodes:
            raise Conflict(f"{name} does not exist yet, as its group has not started")
        first = [each for each in nodes if not state.is_tolerated(each)] or nodes
        names = first_few([name_with_items(state, each) for each in first], 5)
        raise BadInput(f"{name} stands for a step in each item: name one, such as {names}")
    for key, value in intervention.outputs.items():
        if not outputs.is_name(key):
            raise BadInput(f"{key[:80]!r} can't name an output: use letters, digits, _, - and .")
        if "\0" in value or valid_text(value) != value:
            raise BadInput(f"the output {key} holds a NUL or invalid Unicode")
    size = sum(len((key + value).encode()) for key, value in intervention.outputs.items())
    if size > MAX_OUTPUT_BYTES:
        raise BadInput(f"the outputs are over the limit of {MAX_OUTPUT_BYTES // 1024} KiB")


def _once_read(store: Store, job_id: str, number: int) -> Job:
    """Return the job once a leader has read a request, or there is no point in waiting for that."""
    deadline = time.monotonic() + READ_SECONDS
    while True:
        header = store.header(job_id)
        job = journal.decode_job(header)
        is_unled = job.state.ended or not ownership.live_owner(header.owner)
        if job.interventions >= number or is_unled or time.monotonic() > deadline:
            return job
        time.sleep(POLL_SECONDS)


def _wait_for_end(store: Store, job_id: str) -> None:
    """Give a leader that is cleaning up the time to finish."""
    deadline = time.monotonic() + READ_SECONDS
    while ownership.live_owner((header := store.header(job_id)).owner):
        if journal.decode_job(header).state.ended:
            return
        if time.monotonic() > deadline:
            raise Conflict(JOB_IS_ENDING)
        time.sleep(POLL_SECONDS)
