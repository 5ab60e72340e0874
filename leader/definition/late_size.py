"""Reads the `resources` whose expressions are filled in only when their action is ready."""

import re
from collections.abc import Mapping

from msgspec import structs

from leader.core.model.plan import Resources
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import DefinitionError, SourceLocation
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Reader
from leader.expressions.errors import ExpressionError

MAX_GPUS = 1000
# This maps each written key to its field of `Resources`, and to its reader.
FIELDS: dict[str, tuple[str, Reader]] = {
    "cpu": ("millicores", readers.cpu),
    "memory": ("memory", readers.memory),
    "gpu": ("gpus", readers.whole(0, MAX_GPUS)),
    "disk": ("disk", readers.disk),
}
# A limit goes into the pod as it is, and Kubernetes reads 512m as half a byte.
LIMITS = {
    "cpu": (r"[0-9.]+m?", "2 or 500m"),
    "memory": (r"[0-9.]+([KMGT]i|[MGT])?", "512Mi or 2Gi"),
}


def late_size(known: Resources, written: Mapping[str, str]) -> Resources:
    """Return `known` with the written amounts in place, or raise `ExpressionError`."""
    amounts = {FIELDS[key][0]: _amount(key, key, written) for key in FIELDS if key in written}
    for key, (pattern, example) in LIMITS.items():
        if (text := written.get(name := f"{key}-limit")) is None:
            continue
        if not re.fullmatch(pattern, text):
            raise ExpressionError(
                f"resources: {name}: when it is decided at run time, it must be like {example}, "
                f"not {text[:80]!r}"
            )
        field = FIELDS[key][0]
        if _amount(name, key, written) < amounts.get(field, getattr(known, field)):
            raise ExpressionError(f"resources: {name} is less than {key}")
    return structs.replace(known, **amounts)


def _amount(key: str, kind: str, written: Mapping[str, str]) -> int:
    try:
        # No amount is this long, and a message quotes the text.
        return int(FIELDS[kind][1](Node(SourceLocation(key), written[key].strip()[:80])))
    except DefinitionError as error:
        raise ExpressionError(f"resources: {key}: {error.message}") from None
