"""Finds workflows, their templates and ConfigMaps by name, and knows who calls which template."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from leader.argo.reading.config_maps import ConfigMaps
from leader.argo.reading.fields import Map, dig, scalar_text
from leader.argo.report import Place, Untranslatable

KINDS = ("Workflow", "CronWorkflow", "WorkflowTemplate", "ClusterWorkflowTemplate")


def maps_in(value: Any) -> Iterator[Map]:
    """Yield the mappings in nested lists."""
    if isinstance(value, Map):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from maps_in(each)


def calls_in(template: Map) -> Iterator[Map]:
    """Yield the steps or tasks of a template, and their hooks."""
    for step in maps_in([template.get("steps"), dig(template, "dag", "tasks")]):
        yield step
        if isinstance(hooks := step.get("hooks"), dict):
            yield from maps_in(list(hooks.values()))
        for inline in maps_in(step.get("inline")):
            yield from calls_in(inline)


def reads(template: Map, step: str, part: str) -> bool:
    """Tell whether a template mentions a part of one of its steps, such as `outputs.result`."""
    between = r"""[\\"'\]\[.]+"""
    words = (re.escape(step), *part.split("."))
    return bool(re.search(f"(steps|tasks){between}{between.join(words)}", scalar_text(template)))


class Document:
    """Holds a Workflow, a CronWorkflow or a template of either scope."""

    def __init__(self, data: Map) -> None:
        self.data = data
        self.kind: str = data["kind"]
        self.place = data.place
        named = dig(data, "metadata", "name") or dig(data, "metadata", "generateName")
        self.name = scalar_text(named or _stem(data.place)).rstrip("-.")
        self.folder = ""
        spec = (
            dig(data, "spec", "workflowSpec") if self.kind == "CronWorkflow" else data.get("spec")
        )
        self.spec = spec if isinstance(spec, Map) else Map(data.place)
        self.templates = {
            scalar_text(each.get("name")): each for each in maps_in(self.spec.get("templates"))
        }

    @property
    def is_library(self) -> bool:
        """Tell whether it has no entry point, so that only a `templateRef` can run its templates."""
        entry = scalar_text(self.spec.get("entrypoint") or "")
        return self.kind.endswith("Template") and entry not in self.templates and "{{" not in entry

    @property
    def is_for_callers(self) -> bool:
        """Tell whether only another workflow can say how the workflow has ended."""
        has_handler = "onExit" in self.text or '"hooks"' in self.text
        is_handler = not has_handler and "workflow.failures" in self.text
        return self.is_library or (self.kind.endswith("Template") and is_handler)

    @functools.cached_property
    def text(self) -> str:
        return scalar_text(self.spec)

    @functools.cached_property
    def local_calls(self) -> Counter[str]:
        """Count the calls of each template within this document, leaving out a call of itself."""
        counts = Counter(scalar_text(self.spec.get(key)) for key in ("entrypoint", "onExit"))
        hooks = self.spec.get("hooks")
        for hook in maps_in(list(hooks.values()) if isinstance(hooks, dict) else []):
            counts[scalar_text(hook.get("template"))] += 1
        for name, template in self.templates.items():
            for call in calls_in(template):
                called = (scalar_text(call[key]) for key in ("template", "onExit") if key in call)
                counts.update(each for each in called if each != name)
        return counts


class Template(NamedTuple):
    owner: Document
    name: str
    data: Map

    @property
    def is_group(self) -> bool:
        return self.data.get("steps") is not None or self.data.get("dag") is not None


class Catalog:
    def __init__(self, wanted: list[Map], extra: list[Map]) -> None:
        """Index objects. Those in `extra` are translated only as far as the others use them."""
        self.workflows = list(_documents(wanted))
        self.documents = [*self.workflows, *_documents(extra)]
        self.config_maps = ConfigMaps([*wanted, *extra])
        self._name_folders()
        self.referenced: set[tuple[Document, str]] = set()
        """Holds the templates that a `templateRef` names."""
        self.with_result: set[tuple[Document, str]] = set()
        """Holds those of them whose standard output some caller reads."""
        for document in self.documents:
            for template in document.templates.values():
                self._index_references(document, template)

    def owner(self, reference: Map, near: Place) -> Document:
        """Return what a `templateRef` names. Of several with one name, the nearest file counts."""
        name = scalar_text(reference.get("name"))
        kind = "ClusterWorkflowTemplate" if reference.get("clusterScope") else "WorkflowTemplate"
        if "{{" in name:
            raise Untranslatable("`uses` can't be chosen at run time: write a step for each choice")
        found = [each for each in self.documents if (each.kind, each.name) == (kind, name)]
        if not found:
            raise Untranslatable(
                f"the {kind} {name} is in none of the files: add it with --templates"
            )
        return max(found, key=lambda each: _folders_in_common(each.place.file, near.file))

    def _index_references(self, document: Document, template: Map) -> None:
        for call in calls_in(template):
            if isinstance(reference := call.get("templateRef"), Map):
                try:
                    key = self.owner(reference, document.place), str(reference.get("template"))
                except Untranslatable:
                    continue  # it is reported where it is translated
                if key[0] is document and key[1] == template.get("name"):
                    continue
                self.referenced.add(key)
                if reads(template, str(call.get("name")), "outputs.result"):
                    self.with_result.add(key)

    def _name_folders(self) -> None:
        """Give each document a folder. Of two with one name, the later is named after its file."""
        taken: set[str] = set()
        others = self.documents[len(self.workflows) :]
        for each in (*sorted(self.workflows, key=lambda d: d.name != _stem(d.place)), *others):
            stem = _stem(each.place)
            name = file_name(each.name)
            choices = [name, file_name(stem), f"{name}-{each.kind.lower()}"]
            names = {file_name(other.name) for other in self.documents} if name in taken else set()
            free = (c for c in choices if c not in taken and c not in names)
            each.folder = next(free, None) or unused(name, taken)
            taken.add(each.folder)


def _folders_in_common(one: str, other: str) -> int:
    return len(os.path.commonpath([os.path.abspath(one), os.path.abspath(other)]))


def _stem(place: Place) -> str:
    return os.path.splitext(os.path.basename(place.file))[0]


def file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.")[:100] or "workflow"


def unused(name: str, taken: Any) -> str:
    """Return a name, with a number after it if it is taken."""
    numbered = (f"{name}-{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(each for each in numbered if each not in taken)


def _documents(objects: list[Map]) -> Iterator[Document]:
    for each in objects:
        if each.get("kind") in KINDS and "argoproj.io" in str(
            each.get("apiVersion", "argoproj.io")
        ):
            yield Document(each)
