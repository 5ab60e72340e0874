"""`resume` and `cancel`: becoming the leader of a stored job."""

import contextlib
import time

from msgspec import Struct

from leader.cli import keeping, revising, terminal, wiring
from leader.cli.detach import Announcer
from leader.cli.home import scratch_folder
from leader.cli.leading import Tenure, lead, tenant_for
from leader.cli.presenting import Presentation
from leader.cli.revising import Change
from leader.cli.settings import Settings
from leader.core.preview import first_orders
from leader.core.records import JobState, State
from leader.core.revision import Revision, must_end_first
from leader.core.sizing import Sizes
from leader.errors import BadInput, LeaderError, NotOwner
from leader.ports.store import Lease, Owner, Store
from leader.runtime import journal, notes, ownership
from leader.runtime.views import status_json

POLL_SECONDS = 0.1
STILL_REQUESTED = (
    "the cancel stays requested, and the job's next leader carries it out. "
    "If its cluster is gone for good, cancel with --assume-lost; to do without `finally`, with --force"
)


class Takeover(Struct, frozen=True, kw_only=True):
    assume_lost: bool = False
    repo: str | None = None
    """Where to fetch the pinned commit from, if not from where the job did."""


def resume(
    settings: Settings,
    prefix: str,
    takeover: Takeover,
    change: Change,
    presentation: Presentation,
    announcer: Announcer | None,
) -> int:
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        job_id = journal.resolve_id(store, prefix)
        me = ownership.this_process(settings["session-timeout"])
        lease = ownership.take_over(store, job_id, me, terminal.note)
        stack.callback(lease.release)
        state, head = journal.load(store, job_id)
        if change and must_end_first(state):
            with contextlib.ExitStack() as ending:
                claim = Claim(store, lease, me, state, head.length)
                tenure = _tenure(settings, ending, claim, takeover, Change(), canceling=True)
                status = lead(tenure, Presentation("none", silent=True))
            if not state.job.state.ended:
                return status
            state, head = journal.load(store, job_id)
        if state.job.state is State.COMPLETE and not change:
            terminal.note(f"{job_id} is complete already")
            if announcer:
                announcer.raised(job_id)
                announcer.lifted(None)
            return presentation.conclude(state, keeping.job_storage(settings, state.job))
        if state.job.state.ended:
            state.job.round += 1
        tenure = _tenure(
            settings, stack, Claim(store, lease, me, state, head.length), takeover, change
        )
        if announcer:
            announcer.raised(job_id)
        return lead(tenure, presentation, announcer)


def dry_run(
    settings: Settings, prefix: str, takeover: Takeover, change: Change, *, as_json: bool
) -> int:
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        state, _ = journal.load(store, journal.resolve_id(store, prefix))
        revision = None
        if change or state.job.state is not State.COMPLETE:
            storage, scratch = (
                keeping.job_storage(settings, state.job),
                stack.enter_context(scratch_folder()),
            )
            with keeping.using(storage.location):
                revision, _ = revising.prepare(
                    settings, state, storage, change, scratch, takeover.repo
                )
    revision = revision or Revision(state.plan)
    if as_json:
        terminal.out().json(revising.revision_json(state, revision))
    else:
        revising.print_revision(terminal.out(), state, revision)
    return 0


def cancel(
    settings: Settings, prefix: str, takeover: Takeover, *, force: bool, as_json: bool
) -> int:
    """Asks the job's leader to cancel it, and is that leader if there is none."""
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        job_id = journal.resolve_id(store, prefix)
        job = journal.decode_job(store.head(job_id))
        if not job.state.ended:
            notes.request_cancel(store, job, force=force)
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
                    _tenure(settings, stack, claim, takeover, Change(), canceling=True),
                    Presentation("none", silent=True),
                )
                return 0 if state.job.state.ended else status
        time.sleep(POLL_SECONDS)


class Claim(Struct, frozen=True):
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
    change: Change,
    *,
    canceling: bool = False,
) -> Tenure:
    state, job = claim.state, claim.state.job
    site = wiring.reopen_site(
        settings, stack, job, canceling=canceling, assume_lost=takeover.assume_lost
    )
    if not takeover.assume_lost:
        _check_same_cluster(state, site)
    launching = not canceling or _has_finally_to_run(claim)
    if not canceling:
        site.channel.check()
    storage = keeping.job_storage(settings, job, leading=launching)
    if settings["storage"] and settings.storage != storage.location and not canceling:
        terminal.warn(
            f"{job.id} keeps its storage, {storage.location}: only a new job uses another"
        )
    revision, plan, bundle = None, state.plan, None
    sizes, warnings = Sizes({}), list[tuple[str, str]]()
    if launching:
        with scratch_folder() as scratch, keeping.using(storage.location):
            revision, bundle = revising.prepare(
                settings, state, storage, change, scratch, takeover.repo
            )
            plan = revision.plan if revision else plan
            sizes, warnings = site.fit(plan)
            again = revising.to_run(state, revision)
            if not canceling:
                revising.check_artifacts(state, revision, again, storage)
                orders = [
                    each for each in first_orders(job, plan, sizes) if each.step.name in again
                ]
                site.check(tenant_for(job, plan, site, bundle), orders)
            if not storage.bundle(plan.source.digest):
                storage.put_bundle(bundle, plan.source.digest)
            bundle = storage.bundle(plan.source.digest)
    if change and revision:
        revising.print_revision(terminal.err(), state, revision)
    job.placement = site.placement(storage.location)
    job.parallelism = settings["parallelism"] or job.parallelism
    return Tenure(
        state=state,
        length=claim.length,
        owner=claim.owner,
        lease=claim.lease,
        store=claim.store,
        site=site,
        storage=storage,
        tenant=tenant_for(job, plan, site, bundle),
        revision=revision,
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


def _has_finally_to_run(claim: Claim) -> bool:
    state = claim.state
    left = any(s.final and not state.actions[s.name].state.ended for s in state.plan.steps)
    return left and not notes.is_forced(claim.lease, state.job)
