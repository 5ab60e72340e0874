"""Defines what an action's result depends on, which is its key in the cache.

Retry budgets, time limits and sizes are left out. They decide whether an action succeeds, but not
what it produces.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from leader.core.model.effects import KeyParts
from leader.core.model.graph import predecessors
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec, Plan
from leader.core.model.state import ActionStatus
from leader.core.scheduling.sizing import CacheContext
from leader.core.templating import templates
from leader.core.templating.renderer import ActionRenderer


def recipe(spec: ActionSpec) -> tuple[Any, ...]:
    return (spec.argv, spec.env, spec.secrets, spec.files, spec.image, spec.patches, spec.artifacts)


def optional_keys(spec: ActionSpec) -> dict[str, Any]:
    """Return the rest of an action's recipe. It is apart so that an action without any keeps its key."""
    keys = {
        "files": spec.own_files,
        "output files": spec.output_files,
        "stdout": spec.stdout_outputs,
        "paths": spec.layout,
        "entry point": spec.entry_point,
        "library": spec.library,
        "requirements": spec.requirements,
    }
    return {name: value for name, value in keys.items() if value}


class CacheKeys:
    def __init__(self, state: JobState, renderer: ActionRenderer, context: CacheContext) -> None:
        self._state = state
        self._context = context
        self._renderer = renderer
        self._lineages: dict[str, str] = {}

    def forget(self, name: str) -> None:
        self._lineages.pop(name, None)

    def of(self, action: ActionStatus) -> str:
        """Return an action's key. An instance is known by its item, and not by its index."""
        state = self._state
        spec, pinned = state.spec_of(action), state.job.target.settings
        values, params = state.steps.values_for(spec), self._renderer.params_seen_by(action)
        all_files = values.source.digest if isinstance(values, Plan) else values.digest
        declared = spec.inputs.params if spec.inputs else params
        rendered = self._renderer.spec(action.name)
        whole_step = next(each for each in state.path_up(action) if not each.level)
        return _digest(
            spec.name,
            action.item,
            recipe(rendered),
            spec.file_digest,
            spec.inputs.digest if spec.inputs else all_files,
            {name: params[name] for name in declared},
            state.plan.source.env,
            values.config if spec.config is None else spec.config,
            (
                pinned["cluster"],
                pinned.get("namespace"),
                self._image(spec),
            ),
            [self._lineage(each) for each in self._upstream(whole_step)],
            *self._extras(spec),
            *self._place(action, rendered, whole_step),
        )

    def parts_of(self, action: ActionStatus) -> KeyParts:
        """Return what goes into an action's key, part by part."""
        state = self._state
        spec, pinned, source = state.spec_of(action), state.job.target.settings, state.plan.source
        values, params = state.steps.values_for(spec), self._renderer.params_seen_by(action)
        rendered, path = self._renderer.spec(action.name), list(state.path_up(action))
        declared = spec.inputs.params if spec.inputs else params
        parts: dict[str, Any] = {
            **{f"the parameter {name}": params[name] for name in declared},
            "its command": (rendered.argv, rendered.files),
            "its file": spec.file_digest,
            **{f"the variable {name}": value for name, value in rendered.env.items()},
            **{f"its {name}": value for name, value in optional_keys(rendered).items()},
            "its `secrets`": rendered.secrets,
            "its `artifacts`": rendered.artifacts,
            "its image": (rendered.image, self._image(spec)),
            "its `pod`": rendered.patches,
            "its unit or framework": list(self._extras(spec)),
            "the environment": source.env,
            "the config": values.config if spec.config is None else spec.config,
            "the cluster or namespace": (pinned["cluster"], pinned.get("namespace")),
        }
        if spec.inputs:
            parts["a file in its `inputs`"] = spec.inputs.digest
        else:
            all_files = values.source.digest if isinstance(values, Plan) else values.digest
            parts["a file in the job's folder (it has no `inputs`)"] = all_files
        if _reads_index(rendered):
            parts["its index"] = [node.index for node in path if node.item is not None]
        for earlier in (each for node in path for each in self._upstream(node)):
            parts[f"a result from {earlier.step} or before it"] = self._lineage(earlier)
        place = [node.index if state.is_round(node) else node.item for node in path]
        return KeyParts(
            _digest("latest", source.repo, source.path, spec.name, place),
            {name: _digest(value)[:12] for name, value in parts.items()},
        )

    def runs_in(self, spec: ActionSpec) -> str | None:
        """Return a digest of the parts of an action's key that can differ for the job's next leader."""
        if not spec.cache:
            return None
        pinned = self._state.job.target.settings
        image = self._image(spec)
        return _digest(pinned.get("namespace"), image, self._context.unit_pods.get(spec.name))[:16]

    def _image(self, spec: ActionSpec) -> str | None:
        return self._context.image_of(spec, self._state.job.target.settings)

    def _extras(self, spec: ActionSpec) -> Iterator[Any]:
        """Yield the optional parts of a key. An action without them keeps the key of earlier releases."""
        if pod := self._context.unit_pods.get(spec.name):
            yield pod
        # Leader's own frameworks keep their behaviour from release to release. A plug-in may not.
        if spec.framework not in self._context.built_in_frameworks:
            shared_files = self._state.plan.shared_files.get(spec.framework)
            if shared_files or spec.paths:
                yield shared_files, spec.paths

    def _place(
        self, action: ActionStatus, rendered: ActionSpec, whole_step: ActionStatus
    ) -> Iterator[Any]:
        """Yield the optional parts of a key that come from the node, and from the nodes around it."""
        if keys := optional_keys(rendered):
            yield keys
        reads_index = _reads_index(rendered)
        for node in self._state.path_up(action):
            if node.item is not None and reads_index:
                yield node.index
            if node.item is not None and node is not action:
                yield node.item
            if node is not whole_step and (upstream := self._upstream(node)):
                yield [self._lineage(each) for each in upstream]

    def _upstream(self, node: ActionStatus) -> list[ActionStatus]:
        """Return the predecessors of a whole step, or the round before a round."""
        state = self._state
        if not node.level:
            return state.siblings(node, sorted(predecessors(state.spec_of(node))))
        if state.is_round(node) and node.parent and node.index:
            return [state.child_at(state.actions[node.parent], node.index - 1)]
        return []

    def _lineage(self, node: ActionStatus) -> str:
        """Return a digest of an ended node's result, and of all results upstream of it in its group."""
        known, unknown = self._lineages, [node]
        while unknown:
            upstream = self._upstream(unknown[-1])
            if missing := [each for each in upstream if each.name not in known]:
                unknown += missing
            elif (last := unknown.pop()).name not in known:
                digests = [known[each.name] for each in upstream]
                known[last.name] = _digest_of_results(last, self._state.descendants(last), digests)
        return known[node.name]


def _reads_index(rendered: ActionSpec) -> bool:
    layout = msgspec.to_builtins(rendered.layout)
    texts = templates.texts_in([rendered.argv, rendered.files, rendered.own_files, layout])
    return any("LEADER_INDEX" in text for text in texts)


def _digest_of_results(
    node: ActionStatus, descendants: Iterable[ActionStatus], upstream: list[str]
) -> str:
    """Hash the JSON of [step, results, upstream] in pieces, as the results may be gigabytes."""
    digest = hashlib.sha256(b"[%b,[%b" % (_encode(node.step), _encode(_result(node))))
    for each in descendants:
        # A member's name is part of the folder that its artifacts arrive in.
        name = () if each.level else (each.step,)
        digest.update(b"," + _encode((*_result(each), *name)))
    digest.update(b"],%b]" % _encode(upstream))
    return digest.hexdigest()


def _result(action: ActionStatus) -> tuple[Any, ...]:
    archive = action.result.archive
    return action.state, dict(action.result.outputs), archive and archive.digest


def _digest(*parts: Any) -> str:
    return hashlib.sha256(_encode(parts)).hexdigest()


def _encode(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")
