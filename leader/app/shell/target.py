"""Works out what a shell's container is given: what an attempt was, or what the action would be."""

from pathlib import Path

from msgspec import Struct, structs

from leader.app.jobs import rerun
from leader.app.queries.launches import launch_of
from leader.app.queries.selection import Selection
from leader.app.shell.request import ShellRequest
from leader.config.settings import Settings
from leader.core.model.effects import SendStart
from leader.core.model.job_state import JobState, member_name
from leader.core.model.plan import ActionSpec, Plan, Resources
from leader.core.model.state import ActionStatus, Attempt, State
from leader.core.model.steps import Kind, kind_at
from leader.core.scheduling.sizing import ActionSizes
from leader.core.templating import inputs, templates
from leader.core.templating.names import viewpoint
from leader.core.templating.renderer import ActionRenderer
from leader.definition.load import load
from leader.definition.schema import pod_patch
from leader.errors import BadInput, Conflict, NotFound
from leader.expressions import syntax
from leader.expressions.syntax import ExpressionError
from leader.ports.store import Store
from leader.runtime.persistence.units import UnitRepository


class Target(Struct, frozen=True):
    state: JobState
    """Holds the job as the attempt saw it, with the plan that the shell uses."""
    name: str
    attempt: Attempt | None
    bundle: Path | None
    """Holds the files, if they were loaded again."""

    def describe(self) -> str:
        like = f"attempt {self.attempt.number} of " if self.attempt else ""
        files = ", with the files as they are now" if self.bundle else ""
        return f"like {like}{self.name} in {self.state.job.id}{files}"


def find(
    settings: Settings, store: Store, state: JobState, request: ShellRequest, scratch: Path
) -> Target:
    """Return what a request means, or say why there can be no such shell. This changes `state`."""
    rerun.check_loaded(state.job)
    plan = bundle = None
    if request.reload:
        changes = rerun.ResumeChanges(reload=True)
        source, context = state.plan.source, rerun.load_context_of(state, changes)
        plan, bundle = load(
            changes.request_for(source, None), scratch, context, settings.restrictions
        )
        _take_plan(state, plan)
    node = _one_action(state, request.action)
    if attempt := _attempt(state, node, request.attempt):
        state = launch_of(store, state.job.id, attempt).state
        if plan:
            _take_plan(state, plan)
            _one_action(state, node.name)
    if plan or not attempt:
        _check_known(state, state.actions[node.name])
    return Target(state, node.name, attempt, bundle)


def start_of(
    settings: Settings, store: Store, target: Target, sizes: ActionSizes
) -> tuple[SendStart, Resources]:
    """Return the start message, which names no container yet, and the container's size."""
    state, attempt, renderer = target.state, target.attempt, ActionRenderer(target.state)
    node = state.actions[target.name]
    try:
        spec = renderer.spec(node.name)
        size = sizes.fit_late(spec).first if spec.late else sizes.first[node.step]
        if (
            spec.unit
            and (unit := UnitRepository(store).find(spec.unit))
            and unit.team == state.job.team
        ):
            usual = tuple(settings.preset("pod", pod_patch.read))
            patches = usual if unit.patches is None else unit.patches
            spec, size = structs.replace(spec, image=unit.image, patches=patches), unit.size
        if attempt and not target.bundle:
            # The default image may have changed since, and the memory may have grown.
            spec, size = structs.replace(spec, image=attempt.image or spec.image), attempt.size
        number = attempt.number if attempt else len(state.attempts[node.name]) + 1
        like = Attempt(action=node.name, number=number, container="", size=size, asked=0, nonce="")
        start = renderer.start_message(like)
    except ExpressionError as error:
        raise BadInput(f"the values of {node.name} can't be worked out: {error}") from None
    return structs.replace(start, spec=structs.replace(spec, unit=None, artifacts=())), size


def _take_plan(state: JobState, plan: Plan) -> None:
    """Put a new plan under the nodes that exist, as far as they still fit it."""
    specs = {spec.name: spec for spec in plan.specs}
    for node in list(state.in_order()):
        is_orphan = node.parent and node.parent not in state.actions
        if is_orphan or node.step not in specs:
            del state.actions[node.name]
        elif kind_at(specs[node.step], node.level) is not state.kind_of(node):
            if node.level:
                raise Conflict(
                    f"{node.step} has another shape now, so its earlier items don't fit: leave "
                    "out --reload, or go on with `leader resume --reload`"
                )
            for each in list(state.descendants(node)):
                state.actions[each.name] = structs.replace(each, step="")
            state.actions[node.name] = ActionStatus(
                name=node.name, step=node.step, parent=node.parent
            )
    state.take_plan(plan)
    for group in list(state.actions.values()):
        if group.children and state.kind_of(group) is Kind.GROUP:
            for spec in state.steps.members_of(group.step):
                if (name := member_name(group, spec)) not in state.actions:
                    state.add(ActionStatus(name=name, step=spec.name, parent=group.name))


def _one_action(state: JobState, name: str) -> ActionStatus:
    selection = Selection(state, name)
    actions = [n for n in selection.with_descendants() if state.kind_of(n) is Kind.ACTION]
    if not actions:
        raise Conflict(
            f"{selection.holder.name} is {selection.holder.state} and has no actions in it, so "
            f"the values of {name} are not known"
        )
    if not selection.is_one_action:
        example = next((each for each in actions if each.state is State.FAILED), actions[0])
        raise BadInput(f"{name} is not one action: name one in it, such as {example.name!r}")
    _check_runs(name, selection.spec)
    return actions[0]


def _check_runs(name: str, spec: ActionSpec) -> None:
    if not spec.runs:
        raise BadInput(f"{name} runs no command, so it has no container")
    if spec.submit_options is not None:
        raise BadInput(f"spark-submit makes the pod of {name}, so Leader can't make one like it")


def _attempt(state: JobState, node: ActionStatus, number: int | None) -> Attempt | None:
    attempts = state.attempts[node.name]
    if number is None:
        return attempts[-1] if attempts and not node.cached_from else None
    if number > len(attempts):
        had = f"its last is {len(attempts)}" if attempts else "it has not run"
        raise NotFound(f"{node.name} has no attempt {number}: {had}")
    return attempts[number - 1]


def _check_known(state: JobState, node: ActionStatus) -> None:
    """Refuse an action that reads the result of another which has none yet."""
    expressions = syntax.expressions_in(templates.launch_templates(state.spec_of(node)))
    read = {path[0] for root, *path in templates.references_in(expressions) if root == "actions"}
    needed = list(inputs.sources_of(state, node).values())
    for name in sorted(read):
        groups = viewpoint(state, node).groups
        names = (f"{group.name}/{name}" if group else name for group in groups)
        needed += [state.actions[each] for each in names if each in state.actions][:1]
    own = {each.name for each in state.path_up(node)}
    for other in needed:
        if other.name not in own and (not other.state.ended or other.state is State.CANCELED):
            raise Conflict(
                f"{node.name} needs the result of {other.name}, which is {other.state}, so its "
                "values are not known"
            )
