"""Describes what an attempt was given or, for an action that has none, what is known so far."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple, TypedDict

from leader.app.inspection.credentials import Masker
from leader.app.queries.launches import launch_of
from leader.app.queries.selection import Selection
from leader.core.model.items import item_text
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec, Layout
from leader.core.model.state import ActionStatus, Attempt, State
from leader.core.templating import inputs, templates, variables
from leader.core.templating.renderer import ActionRenderer
from leader.errors import BadInput, NotFound
from leader.expressions import syntax
from leader.expressions.syntax import ExpressionError
from leader.ports.store import Store
from leader_frameworks import sdk_support
from leader_frameworks.sdk._leader.action import WANTED

MAX_INPUTS = 1000
_SCRIPT_PREFIX = re.compile(r"command set -o pipefail [^;]*; ")


class InputJson(TypedDict):
    folder: Annotated[str, "Its place under LEADER_INPUTS."]
    action: str
    size: Annotated[int, "The bytes of its archive."]
    incomplete: bool


class GivenJson(TypedDict):
    attempt: Annotated[int | None, "Null if this is what a next attempt would be given."]
    filled_in: Annotated[bool, "False while its expressions wait for other actions."]
    run: Annotated[str | None, "Its script, if it has `run`."]
    command: Annotated[list[str], "Its words, or only the arguments of a script or an entry point."]
    entry_point: bool
    image: Annotated[str | None, "Null if it ran in none, or if the cluster has yet to choose."]
    commit: str | None
    item: Annotated[str | None, "As LEADER_ITEM has it."]
    env: Annotated[dict[str, str], "Its own variables. What looks like a credential is `***`."]
    leader_env: Annotated[dict[str, str], "The variables that Leader adds, such as PARAM_DAY."]
    secrets: Annotated[dict[str, str], "The `secret/key` of each variable, and never its value."]
    files: Annotated[dict[str, str], "The texts of the key `files`."]
    paths: Annotated[list[str], "A line for `working-dir`, and for each fixed path in or out."]
    requirements: Annotated[list[str], "What is installed for it, as the lines of a file."]
    inputs: list[InputJson]
    input_count: Annotated[int, "`inputs` lists up to 1000."]


class Wanted(NamedTuple):
    spec: ActionSpec
    node: ActionStatus | None
    """Is None until its group starts."""
    attempt: Attempt | None


def find_wanted(state: JobState, name: str, number: int | None) -> Wanted:
    """Find an action with the attempt of that number, or else the attempt that its state is from."""
    selection = Selection(state, name)
    if not selection.is_one_action:
        example = selection.example()
        raise BadInput(f"{name} stands for several actions: name one, as in {example}")
    node = selection.nodes[0] if selection.nodes else None
    attempts = state.attempts.get(node.name if node else name, [])
    if number and number > len(attempts):
        raise NotFound(f"{name} has no attempt {number}: it has had {len(attempts)}")
    if number:
        return Wanted(selection.spec, node, attempts[number - 1])
    is_current = node and node.state is not State.PENDING and not node.cached_from
    has_attempt = is_current and attempts and not attempts[-1].superseded
    return Wanted(selection.spec, node, attempts[-1] if has_attempt else None)


def given_to_attempt(store: Store, job_id: str, attempt: Attempt) -> GivenJson:
    state, start = launch_of(store, job_id, attempt)
    given = _described(state, state.actions[attempt.action], start.spec, start.variables)
    given["attempt"], given["image"] = attempt.number, attempt.image or given["image"]
    return given


def known_so_far(state: JobState, wanted: Wanted) -> GivenJson:
    """Describe an action that is cached, skipped or yet to start."""
    spec, node, own = wanted.spec, wanted.node, {}
    if node:
        renderer = ActionRenderer(state)
        # What can't be filled in is shown as it is written, and the action's message says why.
        with contextlib.suppress(ExpressionError):
            blank = Attempt(action=node.name, number=0, container="", size=spec.size, asked=0)
            own = variables.of_attempt(state, node, blank, renderer.params_seen_by(node), None)
            for name in ("LEADER_ATTEMPT", "LEADER_CPU", "LEADER_MEMORY", "LEADER_FAILED_MESSAGE"):
                own.pop(name, None)
            if _can_be_filled_in(state, node):
                spec = renderer.spec(node.name)
    given = _described(state, node, spec, own)
    given["filled_in"] = spec is not wanted.spec or not any(
        syntax.OPENING in each for each in templates.launch_templates(spec)
    )
    return given


def _can_be_filled_in(state: JobState, node: ActionStatus) -> bool:
    if node.state is not State.PENDING:
        return True
    written = templates.launch_templates(state.spec_of(node))
    roots = {root for root, *_ in templates.references_in(syntax.expressions_in(written))}
    return "actions" not in roots and not state.is_cleanup(node)


def _described(
    state: JobState, node: ActionStatus | None, spec: ActionSpec, own: dict[str, str]
) -> GivenJson:
    # An action's `env` replaces a parameter's variable, but none that begins with LEADER_.
    env = {k: v for k, v in spec.env.items() if not (k in own and k.startswith("LEADER_"))}
    own = {name: value for name, value in own.items() if name not in env | spec.secrets}
    params = {variables.param_variable(name): value for name, value in state.plan.params.items()}
    masker = Masker({**params, **own, **env})
    script, words = _as_written(spec)
    instance = next((each for each in state.path_up(node) if each.item is not None), None)
    received = _inputs(state, node) if node else []
    layout = spec.layout or Layout()
    files = {**spec.own_files, **layout.files}
    return {
        "attempt": None,
        "filled_in": True,
        "run": script and masker.text(script),
        "command": masker.words(words),
        "entry_point": spec.entry_point,
        "image": spec.image or (spec.late.image if spec.late else None),
        "commit": state.plan.source.commit,
        "item": masker.text(item_text(instance)) if instance else None,
        "env": {name: masker.variable(name, value) for name, value in env.items()},
        "leader_env": {name: masker.variable(name, value) for name, value in own.items()},
        "secrets": dict(spec.secrets),
        "files": {path: masker.text(text) for path, text in files.items()},
        "paths": [masker.text(line) for line in _paths(layout)],
        "requirements": [masker.text(line) for line in _requirements(state, spec)],
        "inputs": received[:MAX_INPUTS],
        "input_count": len(received),
    }


def _as_written(spec: ActionSpec) -> tuple[str | None, list[str]]:
    """Return an action's script and its words, without what a framework has put around them."""
    words = list(spec.argv)
    if words[1:3] == ["-e", "-c"] and words[3:] and (prefix := _SCRIPT_PREFIX.match(words[3])):
        return words[3][prefix.end() :], words[5:]
    if words[1:2] == [sdk_support.START] and sdk_support.DESCRIPTION in spec.files:
        described = json.loads(spec.files[sdk_support.DESCRIPTION])
        program = words[0] if words[2] == "python" else words[2]
        return None, [program, described["file"] or str(described.get("artifact")), *words[3:]]
    return None, words


def _paths(layout: Layout) -> Iterator[str]:
    if layout.working_dir:
        yield f"working-dir: {layout.working_dir}"
    for copy in layout.copies:
        yield f"copy: {copy.path} from {copy.source}"
    for name, path in layout.output_files.items():
        yield f"output {name}: {path}"
    for name, path in layout.artifacts.items():
        yield f"artifact {name}: {path}"


def _requirements(state: JobState, spec: ActionSpec) -> list[str]:
    """List what `requirements` or inline metadata ask for, without a lock's hashes."""
    if not spec.requirements:
        return []
    wanted = json.loads(state.plan.shared_files[spec.requirements][WANTED])
    lines = [line.partition(" --hash=")[0] for line in wanted.get("lines", ())]
    return [*(f"-r {path}" for path in wanted.get("files", ())), *lines]


def _inputs(state: JobState, node: ActionStatus) -> list[InputJson]:
    return [
        {
            "folder": folder,
            "action": keeper.name,
            "size": keeper.result.archive.size,
            "incomplete": keeper.state is not State.COMPLETE,
        }
        for top, source in inputs.sources_of(state, node).items()
        for folder, keeper in inputs.keepers(state, source, top)
        if keeper.result.archive
    ]
