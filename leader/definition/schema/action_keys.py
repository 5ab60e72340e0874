"""Declares the keys that an action may have."""

import functools
from collections.abc import Callable
from typing import Any

from leader.core.model.plan import MAX_ACTIONS, CachePolicy, Wait
from leader.definition.late_size import MAX_GPUS
from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.fields import (
    AMOUNT,
    TEXT,
    TRUTH,
    Expressions,
    Key,
    either,
    one_or_more,
)
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Fields, Reader
from leader.definition.schema import (
    action_values,
    approval,
    group_keys,
    kubectl_keys,
    late_values,
    layout_keys,
    pod_patch,
    step_values,
    transfer_keys,
)
from leader.definition.schema.scope import Scope

MAX_BUDGET = 1000
MAX_WORKERS = 1000
PROBE_SECONDS = 60.0
# Leader reads these, and only a framework gives them a meaning.
FRAMEWORK_KEYS = ("exports", "class", "artifact", "repo", "deploy-mode")

NEVER, BY_READER = Expressions.NEVER, Expressions.BY_READER
_LIST = either({"type": "array"}, {"type": "string"})


def _count(least: int, most: int, help: str) -> Key:
    return Key(readers.whole(least, most), fields.whole(least, most), help)


POLICY_KEYS = {
    "attempts": _count(1, MAX_BUDGET, "How often the command may run in all, if it fails."),
    "backoff": Key(readers.duration, AMOUNT, "The pause before the second attempt. It doubles."),
    "max-backoff": Key(readers.duration, AMOUNT, "The longest pause between attempts."),
    "retry-on": Key(
        action_values.exit_codes,
        one_or_more(fields.whole(1, 255)),
        "The exit codes worth another attempt.",
    ),
    "retry-within": Key(
        readers.optional_limit, AMOUNT, "How long after the first attempt another may start."
    ),
    "relaunches": _count(
        0, MAX_BUDGET, "How often a container that doesn't start, or is lost, is replaced."
    ),
    "rerun-if-lost": Key(
        readers.truth, TRUTH, "Set it to false for work that must never start twice."
    ),
    "timeout": Key(
        readers.optional_limit, AMOUNT, "The time limit for each attempt, such as 90s or 1h30m."
    ),
    "start-timeout": Key(
        readers.time_limit, AMOUNT, "How long a container that has a node may take to start."
    ),
    "queue-timeout": Key(
        readers.optional_limit, AMOUNT, "How long the action may wait for quota or a node."
    ),
    "allow-failure": Key(
        readers.truth, TRUTH, "A failure stops no dependent, and doesn't fail the job."
    ),
    "prestart": Key(
        action_values.prestart,
        either(TRUTH, AMOUNT),
        "Whether its container starts before the action is ready, or how long it may wait.",
    ),
    "parallelism": _count(1, MAX_ACTIONS, "How many instances of for-each run at once."),
}
RESOURCE_KEYS = {
    "cpu": Key(readers.cpu, AMOUNT, "The CPU to request, such as 2 or 500m."),
    "memory": Key(readers.memory, AMOUNT, "The memory request and limit, such as 512Mi or 2g."),
    "disk": Key(readers.disk, AMOUNT, "The scratch space to request and limit, such as 20Gi."),
    "gpu": _count(0, MAX_GPUS, "How many GPUs."),
    "grow-to": Key(
        readers.memory, AMOUNT, "After a memory kill, the action gets twice the memory, up to this."
    ),
}
LIMIT_KEYS = {
    "cpu-limit": Key(action_values.limit(readers.cpu), AMOUNT, "The most CPU that it may use."),
    "memory-limit": Key(
        action_values.limit(readers.memory), AMOUNT, "A limit above `memory`, or `none`."
    ),
}
TODO_KEY = Key(
    action_values.todo,
    one_or_more(TEXT),
    "What is left to do. The job is refused while it has this key.",
    BY_READER,
)
RUNNER_KEYS = {
    "group": Key(readers.name, TEXT, "The framework, such as shell or python."),
    "type": Key(readers.name, TEXT, "One of the framework's runners."),
}
ARTIFACT_KEYS = {
    name: Key(action_values.coordinate, TEXT, "A part of the jar's Maven coordinates.")
    for name in ("groupId", "artifactId", "version")
}
REPO_KEYS = {
    "url": Key(action_values.repository, TEXT, "The repository's address."),
    **{name: Key(readers.text, TEXT, "Leader ignores this key.") for name in ("id", "type")},
}
WAIT_KEYS = {
    "every": Key(readers.time_limit, AMOUNT, "The pause between probes. Default: 1m."),
    "timeout": Key(readers.optional_limit, AMOUNT, "How long to go on probing."),
}
CACHE_KEYS = {"ttl": Key(readers.optional_limit, AMOUNT, "How old a result may be, such as 7d.")}
ENV_KEY = Key(
    readers.variables,
    fields.by_name(either(TEXT, {"type": "null"})),
    "The environment variables of the command.",
    BY_READER,
)
IMAGE_KEY = Key(readers.image, TEXT, "The pod's image. The local cluster ignores it.")
CONFIG_KEY = Key(
    action_values.paths,
    one_or_more(TEXT),
    "More files for `config`. A path may hold {env} and {action_name}.",
    NEVER,
)
PLAIN_KEYS = {
    "name": Key(readers.name, TEXT, "The name, which is unique in the job or in its group.", NEVER),
    "todo": TODO_KEY,
    "run": Key(readers.script, TEXT, "A shell script.", BY_READER),
    "command": Key(
        action_values.command,
        fields.list_of(TEXT),
        "A program and its arguments, with no shell.",
        BY_READER,
    ),
    "file": Key(
        readers.word, TEXT, "A file to run, under src/ or else in the job's folder.", NEVER
    ),
    "src": Key(readers.word, TEXT, "Another name for file.", NEVER),
    "group": Key(readers.name, TEXT, "The runner's group, written flat.", NEVER),
    "type": Key(
        readers.name, TEXT, "The runner's type, written flat, or both, as in spark-scala.", NEVER
    ),
    "exports": Key(
        action_values.exports,
        fields.by_name({"enum": [*action_values.EXPORT_FORMATS, None]}),
        "The Spark script's variables to save, each with its format.",
    ),
    "class": Key(readers.name, TEXT, "A jar's main class."),
    "deploy-mode": Key(
        readers.name, {"enum": ["client", "cluster"]}, "Whether spark-submit makes the pod."
    ),
    "args": Key(
        readers.templates, fields.list_of(TEXT), "Arguments for run, command or file.", BY_READER
    ),
    "env": ENV_KEY,
    "secrets": Key(
        action_values.secrets,
        fields.by_name({"type": "string"}),
        "Variables that come from a SECRET/KEY, and are masked in logs.",
    ),
    "requirements": Key(
        action_values.requirements,
        one_or_more(TEXT),
        "The Python packages to install: a list, a requirements file or a pyproject.toml.",
    ),
    "when": Key(
        readers.expression, TEXT, "An expression. If it is false, the action is skipped.", BY_READER
    ),
    "files": Key(
        action_values.files,
        fields.by_name(TEXT),
        "Texts to write into the action's folder, by their paths.",
        BY_READER,
    ),
    "inputs": Key(
        action_values.paths,
        one_or_more(TEXT),
        "The paths, and params.NAMEs, that the action reads.",
    ),
    "pool": Key(
        readers.optional_label, TEXT, "A pool from the settings, which limits actions across jobs."
    ),
    "unit": Key(readers.optional_label, TEXT, "The long-lived container to run in, or `none`."),
    "workers": _count(
        0, MAX_WORKERS, "How many long-lived containers run these actions in turn. 0 is for none."
    ),
    **POLICY_KEYS,
}


