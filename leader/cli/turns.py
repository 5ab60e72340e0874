"""Holds a job that this process leads until its `concurrency` admits it."""

import time

from leader.assembly.desk import StoreDesk
from leader.assembly.home import Home
from leader.assembly.settings import Settings
from leader.assembly.tenure import Takeover
from leader.cli import terminal
from leader.cli.canceling import see_through
from leader.cli.detach import Announcer
from leader.cli.presenting import Presentation
from leader.core.records import State
from leader.errors import Unavailable
from leader.ports.store import Shelf
from leader.runtime import admission, notes
from leader.runtime.claim import CANCELED_IN_LINE, Claim

POLL_SECONDS = 0.25


def wait_for_turn(
    settings: Settings, claim: Claim, presentation: Presentation, announcer: Announcer | None
) -> int | None:
    """Returns the exit status if the job has ended instead."""
    job = claim.state.job

    def let_caller_go() -> None:
        if announcer:
            announcer.lifted(Home(settings.home, job.installation).leader_logs / f"{job.slug}.log")

    try:
        while (verdict := _verdict(claim)).waits:
            if verdict.waits != job.message:
                presentation.show(job.id, claim.wait_in_line(verdict.waits))
            let_caller_go()
            for outdated in verdict.replaces:
                notes.request_cancel(claim.store, outdated, force=False)
                see_through(settings, claim.store, outdated, Takeover())
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        verdict = admission.Verdict(ends=CANCELED_IN_LINE)
    if not verdict.ends:
        claim.lease.shelve(Shelf.ACTIVE)
        return None
    events = claim.end_unstarted(State.CANCELED, verdict.ends)
    claim.put_away()
    presentation.show(job.id, events)
    let_caller_go()
    return presentation.conclude(claim.state, StoreDesk(settings, claim.store, terminal.warn))


def _verdict(claim: Claim) -> admission.Verdict:
    try:
        if claim.cancel_is_requested:
            return admission.Verdict(ends=CANCELED_IN_LINE)
        return admission.decide(claim.store, claim.state.job, admission.in_line(claim.store))
    except Unavailable:
        if not claim.state.job.in_line:
            raise
        return admission.Verdict(waits=claim.state.job.message)
