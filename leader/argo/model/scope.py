"""Gives Argo's variables their values, as one template or one of its steps sees them."""

import json
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from leader.argo.expressions import tags, values
from leader.argo.expressions.values import Expr, Lookup, Text, Variable
from leader.argo.model import steps
from leader.argo.model.steps import Ended, Keys
from leader.argo.model.workflow import Folder, Workflow
from leader.argo.reading.catalog import Template
from leader.argo.reading.fields import Fields, dig, scalar_text
from leader.argo.report import Untranslatable

ONE_FAILED_STATE = (
    "Argo's phase Error is not told from Failed: Leader relaunches a pod that doesn't start, "
    "and any other error counts as Failed"
)
_ROOTS = (
    "inputs", "outputs", "steps", "tasks", "item", "workflow", "pod", "node", "retries",
    "lastRetry", "cronworkflow",
)  # fmt: skip
_INSTEAD = {
    "retries": "use $LEADER_ATTEMPT, which counts from 1, or `grow-to` for more memory",
}
_FAILURES = (
    "[{'displayName': x.action, 'message': x.message, 'phase': 'Failed'} for x in job.failures]"
)
_FEWER_FIELDS = (
    "workflow.failures lists the failed actions, with only displayName, message and phase"
)
_SUCCEEDED = Expr("job.state == 'complete'", "bool", values.COMPARISON)


@dataclass(frozen=True)
class Raw:
    """Holds an artifact that is written in the workflow."""

    text: Text


@dataclass(frozen=True)
class Remote:
    """Holds the keys of the action that fetches an artifact, given the name to keep it under."""

    keys: Callable[[str], Keys]


Artifact = Text | Raw | Remote
"""Is a path below $LEADER_INPUTS, unless it comes from outside the job."""


@dataclass(frozen=True)
class Global:
    value: Text
    step: str
    needs: set[str]
    """Is the `needs` of the flow that the step is in."""


