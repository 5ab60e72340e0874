"""Translates one workflow into a job."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from leader.argo import schedules
from leader.argo.actions import locks, other_kinds, pods
from leader.argo.expressions import values
from leader.argo.flows import arguments, calling, calls, hooks, inline, jobs, libraries
from leader.argo.flows.arguments import Arguments
from leader.argo.flows.calling import Call
from leader.argo.model.scope import Global, Scope
from leader.argo.model.steps import Body, Keys
from leader.argo.model.workflow import Folder, Workflow
from leader.argo.reading.catalog import Catalog, Document
from leader.argo.reading.fields import Fields, merged, misplaced, without
from leader.argo.report import Report, Untranslatable

_KEPT = "Leader keeps a job, with its logs and artifacts, for as long as `retention` says"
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
    workflow.volumes = {name: each.data for name, each in spec.by_name("volumes").items()}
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
    for name in owner.templates if "entrypoint" not in workflow.spec else ():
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
        default = arguments.value_of(declared, scope, ("value", "valueFrom", "default"))
        if default and not Arguments({name: default}).fit_with:
            params[name] = default
        else:
            params[name] = jobs.declare(name, declared, default, scope)
        declared.finish("description", "enum", "globalName")
    found = Arguments(dict(params), arguments.read_artifacts(given.by_name("artifacts"), scope))
    given.finish()
    return found


def _first_template(owner: Document) -> str:
    uncalled = (name for name in owner.templates if not owner.local_calls[name])
    return next(uncalled, next(iter(owner.templates), ""))


def _entry(spec: Fields, given: Arguments, scope: Scope) -> Body:
    owner, name = scope.workflow.owner, spec.text("entrypoint")
    if not name and owner.templates and owner.kind.endswith("Template"):
        name = _first_template(owner)
        spec.note("entrypoint", f"there is none, so the job runs the template {name}")
    if not owner.templates and "workflowTemplateRef" not in spec:
        spec.report.problem(
            spec.place(), "it has no templates: give the job a `flow`, or remove it"
        )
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
