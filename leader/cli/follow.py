"""Starts or resumes a job, and stays with it until it has ended, wherever it is led."""

import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from leader.app.views.jobs import status_json
from leader.app.views.started import Started
from leader.cli.api import leads_jobs, open_api
from leader.cli.foreground.detach import DetachPipe, start_detached
from leader.cli.output import terminal
from leader.cli.output.options import OutputOptions
from leader.cli.output.tables import print_one
from leader.core.model.job_state import JobState
from leader.errors import LeaderError

if TYPE_CHECKING:
    from leader.app.api import JobsApi


def start_and_follow(
    start: Callable[["JobsApi"], Started], output: OutputOptions, *, detach: bool
) -> int:
    """Call `start`, and return the command's exit status."""
    pipe = DetachPipe.of_this_process()
    if detach and leads_jobs() and not pipe:
        return start_detached(as_json=output.as_json)

    try:
        with open_api(output, pipe) as api:
            started = start(api.jobs)
            if pipe:
                # The job may have ended before a controller has run.
                pipe.report_stored(started.job_id)
                pipe.report_listening(None)
            if started.runs_on:
                return 0
            if started.state:
                return output.conclude(started.state, api.jobs)
            if started.summary:
                terminal.note(started.summary)
            if detach:
                return print_one({"id": started.job_id}, started.job_id, as_json=output.as_json)
            return _follow_as_its_user(api.jobs, started, output)
    finally:
        if pipe:
            pipe.close()


def follow_to_end(jobs: "JobsApi", job_id: str, output: OutputOptions, *, after: int) -> JobState:
    """Print a job's events after the one numbered `after`, and return its final state."""
    while True:
        items = jobs.events(
            job_id, output=output.report == "code", after=after, on_poll=terminal.exit_if_unread
        )
        output.show(job_id, items, output.live_model(lambda: jobs.load(job_id)[0]))
        state, _ = jobs.load(job_id)
        if state.job.state.ended:  # otherwise it was resumed this very moment
            return state


def _follow_as_its_user(jobs: "JobsApi", started: Started, output: OutputOptions) -> int:
    job_id = started.job_id
    _cancel_on_interrupt(jobs, job_id)
    try:
        state = follow_to_end(jobs, job_id, output, after=started.after)
    except (KeyboardInterrupt, SystemExit):
        terminal.note(f"Left {job_id} to the server. To follow it: leader attach {job_id}")
        raise
    if (submission := state.job.submission) and submission.refusal:
        if output.as_json:
            terminal.out().json(status_json(state, None))
        terminal.fail(state.job.message)
        return submission.refusal
    return output.conclude(state, jobs)


def _cancel_on_interrupt(jobs: "JobsApi", job_id: str) -> None:
    """Make Ctrl-C cancel the job, and a second one leave it, as for a job that is led here."""

    def ask() -> None:
        try:
            jobs.cancel(jobs.header(job_id)[0], force=False, assume_lost=False)
        except LeaderError as error:
            terminal.fail(f"{job_id} is not canceled: {error}")

    def interrupted(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=ask).start()

    signal.signal(signal.SIGINT, interrupted)