class ActionKeys:
    def __init__(self, scope: Scope) -> None:
        self._runner_keys = scope.reader(RUNNER_KEYS)
        self._wait_keys = scope.reader(WAIT_KEYS)
        self._cache_keys = scope.reader(CACHE_KEYS)
        of = fields.object_of
        amounts = {
            name: key if name == "grow-to" else late_values.early_or_late(key, scope)
            for name, key in {**RESOURCE_KEYS, **LIMIT_KEYS}.items()
        }
        self.of_error = {
            **PLAIN_KEYS,
            **layout_keys.keys(scope),
            **transfer_keys.keys(scope),
            **kubectl_keys.keys(scope),
            "image": late_values.early_or_late(IMAGE_KEY, scope),
            "pod": Key(
                lambda node: (pod_patch.read_early_or_late(node, scope),),
                {"type": "object"},
                "A patch on the pod's spec.",
                BY_READER,
            ),
            "lock": Key(
                lambda node: step_values.lock(node, scope),
                either(TEXT, of(step_values.LOCK_KEYS, "name")),
                "A name that only one action, or `limit` actions, may hold at once, across jobs.",
                BY_READER,
            ),
            "approval": Key(
                lambda node: approval.read(node, scope),
                either(TEXT, of(approval.KEYS, "question")),
                "A question that someone must answer first.",
                BY_READER,
            ),
            "repeat": Key(
                lambda node: step_values.repeat(node, scope),
                of(step_values.REPEAT_KEYS, "until", "max"),
                "Run the step again and again until a condition holds.",
                BY_READER,
            ),
            "config": CONFIG_KEY,
            "runner": Key(
                self._runner,
                either(TEXT, of(RUNNER_KEYS, "group")),
                "The framework that runs `file`.",
                NEVER,
            ),
            "resources": Key(
                scope.reader(amounts),
                of({**RESOURCE_KEYS, **LIMIT_KEYS}),
                "The action's CPU, memory, disk and GPUs.",
                BY_READER,
            ),
            "artifact": Key(
                action_values.complete(scope.reader(ARTIFACT_KEYS), *ARTIFACT_KEYS),
                of(ARTIFACT_KEYS),
                "A jar from Maven.",
            ),
            "repo": Key(
                action_values.complete(scope.reader(REPO_KEYS), "url"),
                of(REPO_KEYS),
                "The Maven repository that has `artifact`.",
            ),
            "wait": Key(
                self._wait,
                either(TRUTH, of(WAIT_KEYS)),
                "Run the command again and again until it exits 0.",
            ),
            "cache": Key(
                self._cache, either(TRUTH, of(CACHE_KEYS)), "Reuse an earlier job's result."
            ),
        }
        self.of_action = {
            **self.of_error,
            "needs": Key(
                action_values.needs,
                one_or_more(TEXT),
                "The actions that must end first. The default is the action above.",
                NEVER,
            ),
            "run-after-skip": Key(
                readers.truth, TRUTH, "The step runs even if all of its `needs` were skipped."
            ),
            "for-each": Key(
                lambda node: late_values.for_each(node, scope),
                either(*_LIST["anyOf"], fields.by_name(_LIST)),
                "A list, an expression that gives one, or a matrix of those. The step runs once "
                "for each item.",
                BY_READER,
            ),
            "as": Key(step_values.item_name, TEXT, "Another name for the item of for-each.", NEVER),
            "error": Key(
                _step_reader(scope, self.of_error),
                {"$ref": "#/definitions/error"},
                "An action or a group to run when this step has failed for good.",
                BY_READER,
            ),
        }
        self.of_defaults = {
            k: key for k, key in self.of_action.items() if k not in ("name", "config")
        }
        self.step = _step_reader(scope, self.of_action)
        self.defaults = _in_any_dialect(scope, group_keys.for_defaults(self.of_defaults))

    def _runner(self, node: Node) -> dict[str, Any]:
        if isinstance(node.value, str):
            group, _, kind = readers.name(node).partition("/")
            return {"group": group, "type": kind or None}
        runner: Fields = self._runner_keys(node)
        if "group" not in runner:
            raise DefinitionError(
                node.place, "needs a `group`, as in {group: python, type: python}"
            )
        return runner

    def _wait(self, node: Node) -> Wait | None:
        if isinstance(node.value, str) and node.value.lower() in readers.TRUTH:
            return Wait(every=PROBE_SECONDS, timeout=None) if readers.truth(node) else None
        if isinstance(node.value, str):
            raise DefinitionError(node.place, "must be like {every: 5m, timeout: 6h}")
        given = self._wait_keys(node)
        return Wait(every=given.get("every", PROBE_SECONDS), timeout=given.get("timeout"))

    def _cache(self, node: Node) -> CachePolicy | None:
        if isinstance(node.value, str) and node.value.lower() in readers.TRUTH:
            return CachePolicy(ttl=None) if readers.truth(node) else None
        if isinstance(node.value, str):
            raise DefinitionError(node.place, "must be true, or like {ttl: 7d}")
        return CachePolicy(ttl=self._cache_keys(node).get("ttl"))


