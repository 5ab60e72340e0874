"""`run`: from a job's source to a stored job with a leader."""

import contextlib
from typing import Any

from leader.assembly import founding, keeping, wiring
from leader.assembly.fitting import fit_job
from leader.assembly.founding import Naming, Wanted
from leader.assembly.home import scratch_folder, user_name
from leader.assembly.settings import Settings
from leader.assembly.tenure import Tenure, tenant_for
from leader.cli import terminal
from leader.cli.detach import Announcer
from leader.cli.head_start import importing_kubernetes
from leader.cli.leading import lead
from leader.cli.presenting import Presentation
from leader.core.preview import first_orders
from leader.core.records import Changes, JobState
from leader.errors import BadInput
from leader.ports.store import JobExists, Shelf, Store, UnknownJob
from leader.runtime import journal, ownership
from leader.runtime.claim import Claim


def print_foreseen(requests: list[dict[str, Any]], warnings: list[str], *, as_json: bool) -> int:
    for warning in warnings:
        terminal.warn(warning)
    if as_json:
        terminal.out().json(requests)
    else:
        import yaml

        class Dumper(yaml.SafeDumper):
            def ignore_aliases(self, data: object) -> bool:
                return True

        terminal.out().write(yaml.dump_all(requests, Dumper=Dumper, sort_keys=False).encode())
    return 0


def run(
    settings: Settings,
    wanted: Wanted,
    naming: Naming,
    presentation: Presentation,
    announcer: Announcer | None,
) -> int:
    """Checks all that can be checked before anything is stored."""
    with contextlib.ExitStack() as stack:
        with scratch_folder() as scratch:
            occasion = founding.occasion_for(settings, wanted, naming, user_name())
            with importing_kubernetes(settings):
                plan, bundle = founding.load_plan(settings, wanted.request, occasion, scratch)
            wiring.check_broker_setting(settings, terminal.warn)
            store = keeping.open_store(settings, stack)
            site = wiring.open_site(settings, stack, installation := store.installation())
            site.channel.check()
            placement = site.placement(settings.storage)
            job = founding.new_job(settings, installation, placement, plan, naming, occasion)
            if _is_taken(store, job.id):
                if naming.job_id:
                    raise JobExists(
                        f"the id {job.id!r} is in use: to go on with that job, use `leader resume`"
                    )
                # The definition may have used the id, so it is loaded again with another.
                another = Naming(name=naming.name)
                return run(settings, wanted, another, presentation, announcer)
            state = JobState(job, plan)
            fit = fit_job(store, site, job, plan, state.steps)
            site.check(tenant_for(job, plan, site, bundle), first_orders(job, plan, fit.sizes))
            storage = keeping.job_storage(settings, job, leading=True)
            with keeping.using(storage.location):
                storage.put_bundle(bundle, plan.source.digest)
        owner = ownership.this_process(settings["session-timeout"])
        entry = journal.encode_changes(Changes(plan=plan))
        shelf = Shelf.QUEUED if job.concurrency else Shelf.ACTIVE
        try:
            lease = store.create(job.id, entry, journal.encode_job(job), owner, shelf)
        except BadInput:
            storage.discard()
            raise
        stack.callback(lease.release)
        if announcer:
            announcer.raised(job.id)
        claim = Claim(store, lease, owner, state, len(entry))
        if job.concurrency:
            from leader.cli.turns import wait_for_turn

            if (status := wait_for_turn(settings, claim, presentation, announcer)) is not None:
                return status
        tenant = tenant_for(job, plan, site, storage.bundle(plan.source.digest))
        tenure = Tenure(claim=claim, site=site, storage=storage, tenant=tenant, fit=fit)
        return lead(tenure, presentation, announcer)


def _is_taken(store: Store, job_id: str) -> bool:
    with contextlib.suppress(UnknownJob):
        return bool(store.head(job_id))
    return False
