"""Reads `on`, which says when a server starts the jobs of a pipeline."""

import time
from pathlib import PurePosixPath

from leader.core.model import param_types
from leader.core.model.plan import (
    AfterTrigger,
    LateValue,
    Parameter,
    PushTrigger,
    ScheduleTrigger,
    Triggers,
)
from leader.core.templating.templates import references_in, texts_in
from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError, suggest
from leader.definition.parsing.fields import TEXT, TRUTH, Expressions, Key
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Fields, Unresolved
from leader.definition.schema import param_values
from leader.definition.schema.scope import Scope
from leader.errors import BadInput
from leader.expressions import syntax
from leader.expressions.syntax import ExpressionError, Reference

CATCH_UP = ("latest", "all", "none")
MAX_SCHEDULES = 20
MAX_UPSTREAM = 50
MAX_PATHS = 100
# A server keeps all pipelines' triggers in memory, and each pipeline's in one record.
MAX_BYTES = 64 * 1024
# These are the parts of `trigger` that the `params` of each kind may read.
TRIGGER_NAMES = {
    "schedule": ("kind",),
    "push": ("kind", "commit", "before"),
    "after": ("kind", "pipeline", "job", "outputs", "upstream"),
}


def _catch_up(node: Node) -> str:
    if (rule := readers.text(node).strip().lower()) not in CATCH_UP:
        raise DefinitionError(node.place, f"must be latest, all or none, not {rule[:80]!r}")
    return rule


def _path(node: Node) -> str:
    written = readers.name(node)
    sign, pattern = ("!", written[1:]) if written.startswith("!") else ("", written)
    if "\\" in pattern or ".." in (parts := PurePosixPath(pattern.lstrip("/")).parts):
        raise DefinitionError(
            node.place, f"{written!r} must be a path from the repository's top, with / in it"
        )
    return sign + ("/".join(parts) or "**")


def _paths(node: Node) -> tuple[str, ...]:
    if len(listed := readers.one_or_more(node)) > MAX_PATHS:
        raise DefinitionError(node.place, f"is over the limit of {MAX_PATHS} patterns")
    return tuple(map(_path, listed))


def _pipelines(node: Node) -> tuple[str, ...]:
    if not 0 < len(listed := readers.one_or_more(node)) <= MAX_UPSTREAM:
        raise DefinitionError(node.place, f"must list 1 to {MAX_UPSTREAM} pipelines")
    return tuple(dict.fromkeys(map(readers.label, listed)))


def _no_branches(node: Node) -> None:
    raise DefinitionError(node.place, "a pipeline follows the one branch that it was added with")


_PARAMS = Key(
    lambda node: node,
    fields.by_name(fields.either(TEXT, {"type": "array"}, {"type": "object"}, {"type": "null"})),
    "The parameters of the jobs that this starts. Expressions may read `trigger` and `job`.",
    Expressions.BY_READER,
)
SCHEDULE_KEYS = {
    "cron": Key(readers.text, TEXT, "When to run, such as '30 2 * * *', or @daily."),
    "timezone": Key(
        readers.name, TEXT, "The time zone, such as Europe/Berlin. The default is UTC."
    ),
    "catch-up": Key(
        _catch_up,
        fields.either({"enum": list(CATCH_UP)}, fields.EXPRESSION),
        "Which of the slots that passed while no server ran still get a job. The default is latest.",
    ),
    "in-order": Key(readers.truth, TRUTH, "A slot waits until the one before it is complete."),
    "params": _PARAMS,
}
PUSH_KEYS = {
    "paths": Key(
        _paths,
        fields.one_or_more(TEXT),
        "Only a change to these files counts. They are patterns from the repository's top.",
    ),
    "params": _PARAMS,
}
AFTER_KEYS = {
    "pipeline": Key(lambda node: (readers.label(node),), TEXT, "The pipeline to follow."),
    "all": Key(_pipelines, fields.one_or_more(TEXT), "Pipelines that must all be complete."),
    "any": Key(_pipelines, fields.one_or_more(TEXT), "Pipelines of which one must be complete."),
    "params": _PARAMS,
}
_SCHEDULE = fields.either(TEXT, fields.object_of(SCHEDULE_KEYS, "cron"))
KEYS = {
    "schedule": Key(
        lambda node: node,
        fields.either(*_SCHEDULE["anyOf"], fields.list_of(_SCHEDULE)),
        "Start a job at the times of a cron expression, or of several.",
        Expressions.BY_READER,
    ),
    "push": Key(
        lambda node: node,
        fields.either(*TRUTH["anyOf"], fields.object_of(PUSH_KEYS)),
        "Start a job when the branch has a new commit.",
        Expressions.BY_READER,
    ),
    "after": Key(
        lambda node: node,
        fields.either(TEXT, fields.list_of(TEXT), fields.object_of(AFTER_KEYS)),
        "Start a job when other pipelines are complete for a slot.",
        Expressions.BY_READER,
    ),
}
KEY = Key(
    lambda node: node,
    fields.either(*fields.one_or_more({"enum": ["push"]})["anyOf"], fields.object_of(KEYS)),
    "When a server starts this pipeline's jobs.",
    Expressions.BY_READER,
)


