"""Translates one workflow into a job."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from leader.argo import schedules
from leader.argo.actions import locks, other_kinds, pods
from leader.argo.expressions import values
from leader.argo.flows import arguments, calling, calls, hooks, inline, jobs, libraries
from leader.argo.flows.arguments import Arguments
from leader.argo.flows.calling import Call
from leader.argo.model.scope import Global, Scope
from leader.argo.model.steps import Body, Keys
from leader.argo.model.workflow import Folder, Workflow
from leader.argo.reading.catalog import Catalog, Document, maps_in
from leader.argo.reading.fields import Fields, Map, dig, merged, misplaced, scalar_text, without
from leader.argo.report import Report, Untranslatable

_KEPT = "Leader keeps a job, with its logs and artifacts, for as long as `retention` says"
_INPUT = re.compile(r"\{\{\s*inputs\.parameters\.([\w-]+)\s*\}\}")
_NO_TEMPLATES = (
    "it has no templates: remove it or, for a patch, import what `kubectl kustomize` prints"
)
NOTES = {
    **inline.NOTES,
    "podGC": "Leader deletes each pod when its attempt ends",
    "volumeClaimGC": "the workspace is deleted when the job completes",
    "podDisruptionBudget": "an action whose pod is evicted is lost, and no budget prevents that",
    "artifactRepositoryRef": "artifacts go to Leader's own `storage`",
    "workflowMetadata": "a job has no labels or annotations",
    **dict.fromkeys(("ttlStrategy", "ttlSecondsAfterFinished", "artifactGC", "archiveLogs"), _KEPT),
}


def translate(
    document: Document,
    catalog: Catalog,
    report: Report,
    images: Mapping[str, str],
    add_library: Callable[[Folder, str], str],
) -> Workflow:
    """Return a workflow, whose folder holds its job."""
    owner, spec = _with_template(document, catalog, report)
    folder = Folder(document.folder, f"the {document.kind} {document.name}")
    workflow = Workflow(document, owner, spec, catalog, report, images, add_library, folder)
    scope = Scope(workflow, folder)
    given = _arguments(spec.child("arguments"), scope)
    workflow.pod = pods.of_workflow(spec, scope)
    workflow.volumes = _volumes(spec, owner)
    keys = {**_workspace(spec, scope), **_limits(spec, scope)}
    if document.kind == "CronWorkflow":
        cron = schedules.translate(Fields(document.data, report).child("spec"))
        if "concurrency" in cron and "concurrency" in keys:
            spec.note("synchronization", "`concurrency` follows the CronWorkflow's policy instead")
        keys |= cron
    body = _entry(spec, given, scope)
    keys |= body.keys
    _publish(body, scope)
    found = hooks.translate(
        spec, replace(scope, is_exiting=True), calls.translate, {s["name"] for s in keys["flow"]}
    )
    keys |= {"flow": [*keys["flow"], *found.beside], "finally": found.last}
    if spec.flag("suspend"):
        spec.problem("suspend", "a job can't start suspended: begin its flow with an `approval`")
    spec.finish(
        "templates", "templateDefaults", "retryStrategy", notes=NOTES | misplaced("parameters")
    )
    folder.keys = calling.with_todo(keys, report.take_since(0))
    return workflow


def add_unused_templates(workflow: Workflow, is_written: Callable[[str], bool]) -> None:
    """Give a folder to each template of a WorkflowTemplate with no entry point, if it has none yet."""
    owner = workflow.owner
    for name in owner.templates if workflow.document.is_library else ():
        is_top = not owner.local_calls[name] and name != _first_template(owner)
        if is_top and not is_written(libraries.path_of(owner, name)):
            scope = Scope(workflow, Folder(owner.folder, ""))
            known = set(workflow.report.problems)
            try:
                libraries.translate(Call(calling.named(owner, name), name), scope, calls.translate)
            except Untranslatable as error:
                workflow.report.problem(owner.templates[name].place, str(error))
            # The job fails `validate` for these too, although it doesn't run the template.
            workflow.report.unplaced += (
                p for key, p in workflow.report.problems.items() if key not in known
            )


def _with_template(document: Document, catalog: Catalog, report: Report) -> tuple[Document, Fields]:
    """Return the owner of a workflow's templates, and its spec over that of its `workflowTemplateRef`."""
    own = Fields(document.spec, report)
    with own.translating("workflowTemplateRef"):
        if reference := own.child("workflowTemplateRef"):
            owner = catalog.owner(reference.data, document.place)
            return owner, Fields(
                without(merged(owner.spec, document.spec), "workflowTemplateRef"), report
            )
    return document, own


def _arguments(given: Fields, scope: Scope) -> Arguments:
    params = scope.workflow.params
    for name, declared in given.by_name("parameters").items():
        # Such a value is there only to be replaced by whoever submits the workflow.
        is_open = "supplied" in declared.child("valueFrom").data or (
            declared.text("value").replace(" ", "") == f"{{{{workflow.parameters.{name}}}}}"
        )
        sources = ("default",) if is_open else ("value", "valueFrom", "default")
        default = arguments.value_of(declared, scope, sources)
        if default and not Arguments({name: default}).fit_with:
            params[name] = default
        else:
            params[name] = jobs.declare(name, declared, default, scope)
        declared.finish("description", "enum", "globalName")
    found = Arguments(dict(params), arguments.read_artifacts(given.by_name("artifacts"), scope))
    given.finish()
    return found


