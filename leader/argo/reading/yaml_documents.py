"""Parses YAML or JSON into the values that Argo would see."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from leader.argo.reading.fields import Map, scalar_text
from leader.argo.report import Place, Untranslatable
from leader.definition.parsing.yaml_loader import syntax_error

MAX_VALUES = 2_000_000
MAX_DEPTH = 100
_TAG = "tag:yaml.org,2002:"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse(data: bytes, file: str) -> list[Any]:
    """Return a file's documents, or raise `Untranslatable`."""
    if data.lstrip()[:1] in (b"{", b"["):
        data = _as_yaml(data)
    try:
        _check_depth(data, file)
        builder = _Builder(file)
        return [builder.value(node, 0) for node in yaml.compose_all(data, _Loader)]
    except yaml.MarkedYAMLError as error:
        explained = syntax_error(error, data, file)
        raise Untranslatable(explained.message, Place(file, explained.place.line or 1)) from None
    except yaml.YAMLError:
        message = "is not UTF-8, or holds a control character: save the file as UTF-8"
        raise Untranslatable(message, Place(file, 1)) from None


def _as_yaml(data: bytes) -> bytes:
    """Rewrite the surrogate pairs of JSON, which a YAML parser refuses."""

    def one_character(match: re.Match[bytes]) -> bytes:
        if not match[1]:
            return match[0]
        return bytes.fromhex((match[1] + match[2]).decode()).decode("utf-16-be").encode()

    pair = rb"(?i)\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})"
    return re.sub(pair, one_character, data)


def _check_depth(data: bytes, file: str) -> None:
    """Refuse deep nesting before the composer meets it, since that recurses in C."""
    depth = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise Untranslatable(f"is nested deeper than {MAX_DEPTH}", Place(file, 1))


class _Builder:
    def __init__(self, file: str) -> None:
        self._file = file
        self._count = 0
        self._scalars = yaml.constructor.SafeConstructor()

    def value(self, node: yaml.Node, depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise Untranslatable("is too large, with its aliases expanded", self._place(node))
        if isinstance(node, yaml.SequenceNode):
            return [self.value(each, depth + 1) for each in node.value]
        if isinstance(node, yaml.MappingNode):
            found = Map(self._place(node))
            for key, place, value in self._entries(node, depth):
                found[key], found.places[key] = value, place
            return found
        return self._scalar(node)

    def _entries(self, node: yaml.MappingNode, depth: int) -> Iterator[tuple[str, Place, Any]]:
        """Yield the entries of the mappings that are merged in, and then the mapping's own."""
        for value in (value for key, value in node.value if key.tag == f"{_TAG}merge"):
            sources = self.value(value, depth + 1)
            for source in reversed(sources) if isinstance(sources, list) else [sources]:
                if not isinstance(source, Map):
                    raise Untranslatable("only a mapping can be merged with <<", self._place(value))
                yield from ((name, source.places[name], each) for name, each in source.items())
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Untranslatable(
                    "is not valid YAML: put a value that begins with {{ in quotes", self._place(key)
                )
            if key.tag != f"{_TAG}merge":
                yield scalar_text(key.value), self._place(key), self.value(value, depth + 1)

    def _scalar(self, node: Any) -> Any:
        kind = node.tag.removeprefix(_TAG)
        if not node.style and re.fullmatch(r"0o[0-7]{1,20}", node.value):
            return int(node.value, 8)
        # Go's parser has no numbers in base 60, and Argo keeps a date as text.
        if kind not in ("null", "bool", "int", "float") or ":" in node.value:
            return node.value
        try:
            return getattr(self._scalars, f"construct_yaml_{kind}")(node)
        except (ValueError, LookupError):
            return node.value

    def _place(self, node: yaml.Node) -> Place:
        return Place(self._file, node.start_mark.line + 1)
