"""Says which names an expression can use where it stands, and checks those that it does use."""

from collections.abc import Collection, Mapping

from msgspec import Struct, structs

from leader.core.templating.names import ANSWER_NAMES, ENDING_NAMES
from leader.definition.compiler.tree import Flow, Step
from leader.definition.parsing.diagnostics import suggest
from leader.definition.schema.scope import ROOTS, Scope, unknown_name
from leader.expressions.syntax import ExpressionError, Reference

PARTS = ("outputs", "state", "states", "exit_code", "started", "ended", "approval")


class Level:
    """Answers which steps of one flow are sure to have ended when another starts."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._downstream: dict[str, set[str]] = {}

    def comes_before(self, earlier: str, later: str) -> bool:
        steps, before = self.flow.steps, self.flow.before
        if steps[later].in_finally and not steps[earlier].in_finally:
            return True
        known = self._downstream.setdefault(earlier, {earlier})
        seen, unseen = set[str](), set(before[later])
        while unseen and known.isdisjoint(unseen):
            seen |= unseen
            unseen = {each for name in unseen for each in before.get(name, ())} - seen
        if unseen:
            known.add(later)
        return bool(unseen)


class Visible(Struct, frozen=True, kw_only=True):
    """Holds what can be read beside `params`, `config` and `job`. A library starts with nothing."""

    levels: tuple[tuple[Level, str | None], ...] = ()
    """Lists the flows from the inside out, each with the step that reads, or None once it has ended."""
    items: Mapping[str, Step] = {}
    """Maps `item` and each name from `as` to its fan-out."""
    loop: Step | None = None
    in_until: bool = False
    in_finally: bool = False

    def at(self, level: Level, step: Step | None) -> "Visible":
        """Return what a whole step sees or, for None, what is seen once the flow has ended."""
        return structs.replace(
            self,
            levels=((level, step.name if step else None), *self.levels),
            in_finally=self.in_finally or bool(step and step.in_finally),
        )

    def with_item_of(self, step: Step) -> "Visible":
        if not step.has("for-each"):
            return self
        own = dict.fromkeys(("item", step.keys.get("as", "item")), step)
        return structs.replace(self, items={**self.items, **own})

    def with_round_of(self, step: Step) -> "Visible":
        return structs.replace(self, loop=step) if step.has("repeat") else self

    def check(self, reference: Reference, scope: Scope) -> None:
        """Raise `ExpressionError` if a name can't be read from here."""
        root, *path = reference
        scope.check(reference)
        if root == "job" and path[:1] and path[0] in ENDING_NAMES and not self.in_finally:
            raise ExpressionError(f"there is no job.{path[0]} here: only `finally` has one")
        if root == "actions":
            self._check_action(path)
        elif root in ("round", "previous", "outputs"):
            self._check_loop(root, path)
        elif root not in ROOTS:
            self._check_item(root, path, scope)

    def _check_item(self, root: str, path: list[str], scope: Scope) -> None:
        if fan_out := self.items.get("item" if root == "index" else root):
            axes = fan_out.keys["for-each"].listed if "for-each" in fan_out.keys else None
            if root != "index" and isinstance(axes, dict) and path and path[0] not in axes:
                raise ExpressionError(f"the matrix has no {path[0]!r}{_choices(path[0], axes)}")
        elif root in ("item", "index"):
            raise ExpressionError(
                f"there is no `{root}` here: only an instance of `for-each` has one"
            )
        elif root in scope.item_names:
            raise ExpressionError(
                f"there is no `{root}` here: only the instances of its `for-each` have one"
            )
        elif not any("as" in each.keys.wrong for each in self.items.values()):
            raise unknown_name(root, self.items)

    def _check_loop(self, root: str, path: list[str]) -> None:
        if root == "outputs" and not self.in_until:
            raise ExpressionError(
                "there is no `outputs` here: only `until` has it; write actions.NAME.outputs.KEY"
            )
        if not self.loop:
            raise ExpressionError(f"there is no `{root}` here: only a round of `repeat` has one")
        if root == "previous" and path[:1] != ["outputs"]:
            raise ExpressionError("write previous.outputs.get('KEY', DEFAULT)")
        if root != "round":
            _check_output(self.loop, path[1:] if root == "previous" else path)

    def _check_action(self, path: list[str]) -> None:
        step = self._upstream(path[0]) if path else None
        if not step or not path[1:] or path[1] not in PARTS:
            raise ExpressionError(
                "write actions.NAME.outputs.KEY, actions.NAME.state or actions.NAME.exit_code, "
                "or for a fan-out .states"
            )
        if path[1] == "states" and not step.has("for-each"):
            raise ExpressionError(
                f"{step.name!r} has no `for-each`, and so no states: write .state"
            )
        if path[1] == "states" and self.in_until and step is self.loop:
            raise ExpressionError("`until` sees one round of one instance: write outputs.KEY")
        if path[1] == "exit_code" and step.is_group:
            raise ExpressionError(f"{step.name!r} is a group, and has no exit code: write .state")
        if path[1] == "outputs":
            _check_output(step, path[2:])
        if path[1] == "approval":
            _check_answer(step, path[2:])

    def _upstream(self, name: str) -> Step:
        for depth, (level, reader) in enumerate(self.levels):
            if name not in level.flow.steps:
                continue
            step = level.flow.steps[name]
            # In `until`, a loop's own name stands for the round that has just ended.
            is_own_round = self.in_until and step is self.loop
            if reader is None or is_own_round or level.comes_before(name, reader):
                return step
            if depth and name == reader:
                raise ExpressionError(f"{name!r} is a group around this, so it has not ended yet")
            whose = f"the `needs` of {reader!r}" if depth else "`needs`"
            raise ExpressionError(
                f"{name!r} may not have ended when {reader!r} starts: add it to {whose}"
            )
        steps = [step for level, _ in self.levels for step in level.flow.steps.values()]
        for step in steps:
            if step.body and not step.call and name in step.body.steps:
                raise ExpressionError(
                    f"{name!r} is inside the group {step.name!r}: pass the value on through the "
                    f"`outputs` of that, and read actions.{step.name}.outputs"
                )
        hint = suggest(name, (step.name for step in steps))
        if not hint and self.levels[-1][0].flow.group:
            hint = ": a job that is used sees no action of its caller, so pass the value in `with`"
        raise ExpressionError(f"no action is called {name!r}{hint}")


def _check_output(step: Step, path: list[str]) -> None:
    declared = step.body.outputs if step.body else None
    if path and declared is not None and path[0] not in declared:
        hint = _choices(path[0], declared) if declared else ": it declares no `outputs`"
        raise ExpressionError(f"the group {step.name!r} has no output {path[0]!r}{hint}")


def _check_answer(step: Step, path: list[str]) -> None:
    if not step.has("approval"):
        raise ExpressionError(f"{step.name!r} has no `approval`")
    if path and path[0] not in ANSWER_NAMES:
        raise ExpressionError(f"an approval has no {path[0]!r}{_choices(path[0], ANSWER_NAMES)}")


def _choices(name: str, known: Collection[str]) -> str:
    return suggest(name, known) or f"; it has: {', '.join(list(known)[:10])}"
