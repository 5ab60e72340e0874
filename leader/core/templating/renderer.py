"""Works out the values of a node's expressions, and the messages that start an action.

All of it follows from the plan and from nodes that have ended, so every leader gets the same. A
method raises `ExpressionError` the first time that it is called for a node, or never.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from leader.core.model import param_types
from leader.core.model.effects import SendPrepare, SendStart
from leader.core.model.formatting import valid_text
from leader.core.model.items import item_text
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec, Lock
from leader.core.model.state import ActionStatus, Attempt, State
from leader.core.templating import expansion, fanout, inputs, templates, variables
from leader.core.templating.names import Names, Viewpoint, call_of, viewpoint
from leader.expressions import evaluation, functions, syntax
from leader.expressions.syntax import ExpressionError

# Linux passes no argument or variable over 128 KiB.
MAX_WORD_BYTES = 120 * 1024
# A launch travels in one message, and must fit a process's arguments.
MAX_LAUNCH_BYTES = 512 * 1024
MAX_PARAMS_BYTES = 64 * 1024
MAX_GROUP_OUTPUTS_BYTES = 256 * 1024
# These are part of the job's record, which a list of jobs reads.
MAX_JOB_OUTPUTS_BYTES = 64 * 1024


class ActionRenderer:
    def __init__(self, state: JobState) -> None:
        self._state = state
        self._names = Names(state)
        self._params: dict[str, dict[str, str]] = {}

    def forget(self, name: str) -> None:
        """Forget what was worked out for a node that is dropped, or that nothing can see any more."""
        self._names.forget(name)
        self._params.pop(name, None)

    # These methods decide whether and how often a step runs.

    def condition_holds(self, node: ActionStatus) -> bool:
        spec = self._state.spec_of(node)
        if spec.when is None or node.level != templates.level_of_condition(spec):
            return True
        with _about("when"):
            return functions.truth(self._evaluate(viewpoint(self._state, node), spec.when))

    def items(self, node: ActionStatus) -> list[Any]:
        view, meter = viewpoint(self._state, node), evaluation.Meter()
        with _about("for-each"):
            return fanout.items_of(
                self._state.spec_of(node),
                functools.partial(self._evaluate, view),
                lambda template: self._render(view, template, meter),
            )

    def is_last_round(self, node: ActionStatus) -> bool:
        """Evaluate `until` for a round that is complete."""
        repeat = self._state.spec_of(node).repeat
        assert repeat
        view = viewpoint(self._state, node, inside=not call_of(self._state, node))
        with _about("until"):
            outputs = dict(node.result.outputs)
            return functions.truth(self._evaluate(view, repeat.until, outputs=outputs))

    def question(self, node: ActionStatus) -> str:
        approval = self._state.spec_of(node).approval
        assert approval
        return self._word(viewpoint(self._state, node), approval.question)

    # These methods pass values into and out of a group.

    def params_of(self, caller: ActionStatus | None) -> dict[str, str]:
        """Return the parameters that a node passes to the job that it `uses`, or else the job's own."""
        if not caller or not (call := call_of(self._state, caller)):
            return self._state.plan.params
        if not call.late_arguments:
            return call.params
        if caller.name not in self._params:
            with _about("with"):
                self._work_out_params(caller)
        return self._params[caller.name]

    def params_seen_by(self, node: ActionStatus) -> dict[str, str]:
        return self.params_of(viewpoint(self._state, node).caller if node.parent else None)

    def outputs(self, group: ActionStatus | None, *, partial: bool = False) -> dict[str, str]:
        """Work out the `outputs` of a group or, for None, of the job.

        With `partial`, those that can't be worked out are left out.
        """
        own = self._state.spec_of(group).group if group else None
        limit = MAX_GROUP_OUTPUTS_BYTES if own else MAX_JOB_OUTPUTS_BYTES
        if not (written := (own or self._state.plan).outputs):
            return {}
        view, meter = viewpoint(self._state, group, inside=True), evaluation.Meter()
        found, size = {}, 0
        for name, template in written.items():
            try:
                with _about(f"outputs: {name}"):
                    value = _checked_text(self._render(view, template, meter), template)
                if (size := size + len(value.encode())) > limit:
                    raise ExpressionError(
                        f"outputs: they are over the limit of {limit // 1024} KiB: use artifacts"
                    )
            except ExpressionError:
                if not partial:
                    raise
            else:
                found[name] = value
        return found

    def _work_out_params(self, caller: ActionStatus) -> None:
        call = call_of(self._state, caller)
        assert call
        outside, inside = (viewpoint(self._state, caller, inside=each) for each in (False, True))
        # A default reads the parameters above it through `params_of`.
        values = self._params[caller.name] = dict(call.params)
        try:
            for param in (each for each in call.declared if each.name not in values):
                is_given = param.name in call.late_arguments
                late = (call.late_arguments if is_given else call.late_defaults)[param.name]
                render = functools.partial(self._word, outside if is_given else inside)
                values[param.name] = param_types.checked(
                    param, templates.rendered_value(late, render)
                )
            if sum(len(each.encode()) for each in values.values()) > MAX_PARAMS_BYTES:
                raise ExpressionError(
                    f"the parameters are over the limit of {MAX_PARAMS_BYTES // 1024} KiB"
                )
        except (ExpressionError, param_types.BadValue) as error:
            del self._params[caller.name]
            raise ExpressionError(str(error)) from None

    # These methods start an action.

    def check_item(self, node: ActionStatus) -> None:
        if node.item is not None:
            _checked_word(item_text(node), "its item")

    def spec(self, name: str) -> ActionSpec:
        """Return an action's spec under the name of its node, with its expressions filled in."""
        action = self._state.actions[name]
        spec = self._unfilled(action)
        if not any(syntax.OPENING in each for each in templates.launch_templates(spec)):
            return spec
        size, view, meter = 0, viewpoint(self._state, action), evaluation.Meter()

        def render(template: str) -> str:
            nonlocal size
            size += len((text := self._word(view, template, meter)).encode())
            if size > MAX_LAUNCH_BYTES:
                limit = MAX_LAUNCH_BYTES // 1024
                raise ExpressionError(
                    f"its command and variables are over the limit of {limit} KiB"
                )
            return text

        templates.check_rendered(filled := templates.rendered(spec, render), spec)
        return filled

    def as_known(self, name: str) -> ActionSpec:
        """Return an action's spec, whose expressions stay unfilled until the action is ready."""
        action = self._state.actions[name]
        return self._unfilled(action) if action.state is State.PENDING else self.spec(name)

    def lock_of(self, action: ActionStatus) -> Lock | None:
        return self.spec(action.name).lock if self._state.spec_of(action).lock else None

    def start_message(self, attempt: Attempt) -> SendStart:
        assert attempt.nonce is not None
        state = self._state
        action, spec = state.actions[attempt.action], self.spec(attempt.action)
        to_expand = None
        if spec.layout and spec.layout.expand:
            render = functools.partial(self._word, viewpoint(state, action))
            to_expand = expansion.with_values_as_text(spec, state.spec_of(action), render)
        params, ending = self.params_seen_by(action), self._names.ending(action)
        given = variables.of_attempt(state, action, attempt, params, ending)
        sources = inputs.sources_of(state, action)
        given["LEADER_INCOMPLETE_INPUTS"] = inputs.incomplete(state, sources, limit=MAX_WORD_BYTES)
        shared = state.plan.shared_files_of(spec)
        archives = inputs.archives(state, sources)
        return SendStart(
            attempt.container,
            spec,
            attempt.number,
            attempt.nonce,
            shared,
            given,
            archives,
            to_expand,
        )

    def preparation(self, attempt: Attempt) -> SendPrepare | None:
        """Return the message that lets a standby container prepare, or None.

        It is None if a variable depends on a result or on `expand`, since that variable may name a
        package index.
        """
        spec = self._state.spec_of(action := self._state.actions[attempt.action])
        if not spec.prepare or (spec.layout and spec.layout.expand):
            return None
        used = templates.references_in(syntax.expressions_in(spec.env.values()))
        if any(root == "actions" for root, *_ in used):
            return None
        view = viewpoint(self._state, action)
        try:
            env = {name: self._word(view, value) for name, value in spec.env.items()}
        except ExpressionError:
            return None
        shared = self._state.plan.shared_files_of(spec)
        return SendPrepare(attempt.container, structs.replace(spec, env=env), shared)

    def _unfilled(self, action: ActionStatus) -> ActionSpec:
        spec = self._state.spec_of(action)
        return spec if spec.name == action.name else structs.replace(spec, name=action.name)

    # These methods evaluate.

    def _evaluate(self, view: Viewpoint, text: str, **more: Any) -> Any:
        expression = syntax.parse(text)
        names = self._names.values(view, expression.references, self.params_of(view.caller))
        return evaluation.evaluate(expression, {**names, **more})

    def _render(self, view: Viewpoint, template: str, meter: evaluation.Meter | None) -> str:
        if syntax.OPENING not in template:
            return template
        references = templates.references_in(syntax.expressions_in([template]))
        names = self._names.values(view, references, self.params_of(view.caller))
        try:
            return evaluation.render(template, names, meter)
        except ExpressionError as error:
            states = {name: each["state"] for name, each in sorted(names["actions"].items())}
            odd = "".join(
                f"; {name} is {each}" for name, each in states.items() if each != State.COMPLETE
            )
            raise ExpressionError(f"{error}{odd}") from None

    def _word(self, view: Viewpoint, template: str, meter: evaluation.Meter | None = None) -> str:
        if syntax.OPENING not in template:
            return template
        return _checked_word(self._render(view, template, meter), template)


@contextlib.contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        raise ExpressionError(f"{key}: {error}") from None


def _checked_text(text: str, origin: str) -> str:
    if "\0" in text or valid_text(text) != text:
        raise ExpressionError(f"{origin[:80]} holds a NUL, or invalid Unicode")
    return text


def _checked_word(text: str, origin: str) -> str:
    if len(_checked_text(text, origin).encode()) > MAX_WORD_BYTES:
        raise ExpressionError(
            f"{origin[:80]} is over the limit of {MAX_WORD_BYTES // 1024} KiB for an argument or a "
            "variable: pass it as an artifact"
        )
    return text
