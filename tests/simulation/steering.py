"""What users do to single actions, and what the manual lets that change."""

import msgspec

from leader.core.model.facts import InterventionRequested
from leader.core.model.state import ActionFilter, Intervention, State, Verb
from leader.core.policies.rerun_plan import RerunOptions
from tests.simulation.world import promise

MARKED = {"value": "marked", "list": '["x"]'}


def some_intervention(world, state, verb):
    """Returns a node's name and what to do to it. Those that are not pending come up more often."""
    nodes = list(state.actions.values())
    node = world.random.choice(
        [each for each in nodes if each.state is not State.PENDING] + nodes[:2]
    )
    takes_outputs = verb is Verb.MARK_COMPLETE and state.kind_of(node) != "fan-out"
    outputs = MARKED if takes_outputs else {}
    return node.name, Intervention(verb=verb, user="user", time=world.now, outputs=outputs)


def some_flags(world, state, plan, start_from):
    """Returns the options of a resume. Half of the time, they are only `start_from`."""
    random = world.random
    steps = [spec.name for spec in plan.specs]
    names = [name for name, node in state.actions.items() if node.step in steps] + steps
    by = Intervention(verb=Verb.SKIP, user="user", time=world.now)
    wanted, keep_complete = ActionFilter(), False
    match random.choice(("keep", "only", "skip", "until", None, None, None, None)):
        case "keep":
            keep_complete = True
        case "only":
            wanted, start_from = ActionFilter(only=(random.choice(names),)), ()
        case "skip":
            wanted = ActionFilter(skip=(random.choice(names),), skipped_by=by)
        case "until":
            wanted = ActionFilter(until=(random.choice(steps),))
    return RerunOptions(start_from=tuple(start_from), keep_complete=keep_complete, filter=wanted)


def accepted(signals, before, after):
    """Returns the requests that a leader has carried out between two records of the job."""
    numbers = range(before.interventions + 1, after.interventions + 1)
    stored = (signals[f"intervention-{n}"] for n in numbers if n not in after.refusals)
    requests = (msgspec.json.decode(each, type=InterventionRequested) for each in stored)
    return [(each.action, each.intervention.verb) for each in requests]


def may_change(state, name, verb, *, has_completed):
    """Returns the complete nodes that one intervention may reopen.

    `state` is from before the write that has the intervention, in which the node may also complete.
    """
    if not (node := state.actions.get(name)):
        return set()
    path = list(state.path_up(node))
    whole = [node] if verb is Verb.RETRY and (has_completed or state.is_tolerated(node)) else []
    for each in state.actions.values():
        spec = state.spec_of(each)
        if not each.level and (spec.in_finally or spec.on_failure_of):
            whole.append(each)
        elif each.state is State.CANCELED or (each.state is State.FAILED and verb is Verb.RETRY):
            # It starts over if something before it does.
            whole += [each] if not each.level and spec.needs else []
    below = (each for top in whole for each in state.descendants(top))
    return {each.name for each in (*path, *whole, *below)}


def upstream(state, node):
    needs = state.siblings(node, state.spec_of(node).needs)
    return {each.name: each for need in needs for each in (need, *upstream(state, need).values())}


def check_stale(state, name):
    """Checks that each complete result after a node that runs again says that it is stale."""
    for changed in state.path_up(state.actions.get(name)):
        if changed.level or changed.state.ended:
            continue
        for node in state.children_of(state.parent_of(changed)):
            is_kept = node.state is State.COMPLETE and changed.name in upstream(state, node)
            for leaf in state.leaves(node) if is_kept else ():
                promise(
                    leaf.stale or leaf.state is not State.COMPLETE, "a stale result is unmarked"
                )


def check_is_wanted(state, action):
    """Checks, as its start is stored, that no flag and no user has kept an action from running."""
    wanted, path = state.job.filter, list(state.path_up(action))
    verbs = [each.intervention.verb for each in path if each.intervention]
    specs = [state.spec_of(each) for each in path]
    if not any(spec.in_finally for spec in specs):
        promise(not {Verb.STOP, Verb.MARK_COMPLETE} & set(verbs), "a stopped action was started")
    if Verb.RETRY in verbs:
        return
    names = {name for each in path for name in (each.name, each.step)}
    promise(not names & set(wanted.skip), "a skipped action was started")
    if wanted.only and not any(spec.in_finally or spec.on_failure_of for spec in specs):
        promise(names & set(wanted.only), "an action ran that --only doesn't name")
