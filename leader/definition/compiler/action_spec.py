"""Builds one action's spec from its keys, its framework and its environment."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from msgspec import to_builtins

from leader.core.model.formatting import show_cpu, show_memory
from leader.core.model.plan import (
    ActionSpec,
    Approval,
    Inputs,
    LateKeys,
    Lock,
    Resources,
    RunPolicy,
)
from leader.core.templating.renderer import MAX_LAUNCH_BYTES
from leader.core.templating.templates import texts_in
from leader.definition.compiler import layout, step_spec
from leader.definition.compiler.frameworks import Frameworks, Prepared
from leader.definition.compiler.tree import Flow, Step
from leader.definition.parsing.diagnostics import DefinitionError, suggest
from leader.definition.parsing.readers import Template
from leader.definition.schema import pod_patch
from leader.definition.schema.defaults import PROGRAM_KEYS
from leader.definition.source.job_files import JobFiles
from leader.expressions.syntax import OPENING
from leader_frameworks import sdk_support, transfers

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")
NO_WORKERS = (
    "`workers` is left out where `copy`, `outputs` or `artifacts` has a path outside the action's "
    "folder, since an attempt would find an earlier one's files there"
)

Texts = Mapping[str, Sequence[str]]
"""Holds the texts whose expressions are evaluated at run time, by the key that a message names."""


def build(
    step: Step, flow: Flow, frameworks: Frameworks, others: Mapping[str, Mapping[str, Any]]
) -> tuple[ActionSpec, Texts]:
    action, own, files = step.keys, step.own, flow.bound.file.files
    runs = "approval" not in action or any(key in action for key in (*PROGRAM_KEYS, "runner"))
    _check_keys(step, flow, runs=runs)
    prepared = frameworks.prepare(step, flow, others) if runs else Prepared()
    launch, shared = prepared.launch, prepared.keys
    env = {**launch.env, **action.get("env", {}), **shared.get("env", {}), **own.get("env", {})}
    _check_launch(step, prepared, env)
    # An action that only asks for an approval takes none of these, even from the defaults.
    work: Mapping[str, Any] = action if runs else {}
    secrets, unit, lock = work.get("secrets", {}), work.get("unit"), work.get("lock")
    env = {key: value for key, value in env.items() if runs and key not in secrets}
    own_files = work.get("files", {})
    read = [*filter(None, [prepared.file]), *launch.reads]
    container, late_texts = _container(step, prepared, runs=runs)
    grow_to = action.get("resources", {}).get("grow-to", shared.get("grow-to"))
    if "memory-limit" in action.get("resources", {}):  # a request can't grow past its limit
        grow_to = None
    # A driver's pod owns the pods that it starts, so they go only when it does.
    runs_elsewhere = unit or launch.starts_pods or launch.spark_submit is not None
    installs = prepared.requirements or launch.prepare == sdk_support.PREPARE
    paths = layout.fields_of(step, work, prepared)
    workers = 0 if runs_elsewhere else work.get("workers", 0)
    if workers and layout.passes_files_outside(paths["layout"], work):
        frameworks.notices.setdefault(NO_WORKERS, flow.full_name(step.name))
        workers = 0
    spec = ActionSpec(
        **step_spec.placement(step, flow),
        **(step_spec.repetition(step) if runs else {}),
        **container,
        argv=tuple(map(str, launch.command)),
        env={key: str(value) for key, value in env.items()},
        secrets=secrets,
        files=dict(launch.files),
        **paths,
        program=prepared.program,
        entry_point=prepared.entry_point,
        framework=prepared.group,
        paths=dict(launch.paths),
        prepare=tuple(launch.prepare) or (sdk_support.PREPARE if installs else ()),
        launcher=sdk_support.LAUNCHER if installs else (),
        requirements=prepared.requirements,
        starts_pods=launch.starts_pods and not unit,
        submit_options=None if launch.spark_submit is None or unit else dict(launch.spark_submit),
        config=step.config.config,
        lock=lock and Lock(name=str(lock.name), limit=lock.limit),
        wait=action.get("wait"),
        approval=_approval(step, runs=runs),
        artifacts=(*work.get("artifacts", ()), *launch.artifacts),
        file_digest=files.digest(name for path in read for name in files.matching(path))
        if read
        else None,
        inputs=_inputs(step, files),
        cache=None if flow.is_cleanup else work.get("cache"),
        pool=work.get("pool"),
        unit=unit,
        policy=_policy(step, grow_to, workers=workers),
    )
    texts = {"": [text for text in (*launch.command, *env.values()) if OPENING in str(text)]}
    if spec.layout:
        texts[""] += [text for text in texts_in(to_builtins(spec.layout)) if OPENING in text]
    if own_files or lock:
        texts |= {"files": list(own_files.values()), "lock": [lock.name] if lock else []}
    return spec, {**texts, **late_texts}


def _approval(step: Step, *, runs: bool) -> Approval | None:
    if (given := step.keys.get("approval")) is None:
        return None
    # With no command, there is nothing else for the action's own `timeout` to limit.
    timeout = given.timeout or (None if runs else step.own.get("timeout"))
    return Approval(question=str(given.question), timeout=timeout, approvers=given.approvers)


def _container(step: Step, prepared: Prepared, *, runs: bool) -> tuple[dict[str, Any], Texts]:
    """Return the fields for an action's image, size and pod, and their texts that have to wait."""
    action, shared = step.keys, prepared.keys
    image = step.own.get("image") or shared.get("image") or action.get("image")
    if prepared.is_request:  # an image from the defaults may have no Python
        image = step.own.get("image")
    written = dict(action.get("resources", {}))
    patches = (*_limits(written), *action.get("pod", ())) if runs else ()
    amounts = {key: each for key, each in written.items() if not isinstance(each, Template)}
    known = {
        "size": Resources(
            _request(step, amounts, "cpu", prepared.size.millicores),
            _request(step, amounts, "memory", prepared.size.memory),
            amounts.get("gpu", shared.get("gpu", 0)),
            amounts.get("disk", shared.get("disk", 0)),
        ),
        "image": None if isinstance(image, Template) else image,
        "patches": tuple(each for each in patches if not pod_patch.is_late(each)),
    }
    texts = {
        key: late
        for key, value in (("image", image), ("resources", written), ("pod", patches))
        if value and (late := [each for each in texts_in(value) if isinstance(each, Template)])
    }
    if not (texts and runs):
        return known, {}
    if unit := action.get("unit"):
        key, (first, *_) = next(iter(texts.items()))
        step.scope.problems.add(
            first.place,
            f"{key}: can't be decided at run time for {step.name!r}, which runs in the unit {unit}: "
            "give it `unit: none`",
        )
    known["late"] = LateKeys(
        image=str(image) if "image" in texts else None,
        resources={key: str(each) for key, each in written.items() if key not in amounts},
        patches=tuple(map(pod_patch.for_later, patches)) if "pod" in texts else (),
    )
    return known, texts


