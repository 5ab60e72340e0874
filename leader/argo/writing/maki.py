"""Lays a translated folder out as files, with what its actions share written once."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from leader.argo.model.steps import TEMPLATE, Keys
from leader.argo.model.workflow import Folder
from leader.argo.reading.catalog import file_name, unused
from leader.argo.report import Finding
from leader.argo.writing import yaml_text
from leader.argo.writing.yaml_text import Alias, Anchor, Comment

DEFINITION = "maki.yml"
MAX_QUOTED_LINES = 20
# Keys that are worth an anchor take at least this many characters.
LEAST_SHARED = 80
_PLACE = (
    "name",
    "todo",
    "needs",
    "run-after-skip",
    "when",
    "for-each",
    "as",
    "parallelism",
    "allow-failure",
)
_STEP_ORDER = (
    *_PLACE, "<<", "uses", "with", "repeat", "approval", "image", "http", "s3", "kubectl", "run",
    "command", "file", "args", "files", "env", "secrets", "expand", "working-dir", "copy", "outputs",
    "artifacts",
)  # fmt: skip
_TOP_ORDER = (
    "todo", "on", "x-suspended", "params", "concurrency", "priority", "parallelism", "timeout",
    "fail-fast", "workspace", "defaults",
)  # fmt: skip
_REQUESTS = {"http", "s3", "kubectl"}
_MAY_BE_EMPTY = ("needs", "for-each")


def files_of(folder: Folder, pod: Keys) -> dict[str, str]:
    """Return a folder's files by their paths. `pod` is the patch for all of its actions."""
    top = _cleaned({**folder.keys, "params": folder.params})
    steps = list(_steps(top))
    defaults = _take_defaults(steps)
    if pod and any("flow" not in step and "uses" not in step for step in steps):
        defaults["pod"] = pod
    shared = {
        **_share_pod([defaults, *(step for step in steps if "uses" in step)]),
        **_share_templates(steps),
    }
    _share_own_pods(steps)
    rest = {key: top.pop(key) for key in ("flow", "finally", "outputs") if key in top}
    top = _ordered({**top, **({"defaults": defaults} if defaults else {})}, _TOP_ORDER)
    early = {key: shared.pop(key) for key in ["x-pod"] if key in shared}
    written: dict[Any, Any] = {Comment(f"Imported from {folder.origin}."): None}
    written |= early | top | shared | rest
    scripts = {f"src/{name}": text for name, text in folder.scripts.items()}
    return {DEFINITION: yaml_text.dump(_finished(written)), **scripts}


def _cleaned(keys: Keys) -> Keys:
    kept = {
        key: value for key, value in keys.items() if value not in ({}, []) or key in _MAY_BE_EMPTY
    }
    for key in kept.keys() & {"flow", "finally"}:
        kept[key] = [_cleaned(step) for step in kept[key]]
    return kept


def _steps(group: Keys) -> Iterator[Keys]:
    for step in (*group.get("flow", ()), *group.get("finally", ())):
        yield step
        yield from _steps(step)


def _take_defaults(steps: list[Keys]) -> Keys:
    """Remove from the actions what most of them share, and return it."""
    actions = [each for each in steps if not each.keys() & {"flow", "uses", "approval"}]
    translated = [each for each in actions if TEMPLATE in each]
    # An action that the importer adds may need its own folder, and no key says so.
    with_files = [each for each in actions if each.keys() & {"image", *_REQUESTS}]
    return {
        **_take_commonest("image", [e for e in translated if not e.keys() & _REQUESTS]),
        **_take_commonest("working-dir", with_files),
        **_take_commonest("rerun-if-lost", translated),
        **_take_common_entries("resources", actions),
        **_take_common_entries("env", actions),
        **_take_common_entries("secrets", actions),
    }


def _take_commonest(key: str, actions: list[Keys]) -> Keys:
    # An action that runs its image's entry point has to name the image itself.
    free = [each for each in actions if key != "image" or each.keys() & {"run", "command"}]
    if not free or not all(key in each for each in actions):
        return {}
    value, count = Counter(each[key] for each in free).most_common(1)[0]
    if count < 2 or not _is_same_everywhere(value):
        return {}
    for each in (each for each in free if each[key] == value):
        del each[key]
    return {key: value}


