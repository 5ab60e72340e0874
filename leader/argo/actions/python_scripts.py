"""Puts `os.environ` in place of the tags in a Python script, where each is a whole string."""

import ast
import re
import warnings
from collections.abc import Callable

from leader.argo.actions.variables import Pieces
from leader.argo.expressions import values
from leader.argo.expressions.tags import Tag

_MARK = "__argo_tag_{}__"
_WHOLE_STRING = re.compile(r"""[rRuU]?('''|\"\"\"|'|")__argo_tag_(\d+)__\1""")


def with_variables(pieces: Pieces, variable_for: Callable[[Tag], str]) -> str | None:
    """Return the script, or None if some value has to be pasted into its text."""
    found = {n: piece for n, piece in enumerate(pieces) if isinstance(piece, Tag)}
    text = "".join(p if isinstance(p, str) else _MARK.format(n) for n, p in enumerate(pieces))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    # Only a literal can stand in these places.
    holders = (each for each in ast.walk(tree) if isinstance(each, ast.JoinedStr | ast.pattern))
    literals = {id(node) for holder in holders for node in ast.walk(holder)}
    whole = {
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and id(node) not in literals
    }
    strings = {int(match[2]): match[1] for match in _WHOLE_STRING.finditer(text)}
    if strings.keys() != found.keys() or not whole >= set(map(_MARK.format, found)):
        return None
    if any(
        "\\" in s or strings[n] in s for n, tag in found.items() for s in values.samples(tag.value)
    ):
        return None
    # An `import os` in a function makes the name local, also in the lines above it.
    if re.search(r"(?m)\bos\b(?!\.)|^[ \t]+import .*\bos\b", re.sub(r"(?m)^import .*", "", text)):
        return None
    text = _WHOLE_STRING.sub(lambda m: f'os.environ["{variable_for(found[int(m[2])])}"]', text)
    return _with_import(text, tree)


def _with_import(text: str, tree: ast.Module) -> str:
    line = 1
    for node in tree.body:
        if isinstance(node, ast.Import) and any(
            each.name == "os" and not each.asname for each in node.names
        ):
            return text
        if not isinstance(node, ast.Import | ast.ImportFrom):
            break
    for node in tree.body:
        is_docstring = node is tree.body[0] and ast.get_docstring(tree) is not None
        if not is_docstring and getattr(node, "module", "") != "__future__":
            line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            break
    lines = text.split("\n")
    return "\n".join([*lines[: line - 1], "import os", *lines[line - 1 :]])
