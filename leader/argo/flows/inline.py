"""Translates one call of a template, in the place of its step."""

from dataclasses import replace

from leader.argo.actions import action, other_kinds, pods, retries
from leader.argo.flows import arguments, calling, parallelism
from leader.argo.flows.calling import Call, Translate
from leader.argo.flows.flow import Flow
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body
from leader.argo.reading.fields import Fields, Map, merged, misplaced, without

KINDS = (
    "container",
    "script",
    "resource",
    "http",
    "suspend",
    "containerSet",
    "steps",
    "dag",
    "data",
)
NOTES = {
    "metrics": "custom metrics are left out; a server exports its own for each pipeline",
    "archiveLocation": "logs and artifacts go to Leader's own `storage`",
    "resubmitPendingPods": "a pod always waits for its quota, for up to `queue-timeout`",
    "executor": "Leader's executor needs no account of its own",
}
# On a template that starts no pod, Argo ignores these or leaves them to its steps.
_FOR_PODS = (
    *pods.OF_TEMPLATE, "metadata", "volumes", "podSpecPatch", "activeDeadlineSeconds", "sidecars",
    "initContainers", "pendingTimeout",
)  # fmt: skip
_MISPLACED = misplaced("volumeMounts", "resources", "imagePullSecrets")
_ONLY_ACTIONS = {
    "synchronization": "a group can't hold a lock: put `lock` on its actions",
    "memoize": "a group can't be cached: put `cache` on its actions",
}


def translate(call: Call, caller: Scope, translate_call: Translate) -> Body:
    workflow, report = caller.workflow, caller.workflow.report
    known = len(report.unplaced)
    template = Fields(
        _with_defaults(call.template.data, workflow.spec.data.get("templateDefaults")), report
    )
    for_globals = (
        each.step
        for each in caller.globals.values()
        if "workflow.outputs" in call.template.owner.text
    )
    scope = Scope(
        workflow,
        caller.folder,
        (*caller.callers, call.template),
        globals=caller.globals.new_child(),
        reserved=caller.reserved | caller.needs | call.arguments.steps | set(for_globals),
        from_caller=caller.from_caller,
        is_exiting=caller.is_exiting,
    )
    artifacts = arguments.bind(template.child("inputs"), call.arguments, scope)
    holder = template if "retryStrategy" in template else workflow.spec
    strategy = holder.child("retryStrategy") if "retryStrategy" in holder else None
    if call.template.is_group:
        body = _group(template, strategy, scope, translate_call, call.name)
    else:
        body = action.translate(
            template,
            scope,
            name=call.name,
            artifacts=artifacts,
            strategy=strategy,
            wants_result=call.wants_result,
        )
    template.finish(
        "name", "annotations", "parallelism", "failFast", *_FOR_PODS, notes=NOTES | _MISPLACED
    )
    return replace(body, keys=calling.with_todo(body.keys, report.take_since(known)))


def _with_defaults(template: Map, defaults: object) -> Map:
    if not isinstance(defaults, Map):
        return template
    found: Map = merged(
        without(defaults, *(kind for kind in KINDS if kind not in template)), template
    )
    return found


def _group(
    template: Fields, strategy: Fields | None, scope: Scope, call: Translate, name: str
) -> Body:
    body = Flow(template, scope, call).translate()
    parallelism.apply(template, body.keys["flow"], scope)
    if template.flag("failFast"):
        template.note("failFast", "`fail-fast` also stops the actions that are running")
        body.keys["fail-fast"] = True
    for key in (key for key in _ONLY_ACTIONS if key in template):
        template.problem(key, _ONLY_ACTIONS[key])
    keys = retries.translate(strategy, scope, is_group=True)
    if "timeout" in template:
        keys["timeout"] = other_kinds.duration(template, "timeout", scope)
    if keys and "repeat" in body.keys:
        body = body.in_group(name)
    body.keys |= keys
    return body