def read(node: Node, scope: Scope, declared: tuple[Parameter, ...]) -> Triggers:
    if node.weight > MAX_BYTES:
        raise DefinitionError(node.place, f"on: is over the limit of {MAX_BYTES // 1024} KiB")
    if node.as_text() in ("push", ["push"]):
        return Triggers(push=PushTrigger())
    if not isinstance(node.value, dict):
        raise DefinitionError(node.place, "on: must be `push`, or have schedule, push or after")
    scope.reader(KEYS)(node)
    reader, written = _Reader(scope, declared), node.value
    schedules, push, after = [], None, None
    for entry in _schedule_entries(written.get("schedule")):
        with scope.problems.gathering():
            schedules.append(reader.schedule(entry))
    if "push" in written:
        with scope.problems.gathering():
            push = reader.push(written["push"])
    if "after" in written and not written["after"].is_null:
        with scope.problems.gathering():
            after = reader.after(written["after"])
    return Triggers(schedules=tuple(filter(None, schedules)), push=push, after=after)


def _schedule_entries(node: Node | None) -> list[Node]:
    if node is None or node.is_null:
        return []
    entries = node.value if isinstance(node.value, list) else [node]
    if len(entries) > MAX_SCHEDULES:
        raise DefinitionError(node.place, f"schedule: is over the limit of {MAX_SCHEDULES} entries")
    return entries


def _is_written(given: Fields, key: str) -> bool:
    """Tell whether a key is there, even if it is wrong or reads a parameter that has no value."""
    node = readers.mapping(given.node).get(key)
    return key in given.wrong or (node is not None and not node.is_null)


class _Reader:
    def __init__(self, scope: Scope, declared: tuple[Parameter, ...]) -> None:
        self._scope = scope
        self._declared = {param.name: param for param in declared}

    def schedule(self, node: Node) -> ScheduleTrigger | None:
        from leader.definition.parsing.cron import DEFAULT_ZONE, Cron, split_zone

        if isinstance(node.value, str):
            node = Node(node.place, {"cron": node})
        given = self._scope.reader(SCHEDULE_KEYS)(node)
        params = self._params(given, "schedule")
        if not _is_written(given, "cron"):
            raise DefinitionError(node.place, "schedule: needs `cron`, such as '30 2 * * *'")
        if "cron" not in given:
            return None
        try:
            cron, zone = split_zone(given["cron"], given.get("timezone", DEFAULT_ZONE))
            if next(Cron(cron, zone).after(time.time()), None) is None:
                raise BadInput(f"{cron!r} never comes")
        except BadInput as error:
            key = "timezone" if "timezone" in error.fields and "timezone" in given else "cron"
            raise DefinitionError(given.nodes[key].place, f"{key}: {error}") from None
        return ScheduleTrigger(
            cron=cron,
            timezone=zone,
            catch_up=given.get("catch-up", "latest"),
            in_order=given.get("in-order", False),
            params=params,
        )

    def push(self, node: Node) -> PushTrigger | None:
        # A key with no value is skipped elsewhere, but `push:` is how people turn this on.
        if node.is_null:
            return PushTrigger()
        if isinstance(node.value, str):
            switch = self._scope.reader({"push": Key(readers.truth, TRUTH, "")})
            return PushTrigger() if switch(Node(node.place, {"push": node})).get("push") else None
        given = self._scope.reader({**PUSH_KEYS, "branches": Key(_no_branches, TEXT, "")})(node)
        return PushTrigger(paths=given.get("paths", ()), params=self._params(given, "push"))

    def after(self, node: Node) -> AfterTrigger | None:
        if not isinstance(node.value, dict):
            node = Node(node.place, {"all": node})
        given = self._scope.reader(AFTER_KEYS)(node)
        keys = [key for key in ("pipeline", "all", "any") if _is_written(given, key)]
        if len(keys) != 1:
            raise DefinitionError(node.place, "after: needs just one of pipeline, all and any")
        if keys[0] not in given:
            return None
        pipelines = given[keys[0]]
        params = self._params(given, "after", pipelines)
        return AfterTrigger(pipelines=pipelines, needs_all=keys != ["any"], params=params)

    def _params(
        self, given: Fields, kind: str, upstream: tuple[str, ...] = ()
    ) -> dict[str, LateValue]:
        found: dict[str, LateValue] = {}
        if "params" not in given:
            return found
        for name, node in readers.mapping(given["params"]).items():
            try:
                if name not in self._declared:
                    raise ExpressionError(
                        f"the job has no parameter {name!r}{suggest(name, self._declared)}"
                    )
                if not node.is_null:
                    found[name] = self._value(node, self._declared[name], kind, upstream)
            except Unresolved:
                continue
            except (ExpressionError, param_types.BadValue) as error:
                self._scope.problems.add(given["params"].place_of(name), f"params: {error}")
        return found

    def _value(
        self, node: Node, param: Parameter, kind: str, upstream: tuple[str, ...]
    ) -> LateValue:
        references = references_in(syntax.expressions_in(texts_in(node.as_text())))
        if not any(root in ("trigger", "job") for root, *_ in references):
            text = param_values.known(node, param, self._scope)
            return LateValue(template=param_types.checked(param, text))
        for reference in sorted(references):
            self._check(reference, kind, upstream)
        return param_values.late(node, param)

    def _check(self, reference: Reference, kind: str, upstream: tuple[str, ...]) -> None:
        root, *path = reference
        if root not in ("trigger", "job"):
            raise ExpressionError(f"a value that reads `trigger` or `job` can't read `{root}` too")
        known = TRIGGER_NAMES[kind] if root == "trigger" else tuple(self._scope.job)
        if path and path[0] not in known:
            hint = suggest(path[0], known) or f"; there are: {', '.join(known)}"
            raise ExpressionError(f"there is no {root}.{path[0]} under `{kind}`{hint}")
        if path[:1] == ["upstream"] and path[1:] and path[1] not in upstream:
            raise ExpressionError(f"`after` names no {path[1]!r}{suggest(path[1], upstream)}")
