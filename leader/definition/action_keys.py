"""The keys that an action may have, and how defaults combine with them."""

import re
from pathlib import PurePosixPath
from typing import Any

from leader.core.plan import MAX_ACTIONS, Cache, Wait
from leader.definition import keys, pod_patch, values
from leader.definition.keys import AMOUNT, TEXT, TRUTH, Expressions, Key, either, one_or_more
from leader.definition.node import Node
from leader.definition.problems import Mistake
from leader.definition.scope import Scope
from leader.definition.values import Fields

MAX_BUDGET = 1000
PROBE_SECONDS = 60.0
# Together these say what runs, so a default applies to none of them if the action has one.
PROGRAM_KEYS = ("run", "command", "file")
# Defaults for these would keep an alert or a clean-up from running, or make it fail.
FLOW_KEYS = ("needs", "when", "for-each", "wait", "approval", "cache", "inputs", "artifacts")

NEVER, BY_READER = Expressions.NEVER, Expressions.BY_READER


def _count(least: int, most: int, help: str) -> Key:
    return Key(values.whole(least, most), keys.whole(least, most), help)


def _command(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, str):
        raise Mistake(
            node.place, "must be a list, as in [echo, hello]; for a shell script use `run`"
        )
    if not (argv := values.templates(node)) or not argv[0]:
        raise Mistake(node.place, "names no program")
    return argv


def _needs(node: Node) -> dict[str, Node]:
    return {values.name(item): item for item in values.one_or_more(node)}


def _exit_codes(node: Node) -> tuple[int, ...]:
    return tuple(map(values.whole(1, 255), values.one_or_more(node)))


def _paths(node: Node) -> dict[str, Node]:
    found = {}
    for item in values.one_or_more(node):
        path = PurePosixPath(written := values.word(item).strip())
        if not written or path.is_absolute() or ".." in path.parts:
            raise Mistake(item.place, f"{written!r} must be a path within the job's folder")
        found[str(path)] = item
    return found


def _secrets(node: Node) -> dict[str, str]:
    found = {}
    for name, reference in values.mapping(node).items():
        if not re.fullmatch(r"(?!LEADER_)[A-Za-z_]\w*", name, re.ASCII):
            raise Mistake(node.place_of(name), f"{name!r} can't be the name of a secret's variable")
        found[name] = values.text(reference).strip()
        # Not quoted: it may be the secret itself.
        if not re.fullmatch(
            r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/[\w.-]{1,253}", found[name], re.ASCII
        ):
            raise Mistake(
                reference.place, f"{name} must name a Secret and its key, as in db/password"
            )
    return found


POLICY_KEYS = {
    "attempts": _count(1, MAX_BUDGET, "Runs in all, when the command fails or times out."),
    "backoff": Key(values.duration, AMOUNT, "The pause before the second attempt. It doubles."),
    "max-backoff": Key(values.duration, AMOUNT, "The longest pause between attempts."),
    "retry-on": Key(
        _exit_codes, one_or_more(keys.whole(1, 255)), "The exit codes worth another attempt."
    ),
    "relaunches": _count(0, MAX_BUDGET, "A budget for containers that don't start or are lost."),
    "rerun-if-lost": Key(values.truth, TRUTH, "False for work that must never start twice."),
    "timeout": Key(values.optional_limit, AMOUNT, "For each attempt, such as 90s or 1h30m."),
    "start-timeout": Key(
        values.time_limit, AMOUNT, "For a container that has a node but doesn't start."
    ),
    "queue-timeout": Key(values.optional_limit, AMOUNT, "For waiting for quota or a node."),
    "allow-failure": Key(
        values.truth, TRUTH, "A failure stops no dependent, and doesn't fail the job."
    ),
    "parallelism": _count(1, MAX_ACTIONS, "How many instances of for-each run at once."),
}
RESOURCE_KEYS = {
    "cpu": Key(values.cpu, AMOUNT, "A request, such as 2 or 500m."),
    "memory": Key(values.memory, AMOUNT, "Request and limit, such as 512Mi or 2g."),
    "gpu": _count(0, 1000, "How many GPUs."),
    "grow-to": Key(
        values.memory, AMOUNT, "When killed for memory, run again with double, up to this."
    ),
}
RUNNER_KEYS = {
    "group": Key(values.name, TEXT, "The framework, such as shell or python."),
    "type": Key(values.name, TEXT, "One of the framework's runners."),
}
WAIT_KEYS = {
    "every": Key(values.time_limit, AMOUNT, "The pause between probes. Default: 1m."),
    "timeout": Key(values.optional_limit, AMOUNT, "How long to go on probing."),
}
CACHE_KEYS = {"ttl": Key(values.optional_limit, AMOUNT, "How old a result may be, such as 7d.")}
ENV_KEY = Key(
    values.variables, keys.by_name(either(TEXT, {"type": "null"})), "Variables.", BY_READER
)
IMAGE_KEY = Key(values.image, TEXT, "The pod's image. The local cluster ignores it.")
CONFIG_KEY = Key(
    _paths, one_or_more(TEXT), "More files for `config`. Takes {env} and {action_name}.", NEVER
)
PLAIN_KEYS = {
    "name": Key(values.name, TEXT, "Unique in the job.", NEVER),
    "run": Key(values.script, TEXT, "A shell script.", BY_READER),
    "command": Key(
        _command, keys.list_of(TEXT), "A program and its arguments, with no shell.", BY_READER
    ),
    "file": Key(values.word, TEXT, "A file to run, under src/ or else in the job's folder.", NEVER),
    "args": Key(
        values.templates, keys.list_of(TEXT), "Arguments for run, command or file.", BY_READER
    ),
    "env": ENV_KEY,
    "secrets": Key(
        _secrets, keys.by_name({"type": "string"}), "Variable to secret/key. Masked in logs."
    ),
    "image": IMAGE_KEY,
    "pod": Key(
        lambda node: (pod_patch.read(node),), {"type": "object"}, "A patch on the pod's spec."
    ),
    "when": Key(
        values.expression, TEXT, "An expression. If it is false, the action is skipped.", BY_READER
    ),
    "approval": Key(values.template, TEXT, "A question that someone must answer first.", BY_READER),
    "artifacts": Key(_paths, one_or_more(TEXT), "Files, folders and patterns to keep."),
    "inputs": Key(_paths, one_or_more(TEXT), "The paths, and params.NAMEs, that the action reads."),
    **POLICY_KEYS,
}


