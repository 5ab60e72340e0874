"""Answers questions about the graph of a plan's steps. An edge never leaves its group."""

import graphlib
from collections.abc import Container, Iterable, Iterator, Mapping

from leader.core.model.plan import ActionSpec


def predecessors(spec: ActionSpec) -> tuple[str, ...]:
    return (spec.on_failure_of,) if spec.on_failure_of else spec.needs


def in_dependency_order(specs: Mapping[str, ActionSpec]) -> Iterator[ActionSpec]:
    sorter = graphlib.TopologicalSorter({name: predecessors(spec) for name, spec in specs.items()})
    return (specs[name] for name in sorter.static_order())


def in_running_order(members: Iterable[ActionSpec]) -> list[ActionSpec]:
    """Return a group's steps with each after its predecessors, and `finally` last."""
    ordered = in_dependency_order({spec.name: spec for spec in members})
    return sorted(ordered, key=lambda spec: spec.in_finally)


def successors(specs: Mapping[str, ActionSpec]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name: [] for name in specs}
    for spec in specs.values():
        for name in predecessors(spec):
            found[name].append(spec.name)
    return found


class ArtifactSources:
    """Finds the steps of its own group whose artifacts a step receives.

    A step receives the artifacts of its `needs`. If it only follows the list, or handles an
    error, it also receives all that its predecessor received. `finally` receives the whole flow's.
    """

    def __init__(self, specs: Mapping[str, ActionSpec], keeping: Container[str]) -> None:
        """Set up the search. `keeping` names the steps that have artifacts, at any depth."""
        self._specs = specs
        self._keeping = keeping
        self._of_flow: dict[str | None, list[str]] = {}
        for name, spec in specs.items():
            if name in keeping and not spec.in_finally:
                self._of_flow.setdefault(spec.member_of, []).append(name)
        # This caches the nearest earlier action with artifacts, so that a long chain is walked only
        # once.
        self._nearest: dict[str, ActionSpec] = {}

    def of(self, spec: ActionSpec) -> list[str]:
        if not self._of_flow and not spec.in_finally:
            return []
        found = list(self._of_flow.get(spec.member_of, ())) if spec.in_finally else []
        while True:
            spec = self._next_with_artifacts(spec)
            found += (name for name in predecessors(spec) if name in self._keeping)
            if not (above := self._above(spec)):
                return found
            spec = above

    def _above(self, spec: ActionSpec) -> ActionSpec | None:
        inherits = (spec.implicit_needs or spec.on_failure_of) and predecessors(spec)
        return self._specs[predecessors(spec)[0]] if inherits else None

    def _next_with_artifacts(self, spec: ActionSpec) -> ActionSpec:
        passed = []
        while (above := self._above(spec)) and above.name not in self._keeping:
            passed.append(spec.name)
            spec = self._nearest.get(spec.name, above)
        self._nearest.update(dict.fromkeys(passed, spec))
        return spec
