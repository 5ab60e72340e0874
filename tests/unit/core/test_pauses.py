"""Which time is no part of a job's duration."""

import pytest
from msgspec import structs

from leader.core.engine.job import JobStateMachine
from leader.core.model import job_updates
from leader.core.model.state import State, Submission
from tests.support.jobs import compiled, new_job, sizes_of


@pytest.mark.parametrize(("started", "pauses"), [(5.0, ((10, 500),)), (None, ())])
def test_a_reopened_job_is_paused_until_it_leaves_the_queue(started, pauses):
    plan = structs.asdict(compiled("flow: [{name: a}]"))
    state = new_job(plan.pop("specs"), **plan)
    job = state.job
    job.submission, job.state, job.started, job.ended = Submission(), State.CANCELED, started, 10
    job.source, job.barrier = structs.replace(job.source, digest="loaded"), False
    job_updates.reopen(state, "failed", 100)
    job_updates.note_loaded(job, state.plan)

    JobStateMachine(state, sizes_of(state.plan), 500)

    assert job.pauses == pauses
