"""What a resume may run again and what it must, as the manual says it."""

from leader.core.model.state import State


class Resumption:
    """Is made from the state before the resume, and the kind of change to each altered step."""

    def __init__(self, state, altered):
        self.may_change = set()
        self.outdated = set()
        """Names the nodes whose results came before a change to them, or to something upstream."""
        self._state = state
        self._altered = altered
        self._visit(None, keeps_old_code=False)

    def _visit(self, parent, *, keeps_old_code):
        state = self._state
        children = state.children_of(parent)
        any_failed = any(each.state is State.FAILED for each in children)
        for position, node in enumerate(children):
            spec = state.spec_of(node)
            kind = self._altered.get(node.name) or self._altered.get(node.step)
            spared = keeps_old_code or (node.level and any_failed and node.state is State.COMPLETE)
            if not node.level:
                names = [spec.on_failure_of] if spec.on_failure_of else spec.needs
                before = {each.name for each in state.siblings(node, names)}
            else:
                before = {each.name for each in children[:position] if state.is_round(node)}
            if kind == "code":
                # The rounds of a loop are judged one by one.
                is_altered = not spared and not (spec.repeat and node.children)
            else:
                is_altered = kind in ("from", "value")
            is_idle = spec.on_failure_of and node.state is State.SKIPPED
            whole = {node.name, *(each.name for each in state.descendants(node))}
            if (is_altered and not is_idle) or before & self.outdated:
                self.outdated |= whole
            if is_altered or kind == "drop" or before & self.may_change or _is_finally(node, spec):
                self.may_change |= whole
            if node.children:
                self._visit(node, keeps_old_code=spared)
            is_unfinished = node.state in (State.FAILED, State.CANCELED) or node.postponed
            if is_unfinished or whole & self.may_change:
                self.may_change.add(node.name)
            if whole & self.outdated:
                self.outdated.add(node.name)


def _is_finally(node, spec):
    return spec.in_finally and not node.level
