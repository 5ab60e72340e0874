"""Translates the settings of a workflow's or a template's pods into a `pod` patch."""

import re
from collections.abc import Iterator
from typing import Any

from leader.argo.actions.images import image_of
from leader.argo.expressions import tags, values
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading import yaml_documents
from leader.argo.reading.catalog import maps_in
from leader.argo.reading.fields import Fields, Map, dig, merged, only
from leader.argo.report import Untranslatable

WORKSPACE_VOLUME = "leader-workspace"
# These are Argo's fields, each with its name in a pod's spec.
SHARED = {
    "serviceAccountName": "serviceAccountName",
    "automountServiceAccountToken": "automountServiceAccountToken",
    "nodeSelector": "nodeSelector",
    "affinity": "affinity",
    "tolerations": "tolerations",
    "securityContext": "securityContext",
    "schedulerName": "schedulerName",
    "hostAliases": "hostAliases",
    "podResources": "resources",
    "resourceClaims": "resourceClaims",
}
OF_WORKFLOW = {
    **SHARED,
    **{name: name for name in ("imagePullSecrets", "hostNetwork", "dnsPolicy", "dnsConfig")},
    "podPriorityClassName": "priorityClassName",
}
OF_TEMPLATE = {**SHARED, "priorityClassName": "priorityClassName"}
OF_CONTAINER = (
    "envFrom", "imagePullPolicy", "securityContext", "ports", "lifecycle", "livenessProbe",
    "readinessProbe", "startupProbe", "volumeDevices", "volumeMounts",
)  # fmt: skip
_INHERITED = ("nodeSelector", "affinity", "tolerations")
_MARK = "argotag{}x"


def of_workflow(spec: Fields, scope: Scope) -> Keys:
    pod = {**_metadata(spec, "podMetadata", scope), **_copied(spec, OF_WORKFLOW, scope)}
    with spec.translating("podSpecPatch"):
        scope.workflow.pod_spec_patch = _patch(spec, scope)
    return _patched(pod, spec, scope)


def of_template(template: Fields, container: Fields, main: Keys, scope: Scope) -> Keys:
    """Return a template's patch. `main` holds what is known already of the action's container."""
    pod = {**_metadata(template, "metadata", scope), **_settings(template, scope)}
    for key, value in pod.items():
        # A template's setting replaces the workflow's, where a patch would be merged with it.
        if (
            key != "metadata"
            and isinstance(value, dict)
            and scope.workflow.pod.get(key, value) != value
        ):
            pod[key] = {"$patch": "replace", **value}
    main = {**_copied(container, {key: key for key in OF_CONTAINER}, scope), **main}
    main = {key: value for key, value in main.items() if value}
    containers = [{"name": "main", **main}] * bool(main) + list(
        _others(template, "sidecars", main, scope)
    )
    inits = list(_others(template, "initContainers", main, scope))
    pod |= {
        key: each for key, each in (("containers", containers), ("initContainers", inits)) if each
    }
    if _contradicts(scope.workflow.pod_spec_patch, pod):
        # Argo applies the workflow's patch after the template's fields, and Leader before them.
        pod = _patched(pod, scope.workflow.spec, scope)
    pod = _patched(pod, template, scope)
    if volumes := _volumes(template, pod, scope):
        pod["volumes"] = volumes
    return pod


def _settings(template: Fields, scope: Scope) -> Keys:
    """Return a template's settings, with those that it inherits from the template that calls it."""
    caller = scope.callers[-2].data if len(scope.callers) > 1 else Map(template.place())
    found: Keys = {}
    for holder in (Fields(only(caller, *_INHERITED), template.report), template):
        found |= _copied(holder, OF_TEMPLATE, scope)
        # For these, an empty one replaces an outer one too.
        for key in ("affinity", "securityContext"):
            if holder.raw(key) == {} and (key in found or scope.workflow.spec.data.get(key)):
                found[key] = None
    return found


def _copied(fields: Fields, names: dict[str, str], scope: Scope) -> Keys:
    found = {}
    for key in (key for key in names if fields.raw(key) not in (None, "", [], {})):
        with fields.translating(key):
            found[names[key]] = tags.filled(fields.raw(key), scope.lookup)
    return found


def _metadata(fields: Fields, key: str, scope: Scope) -> Keys:
    found = _copied(fields.child(key), {"labels": "labels", "annotations": "annotations"}, scope)
    return {"metadata": found} if found else {}


def _others(template: Fields, key: str, main: Keys, scope: Scope) -> Iterator[Keys]:
    for container in template.children(key):
        found: Keys = {"name": container.text("name"), "image": image_of(container, scope)}
        mirrors = container.flag("mirrorVolumeMounts")
        found |= _copied(container, {name: name for name in container.unread()}, scope)
        if mirrors and main.get("volumeMounts"):
            mounts = (*_entries(main, "volumeMounts"), *_entries(found, "volumeMounts"))
            found["volumeMounts"] = list(
                {str(m.get("mountPath")): dict(m) for m in mounts}.values()
            )
        if key == "initContainers" and _mounts_an_input(template, found):
            container.problem(
                "name", "input artifacts arrive after it has run: do its work in the action"
            )
        yield found


