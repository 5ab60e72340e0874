"""Defines a translated step, and what later steps can read of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from leader.argo.expressions import values
from leader.argo.expressions.values import Expr, Text
from leader.argo.report import Untranslatable

Keys = dict[str, Any]
# These keys are the importer's own, and are not written.
TEMPLATE = "$template"
RESULT = "result"


@dataclass(frozen=True)
class Stored:
    """Locates an artifact among those that a step keeps."""

    path: str
    output: str = ""
    """Names the group's output that holds the rest of the path, if only the run can tell that."""


@dataclass
class Body:
    """Holds what a template becomes: a step's keys, without its name and its place in the flow."""

    keys: Keys
    outputs: dict[str, str | None] = field(default_factory=dict)
    """Maps each output to the value that it has if the step is skipped."""
    artifacts: dict[str, Stored] = field(default_factory=dict)
    global_outputs: dict[str, str] = field(default_factory=dict)
    """Maps each `globalName` to the step's own name for the output."""
    global_artifacts: dict[str, Stored] = field(default_factory=dict)
    is_known: bool = True
    """Is false if the template can't be translated, so that no use of its outputs is reported too."""

    @property
    def is_group(self) -> bool:
        return "flow" in self.keys or "uses" in self.keys

    def step(self, name: str, **more: Any) -> Keys:
        return {"name": name, **more, **self.keys}

    def in_group(
        self, name: str, before: Sequence[Keys] = (), after: Sequence[Keys] = ()
    ) -> "Body":
        """Return a group that runs this as the step `name`, and shows the same results."""
        keys: Keys = {"flow": [*before, self.step(name), *after]}
        if self.outputs:
            ended = Ended(name, self)
            keys["outputs"] = {key: values.render((ended.output(key),)) for key in self.outputs}

        def moved(artifacts: dict[str, Stored]) -> dict[str, Stored]:
            return {
                key: replace(each, path=f"{name}/{each.path}") for key, each in artifacts.items()
            }

        return replace(
            self,
            keys=keys,
            artifacts=moved(self.artifacts),
            global_artifacts=moved(self.global_artifacts),
        )


@dataclass
class Ended:
    """Gives the values of a step that has ended, as a later step of its flow reads them."""

    name: str
    body: Body
    may_skip: bool = False
    is_fan_out: bool = False
    phases: dict[str, Expr] = field(default_factory=dict)
    """Holds the test for each of Argo's phases that it can end in."""

    @property
    def code(self) -> str:
        return values.member("actions", self.name)

    def output(self, key: str) -> Expr:
        if key not in self.body.outputs and self.body.is_known:
            raise Untranslatable(f"{self.name} has no output {key!r}")
        or_else = f"{self.code}.outputs.get({key!r}"
        if self.may_skip and (default := self.body.outputs.get(key)) is not None:
            return Expr(f"{or_else}, {default!r})")
        return Expr(values.member(f"{self.code}.outputs", key), or_else=or_else * self.may_skip)

    def gathered(self, key: str) -> Expr:
        """Return the JSON list that Argo makes of an output of a fan-out."""
        each = "json(x)" if key == RESULT else "json(x) if x[:1] in ['[', '{'] else x"
        return values.to_json(Expr(f"[{each} for x in {self._column(key)} if x != null]"))

    def gathered_parameters(self) -> Expr:
        if not (keys := sorted(self.body.outputs.keys() - {RESULT})):
            return values.literal("[]")
        pairs = ", ".join(f"{key!r}: x[{position}]" for position, key in enumerate(keys))
        columns = ", ".join(map(self._column, keys))
        return values.to_json(Expr(f"[{{{pairs}}} for x in zip({columns}) if x[0] != null]"))

    def _column(self, key: str) -> str:
        output = self.output(key)
        listed = f"json({output.or_else}, '[]'))" if output.or_else else f"json({output.code})"
        if "Failed" not in self.phases:
            return listed
        # Argo gathers only from the items that have succeeded.
        return f"[x for x, state in zip({listed}, {self.code}.states) if state == 'complete']"

    def path_of(self, stored: Stored) -> Text:
        """Return an artifact's path below $LEADER_INPUTS."""
        if self.is_fan_out:
            raise Untranslatable(
                f"{self.name} is a fan-out: read its files from $LEADER_INPUTS/{self.name}/INDEX/"
            )
        start = f"{self.name}/{stored.path}"
        if not stored.output:
            return (start,)
        return start, *values.with_default((self.output(stored.output),), ("-",))


def status(phases: dict[str, Expr]) -> Expr:
    """Return the name of Argo's phase, given the test for each."""
    *others, last = phases
    found = values.literal(last)
    for phase in reversed(others):
        found = values.choice(phases[phase], values.literal(phase), found)
    return found._replace(equals=phases)