def _request(step: Step, amounts: Mapping[str, Any], key: str, default: int) -> int:
    """Return the request for `cpu` or `memory`. Kubernetes refuses one that is above its limit."""
    limit = amounts.get(f"{key}-limit")
    request: int = amounts.get(key, min(default, limit or default))
    if limit and limit < request:
        place = step.keys.nodes["resources"].place
        step.scope.problems.add(place, f"resources: {key}-limit is less than {key}")
    return request


def _limits(resources: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return `cpu-limit` and `memory-limit` as a `pod` patch."""
    limits = {}
    for name, show in (("cpu", show_cpu), ("memory", show_memory)):
        if f"{name}-limit" in resources:
            amount = resources[f"{name}-limit"]
            limits[name] = show(amount) if isinstance(amount, int) else amount
    main = {"name": "main", "resources": {"limits": limits}}
    return [{"spec": {"containers": [main]}}] if limits else []


def _policy(step: Step, grow_to: int | None, *, workers: int) -> RunPolicy:
    given = step_spec.policy_fields(step)
    # A probe that hangs must not outlast the wait.
    if (wait := step.keys.get("wait")) and wait.timeout:
        given["timeout"] = min(wait.timeout, given.get("timeout") or wait.timeout)
    return RunPolicy(**given, grow_to=grow_to, workers=workers)


def _check_keys(step: Step, flow: Flow, *, runs: bool) -> None:
    own, problems = step.own, step.scope.problems
    step_spec.check_fan_out_keys(step)
    # A library can't know that it is used for a clean-up, so there its `cache` is just left out.
    if own.get("cache") and (step.is_cleanup or (flow.is_cleanup and not flow.bound.file.library)):
        problems.add(
            own.node.place_of("cache"),
            "cache: is not for `error` and `finally`, which run each time",
        )
    size = own.get("resources", {})
    if isinstance(memory := size.get("memory"), int) and size.get("grow-to", math.inf) < memory:
        problems.add(own.nodes["resources"].place, "resources: grow-to is less than memory")
    if "grow-to" in step.keys.get("resources", {}) and "memory-limit" in step.keys["resources"]:
        problems.add(step.keys.nodes["resources"].place, "resources: keep grow-to or memory-limit")
    for key in ("for-each", "repeat", "wait", "artifacts", "lock", "requirements", "copy"):
        if not runs and own.get(key) is not None:
            problems.add(own.node.place_of(key), f"{key}: needs `run`, `command` or `file`")
    for kind in (each for each in transfers.PROGRAMS if each in step.keys):
        if "args" in own:
            problems.add(own.node.place_of("args"), f"args: is not for `{kind}`")
        for name in step.keys.get("secrets", {}).keys() - step.keys.get("expand", ()):
            if any(f"$({name})" in word for word in step.keys[kind]):
                problems.add(
                    step.keys.nodes[kind].place,
                    f"{kind}: $({name}) would be sent as it is: add `expand: [{name}]`",
                )
    for name in own.get("env", {}).keys() & step.keys.get("secrets", {}).keys():
        problems.add(
            own.nodes["env"].place_of(name), f"env: {name} is under `secrets` too: keep one"
        )
    if step.keys.get("artifacts"):
        step_spec.check_folder_name(step)


def _check_launch(step: Step, prepared: Prepared, env: dict[str, str]) -> None:
    launch, place = prepared.launch, step.own.node.place
    texts = (*launch.command, *launch.files.values(), *env.values())
    if sum(len(str(text).encode()) for text in texts) > MAX_LAUNCH_BYTES:
        limit = MAX_LAUNCH_BYTES // 1024
        raise DefinitionError(
            place,
            f"the command and variables of {step.name!r} are over the limit of {limit} KiB",
        )
    if "command" in step.keys and OPENING in (script := _shell_script(list(launch.command))):
        raise DefinitionError(
            script.place if isinstance(script, Template) else place,
            "${{ }} is refused in a script: pass the value through `env`",
        )


def _shell_script(argv: list[str]) -> str:
    """Return the script that follows a shell's -c, or empty text."""
    shell = next((n for n, word in enumerate(argv[:2]) if PurePosixPath(word).name in SHELLS), None)
    options = argv[shell + 1 :] if shell is not None else []
    at = next((n for n, word in enumerate(options) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
    return "" if at is None else next((w for w in options[at + 1 :] if not w.startswith("-")), "")


def _inputs(step: Step, files: JobFiles) -> Inputs | None:
    if "inputs" not in step.keys:
        return None
    scope, names, params = step.scope, set[str](), []
    declared = [*scope.params, *scope.unset, *scope.late]
    for path, node in step.keys["inputs"].items():
        param = path.removeprefix("params.")
        if path.startswith("params.") and param in declared:
            params.append(param)
        elif found := files.matching(path) or files.matching(f"src/{path}"):
            names.update(found)
        else:
            known = [*(f"params.{name}" for name in declared), *files.names]
            hint = suggest(path, known) or suggest(f"params.{path}", known)
            scope.problems.add(
                node.place, f"inputs: {path!r} is no file or parameter of the job{hint}"
            )
    return Inputs(digest=files.digest(names), params=tuple(sorted(params)))