class ActionKeys:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._runner_keys = scope.reader(RUNNER_KEYS)
        self._wait_keys = scope.reader(WAIT_KEYS)
        self._cache_keys = scope.reader(CACHE_KEYS)
        of = keys.object_of
        self.of_error = {
            **PLAIN_KEYS,
            "runner": Key(
                self._runner, either(TEXT, of(RUNNER_KEYS, "group")), "What runs `file`.", NEVER
            ),
            "resources": Key(
                scope.reader(RESOURCE_KEYS), of(RESOURCE_KEYS), "The size.", BY_READER
            ),
            "wait": Key(self._wait, either(TRUTH, of(WAIT_KEYS)), "Run it until it exits 0."),
            "cache": Key(
                self._cache, either(TRUTH, of(CACHE_KEYS)), "Reuse an earlier job's result."
            ),
        }
        self.of_action = {
            **self.of_error,
            "needs": Key(
                _needs, one_or_more(TEXT), "What must end first. Default: the action above.", NEVER
            ),
            "for-each": Key(
                self._for_each,
                either({"type": "array"}, {"type": "string"}),
                "A list, or an expression that gives one. The action runs once for each item.",
                BY_READER,
            ),
            "error": Key(
                scope.reader(self.of_error),
                {"$ref": "#/definitions/error"},
                "An action to run when this one has failed for good.",
                BY_READER,
            ),
            "config": CONFIG_KEY,
        }
        self.of_defaults = {
            k: key for k, key in self.of_action.items() if k not in ("name", "config")
        }
        self.action = scope.reader(self.of_action)
        self.defaults = scope.reader(self.of_defaults)

    def _runner(self, node: Node) -> dict[str, Any]:
        if isinstance(node.value, str):
            group, _, kind = values.name(node).partition("/")
            return {"group": group, "type": kind or None}
        runner: Fields = self._runner_keys(node)
        if "group" not in runner:
            raise Mistake(node.place, "needs a `group`, as in {group: python, type: python}")
        return runner

    def _wait(self, node: Node) -> Wait | None:
        if isinstance(node.value, str) and node.value.lower() in values.TRUTH:
            return Wait(every=PROBE_SECONDS, timeout=None) if values.truth(node) else None
        if isinstance(node.value, str):
            raise Mistake(node.place, "must be like {every: 5m, timeout: 6h}")
        given = self._wait_keys(node)
        return Wait(every=given.get("every", PROBE_SECONDS), timeout=given.get("timeout"))

    def _cache(self, node: Node) -> Cache | None:
        if isinstance(node.value, str) and node.value.lower() in values.TRUTH:
            return Cache(ttl=None) if values.truth(node) else None
        if isinstance(node.value, str):
            raise Mistake(node.place, "must be true, or like {ttl: 7d}")
        return Cache(ttl=self._cache_keys(node).get("ttl"))

    def _for_each(self, node: Node) -> Any:
        if isinstance(node.value, str):
            return values.expression(node)
        values.items(node)
        try:
            return self._scope.filled(node).as_text()
        except values.Undecided:
            return node.as_text()


def over(base: Fields, own: Fields) -> Fields:
    """`env`, `secrets` and `resources` merge by key, `pod` patches stack, and the rest is replaced."""
    combined = Fields(own.node)
    combined.wrong = base.wrong | own.wrong
    combined.nodes = {**base.nodes, **own.nodes}
    combined.update(base)
    if any(key in own for key in (*PROGRAM_KEYS, "approval")):
        for key in PROGRAM_KEYS:
            combined.pop(key, None)
        if "file" not in own:
            combined.pop("runner", None)
    for key, value in own.items():
        if key in ("env", "secrets", "resources"):
            combined[key] = {**base.get(key, {}), **value}
        else:
            combined[key] = base.get(key, ()) + value if key == "pod" else value
    return combined


def outside_the_flow(defaults: Fields) -> Fields:
    """What error actions and those under `finally` take of the defaults."""
    kept = over(defaults, Fields(defaults.node))
    for key in FLOW_KEYS:
        kept.pop(key, None)
    return kept