def _take_common_entries(key: str, actions: list[Keys]) -> Keys:
    first = actions[0].get(key, {}) if len(actions) > 1 else {}
    common = {
        name: value
        for name, value in first.items()
        if _is_same_everywhere(value) and all(e.get(key, {}).get(name) == value for e in actions)
    }
    for each in actions if common else ():
        if rest := {name: value for name, value in each.pop(key).items() if name not in common}:
            each[key] = rest
    return {key: common} if common else {}


def _is_same_everywhere(value: Any) -> bool:
    return not re.search(r"\$\(|\$\{\{", re.sub(r"\$\{\{ params\.[\w-]+ \}\}", "", str(value)))


def _share_own_pods(steps: list[Keys]) -> None:
    """Write each patch that several actions have only where it first stands."""
    holders: dict[str, list[Keys]] = {}
    for step in (step for step in steps if isinstance(step.get("pod"), dict)):
        holders.setdefault(repr(step["pod"]), []).append(step)
    taken: set[str] = set()
    for text, (first, *others) in holders.items():
        if others and len(text) >= LEAST_SHARED:
            taken.add(name := unused(f"{_anchor_name(first['name'])}-pod", taken))
            first["pod"] = Anchor(name, first["pod"])
            for step in others:
                step["pod"] = Alias(name)


def _anchor_name(name: str) -> str:
    return file_name(name).replace(".", "-")


def _share_pod(holders: list[Keys]) -> Keys:
    if len(holders := [each for each in holders if "pod" in each]) < 2:
        return {}
    shared = {"x-pod": Anchor("pod", holders[0]["pod"])}
    for each in holders:
        each["pod"] = Alias("pod")
    return shared


def _share_templates(steps: list[Keys]) -> Keys:
    """Move what the calls of one template have in common into an anchor."""
    calls: dict[str, list[Keys]] = {}
    for step in (step for step in steps if TEMPLATE in step):
        calls.setdefault(step.pop(TEMPLATE), []).append(step)
    shared: Keys = {}
    for template, (first, *others) in calls.items():
        common = {
            k: v for k, v in first.items() if k not in _PLACE and all(s.get(k) == v for s in others)
        }
        if others and len(str(common)) >= LEAST_SHARED:
            taken = ["pod", "suspended", *(key.removeprefix("x-") for key in shared)]
            name = unused(_anchor_name(template), taken)
            shared[f"x-{name}"] = Anchor(name, _ordered(common, _STEP_ORDER))
            for step in (first, *others):
                for key in common:
                    del step[key]
                step["<<"] = Alias(name)
    return shared


def _ordered(keys: Keys, order: tuple[str, ...]) -> Keys:
    found = {**{key: keys[key] for key in order if key in keys}, **keys}
    last = [key for key in ("flow", "finally", "outputs") if key in keys and "flow" in keys]
    return {key: value for key, value in found.items() if key not in last} | {
        key: keys[key] for key in last
    }


def _finished(keys: dict[Any, Any]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, value in keys.items():
        if key == "todo":
            found |= dict.fromkeys(map(_comment, value))
            texts = [f"{_place(each)}: {each.message}" for each in value]
            found[key] = texts[0] if len(texts) == 1 else texts
        elif key in ("flow", "finally"):
            found[key] = [_finished(_ordered(step, _STEP_ORDER)) for step in value]
        else:
            found[key] = value
    return found


def _place(finding: Finding) -> str:
    return f"{os.path.basename(finding.place.file)}:{finding.place.line}"


def _comment(finding: Finding) -> Comment:
    lines = yaml_text.dump(finding.source).splitlines() if finding.source else []
    if len(lines) > MAX_QUOTED_LINES:
        lines[MAX_QUOTED_LINES:] = ["…"]
    heading = f"TODO: not translated from {_place(finding)}{':' * bool(lines)}"
    return Comment("\n  ".join([heading, *lines]))
