"""Compiles a job's maki.yml, and those of the libraries that it uses, into a plan."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from leader.core.model.plan import Plan, Source, Triggers
from leader.core.templating.names import job_names
from leader.definition.compiler import name_clashes, step_spec
from leader.definition.compiler.calls import Calls
from leader.definition.compiler.flows import FlowReader
from leader.definition.compiler.job_file import BoundFile, JobFile
from leader.definition.compiler.specs import SpecBuilder
from leader.definition.parsing.diagnostics import Diagnostics
from leader.definition.parsing.node import Node
from leader.definition.schema import concurrency, notify, params, triggers
from leader.definition.schema.job_keys import PIPELINE_KEYS
from leader.definition.schema.job_keys import json_schema as json_schema
from leader.definition.schema.scope import Scope
from leader.definition.source.job_files import JobFiles
from leader.definition.source.libraries import Libraries
from leader.definition.source.library_address import Address
from leader.errors import BadInput


class LoadContext(Struct, frozen=True, kw_only=True):
    """Holds what a job is loaded with, beside its files."""

    params: Mapping[str, str] = {}
    kept_params: Mapping[str, str] = {}
    """Holds the parameters that an earlier start of the same job was given."""
    to_run: bool = True
    """Is false if the job is only checked, so that required parameters may be left out."""
    presets: tuple[Node, ...] = ()
    """Holds the action keys from the settings."""
    id_for: Callable[[str], str] = str
    """Returns the job's id, given its name."""
    user: str = ""
    slot: float = 0.0
    previous_slot: float | None = None
    timezone: str = "UTC"
    """Names the time zone of the schedule that started the job."""


def read_maki(
    root: Node,
    files: JobFiles,
    libraries: Libraries,
    source: Source,
    default_name: str,
    context: LoadContext,
) -> Plan:
    """Return a job's plan, or raise all of its mistakes at once."""
    problems = Diagnostics()
    file = JobFile(root, files, source.env, problems, Address())
    name = file.top.get("job-name", default_name)
    job = job_names(
        job_id=context.id_for(name),
        user=context.user,
        slot=context.slot,
        previous_slot=context.previous_slot,
        timezone=context.timezone,
    )
    scope, declared = params.settle(
        file.top.get("params"),
        Scope(problems=problems, config=file.config, job=job),
        given=context.params,
        kept=context.kept_params,
        complete=context.to_run,
    )
    bound, calls, builder = BoundFile(file, scope), Calls(libraries, source), SpecBuilder()
    at_once = bound.read_key("concurrency", lambda node, _: concurrency.read(node, scope, source))
    # These are read here, and not with the other top-level keys, since a library's are ignored.
    on = bound.read_key("on", lambda node, _: triggers.read(node, scope, declared))
    notifications = bound.read_key("notify", notify.read)
    written = {key: file.top[key] for key in PIPELINE_KEYS if key in file.top}
    own = scope.reader(PIPELINE_KEYS)(Node(root.place, written))
    flow = FlowReader(calls, context.presets).read(bound)
    name_clashes.check(flow)
    specs, frameworks = builder.build(flow), builder.frameworks
    problems.check()
    if all(each.environment.is_absent for each in (file, *calls.files.values())):
        # Amaterasu's jobs, which have no shell actions, are run with an --env whether or not they have any.
        if any(spec.framework == "shell" and not spec.group for spec in specs):
            raise BadInput(f"unknown environment {source.env!r}; the job has none under env/")
        frameworks.notices[f"the job has no environments, so --env {source.env} sets nothing"] = (
            specs[0].name
        )
    return Plan(
        name=name,
        source=source,
        specs=specs,
        params=dict(scope.params),
        given=tuple(n for n in scope.params if n in context.params or n in context.kept_params),
        declared=declared,
        config=file.config,
        shared_files={group: files for group, files in frameworks.shared_files.items() if files},
        notices=tuple((action, notice) for notice, action in frameworks.notices.items()),
        fail_fast=bound.limits.get("fail-fast", False),
        timeout=bound.limits.get("timeout"),
        concurrency=at_once,
        workspace=calls.workspace_for(bound.workspace),
        outputs=step_spec.plain(flow.outputs),
        libraries=libraries.pins,
        presets=tuple(preset.as_yaml() for preset in context.presets),
        triggers=on or Triggers(),
        notify=notifications or (),
        due=own.get("due"),
        expect_every=own.get("expect-every"),
        max_parallelism=own.get("parallelism"),
        priority=own.get("priority", 0),
    )