def _step_reader(scope: Scope, action: fields.Table) -> Reader:
    """Return a reader for an action with these keys, or for a group in its place."""

    @functools.cache
    def reader(keys: Callable[[fields.Table], fields.Table]) -> Reader:
        return _in_any_dialect(scope, keys(action))

    def read(node: Node) -> Any:
        entries = readers.mapping(node)
        if "as" in entries and isinstance(name := entries["as"].value, str):
            scope.item_names.add(name.strip())
        if "uses" in entries:
            return reader(group_keys.for_uses)(node)
        return reader(group_keys.for_flow if "flow" in entries else group_keys.for_action)(node)

    return read


def _in_any_dialect(scope: Scope, table: fields.Table) -> Reader:
    """Return a reader that turns Amaterasu's other spellings into `file` and `runner`."""
    read = scope.reader(table)

    def read_action(node: Node) -> Fields:
        found: Fields = read(node)
        for other, key in (("src", "file"), ("group", "runner"), ("type", "runner")):
            if other in found and key in found:
                scope.problems.add(
                    node.place_of(other), f"`{other}` and `{key}` say the same: keep one"
                )
            if other in found.wrong:
                found.wrong |= {key}
        if "src" in found:
            found["file"], found.nodes["file"] = found.pop("src"), found.nodes["src"]
        if "group" in found or "type" in found:
            found.nodes["runner"] = found.nodes.get("group") or found.nodes["type"]
            group, kind = found.pop("group", None), found.pop("type", None)
            if not group:
                group, _, kind = ("spark-pyspark" if kind == "pyspark" else kind).partition("-")
            found["runner"] = {"group": group, "type": kind or None}
        return found

    return read_action