def _volumes(spec: Fields, owner: Document) -> dict[str, Map]:
    """Return the workflow's volumes. Argo fills in the inputs of an entry point with steps first."""
    entry = owner.templates.get(spec.text("entrypoint"), Map(spec.place()))
    inputs = dig(entry, "inputs", "parameters") if {"steps", "dag"} & entry.keys() else None
    names = {scalar_text(each.get("name")) for each in maps_in(inputs)}

    def renamed(tag: re.Match[str]) -> str:
        return f"{{{{workflow.parameters.{tag[1]}}}}}" if tag[1] in names else tag[0]

    def filled(value: Any) -> Any:
        if isinstance(value, Map):
            (copy := without(value)).update({key: filled(each) for key, each in value.items()})
            return copy
        if isinstance(value, list):
            return [filled(each) for each in value]
        return _INPUT.sub(renamed, value) if isinstance(value, str) else value

    return {name: filled(each.data) for name, each in spec.by_name("volumes").items()}


def _first_template(owner: Document) -> str:
    uncalled = (name for name in owner.templates if not owner.local_calls[name])
    return next(uncalled, next(iter(owner.templates), ""))


def _entry(spec: Fields, given: Arguments, scope: Scope) -> Body:
    owner, name = scope.workflow.owner, spec.text("entrypoint")
    is_bare = not name and owner.kind.endswith("Template")
    if owner.templates and (is_bare or scope.workflow.document.is_library):
        lack = f"there is no template {name!r}" if name else "there is none"
        name = _first_template(owner)
        spec.note("entrypoint", f"{lack}, so the job runs the template {name}")
    if not owner.templates and "workflowTemplateRef" not in spec:
        spec.report.problem(spec.place(), _NO_TEMPLATES)
    elif name or "workflowTemplateRef" not in spec:
        with spec.translating("entrypoint"):
            template = calling.named(owner, name)
            inputs = Fields(template.data, spec.report).child("inputs")
            jobs.declare_inputs(inputs, given, replace(scope, inputs=dict(given.parameters)))
            return jobs.at_the_top(calls.translate(Call(template, name, given), scope), name)
    return calling.unknown().in_group("main")


def _publish(body: Body, scope: Scope) -> None:
    """Let the exit handler read the global outputs, which are missing if their step has failed."""
    for name, key in body.global_outputs.items():
        code = body.keys["outputs"][key].removeprefix("${{ ").removesuffix(" }}")
        value = re.sub(r"\.outputs\.([\w-]+)$", r".outputs.get('\1', '')", code)
        scope.globals["parameters", name] = Global(
            (values.Expr(value),), code.split(".")[1], scope.needs
        )
    for name, stored in body.global_artifacts.items():
        if not stored.output:
            scope.globals["artifacts", name] = Global(
                (stored.path,), stored.path.split("/")[0], scope.needs
            )


def _limits(spec: Fields, scope: Scope) -> Keys:
    keys = locks.of_workflow(spec, scope)
    keys |= {key: spec.raw(key) for key in ("parallelism", "priority") if spec.raw(key)}
    if "activeDeadlineSeconds" in spec:
        keys["timeout"] = other_kinds.duration(spec, "activeDeadlineSeconds", scope)
    return keys


def _workspace(spec: Fields, scope: Scope) -> Keys:
    """Return the `workspace`, in which each claim is a folder."""
    sizes, kinds = [], set()
    for claim in spec.children("volumeClaimTemplates"):
        scope.workflow.claims.append(claim.child("metadata").text("name"))
        wanted = claim.child("spec")
        sizes.append(scope.rendered(wanted.child("resources").child("requests"), "storage"))
        kinds.add(
            (
                "ReadWriteMany" in wanted.texts("accessModes"),
                scope.rendered(wanted, "storageClassName"),
            )
        )
        wanted.finish(*["volumeMode"] * (wanted.data.get("volumeMode") == "Filesystem"))
    if not sizes:
        return {}
    size, (is_many, storage_class) = sizes[0], max(kinds)
    if len(sizes) > 1:
        amounts = [re.fullmatch(r"([0-9]{1,9})([MGT])i?", each) for each in sizes]
        total = sum(int(m[1]) * 1024 ** "MGT".index(m[2]) for m in amounts if m)
        size = f"{total}Mi" if total % 1024 else f"{total // 1024}Gi"
        if not all(amounts) or len({each for _, each in kinds}) > 1:
            spec.problem(
                "volumeClaimTemplates", "a job has one workspace: choose its size and its class"
            )
    given = {"size": size, "access": "many" if is_many else "", "storage-class": storage_class}
    return {"workspace": {key: value for key, value in given.items() if value}}