@dataclass
class Scope:
    workflow: Workflow
    folder: Folder
    callers: tuple[Template, ...] = ()
    """Lists the templates that lead here, and ends with this one."""
    inputs: dict[str, Text] = field(default_factory=dict)
    artifacts: dict[str, Artifact | None] = field(default_factory=dict)
    steps: dict[str, Ended] = field(default_factory=dict)
    needs: set[str] = field(default_factory=set)
    """Collects the steps whose artifacts the step at hand reads."""
    step_name: str = ""
    item: Lookup | None = None
    globals: ChainMap[tuple[str, str], Global] = field(default_factory=ChainMap)
    reserved: frozenset[str] = frozenset()
    """Names the outer steps that its values mention, which no inner step may hide."""
    from_caller: Lookup | None = None
    """Gives a library the workflow's own variables, as parameters."""
    is_exiting: bool = False

    def translate(self, text: str) -> Text:
        return tags.translate(text, self.lookup)

    def text(self, fields: Fields, key: str) -> Text:
        """Translate a field, or report it and return it as it is written."""
        with fields.translating(key):
            return self.translate(fields.text(key))
        return (fields.text(key),)

    def rendered(self, fields: Fields, key: str) -> str:
        with fields.translating(key):
            return values.render(self.translate(fields.text(key)))
        return values.escaped(fields.text(key))

    def lookup(self, path: Sequence[str]) -> Text | None:
        if path[0] not in _ROOTS or not all(re.fullmatch(r"[^\s|()]+", each) for each in path):
            return None
        if (found := self._find(list(path))) is None:
            name = ".".join(path)
            advice = _INSTEAD.get(name, "correct it, or get the value in the action")
            raise Untranslatable(f"`{name}` has no value here: {advice}")
        return found

    def _find(self, path: list[str]) -> Text | None:
        match path:
            case ["item", *rest]:
                return self.item(rest) if self.item else None
            case ["inputs", "parameters"]:
                return self._as_json(self.inputs)
            case ["inputs", "parameters", *name]:
                return self.inputs.get(".".join(name))
            case ["inputs", "artifacts", name] if isinstance(self.artifacts.get(name), tuple):
                return self.artifacts[name]  # type: ignore[return-value]
            case ["inputs" | "outputs" as side, "artifacts" | "parameters" as kind, name, "path"]:
                return self._path(side, kind, name)
            case ["steps" | "tasks", "name"] if self.step_name:
                return (self.step_name,)
            case ["steps" | "tasks", name, *rest] if name in self.steps:
                return self._of_step(self.steps[name], rest)
            case ["pod", "name"]:
                return (_from_pod("POD_NAME", "metadata.name", "the pod's name"),)
            case ["workflow", *rest]:
                return self._of_workflow(rest)
        return None

    def _path(self, side: str, kind: str, name: str) -> Text | None:
        listed = dig(self.callers[-1].data, side, kind) if self.callers else None
        for each in listed if isinstance(listed, list) else ():
            path = dig(each, "path") or dig(each, "valueFrom", "path")
            if dig(each, "name") == name and path and ".path" not in scalar_text(path):
                return self.translate(scalar_text(path))
        return None

    def _of_step(self, step: Ended, path: list[str]) -> Text | None:
        match path:
            case ["outputs", "parameters"] if step.is_fan_out:
                return (step.gathered_parameters(),)
            case ["outputs", "result" as key] | ["outputs", "parameters", key]:
                return (step.gathered(key) if step.is_fan_out else step.output(key),)
            case ["outputs", "artifacts", name] if (
                name in step.body.artifacts or not step.body.is_known
            ):
                self.needs.add(step.name)
                return step.path_of(step.body.artifacts.get(name, steps.Stored(name)))
            case ["status"]:
                self._note_error_phase()
                return (steps.status(step.phases),)
            case ["startedAt" | "finishedAt" as moment]:
                return (Expr(f"{step.code}.{'started' if moment == 'startedAt' else 'ended'}"),)
            case ["exitCode"] if not step.body.is_group:
                return (Expr(f"{step.code}.exit_code", "int"),)
        return None

    def _of_workflow(self, path: list[str]) -> Text | None:
        match path:
            case ["outputs", kind, name] if (kind, name) in self.globals:
                found = self.globals[kind, name]
                if kind == "artifacts":
                    found.needs.add(found.step)
                return found.value
            case ["name" | "uid"]:
                return (Expr("job.id"),)
            case ["creationTimestamp" | "scheduledTime"] | ["creationTimestamp", "RFC3339"]:
                return (Expr("job.slot"),)
            case ["creationTimestamp", letter] if re.fullmatch("[aAbBdHIjmMpSyYzZ]", letter):
                return (Expr(f"date(job.slot, '%{letter}')"),)
            case ["namespace"]:
                return (_from_pod("POD_NAMESPACE", "metadata.namespace", "the namespace"),)
        if self.from_caller:
            return self.from_caller(["workflow", *path])
        return self._of_definition(path)

    def _of_definition(self, path: list[str]) -> Text | None:
        workflow = self.workflow
        match path:
            case ["parameters"] | ["parameters", "json"] if "json" not in workflow.params:
                return self._as_json(workflow.params)
            case ["parameters", *name]:
                return self._parameter(".".join(name))
            case ["status"] if self.is_exiting:
                self._note_error_phase()
                return (
                    steps.status({"Succeeded": _SUCCEEDED, "Failed": values.negated(_SUCCEEDED)}),
                )
            case ["duration"] if self.is_exiting:
                return (Expr("job.duration", "int"),)
            case ["failures"] if self.is_exiting:
                workflow.report.note(workflow.document.place, _FEWER_FIELDS)
                return (values.to_json(values.to_json(Expr(_FAILURES))),)
            case ["status" | "duration" | "failures" as name] if workflow.document.is_for_callers:
                return self._parameter(f"workflow-{name}")
            case ["status"]:
                return ("Running",)
            case ["serviceAccountName"]:
                return self.translate(workflow.spec.text("serviceAccountName", "default"))
            case ["mainEntrypoint"]:
                return (workflow.spec.text("entrypoint"),)
            case ["labels" | "annotations" as kind, *name]:
                return self._label(kind, ".".join(name))
        return None

    def _label(self, kind: str, name: str) -> Text | None:
        """Return a label or an annotation. One that the files lack has to be given to each run."""
        document, added = self.workflow.document, dig(self.workflow.spec.data, "workflowMetadata")
        source = dig(added, "labelsFrom", name, "expression") if kind == "labels" else None
        if source is not None and "labels" not in scalar_text(source):
            return tags.of_expression(scalar_text(source), self.lookup)
        is_cron = document.kind == "CronWorkflow"
        own = dig(document.data, "spec", "workflowMetadata") if is_cron else None
        for holder in (added, own, document.data.get("metadata")):
            if (value := dig(holder, kind, name)) is not None:
                return (scalar_text(value),)
        if name in ("", "json") or source is not None:
            return None
        return self._parameter(f"{kind[:-1]}-{re.sub(r'[^A-Za-z0-9]+', '-', name)}")

    def _parameter(self, name: str) -> Text:
        """Return a workflow's parameter. One that isn't declared has to be given to each run."""
        if name not in self.workflow.params:
            self.workflow.folder.params[name] = None
            self.workflow.params[name] = (Expr(values.member("params", name)),)
        return self.workflow.params[name]

    def _as_json(self, parameters: dict[str, Text]) -> Text:
        parts: list[str | Expr] = []
        for name, value in parameters.items():
            quoted = values.call("to_json", values.as_expr(value))
            parts += ["," * bool(parts), f'{{"name":{json.dumps(name)},"value":', quoted, "}"]
        return values.joined(["[", *parts, "]"])

    def _note_error_phase(self) -> None:
        if self.callers and re.search(r"""[=!]= *\\?['"]?Error\b""", self.callers[-1].owner.text):
            self.workflow.report.note(self.callers[-1].data.place, ONE_FAILED_STATE)


def _from_pod(name: str, path: str, origin: str) -> Variable:
    return Variable(name, origin, {"fieldRef": {"fieldPath": path}})
