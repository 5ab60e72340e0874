"""Translates a template that does work into an action, with any that move its artifacts."""

from leader.argo.actions import data, locks, objects, other_kinds, pods, retries, sizes
from leader.argo.actions.commands import Commands
from leader.argo.actions.images import image_of
from leader.argo.actions.variables import Variables
from leader.argo.model.scope import Scope
from leader.argo.model.steps import RESULT, TEMPLATE, Body, Keys
from leader.argo.reading.fields import Fields, misplaced

NOT_TRANSLATED = {
    "containerSet": "make each container an action, and share their files through `workspace`",
    "data": "list the files in an action, and pass the list on as an output",
    "plugin": "Leader doesn't run Argo's plug-ins: write an action that does the same",
}
_DAEMON = "an action's pod ends with it: run the service as a sidecar, in `pod`, of each action that uses it"
_UNUSED = ("name", "terminationMessagePath", "terminationMessagePolicy", "stdinOnce")


def translate(
    template: Fields,
    scope: Scope,
    *,
    name: str,
    artifacts: dict[str, Fields],
    strategy: Fields | None,
    wants_result: bool,
) -> Body:
    """Return an action, or a group around it in which it has this name."""
    if template.flag("daemon"):
        template.problem("daemon", _DAEMON)
    container = template.child("script" if "script" in template else "container")
    variables = Variables(scope)
    variables.read(container, has_outputs=wants_result or "outputs" in template)
    if "resource" in template:
        keys = (body := objects.translate(template, variables, scope)).keys
    elif work := _work(template, container, variables, scope):
        body = Body(keys := work, is_known="suspend" not in template)
    else:
        return Body({"run": "false"}, is_known=False)
    if "approval" in keys:
        return body
    fetches = data.add_inputs(body, artifacts, variables, scope)
    outputs, uploads = template.child("outputs"), []
    if body.is_known and "resource" not in template:
        uploads = data.add_outputs(body, outputs, name, variables, scope)
    if wants_result:
        keys.setdefault("outputs", {})[RESULT] = "stdout"
    body.outputs = {**dict.fromkeys(keys.get("outputs", ())), **body.outputs}
    keys |= {**variables.keys(), **_pod(template, container, variables, scope)}
    keys |= {**retries.translate(strategy, scope, is_group=False), **_limits(template, scope)}
    keys[TEMPLATE] = scope.callers[-1].name
    if "cache" in keys and pods.WORKSPACE_VOLUME in str(keys["pod"]):
        template.problem("memoize", "a cached action can't mount the workspace: remove `cache`")
    # An account may be how the template logs in to its bucket.
    if account := keys["pod"].get("serviceAccountName"):
        for step in (step for step in (*fetches, *uploads) if "http" not in step):
            step["pod"] = {**step["pod"], "serviceAccountName": account}
    if fetches or uploads:
        body = body.in_group(name, fetches)
        # Argo stores the artifacts of a command that has failed, too.
        body.keys |= {"finally": uploads} if uploads else {}
    return body


def _work(template: Fields, container: Fields, variables: Variables, scope: Scope) -> Keys | None:
    if "suspend" in template:
        return other_kinds.suspend(template.child("suspend"), template, scope)
    if "http" in template:
        return other_kinds.http(template.child("http"), variables, scope)
    kind = next((each for each in NOT_TRANSLATED if each in template), "")
    if kind or not container:
        template.problem(
            kind or "name", NOT_TRANSLATED.get(kind, "the template has nothing to run")
        )
        template.unread()
        return None
    commands = Commands(scope, variables)
    return {
        **(commands.of_script if "script" in template else commands.of_container)(container),
        "image": image_of(container, scope),
        "working-dir": scope.rendered(container, "workingDir") or "image",
    }


def _pod(template: Fields, container: Fields, variables: Variables, scope: Scope) -> Keys:
    size, rest = sizes.translate(container, scope) if container else ({}, {})
    if "podResources" in template or "resources" in scope.workflow.pod:
        # Leader's default requests may be more than the whole pod asks for.
        unset = {key: None for key in ("cpu", "memory") if key not in size}
        rest = {**rest, "requests": {**unset, **rest.get("requests", {})}}
    main = {"resources": rest, "env": variables.pod_entries()}
    pod = pods.of_template(template, container, main, scope)
    unused = (key for key in ("stdin", "tty") if not container.data.get(key))
    container.finish(*_UNUSED, *unused, notes=misplaced("imagePullSecrets", "volumes"))
    # Argo's pods always get a token. Leader's get one if they name an account.
    calls_api = "resource" in template or "kubectl" in str(container.data)
    if calls_api and "serviceAccountName" not in {**scope.workflow.pod, **pod}:
        pod["serviceAccountName"] = "default"
    # A pod that starts early would not see what the steps before it write to these.
    reads_early = any(word in str(pod) for word in ("configMap", "secret", "'image'"))
    return {"resources": size, "pod": pod, **({"prestart": False} if reads_early else {})}


def _limits(template: Fields, scope: Scope) -> Keys:
    keys = locks.of_action(template, scope)
    for key, own in (
        ("activeDeadlineSeconds", "timeout"),
        ("timeout", "timeout"),
        ("pendingTimeout", "queue-timeout"),
    ):
        if key in template:
            keys[own] = other_kinds.duration(template, key, scope)
    if memoize := template.child("memoize"):
        template.note(
            "memoize", "`cache` goes by all that the action runs and reads, and not by a key"
        )
        keys["cache"] = (
            {"ttl": other_kinds.duration(memoize, "maxAge", scope)}
            if memoize.text("maxAge")
            else True
        )
    return keys
