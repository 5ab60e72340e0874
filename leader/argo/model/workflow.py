"""Holds what one workflow gives to all the templates that it runs, and the folders that it fills."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from leader.argo.expressions.values import Text
from leader.argo.model.steps import Keys
from leader.argo.reading.catalog import Catalog, Document, file_name, unused
from leader.argo.reading.fields import Fields, Map
from leader.argo.report import Report


@dataclass
class Folder:
    """Holds a job or a library while it is translated."""

    path: str
    """Leads from the folder that everything is imported to."""
    origin: str
    """Says where it came from, for its first line."""
    keys: Keys = field(default_factory=dict)
    params: Keys = field(default_factory=dict)
    scripts: dict[str, str] = field(default_factory=dict)

    def add_script(self, stem: str, ending: str, text: str) -> str:
        """Keep a script under src/, once however many actions run it, and return its name."""
        for name, known in self.scripts.items():
            if known == text and name.endswith(ending):
                return name
        taken = {posixpath.splitext(name)[0] for name in self.scripts}
        self.scripts[name := unused(file_name(stem), taken) + ending] = text
        return name


@dataclass
class Workflow:
    document: Document
    owner: Document
    """Is the document that has its templates, which `workflowTemplateRef` may name."""
    spec: Fields
    catalog: Catalog
    report: Report
    images: Mapping[str, str]
    add_library: Callable[[Folder, str], str]
    """Keeps a library that the named workflow uses, and returns its path."""
    folder: Folder
    params: dict[str, Text] = field(default_factory=dict)
    pod: dict[str, Any] = field(default_factory=dict)
    """Holds the patch for all of its pods."""
    pod_spec_patch: Map | None = None
    volumes: dict[str, Map] = field(default_factory=dict)
    claims: list[str] = field(default_factory=list)
    calls: int = 0