def _mounts_an_input(template: Fields, container: Keys) -> bool:
    """Tell whether a container shares a volume in which `main` has an input artifact."""
    paths = [str(each.get("path")) for each in maps_in(dig(template.data, "inputs", "artifacts"))]
    shared = [mount.get("name") for mount in _entries(container, "volumeMounts")]
    own = maps_in([dig(template.data, kind, "volumeMounts") for kind in ("container", "script")])
    folders = tuple(str(mount.get("mountPath")) for mount in own if mount.get("name") in shared)
    return any(path.startswith(folders) for path in paths)


def _entries(holder: Keys, key: str) -> list[Keys]:
    listed = holder.get(key)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _volumes(template: Fields, pod: Keys, scope: Scope) -> list[Any]:
    """Return the volumes that the pod's containers mount, and point claims at the workspace."""
    workflow = scope.workflow
    own = {name: each.data for name, each in template.by_name("volumes").items()}
    declared = {**workflow.volumes, **own}
    found = {str(each.get("name")): each for each in _entries(pod, "volumes")}
    containers = (*_entries(pod, "containers"), *_entries(pod, "initContainers"))
    for mount in (
        m for c in containers for k in ("volumeMounts", "volumeDevices") for m in _entries(c, k)
    ):
        name = str(mount.get("name"))
        if name in declared:
            try:
                found.setdefault(name, tags.filled(declared[name], scope.lookup))
            except Untranslatable as error:
                workflow.report.problem(declared[name].place, f"volumes: {error}", declared[name])
        elif name in workflow.claims:
            mount["name"] = WORKSPACE_VOLUME
            mount["subPath"] = "/".join(map(str, filter(None, (name, mount.get("subPath")))))
        elif name not in found and name not in str(workflow.pod.get("volumes")):
            message = f"the volume {name} is not declared: add it under `volumes` in `pod`"
            if workflow.document.kind.endswith("Template"):  # its caller may have the volume
                workflow.report.note(template.place(), f"{message}, here or in the caller")
            else:
                workflow.report.problem(template.place(), message)
    return list(found.values())


def _contradicts(patch: Map | None, pod: Keys) -> bool:
    """Tell whether a patch sets something that a template's own fields would replace."""
    return bool(patch) and (
        _overlap(patch, pod) or any(dig(pod, key, "$patch") for key in patch or ())
    )


def _overlap(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return any(_overlap(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list) and dig(next(iter(one), {}), "name"):
        pairs = ((a, b) for a in one for b in other if dig(a, "name") == dig(b, "name"))
        return any(_overlap(*pair) for pair in pairs)
    return bool(one != other)


def _patched(pod: Keys, fields: Fields, scope: Scope) -> Keys:
    with fields.translating("podSpecPatch"):
        if patch := _patch(fields, scope):
            pod = _plain(merged(_as_map(pod, patch), patch))
    return pod


def _patch(fields: Fields, scope: Scope) -> Map | None:
    """Parse a `podSpecPatch`, with a word in place of each value that is not yet known."""
    parts = scope.translate(fields.text("podSpecPatch"))
    text = "".join(p if isinstance(p, str) else _MARK.format(n) for n, p in enumerate(parts))
    if (
        not (documents := yaml_documents.parse(text.encode(), fields.place().file))
        or not documents[0]
    ):
        return None
    if not isinstance(patch := documents[0], Map):
        raise Untranslatable(
            "only the values in `pod` can be decided at run time: write its keys out"
        )

    def restored(value: Any) -> Any:
        if isinstance(value, Map):
            if any(re.search(_MARK.format(r"\d+"), key) for key in value):
                raise Untranslatable("a key can't hold an expression: write it out")
            value.update({key: restored(each) for key, each in value.items()})
        elif isinstance(value, list):
            return [restored(each) for each in value]
        elif isinstance(value, str):
            pieces = re.split(_MARK.format(r"(\d+)"), value)
            return values.render(
                tuple(parts[int(p) % len(parts)] if n % 2 else p for n, p in enumerate(pieces))
            )
        return value

    restored(patch)
    for key, argos_own in (("containers", "wait"), ("initContainers", "init")):
        kept = [each for each in maps_in(patch.pop(key, None)) if each.get("name") != argos_own]
        if kept:
            patch[key] = kept
    return patch


def _as_map(value: Any, like: Map) -> Any:
    if isinstance(value, dict):
        found = Map(like.place)
        found.update({key: _as_map(each, like) for key, each in value.items()})
        return found
    return [_as_map(each, like) for each in value] if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value
