"""Defines what a user asks of a resume, and what is then kept and run again."""

import json
from collections import Counter

from msgspec import Struct, field

from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec, Plan
from leader.core.model.state import ActionFilter, ActionStatus, Intervention, State, Verb
from leader.core.model.steps import Kind
from leader.core.templating.renderer import ActionRenderer
from leader.expressions import exact_json
from leader.expressions.syntax import ExpressionError

FAILED_BEFORE = "failed before"
CANCELED_BEFORE = "canceled before"
POSTPONED_BEFORE = "left for later before"
LIST_CHANGED = "its list has changed"
NAMED_BY_SKIP = "--skip names it"
FOLLOWS = "follows "


class Refusal(Exception):
    """Says why a job, as it stands, can't do what a user has asked for."""


class RerunOptions(Struct, frozen=True, kw_only=True):
    """Holds the flags of a resume. Each name is that of a node, or of a step for all of its nodes."""

    start_from: tuple[str, ...] = ()
    keep_complete: bool = False
    filter: ActionFilter = ActionFilter()
    user: str = ""
    """Names who asks. It is empty where a server follows a pipeline's branch."""


class RerunPlan(Struct, frozen=True):
    plan: Plan
    filter: ActionFilter = ActionFilter()
    reset: dict[str, str] = {}
    """Maps each node that starts over to the cause."""
    partially_reset: dict[str, str] = {}
    """Maps each node that keeps its children, and reruns only some of them, to the cause."""
    forced: set[str] = set()
    one_attempt: set[str] = set()
    """Names the nodes that are reopened only for an intervention in them, and must not start over."""
    added: dict[str, ActionStatus] = {}
    """Holds the nodes of the steps and of the items that are new."""
    removed: list[str] = []
    """Names the nodes whose steps or items have gone, and the rounds after one that runs again."""
    item_counts: dict[str, int] = {}
    """Gives the new number of items of each fan-out that keeps instances although its list changed."""
    stale: dict[str, str] = {}
    """Maps each node whose result is kept, although it may be out of date, to the cause."""
    postponed: list[str] = []
    """Names the canceled nodes that keep their children, and that `--only` leaves for later."""
    interventions: dict[str, Intervention] = {}
    possibly_stale: list[str] = []
    """Lists the steps that are kept although something that they may have read has changed."""
    outdated: Counter[str] = field(default_factory=Counter)
    """Counts, by step, the results of complete items and rounds that are kept despite new code."""
    changed_by: str = ""
    """Names the user, if this changes what the job runs. `self: false` then applies to them."""

    def reruns(self, name: str) -> bool:
        return name in self.reset or name in self.partially_reset

    def mark_stale(self, state: JobState, node: ActionStatus, cause: str) -> None:
        """Mark the results in a node. An error action that had nothing to do has none."""
        for each in state.leaves(node):
            is_idle = each.state is State.SKIPPED and state.spec_of(each).on_failure_of
            if state.is_tolerated(each) and not (is_idle or each.postponed):
                self.stale.setdefault(each.name, cause)


def based_on_earlier(upstream: str) -> str:
    """Say why a result is stale that is kept while something before it gets a new one."""
    return f"based on an earlier result of {upstream}"


def is_kept_failure(node: ActionStatus, spec: ActionSpec) -> bool:
    """Tell whether a node's failure stands. An allowed one does, since later actions have seen it."""
    return node.state is State.FAILED and bool(spec.policy.allow_failure or spec.on_failure_of)


def has_outdated_items(state: JobState, node: ActionStatus) -> bool:
    """Tell whether a fan-out that is left unfinished would get other items if it started now.

    That happens if `--only` or a retry has since changed what its list is made from.
    """
    is_unfinished = node.postponed or (node.state.ended and not state.is_tolerated(node))
    if not (is_unfinished and node.children and state.kind_of(node) is Kind.FAN_OUT):
        return False
    try:
        items = ActionRenderer(state).items(node)
    except ExpressionError:  # starting over would only lose the items that are complete
        return False
    # Values are compared, since an earlier release may have spelled the same item differently.
    before = [json.loads(each.item or "null") for each in state.children_of(node)]
    return bool(json.loads(exact_json.dumps(items)) != before)


def is_marked_complete(node: ActionStatus) -> bool:
    verb = node.intervention.verb if node.intervention else None
    return node.state is State.COMPLETE and verb is Verb.MARK_COMPLETE


def is_in_earlier_round(state: JobState, node: ActionStatus) -> bool:
    """Tell whether a later round of a loop has built on a node's result."""
    rounds = (each for each in state.path_up(node) if state.is_round(each) and each.parent)
    return any(each.index + 1 != state.actions[each.parent or ""].children for each in rounds)
