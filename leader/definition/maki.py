"""maki.yml to steps: names, order, error actions and defaults."""

import graphlib
from collections import Counter
from collections.abc import Iterator

from leader.core.plan import Policy, Size, Step
from leader.definition import values
from leader.definition.action_keys import POLICY_READERS, ActionKeys, over
from leader.definition.frameworks import Frameworks
from leader.definition.node import Node
from leader.definition.problems import Mistake, Problems, suggest
from leader.definition.values import Fields

MAX_ACTIONS = 100_000


def read_maki(
    root: Node, frameworks: Frameworks, base: Fields | None, problems: Problems
) -> tuple[str | None, tuple[Step, ...]]:
    """Returns the job's name and its steps, or raises all the mistakes. `base` is from the settings."""
    keys = ActionKeys(problems)
    readers = {
        "job-name": values.name,
        "defaults": keys.defaults,
        "flow": values.items,
        "seq": values.items,
    }
    top = values.fields(root, readers, problems)
    nodes = top.get("flow") or top.get("seq") or []
    if "flow" in top and "seq" in top:
        problems.add(root.place_of("seq"), "`seq` is another name for `flow`: keep one")
    if not nodes and top.sound:
        problems.add(root.place_of("flow"), "the job has no actions: list them under `flow`")
    if len(nodes) > MAX_ACTIONS:
        raise Mistake(root.place_of("flow"), f"has more than the limit of {MAX_ACTIONS} actions")
    defaults = over(base or Fields(root), top.get("defaults", Fields(root)))
    actions = _named_actions(nodes, keys, defaults, problems)
    needs = _needs(actions, problems)
    steps = []
    for name, action, handles in _with_error_actions(actions, defaults, problems):
        if action.sound:
            with problems.gathering():
                steps.append(_step(name, action, frameworks, needs.get(name, ()), handles))
    problems.check()
    return top.get("job-name"), tuple(steps)


def _named_actions(
    nodes: list[Node], keys: ActionKeys, defaults: Fields, problems: Problems
) -> dict[str, Fields]:
    actions: dict[str, Fields] = {}
    for node in nodes:
        with problems.gathering():
            action = over(defaults, keys.action(node))
            if (name := action.get("name")) in actions:
                first = actions[name].node.place.line
                problems.add(node.place, f"the name {name!r} is used twice, first on line {first}")
            elif name:
                actions[name] = action
            elif action.sound:
                problems.add(node.place, "this action has no `name`")
    return actions


def _needs(actions: dict[str, Fields], problems: Problems) -> dict[str, tuple[str, ...]]:
    needs: dict[str, tuple[str, ...]] = {}
    above: tuple[str, ...] = ()
    for name, action in actions.items():
        for need, node in action.get("needs", {}).items():
            if need not in actions:
                problems.add(
                    node.place, f"needs: no action is called {need!r}{suggest(need, actions)}"
                )
        needs[name] = tuple(action.get("needs", above))
        above = (name,)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        implied = [name for name in cycle if "needs" not in actions[name]]
        hint = (
            f" ({implied[0]!r} has no `needs`, so it follows the action above it)"
            if implied
            else ""
        )
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]]
        problems.add(actions[cycle[0]].node.place, f"a cycle: {' needs '.join(shown)}{hint}")
    return needs


def _with_error_actions(
    actions: dict[str, Fields], defaults: Fields, problems: Problems
) -> Iterator[tuple[str, Fields, str | None]]:
    uses = Counter(action["error"].get("name") for action in actions.values() if "error" in action)
    taken = set(actions)
    for name, action in actions.items():
        yield name, action, None
        if "error" not in action:
            continue
        own = action["error"].get("name")
        # One error action may serve many, through `defaults` or an anchor. Each gets its own run.
        handler = own if own and uses[own] == 1 else f"{name}.{own or 'error'}"
        if handler in taken:
            problems.add(action["error"].node.place, f"the name {handler!r} is used twice")
        taken.add(handler)
        yield handler, over(defaults, action["error"]), name


def _step(
    name: str, action: Fields, frameworks: Frameworks, needs: tuple[str, ...], handles: str | None
) -> Step:
    launch, size = frameworks.prepare(name, action)
    resources = action.get("resources", {})
    return Step(
        name=name,
        argv=tuple(map(str, launch.command)),
        size=Size(resources.get("cpu", size.millicores), resources.get("memory", size.memory)),
        needs=needs,
        handles=handles,
        env={**{key: str(value) for key, value in launch.env.items()}, **action.get("env", {})},
        files=dict(launch.files),
        image=action.get("image"),
        patches=action.get("pod", ()),
        policy=Policy(
            **{key.replace("-", "_"): action[key] for key in POLICY_READERS if key in action}
        ),
    )
