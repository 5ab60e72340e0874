"""Reads the value of each kind of setting, or raises `DefinitionError`."""

import os
import re
from pathlib import Path

from leader.config import cluster_names
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import DefinitionError, suggest
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Reader
from leader.ports.broker_address import BrokerAddress

SERVER_PATHS = (
    "api", "static", "jobs", "new", "schedules", "units", "healthz", "readyz", "metrics",
)  # fmt: skip

broker_address = readers.parsed(BrokerAddress.parse)


def cluster(node: Node) -> str:
    if not cluster_names.exists(name := readers.text(node)):
        known = cluster_names.all_names()
        choices = f"{', '.join(known[:-1])} or {known[-1]}"
        raise DefinitionError(node.place, f"must be {choices}, not {name!r}{suggest(name, known)}")
    return name


def namespace(node: Node) -> str:
    name = readers.text(node)
    if not name.isascii() or not name.replace("-", "").isalnum() or name != name.lower():
        raise DefinitionError(node.place, f"{name!r} is not a namespace's name")
    return name


def zookeeper(node: Node) -> str:
    address = readers.text(node).strip()
    host = r"([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?"
    if not re.fullmatch(rf"{host}(, ?{host})*(/(?!\.\.?(/|$))[\w.@+= -]+)*/?", address, re.ASCII):
        raise DefinitionError(node.place, "must be like zk1:2181,zk2:2181/leader")
    return address.replace(", ", ",")


def folder(node: Node) -> Path:
    text = readers.text(node).removeprefix("file://")
    if "://" in text:
        raise DefinitionError(node.place, "must be a folder")
    base = Path(node.place.file).parent if node.place.line else Path()
    return Path(os.path.abspath(base / os.path.expanduser(text)))


def storage(node: Node) -> str:
    text = readers.text(node).strip()
    if "://" not in text.removeprefix("file://"):
        return str(folder(node))
    if not re.fullmatch(r"s3://[a-z0-9][a-z0-9.-]{1,62}(/(?!\.\.?(/|$))[^/\s?#]+)*/?", text):
        raise DefinitionError(node.place, "must be a folder, or like s3://bucket/prefix")
    return text.rstrip("/")


def endpoint(node: Node) -> str:
    if not re.fullmatch(r"https?://[^/@\s]+/?", text := readers.text(node).strip()):
        raise DefinitionError(node.place, "must be like http://minio.storage:9000")
    return text


def seconds_within(least: float, most: float) -> Reader:
    def read(node: Node) -> float:
        if not least <= (seconds := readers.duration(node)) <= most:
            raise DefinitionError(node.place, f"must be from {least:g}s to {most:g}s")
        return seconds

    return read


def http_address(node: Node) -> str:
    if not re.fullmatch(
        r"https?://[\w.:\[\]-]+(/[!-~]*)?", text := readers.text(node).strip(), re.ASCII
    ):
        raise DefinitionError(node.place, "must be like https://leader.example.com, with no login")
    return text


def path_prefix(node: Node) -> str:
    prefix = readers.text(node).strip().rstrip("/")
    if not re.fullmatch(r"(/\w[\w.~-]*)*", prefix, re.ASCII):
        raise DefinitionError(node.place, "must be a path like /leader")
    if (first := prefix[1:].partition("/")[0]) in SERVER_PATHS:
        raise DefinitionError(
            node.place, f"can't begin with /{first}, which the server itself uses"
        )
    return prefix


def shell_role(node: Node) -> str:
    if (role := readers.word(node).lower()) not in ("operator", "admin", "none"):
        raise DefinitionError(node.place, f"must be operator, admin or none, not {role!r}")
    return role


def text_list(node: Node) -> tuple[str, ...]:
    """Read a list, or text with commas. `none` is an empty list."""
    texts = (
        part.strip() for item in readers.one_or_more(node) for part in readers.text(item).split(",")
    )
    return tuple(text for text in texts if text and text != "none")


def servers(node: Node) -> tuple[str, ...]:
    return tuple(http_address(Node(node.place, each)).rstrip("/") for each in text_list(node))


def secret(node: Node) -> str:
    if not re.fullmatch(r"[!-~]{16,500}", text := readers.text(node).strip()):
        raise DefinitionError(node.place, "must be 16 to 500 ASCII characters, with no space")
    return text


def login(node: Node) -> str:
    text = readers.text(node).rstrip("\r\n")
    if not re.fullmatch(r"[^:,\s]+:.+", text) or not text.isprintable():
        raise DefinitionError(node.place, "must be like user:password")
    return text


def pools(node: Node) -> dict[str, int]:
    return {
        readers.label(Node(node.place_of(name), name)): readers.whole(1, 100_000)(limit)
        for name, limit in readers.mapping(node).items()
    }


def channels(node: Node) -> dict[str, str]:
    """Read each channel's address. No error quotes one, nor a key that may be one."""
    example = 'write it like {data-alerts: "slack://…"}'
    if not node.is_null and not isinstance(node.value, dict):
        raise DefinitionError(node.place, f"must give each address a name: {example}")
    found = {}
    for name, address in readers.mapping(node).items():
        if not re.fullmatch(readers.LABEL, name):
            raise DefinitionError(
                node.place_of(name),
                f"a channel's name has at most 40 letters, digits, '.', '_' and '-': {example}",
            )
        text = address.value.strip() if isinstance(address.value, str) else ""
        if not re.fullmatch(r"[\w+-]+://.*", text) or not text.isprintable():
            raise DefinitionError(address.place, f"{name} must have one address: {example}")
        found[name] = text
    return found
