"""Translates a container's variables, and the `$(NAME)` by which Kubernetes reads them."""

import re
from typing import Any

from leader.argo.expressions import tags, values
from leader.argo.expressions.tags import Tag
from leader.argo.expressions.values import Expr, Text, Variable
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.fields import Fields, dig, scalar_text
from leader.argo.report import Untranslatable

Pieces = list[str | Tag]
_ARGOS_OWN = re.compile(
    r"\bARGO_(?:NODE_ID|TEMPLATE|DEADLINE|PROGRESS_FILE|(?:CONTAINER|WORKFLOW)_NAME)\b"
)
_REFERENCE = re.compile(r"\$\$|\$\(([A-Za-z_][\w.-]*)\)")


class Variables:
    """Collects an action's `env`, `secrets` and `expand`, and the variables that need its `pod`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.env: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        self.in_pod: dict[str, Any] = {}
        self._expand: dict[str, None] = {}
        self._has_unknown_names = False

    def read(self, container: Fields, *, has_outputs: bool) -> None:
        self._has_unknown_names = "envFrom" in container
        for entry in container.children("env"):
            name = entry.text("name")
            with entry.translating("valueFrom" if "valueFrom" in entry else "value"):
                path = scalar_text(dig(entry.data, "valueFrom", "fieldRef", "fieldPath"))
                if "workflows.argoproj.io/" in path:
                    entry.raw("valueFrom")
                    self.set(name, self._of_argos_label(path))
                elif "valueFrom" in entry:
                    # Leader masks `secrets` in outputs, which would change what later steps get.
                    source = tags.filled(entry.child("valueFrom").data, self._scope.lookup)
                    self._set_from(name, source, is_masked=not has_outputs)
                else:
                    self.set(name, tags.flattened(self.pieces(entry.text("value"))))
            entry.finish("value")
        for key in ("command", "args", "source"):
            names = _ARGOS_OWN.findall(scalar_text(container.data.get(key)))
            for name in (name for name in names if not self.has(name)):
                container.problem(key, f"only Argo sets {name}: use one of Leader's own variables")

    def _of_argos_label(self, path: str) -> Text:
        if not re.search(r"argoproj\.io/workflow\W+$", path):
            raise Untranslatable("only Argo's pods have this field: give the variable a `value`")
        return self._scope.translate("{{workflow.name}}")

    def set(self, name: str, value: Text) -> None:
        if len(value) == 1 and isinstance(value[0], Variable) and value[0].source:
            self.in_pod[name] = value[0].source
        else:
            self.env[name] = self.word(value)

    def secret(self, name: str, reference: Fields) -> Variable:
        """Set a variable from the key of a Secret."""
        source = {"secretKeyRef": tags.filled(reference.data, self._scope.lookup)}
        self._set_from(name, source, is_masked=True)
        return Variable(name, "a secret")

    def _set_from(self, name: str, source: Any, *, is_masked: bool) -> None:
        path = f"{dig(source, 'secretKeyRef', 'name')}/{dig(source, 'secretKeyRef', 'key')}"
        is_plain = re.fullmatch(r"[A-Za-z_]\w* [a-z0-9.-]+/[\w.-]+", f"{name} {path}")
        if is_masked and is_plain and not dig(source, "secretKeyRef", "optional"):
            self.secrets[name] = path
        else:
            self.in_pod[name] = source

    def has(self, name: str) -> bool:
        return name in self.env or name in self.secrets or name in self.in_pod

    def pieces(self, text: str) -> Pieces:
        """Split a word of a command, in which Kubernetes reads `$(NAME)` and takes `$$` for `$`."""
        found: Pieces = []
        for piece in tags.split(text, self._scope.lookup):
            if isinstance(piece, str):
                found += self._expanded(piece)
            elif not any(map(self._references, values.samples(piece.value))):
                found.append(piece)
            # Kubernetes reads a value that Argo has pasted in as it reads the rest.
            elif any(
                isinstance(p, Expr) and any(map(self._references, p.samples)) for p in piece.value
            ):
                raise Untranslatable(
                    "Kubernetes would replace the `$$` or `$(NAME)` in its value, which is text here: "
                    "write that in the command"
                )
            else:
                for part in piece.value:
                    found += self._expanded(part) if isinstance(part, str) else [Tag("", (part,))]
        return found

    def _references(self, text: str) -> list[re.Match[str]]:
        return [
            match
            for match in _REFERENCE.finditer(text)
            if not (name := match[1])
            or self.has(name)
            or (self._has_unknown_names and name.isupper())
        ]

    def _expanded(self, text: str) -> Pieces:
        found: Pieces = []
        position = 0
        for match in self._references(text):
            variable = Tag(name, (Variable(name, f"$({name})"),)) if (name := match[1]) else "$"
            found += [text[position : match.start()], variable]
            position = match.end()
        return [*found, text[position:]]

    def word(self, text: Text) -> str:
        """Return a value for `command`, `args` or `env`."""
        return values.render(
            tuple(self._reference(p) if isinstance(p, Variable) else p for p in text)
        )

    def _reference(self, variable: Variable) -> str:
        self._expand[name := self._provide(variable)] = None
        return f"$({name})"

    def _provide(self, variable: Variable) -> str:
        """Return the name under which a variable is set, which is numbered if another has its own."""
        name, number = variable.name, 1
        if variable.source:
            while self.has(name) and self.in_pod.get(name) != variable.source:
                number += 1
                name = f"{variable.name}_{number}"
            self.in_pod[name] = variable.source
        return name

    def carrying(self, tag: Tag, script: str) -> str:
        """Return the name of a variable that brings a tag's value to a script."""
        if len(tag.value) == 1 and isinstance(tag.value[0], Variable):
            return self._provide(tag.value[0])
        word = self.word(tag.value)
        if param := re.fullmatch(r"\$\{\{ params\.([\w-]+) \}\}", word):
            name = f"PARAM_{variable_name(param[1])}"
            if not self._is_taken(name, script):
                return name
        parts = [p for p in tag.name.split(".") if p not in ("inputs", "parameters", "workflow")]
        # The prefix keeps a parameter such as `path` from replacing a variable that programs read.
        name = f"INPUT_{variable_name('_'.join(parts) or 'value')}"
        numbered = (name if n == 1 else f"{name}_{n}" for n in range(1, len(script) + 999))
        name = next(
            each
            for each in numbered
            if self.env.get(each) == word or not self._is_taken(each, script)
        )
        self.env[name] = word
        return name

    def _is_taken(self, name: str, script: str) -> bool:
        return self.has(name) or bool(re.search(rf"\b{name}\b", script))

    def keys(self) -> Keys:
        return {"env": self.env, "secrets": self.secrets, "expand": list(self._expand)}

    def pod_entries(self) -> list[Keys]:
        return [{"name": name, "valueFrom": source} for name, source in self.in_pod.items()]


def variable_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name).upper()
