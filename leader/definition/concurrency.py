"""The key `concurrency`: how many jobs of one pipeline run at once, and what happens to one more."""

import hashlib
import json

from leader.core.plan import Concurrency, Source
from leader.definition import keys, values
from leader.definition.keys import TEXT, Expressions, Key
from leader.definition.node import Node
from leader.definition.problems import Mistake
from leader.definition.scope import Scope

POLICIES = ("queue", "skip", "replace")
MAX_LIMIT = 1000


def _policy(node: Node) -> str:
    if (policy := values.text(node)) not in POLICIES:
        raise Mistake(node.place, f"must be queue, skip or replace, not {policy[:80]!r}")
    return policy


KEYS = {
    "limit": Key(values.whole(1, MAX_LIMIT), keys.whole(1, MAX_LIMIT), "Default: 1."),
    "policy": Key(
        _policy,
        keys.either({"enum": list(POLICIES)}, keys.EXPRESSION),
        "One more job waits (the default), is skipped, or cancels the oldest.",
    ),
    "per": Key(values.word, TEXT, "Only jobs in which this has the same value count together."),
}
KEY = Key(
    lambda node: node,
    keys.either(*keys.whole(1, MAX_LIMIT)["anyOf"], keys.object_of(KEYS)),
    "How many jobs of this pipeline run at once.",
    Expressions.BY_READER,
)


def read(node: Node, scope: Scope, source: Source) -> Concurrency:
    short = isinstance(node.value, str)
    given = scope.reader(KEYS)(Node(node.place, {"limit": node}) if short else node)
    repo = source.repo.rstrip("/").removesuffix(".git")
    pipeline = json.dumps([repo, source.path, source.env, given.get("per")])
    return Concurrency(
        limit=given.get("limit", 1),
        policy=given.get("policy", "queue"),
        group=hashlib.sha256(pipeline.encode()).hexdigest()[:32],
    )
