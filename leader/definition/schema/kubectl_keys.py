"""Reads `kubectl`, which changes an object in Kubernetes, waits for it and reads from it."""

from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.fields import TEXT, Expressions, Key, Table, either
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Template
from leader.definition.schema import action_values
from leader.definition.schema.scope import Scope


def _conditions(node: Node) -> tuple[str, ...]:
    from leader_frameworks.transfers import kubectl

    found = []
    for each in readers.one_or_more(node):
        found.append(text := readers.template(each))
        # One with an expression or a variable is checked when the action runs.
        if "$" not in text:
            try:
                kubectl.parse_condition(text)
            except kubectl.Failure as error:
                raise DefinitionError(each.place, str(error)) from None
    return tuple(found)


def _outputs(node: Node) -> list[str]:
    """Return the program's arguments, which are pairs of a language and NAME=QUERY."""
    words = []
    for name, source in readers.mapping(node).items():
        language, written = "jsonpath", source
        if not isinstance(source.value, str):
            if list(readers.mapping(source)) != ["jq"]:
                raise DefinitionError(
                    source.place, 'must be like "{.metadata.name}", in quotes, or {jq: FILTER}'
                )
            language, written = "jq", readers.mapping(source)["jq"]
        query = readers.template(written)
        entry = f"{action_values.output_name(node, name)}={query}"
        words += [language, Template(entry, query.place) if isinstance(query, Template) else entry]
    return words


_JQ = {"jq": Key(readers.template, TEXT, "A filter for jq.", Expressions.BY_READER)}
KEYS = {
    "command": Key(
        readers.templates, fields.list_of(TEXT), "The words after `kubectl`.", Expressions.BY_READER
    ),
    "until": Key(
        _conditions,
        fields.one_or_more(TEXT),
        "Conditions on the object, such as `status.succeeded > 0`, that must all hold.",
        Expressions.BY_READER,
    ),
    "fail-if": Key(
        _conditions,
        fields.one_or_more(TEXT),
        "Conditions on the object, any of which fails the attempt.",
        Expressions.BY_READER,
    ),
    "outputs": Key(
        _outputs,
        fields.by_name(either(TEXT, fields.object_of(_JQ, "jq"))),
        "Outputs to read from the object, each by a JSONPath template or with jq.",
        Expressions.BY_READER,
    ),
}


def keys(scope: Scope) -> Table:
    return {
        "kubectl": Key(
            lambda node: _words(node, scope),
            fields.object_of(KEYS, "command"),
            "A command of kubectl's, and what to wait for in its object.",
            Expressions.BY_READER,
        )
    }


def _words(node: Node, scope: Scope) -> tuple[str, ...]:
    """Return the arguments of the program, which are pairs of a key and its value."""
    given = scope.reader(KEYS)(node)
    if not given.wrong and not given.get("command"):
        raise DefinitionError(
            node.place, "needs a `command`, such as [apply, --filename, job.yaml]"
        )
    words: list[str] = []
    for key in ("command", "until", "fail-if"):
        for each in given.get(key, ()):
            words += [key, each]
    return (*words, *given.get("outputs", ()))
