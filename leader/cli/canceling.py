"""`cancel`: asks the job's leader, and is that leader if there is none."""

import contextlib
import time

from leader.assembly.settings import Settings
from leader.assembly.tenure import Takeover, take_up
from leader.cli import terminal
from leader.cli.desks import opened_store
from leader.cli.leading import lead
from leader.cli.presenting import Presentation
from leader.core.records import Job, JobState, State
from leader.errors import LeaderError, NotOwner
from leader.ports.store import Owner, Store
from leader.runtime import journal, notes, ownership
from leader.runtime.claim import CANCELED_IN_LINE, Claim, seize_to_cancel
from leader.runtime.views import status_json

POLL_SECONDS = 0.1
STILL_REQUESTED = (
    "the cancel stays requested, and the job's next leader carries it out. "
    "If its cluster is gone for good, cancel with --assume-lost; to do without `finally`, with --force"
)


def cancel(settings: Settings, prefix: str, how: Takeover, *, force: bool, as_json: bool) -> int:
    with opened_store(settings) as store:
        job = journal.decode_job(store.head(journal.resolve_id(store, prefix)))
        if not job.state.ended:
            notes.request_cancel(store, job, force=force)
            try:
                if status := see_through(settings, store, job, how):
                    return status
            except LeaderError as error:
                error.args = (f"{error}\n{STILL_REQUESTED}",)
                raise
        state, head = journal.load(store, job.id)
    return conclude(
        state, ownership.live_owner(head.owner), already=job.state.ended, as_json=as_json
    )


def conclude(state: JobState, owner: Owner | None, *, already: bool, as_json: bool) -> int:
    job = state.job
    if job.message and job.started and not already:
        terminal.warn(job.message)
    if as_json:
        terminal.out().json(status_json(state, owner))
    else:
        terminal.out().line(f"{job.id} is {job.state}{' already' * already}")
    return 0


def see_through(settings: Settings, store: Store, asked: Job, how: Takeover) -> int:
    """Returns 0 once that round of the job has ended, or the exit status if interrupted."""
    me, shown = ownership.this_process(settings["session-timeout"]), ""
    while True:
        head = store.head(asked.id)
        if (job := journal.decode_job(head)).state.ended or job.round != asked.round:
            return 0
        if job.message != shown and not job.in_line:
            terminal.note(shown := job.message)
        if lease := seize_to_cancel(store, head, me):
            with contextlib.ExitStack() as stack, contextlib.suppress(NotOwner):
                stack.callback(lease.release)
                claim = Claim.load(store, lease, me, job.id)
                if (job := claim.state.job).state.ended or job.round != asked.round:
                    return 0
                if job.in_line:
                    claim.end_unstarted(State.CANCELED, CANCELED_IN_LINE)
                    claim.put_away()
                    return 0
                tenure = take_up(settings, stack, claim, how.to_cancel(), terminal.warn)
                status = lead(tenure, Presentation("none", silent=True))
                return 0 if job.state.ended else status
        time.sleep(POLL_SECONDS)
