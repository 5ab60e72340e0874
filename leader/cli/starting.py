"""`run`: from a job's source to a stored job with a leader."""

import contextlib
import os
import time
from pathlib import Path

from msgspec import Struct, field

from leader.cli import keeping, terminal, wiring
from leader.cli.detach import Announcer
from leader.cli.head_start import importing_kubernetes
from leader.cli.home import scratch_folder, user_name
from leader.cli.leading import Tenure, lead, tenant_for
from leader.cli.presenting import Presentation
from leader.cli.settings import Settings
from leader.core import names
from leader.core.plan import Plan
from leader.core.preview import first_orders, foreseen_orders
from leader.core.records import Changes, Job, JobState
from leader.definition.load import Request, load
from leader.definition.maki import Occasion
from leader.definition.values import MAX_NAME
from leader.errors import BadInput
from leader.ports.store import JobExists, Store, UnknownJob
from leader.runtime import journal, ownership

PARALLELISM = {"local": max(16, os.cpu_count() or 1), "kubernetes": 100}


class Wanted(Struct, frozen=True):
    request: Request
    params: dict[str, str]


class Naming(Struct, frozen=True, kw_only=True):
    job_id: str | None = None
    name: str | None = None
    suffix: str = field(default_factory=lambda: os.urandom(3).hex())

    def slug_for(self, job_name: str) -> str:
        return names.job_slug(self.job_id or self.name or job_name, self.suffix)

    def id_for(self, job_name: str) -> str:
        return self.job_id or self.slug_for(job_name)

    def __post_init__(self) -> None:
        if self.job_id is not None and not journal.is_valid_id(self.job_id):
            raise BadInput(
                f"{self.job_id!r} can't be an id: begin with a letter or digit, and use at most "
                f"{journal.MAX_ID} of those, '.', '_' and '-'"
            )
        if self.name is not None and not (
            self.name.isprintable() and 0 < len(self.name) <= MAX_NAME
        ):
            raise BadInput(f"--name must be one line of 1 to {MAX_NAME} characters")


def dry_run(settings: Settings, wanted: Wanted, naming: Naming, *, as_json: bool) -> int:
    with contextlib.ExitStack() as stack:
        occasion = _occasion(settings, wanted, naming)
        plan, bundle = _load(settings, wanted, occasion, stack.enter_context(scratch_folder()))
        site = wiring.open_site(settings, stack, "dry-run")
        job = _new_job(site, plan, naming, occasion)
        tenant = tenant_for(job, plan, site, bundle)
        sizes, warnings = site.fit(plan)
        site.check(tenant, first_orders(job, plan, sizes))
        requests = [
            site.cluster.describe(tenant, each) for each in foreseen_orders(job, plan, sizes)
        ]
    for action, warning in warnings:
        terminal.warn(f"{action} {warning}")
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
            occasion = _occasion(settings, wanted, naming)
            with importing_kubernetes(settings):
                plan, bundle = _load(settings, wanted, occasion, scratch)
            wiring.check_broker_setting(settings)
            store = keeping.open_store(settings, stack)
            site = wiring.open_site(settings, stack, store.installation())
            site.channel.check()
            job = _new_job(site, plan, naming, occasion)
            if _is_taken(store, job.id):
                if naming.job_id:
                    raise JobExists(
                        f"the id {job.id!r} is in use: to go on with that job, use `leader resume`"
                    )
                # The definition may have used the id, so it is loaded again with another.
                another = Naming(name=naming.name)
                return run(settings, wanted, another, presentation, announcer)
            sizes, warnings = site.fit(plan)
            site.check(tenant_for(job, plan, site, bundle), first_orders(job, plan, sizes))
            storage = keeping.job_storage(settings, job, leading=True)
            with keeping.using(storage.location):
                storage.put_bundle(bundle, plan.source.digest)
        owner = ownership.this_process(settings["session-timeout"])
        entry = journal.encode_changes(Changes(plan=plan))
        try:
            lease = store.create(job.id, entry, journal.encode_job(job), owner)
        except BadInput:
            storage.discard()
            raise
        stack.callback(lease.release)
        if announcer:
            announcer.raised(job.id)
        tenure = Tenure(
            state=JobState(job, plan),
            length=len(entry),
            owner=owner,
            lease=lease,
            store=store,
            site=site,
            storage=storage,
            tenant=tenant_for(job, plan, site, storage.bundle(plan.source.digest)),
            sizes=sizes,
            warnings=warnings,
        )
        return lead(tenure, presentation, announcer)


def _occasion(settings: Settings, wanted: Wanted, naming: Naming) -> Occasion:
    return Occasion(
        params=wanted.params,
        presets=settings.presets(),
        id_for=naming.id_for,
        user=user_name(),
        slot=time.time(),
    )


def _load(
    settings: Settings, wanted: Wanted, occasion: Occasion, scratch: Path
) -> tuple[Plan, Path]:
    return load(wanted.request, scratch, occasion, leave_out=settings.own_folders)


def _is_taken(store: Store, job_id: str) -> bool:
    with contextlib.suppress(UnknownJob):
        return bool(store.head(job_id))
    return False


def _new_job(site: wiring.Site, plan: Plan, naming: Naming, occasion: Occasion) -> Job:
    settings = site.settings
    return Job(
        id=naming.id_for(plan.name),
        slug=naming.slug_for(plan.name),
        installation=site.home.installation,
        name=naming.name or plan.name,
        user=occasion.user,
        secret=os.urandom(32).hex(),
        source=plan.source,
        placement=site.placement(settings.storage),
        parallelism=settings["parallelism"] or PARALLELISM[settings["cluster"]],
        created=time.time(),
        slot=occasion.slot,
        params=plan.params,
    )
