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
from leader.definition.values import Fields, Reader

MAX_BUDGET = 1000
PROBE_SECONDS = 60.0
# Together these say what runs, so a default applies to none of them if the action has one.
PROGRAM_KEYS = ("run", "command", "file", "artifact")
# Defaults for these would keep an alert or a clean-up from running, or make it fail.
FLOW_KEYS = ("needs", "when", "for-each", "wait", "approval", "cache", "inputs", "artifacts")

# Leader reads these, and only a framework gives them a meaning.
FRAMEWORK_KEYS = ("exports", "class", "artifact", "repo", "deploy-mode")
EXPORT_FORMATS = ("parquet", "orc", "json", "csv")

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


def _exports(node: Node) -> dict[str, str]:
    exports = {}
    for variable, form in values.mapping(node).items():
        exports[variable] = "parquet" if form.is_null else values.text(form).strip().lower()
        if not variable.isidentifier():
            raise Mistake(node.place_of(variable), f"{variable!r} is no variable's name")
        if exports[variable] not in EXPORT_FORMATS:
            raise Mistake(
                form.place, f"the format of {variable} must be one of {', '.join(EXPORT_FORMATS)}"
            )
    return exports


def _coordinate(node: Node) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", value := values.text(node).strip()):
        raise Mistake(node.place, f"{value[:80]!r} is no part of a Maven coordinate")
    return value


def _complete(read: Reader, *required: str) -> Reader:
    def read_all(node: Node) -> dict[str, Any]:
        found: Fields = read(node)
        if missing := [key for key in required if key not in found and key not in found.wrong]:
            raise Mistake(node.place, f"needs {', '.join(missing)}")
        return dict(found)

    return read_all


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
ARTIFACT_KEYS = {
    name: Key(_coordinate, TEXT, "As in Maven.") for name in ("groupId", "artifactId", "version")
}
REPO_KEYS = {
    "url": Key(values.word, TEXT, "The repository's address."),
    **{name: Key(values.text, TEXT, "Ignored.") for name in ("id", "type")},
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
    "src": Key(values.word, TEXT, "Another name for file.", NEVER),
    "group": Key(values.name, TEXT, "The runner's group, written flat.", NEVER),
    "type": Key(
        values.name, TEXT, "The runner's type, written flat, or both, as in spark-scala.", NEVER
    ),
    "exports": Key(
        _exports, keys.by_name({"enum": [*EXPORT_FORMATS, None]}), "Spark variables to keep."
    ),
    "class": Key(values.name, TEXT, "A jar's main class."),
    "deploy-mode": Key(
        values.name, {"enum": ["client", "cluster"]}, "Whether spark-submit makes the pod."
    ),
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
            "artifact": Key(
                _complete(scope.reader(ARTIFACT_KEYS), *ARTIFACT_KEYS),
                of(ARTIFACT_KEYS),
                "A jar from Maven.",
            ),
            "repo": Key(
                _complete(scope.reader(REPO_KEYS), "url"), of(REPO_KEYS), "Where `artifact` is."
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
                _in_any_dialect(scope, self.of_error),
                {"$ref": "#/definitions/error"},
                "An action to run when this one has failed for good.",
                BY_READER,
            ),
            "config": CONFIG_KEY,
        }
        self.of_defaults = {
            k: key for k, key in self.of_action.items() if k not in ("name", "config")
        }
        self.action = _in_any_dialect(scope, self.of_action)
        self.defaults = _in_any_dialect(scope, self.of_defaults)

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


def _in_any_dialect(scope: Scope, table: keys.Table) -> Reader:
    """Turns Amaterasu's other spellings into `file` and `runner`."""
    read = scope.reader(table)

    def read_action(node: Node) -> Fields:
        found: Fields = read(node)
        for other, key in (("src", "file"), ("group", "runner"), ("type", "runner")):
            if other in found and key in found:
                scope.problems.add(
                    node.place_of(other), f"`{other}` and `{key}` say the same: keep one"
                )
            found.wrong.update([key] if other in found.wrong else [])
        if "src" in found:
            found["file"], found.nodes["file"] = found.pop("src"), found.nodes["src"]
        if "group" in found or "type" in found:
            found.nodes["runner"] = found.nodes.get("group") or found.nodes["type"]
            group, kind = found.pop("group", None), found.pop("type", None)
            if not group:
                group, _, kind = ("spark-" * (kind == "pyspark") + kind).partition("-")
            found["runner"] = {"group": group, "type": kind or None}
        return found

    return read_action


def over(base: Fields, own: Fields) -> Fields:
    """`env`, `secrets` and `resources` merge by key, `pod` patches stack, and the rest is replaced."""
    combined = Fields(own.node)
    combined.wrong = base.wrong | own.wrong
    combined.nodes = {**base.nodes, **own.nodes}
    combined.update(base)
    if any(key in own for key in (*PROGRAM_KEYS, "approval")):
        for key in PROGRAM_KEYS:
            combined.pop(key, None)
        if "file" not in own and "artifact" not in own:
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
