"""`run` and `validate`: from a job's source to a stored job with a leader."""

import contextlib
import getpass
import os
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from leader.cli import terminal, wiring
from leader.cli.detach import Announcer
from leader.cli.home import scratch_folder
from leader.cli.leading import Tenure, lead, tenant_for
from leader.cli.presenting import Presentation
from leader.cli.settings import Settings
from leader.core import names
from leader.core.orders import Create
from leader.core.plan import Plan, Size
from leader.core.records import Changes, Job, JobState
from leader.definition.load import Request, load
from leader.definition.problems import BadDefinition
from leader.definition.values import MAX_NAME
from leader.errors import BadInput
from leader.ports.store import JobExists, Store, UnknownJob
from leader.runtime import journal, ownership

PARALLELISM = {"local": max(16, os.cpu_count() or 1), "kubernetes": 100}


@dataclass(frozen=True, kw_only=True)
class Naming:
    job_id: str | None = None
    name: str | None = None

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


def validate(settings: Settings, request: Request, *, as_json: bool) -> int:
    try:
        with scratch_folder() as scratch:
            plan, _ = _load(settings, request, scratch)
    except BadInput as error:
        if as_json:
            problems = [{"file": None, "line": None, "message": str(error)}]
            if isinstance(error, BadDefinition):
                problems = [{**m.place._asdict(), "message": m.message} for m in error.mistakes]
            terminal.out().json({"valid": False, "problems": problems})
        raise
    if as_json:
        actions = [step.name for step in plan.steps]
        found = {"name": plan.name, "commit": plan.source.commit, "actions": actions}
        terminal.out().json({"valid": True, "problems": [], **found})
    else:
        count = len(plan.steps)
        terminal.out().line(f"{plan.name} is valid: {count} action{'s' * (count != 1)}")
    return 0


def dry_run(settings: Settings, request: Request, naming: Naming, *, as_json: bool) -> int:
    with contextlib.ExitStack() as stack:
        plan, bundle = _load(settings, request, stack.enter_context(scratch_folder()))
        site = wiring.open_site(settings, stack, "dry-run")
        tenant = tenant_for(_new_job(site, plan, naming), site, bundle)
        sizes, warnings = site.size_actions(plan)
        orders = _first_orders(tenant.slug, plan, sizes)
        site.cluster.check(tenant, orders)
        requests = [site.cluster.describe(tenant, order) for order in orders]
    for action, warning in warnings.items():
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
    request: Request,
    naming: Naming,
    presentation: Presentation,
    announcer: Announcer | None,
) -> int:
    """Checks all that can be checked before anything is stored."""
    with contextlib.ExitStack() as stack:
        with scratch_folder() as scratch:
            plan, bundle = _load(settings, request, scratch)
            wiring.check_broker_setting(settings)
            store = wiring.open_store(settings, stack)
            site = wiring.open_site(settings, stack, store.installation())
            site.channel.check()
            job = _unused_job(store, site, plan, naming)
            sizes, warnings = site.size_actions(plan)
            site.cluster.check(tenant_for(job, site, bundle), _first_orders(job.slug, plan, sizes))
            storage = wiring.job_storage(settings, job)
            wiring.keep_bundle(storage, bundle)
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
            tenant=tenant_for(job, site, storage.bundle()),
            sizes=sizes,
            warnings=warnings,
        )
        return lead(tenure, presentation, announcer)


def _load(settings: Settings, request: Request, scratch: Path) -> tuple[Plan, Path]:
    own_folders = (settings.home, settings.storage)
    return load(request, scratch, defaults=settings.action_defaults(), leave_out=own_folders)


def _unused_job(store: Store, site: wiring.Site, plan: Plan, naming: Naming) -> Job:
    while True:
        job = _new_job(site, plan, naming)
        try:
            store.head(job.id)
        except UnknownJob:
            if not os.path.exists(wiring.job_storage(site.settings, job).folder):
                return job
        else:
            if naming.job_id:
                raise JobExists(
                    f"the id {job.id!r} is in use: to go on with that job, use `leader resume`"
                )


def _new_job(site: wiring.Site, plan: Plan, naming: Naming) -> Job:
    settings, name = site.settings, naming.name or plan.name
    slug = names.job_slug(naming.job_id or name, secrets.token_hex(3))
    return Job(
        id=naming.job_id or slug,
        slug=slug,
        installation=site.home.installation,
        name=name,
        user=_user(),
        secret=secrets.token_hex(32),
        source=plan.source,
        placement=site.placement(settings.storage),
        parallelism=settings["parallelism"] or PARALLELISM[settings["cluster"]],
        created=time.time(),
    )


def _first_orders(slug: str, plan: Plan, sizes: dict[str, Size]) -> list[Create]:
    return [Create(names.container_name(slug, s.name, 1), s, 1, sizes[s.name]) for s in plan.steps]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())
