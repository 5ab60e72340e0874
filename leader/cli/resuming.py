"""`resume` and `cancel`: becoming the leader of a stored job."""

import contextlib
import time
from dataclasses import dataclass

from leader.cli import terminal, wiring
from leader.cli.detach import Announcer
from leader.cli.home import scratch_folder
from leader.cli.leading import Tenure, lead, tenant_for
from leader.cli.presenting import Presentation
from leader.cli.settings import Settings
from leader.core.records import JobState, State
from leader.errors import BadInput, LeaderError, NotOwner
from leader.ports.store import Lease, Owner, Store
from leader.runtime import journal, ownership
from leader.runtime.views import status_json
from leader.storage.folder import FolderStorage

POLL_SECONDS = 0.1
STILL_REQUESTED = (
    "the cancel stays requested, and the job's next leader carries it out. "
    "If its cluster is gone for good, cancel with --assume-lost"
)


@dataclass(frozen=True, kw_only=True)
class Takeover:
    assume_lost: bool = False
    repo: str | None = None
    """Where to fetch the pinned commit from, if not from where the job did."""


def resume(
    settings: Settings,
    prefix: str,
    takeover: Takeover,
    presentation: Presentation,
    announcer: Announcer | None,
) -> int:
    with contextlib.ExitStack() as stack:
        store = wiring.open_store(settings, stack)
        job_id = journal.resolve_id(store, prefix)
        me = ownership.this_process(settings["session-timeout"])
        lease = ownership.take_over(store, job_id, me, terminal.note)
        stack.callback(lease.release)
        state, head = journal.load(store, job_id)
        if state.job.state is State.COMPLETE:
            terminal.note(f"{job_id} is complete already")
            if announcer:
                announcer.raised(job_id)
                announcer.lifted(None)
            return presentation.conclude(state, wiring.job_storage(settings, state.job))
        if state.job.state.ended:
            state.job.round += 1
        tenure = _tenure(settings, stack, Claim(store, lease, me, state, head.length), takeover)
        if announcer:
            announcer.raised(job_id)
        return lead(tenure, presentation, announcer)


def cancel(settings: Settings, prefix: str, takeover: Takeover, *, as_json: bool) -> int:
    """Asks the job's leader to cancel it, and is that leader if there is none."""
    with contextlib.ExitStack() as stack:
        store = wiring.open_store(settings, stack)
        job_id = journal.resolve_id(store, prefix)
        job = journal.decode_job(store.head(job_id))
        if not job.state.ended:
            store.request_cancel(job_id, job.round)
            try:
                if status := _see_through(settings, store, job_id, job.round, takeover):
                    return status
            except LeaderError as error:
                error.args = (f"{error}\n{STILL_REQUESTED}",)
                raise
        state, head = journal.load(store, job_id)
    if state.job.message and not job.state.ended:
        terminal.warn(state.job.message)
    if as_json:
        terminal.out().json(status_json(state, ownership.live_owner(head.owner)))
    else:
        terminal.out().line(f"{job_id} is {state.job.state}{' already' * job.state.ended}")
    return 0


def _see_through(
    settings: Settings, store: Store, job_id: str, round: int, takeover: Takeover
) -> int:
    """Returns 0 once that round of the job has ended, or the exit status if interrupted."""
    me = ownership.this_process(settings["session-timeout"])
    shown = ""
    while True:
        head = store.head(job_id)
        if (job := journal.decode_job(head)).state.ended or job.round != round:
            return 0
        if job.message != shown:
            terminal.note(shown := job.message)
        if lease := ownership.try_to_take_over(store, job_id, me, head.owner):
            with contextlib.ExitStack() as stack, contextlib.suppress(NotOwner):
                stack.callback(lease.release)
                state, head = journal.load(store, job_id)
                if state.job.state.ended or state.job.round != round:
                    return 0
                claim = Claim(store, lease, me, state, head.length)
                status = lead(
                    _tenure(settings, stack, claim, takeover, canceling=True),
                    Presentation("none", silent=True),
                )
                return 0 if state.job.state.ended else status
        time.sleep(POLL_SECONDS)


@dataclass(frozen=True)
class Claim:
    store: Store
    lease: Lease
    owner: Owner
    state: JobState
    length: int


def _tenure(
    settings: Settings,
    stack: contextlib.ExitStack,
    claim: Claim,
    takeover: Takeover,
    *,
    canceling: bool = False,
) -> Tenure:
    state, job = claim.state, claim.state.job
    site = wiring.reopen_site(
        settings, stack, job, canceling=canceling, assume_lost=takeover.assume_lost
    )
    if not takeover.assume_lost:
        _check_same_cluster(state, site)
    if not canceling:
        site.channel.check()
    storage = wiring.job_storage(settings, job)
    if not canceling and not storage.bundle():
        _fetch_bundle(settings, state, storage, takeover.repo)
    job.placement = site.placement(storage.root)
    job.parallelism = settings["parallelism"] or job.parallelism
    sizes, warnings = ({}, {}) if canceling else site.size_actions(state.plan)
    bundle = None if canceling else storage.bundle()
    return Tenure(
        state=state,
        length=claim.length,
        owner=claim.owner,
        lease=claim.lease,
        store=claim.store,
        site=site,
        storage=storage,
        tenant=tenant_for(job, site, bundle),
        sizes=sizes,
        warnings=warnings,
    )


def _check_same_cluster(state: JobState, site: wiring.Site) -> None:
    """Seen from elsewhere, containers that still run would look lost, and be run a second time."""
    placement = state.job.placement
    started = [attempt.action for attempt in state.live_attempts() if attempt.nonce]
    known = placement.cluster_id and site.cluster_id
    if not started or not known or placement.cluster_id == site.cluster_id:
        return
    where = f"as processes on {placement.host}"
    if placement.settings["cluster"] != "local":
        context = placement.settings.get("context", "in-cluster")
        where = f"on another cluster (its context on {placement.host} was {context!r})"
    raise BadInput(
        f"{', '.join(started[:5])} may still run {where}. Go on there, or, if that is gone, "
        "add --assume-lost"
    )


def _fetch_bundle(
    settings: Settings, state: JobState, storage: FolderStorage, repo: str | None
) -> None:
    from leader.definition.load import fetch_again

    job = state.job
    with scratch_folder() as scratch:
        try:
            bundle = fetch_again(
                job.source, scratch, repo=repo, leave_out=(settings.home, settings.storage)
            )
        except BadInput as error:
            raise BadInput(
                f"the files of {job.id} are in {job.placement.storage} on {job.placement.host}, and "
                f"can't be had again here: {error}. Resume it there, or give --repo"
            ) from None
        wiring.keep_bundle(storage, bundle)
