"""Finds the values that Argo would read from the ConfigMaps among the files."""

from typing import Any

from leader.argo.reading import yaml_documents
from leader.argo.reading.fields import Map, dig, scalar_text
from leader.argo.report import Untranslatable

_DEFAULT_KEY = "workflows.argoproj.io/default-artifact-repository"


class ConfigMaps:
    def __init__(self, objects: list[Map]) -> None:
        self._all = [each for each in objects if each.get("kind") == "ConfigMap"]

    def value(self, name: str, key: str) -> str | None:
        found = {
            scalar_text(value)
            for each in self._named(name)
            if (value := dig(each, "data", key)) is not None
        }
        if len(found) > 1:
            raise Untranslatable(
                f"the files have several ConfigMaps {name}, which differ in {key}: "
                "import those of one environment"
            )
        return next(iter(found), None)

    def artifact_repository(self, reference: Any) -> Any:
        """Return what an `artifactRepositoryRef` names or, with none, the default repository."""
        name = scalar_text(dig(reference, "configMap") or "artifact-repositories")
        defaults = (dig(e, "metadata", "annotations", _DEFAULT_KEY) for e in self._named(name))
        key = dig(reference, "key") or next(filter(None, defaults), "")
        if (found := self._parsed(name, scalar_text(key))) or reference is not None:
            return found
        name = "workflow-controller-configmap"
        return self._parsed(name, "artifactRepository") or dig(
            self._parsed(name, "config"), "artifactRepository"
        )

    def _named(self, name: str) -> list[Map]:
        return [each for each in self._all if dig(each, "metadata", "name") == name]

    def _parsed(self, name: str, key: str) -> Any:
        text = (self.value(name, key) or "").encode(errors="replace")
        return next(iter(yaml_documents.parse(text, f"ConfigMap {name}")), None)
