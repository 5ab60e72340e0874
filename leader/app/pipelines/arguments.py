"""Works out the parameters that a trigger gives its job, and checks those of a call."""

from collections.abc import Mapping
from typing import Any

from leader.app.pipelines.history import Run, job_id
from leader.app.pipelines.prerequisites import kind_of, schedule_of
from leader.app.pipelines.record import Pipeline
from leader.core.model import param_types
from leader.core.model.plan import LateValue
from leader.core.model.state import Job, TriggerKind
from leader.core.templating.names import names_of
from leader.core.templating.templates import rendered_value
from leader.definition.parsing.diagnostics import suggest
from leader.errors import BadInput
from leader.expressions import evaluation
from leader.expressions.syntax import ExpressionError
from leader.ports.store import Store
from leader.runtime.persistence.stored_jobs import read_jobs


def trigger_params(
    store: Store, job: Job, pipeline: Pipeline, upstream: Mapping[str, Run]
) -> dict[str, str]:
    on, kind = pipeline.triggers, kind_of(job)
    written: dict[str, LateValue] = {}
    if schedule := schedule_of(job, pipeline):
        written |= schedule.params
    if on.after and kind in (TriggerKind.SCHEDULE, TriggerKind.AFTER):
        written |= on.after.params
    if on.push and kind is TriggerKind.PUSH:
        written |= on.push.params
    if not written:
        return {}
    names = {"job": names_of(job), "trigger": _trigger_names(store, job, upstream)}
    meter, params = evaluation.Meter(), {}
    for name, value in written.items():
        try:
            params[name] = rendered_value(value, lambda text: evaluation.render(text, names, meter))
        except ExpressionError as error:
            cause = f"{_without_job(job, pipeline, upstream)}{error}"
            raise BadInput(f"on: the parameter {name} can't be worked out: {cause}") from None
    return params


def check_call(pipeline: Pipeline, params: Mapping[str, str]) -> None:
    """Raise `BadInput` for parameters with which the job would fail to load."""
    declared = {each.name: each for each in pipeline.declared}
    for name, value in params.items():
        if name not in declared:
            hint = suggest(name, declared) or f"; it has: {', '.join(declared) or 'none'}"
            raise BadInput(f"{pipeline.name} has no parameter {name[:100]!r}{hint}").about("params")
        try:
            param_types.checked(declared[name], value)
        except param_types.BadValue as error:
            raise BadInput(str(error)).about("params") from None
    for name, param in declared.items():
        if param.required and name not in params and name not in pipeline.request.params:
            raise BadInput(f"the parameter {name} is required: add -p {name}=VALUE").about("params")


def _without_job(job: Job, pipeline: Pipeline, upstream: Mapping[str, Run]) -> str:
    """Name the upstream pipelines that have given no outputs, since that is the likely cause."""
    missing = [name for name in pipeline.triggers.upstream if name not in upstream]
    if not missing or kind_of(job) is TriggerKind.PUSH:
        return ""
    return f"no job of {' or '.join(missing)} is complete for this slot: "


def _trigger_names(store: Store, job: Job, runs: Mapping[str, Run]) -> dict[str, Any]:
    trigger = job.submission.trigger if job.submission else None
    upstream: dict[str, Any] = {
        name: {"job": job_id(name, run.key), "outputs": _outputs(store, name, run)}
        for name, run in runs.items()
    }
    # Where two have an output of the same name, the one that is listed later has its way.
    outputs = {key: value for each in upstream.values() for key, value in each["outputs"].items()}
    first = trigger.pipeline if trigger and trigger.pipeline in runs else next(iter(runs), None)
    return {
        "kind": kind_of(job).value,
        "commit": (trigger and trigger.commit) or "",
        "before": (trigger and trigger.before) or "",
        "pipeline": first or "",
        "job": upstream[first]["job"] if first else "",
        "outputs": outputs,
        "upstream": upstream,
    }


def _outputs(store: Store, pipeline: str, run: Run) -> dict[str, str]:
    if run.outputs is not None:
        return run.outputs
    for job, _ in read_jobs(store, [job_id(pipeline, run.key)]):
        return job.outputs
    raise BadInput(
        f"the outputs of {job_id(pipeline, run.key)} were removed with it: redo that slot with "
        "a backfill and --rerun all"
    )
