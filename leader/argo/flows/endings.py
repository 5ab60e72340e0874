"""Says how Argo's phases show in a step's state, and so turns `depends` into `needs` and `when`.

Leader has one state, `skipped`, for two phases: Skipped, where `when` was false, and Omitted, where
`depends` was. A task that can have both is told apart by testing its `depends` again.
"""

from collections.abc import Collection
from typing import NamedTuple

from leader.argo.expressions import values
from leader.argo.expressions.values import COMPARISON, TRUE, Expr
from leader.argo.flows import depends
from leader.argo.flows.depends import ALL_FAILED, ANY_SUCCEEDED, FAILED, OMITTED, SKIPPED, SUCCEEDED
from leader.argo.flows.graph import Task


class Ending(NamedTuple):
    phase: str
    state: str
    condition: Expr = TRUE
    """Tells it from the other ending with the same state."""


class Endings:
    """Lists the ways in which a step can have ended when a later one is considered."""

    def __init__(
        self, name: str, *, guard: Expr, has_when: bool, may_fail: bool, items: str
    ) -> None:
        """Take the test of the task's `depends`. `items` is empty, `written` or `computed`."""
        self._code = code = values.member("actions", name)
        self._is_fan_out = bool(items)
        empty = Expr(f"{code}.states == []", "bool", COMPARISON)
        self.all = [Ending(SUCCEEDED, "complete")]
        if items == "computed":
            self.all = [
                Ending(SUCCEEDED, "complete", values.negated(empty)),
                Ending(SKIPPED, "complete", empty),
            ]
        if may_fail:
            self.all.append(Ending(FAILED, "failed"))
        if has_when:  # Argo skips each item of a fan-out, which itself then succeeds
            self.all.append(Ending(SUCCEEDED if items else SKIPPED, "skipped", guard))
        if guard != TRUE:
            self.all.append(Ending(OMITTED, "skipped", values.negated(guard)))

    def phases_in(self, state: str) -> list[str]:
        return [each.phase for each in self.all if each.state == state]

    def is_in(self, state: str) -> Expr:
        test = Expr(f"{self._code}.state == '{state}'", "bool", COMPARISON)
        return test if self.phases_in(state) else values.FALSE

    def test(self, results: Collection[str]) -> Expr:
        states = dict.fromkeys(each.state for each in self.all)
        whole = [state for state in states if all(p in results for p in self.phases_in(state))]
        if len(whole) == len(states):
            return TRUE
        found = list(map(self.is_in, whole))
        if len(whole) > 1:
            found = [values.negated(self.is_in(state)) for state in states if state not in whole]
        for each in self.all:
            if each.phase in results and each.state not in whole:
                is_only = [self.is_in(each.state)] if len(states) > 1 else []
                found.append(values.all_of([*is_only, each.condition]))
        listed = f"{self._code}.states"
        if ANY_SUCCEEDED in results and self._is_fan_out:
            found.append(Expr(f"'complete' in {listed}", "bool", COMPARISON))
        if ALL_FAILED in results and self._is_fan_out:
            every = Expr(f"all(state == 'failed' for state in {listed})", "bool")
            found.append(values.all_of([self.is_in("failed"), every]))
        return values.any_of(found)

    def phases(self) -> dict[str, Expr]:
        return {each.phase: self.test([each.phase]) for each in self.all}


def guard_of(task: Task, endings: dict[str, Endings]) -> Expr:
    return depends.to_expr(task.formula, lambda test: endings[test.task].test(test.results))


def runs_after_skip(task: Task, needs: list[str], endings: dict[str, Endings]) -> bool:
    """Tell whether a task may run although all of these are skipped."""
    phases = {name: endings[name].phases_in("skipped") for name in needs}
    return bool(needs) and all(phases.values()) and depends.can_be(True, task.formula, phases)


def is_implied(guard: Expr, needs: list[str], endings: dict[str, Endings]) -> bool:
    """Tell whether a test only says that not all the needs were skipped, as `needs` itself does."""
    if any(endings[name].phases_in("failed") for name in needs):
        return False
    return guard == values.any_of(endings[name].is_in("complete") for name in needs)


def unhandled_failure(tasks: dict[str, Task], endings: dict[str, Endings]) -> Expr:
    """Return the test for a failure after which no task ran on some path to the graph's end."""
    reaches_end: dict[str, Expr] = {}
    for name in reversed(tasks):
        later = [each.name for each in tasks.values() if name in each.needs]
        paths = (values.all_of([endings[n].is_in("skipped"), reaches_end[n]]) for n in later)
        reaches_end[name] = values.any_of(paths) if later else TRUE
    failures: dict[Expr, list[Expr]] = {}
    for name in (name for name, task in tasks.items() if task.is_handled):
        failures.setdefault(reaches_end[name], []).append(endings[name].is_in("failed"))
    return values.any_of(values.all_of([values.any_of(f), path]) for path, f in failures.items())
