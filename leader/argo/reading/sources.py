"""Finds the Kubernetes objects in files, in folders and on the standard input."""

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from leader.argo.reading import yaml_documents
from leader.argo.reading.catalog import KINDS
from leader.argo.reading.fields import Map
from leader.argo.report import Finding, Place, Untranslatable
from leader.errors import BadInput

MAX_BYTES = 64 * 2**20
ENDINGS = (".yaml", ".yml", ".json")
STDIN = "-"
_HELM = re.compile(rb"\{\{-?[^{}\n]*?(\.(Values|Release|Chart|Files)\b|\binclude \")|\{\{-? *`")
_WORKFLOW_KIND = re.compile(rb"""kind["']?\s*:\s*["']?(Cron|Cluster)?Workflow""")
_OWN_KIND = re.compile(rb"(?m)^kind\s*:\s*[\"']?(\w+)")
HELM_MESSAGE = (
    "is a Helm template that has not been rendered: "
    "run `helm template CHART | leader import argo - --to DIR`"
)


class Sources:
    """Holds the objects that were read, and a finding for each file that could not be."""

    def __init__(self) -> None:
        self.unreadable: list[Finding] = []
        self._seen: set[str] = set()

    def read(self, paths: Iterable[str]) -> list[Map]:
        """Return the objects in the files that no earlier call has read."""
        found: list[Map] = []
        for path in paths:
            for file in _files(path):
                if (real := os.path.realpath(file)) not in self._seen:
                    self._seen.add(real)
                    found += self._objects(file, is_named=file == path)
        return found

    def _objects(self, file: str, *, is_named: bool) -> list[Map]:
        data, shown = _content(file), "<stdin>" if file == STDIN else file
        may_hold_workflows = _may_hold_workflows(data)
        try:
            if may_hold_workflows and (line := _helm_line(data)):
                raise Untranslatable(HELM_MESSAGE, Place(shown, line))
            return list(_flattened(yaml_documents.parse(data, shown)))
        except Untranslatable as error:
            # A folder may hold all sorts of other files.
            if is_named or may_hold_workflows:
                self.unreadable.append(Finding(error.place or Place(shown, 1), str(error)))
            return []


def _may_hold_workflows(data: bytes) -> bool:
    """Tell that without parsing. A workflow inside another object, such as a Sensor, doesn't count."""
    kinds = [each.decode() for each in _OWN_KIND.findall(data.removeprefix(codecs.BOM_UTF8))]
    is_other = kinds and not any(kind in KINDS or kind.endswith("List") for kind in kinds)
    return not is_other and bool(_WORKFLOW_KIND.search(data))


def _helm_line(data: bytes) -> int | None:
    for number, line in enumerate(data.splitlines(), 1):
        if _HELM.search(line[:2000]) and not line.lstrip().startswith(b"#"):
            return number
    return None


def _files(path: str) -> Iterator[str]:
    if path == STDIN or not os.path.isdir(path):
        yield path
        return
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        files = (os.path.join(folder, name) for name in sorted(names))
        yield from (f for f in files if f.lower().endswith(ENDINGS) and os.path.isfile(f))


def _content(file: str) -> bytes:
    try:
        if file == STDIN:
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(file).open("rb") as opened:
                data = opened.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"can't read {file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{file} is over the limit of {MAX_BYTES // 2**20} MiB")
    return data


def _flattened(documents: Iterable[Any]) -> Iterator[Map]:
    for each in documents:
        if isinstance(each, list):
            yield from _flattened(each)
        elif isinstance(each, Map) and isinstance(each.get("items"), list):
            yield from _flattened(each["items"])
        elif isinstance(each, Map):
            yield each
