"""Reads `approval`, which is a question, or a question with rules for who answers it."""

from leader.core.model.plan import Approval, Approvers
from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.fields import AMOUNT, TEXT, TRUTH, Expressions, Key
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Fields
from leader.definition.schema.scope import Scope

MAX_APPROVERS = 30
EXAMPLE = "{question: Publish?, approvers: [ml-leads]}"
# A list that reads an unset parameter must let nobody answer, and not everybody.
NOBODY = ("(a parameter that is not set)",)


def _approvers(node: Node) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(map(readers.name, readers.one_or_more(node))))
    if not 1 <= len(names) <= MAX_APPROVERS:
        raise DefinitionError(
            node.place, f"must name 1 to {MAX_APPROVERS} people, tokens or groups"
        )
    return names


KEYS = {
    "question": Key(readers.template, TEXT, "What is asked.", Expressions.BY_READER),
    "approvers": Key(
        _approvers, fields.one_or_more(TEXT), "The only people, tokens and groups who may answer."
    ),
    "self": Key(
        readers.truth, TRUTH, "Set it to false if whoever started the job may not approve."
    ),
    "timeout": Key(readers.optional_limit, AMOUNT, "How long to wait for an answer."),
}


def read(node: Node, scope: Scope) -> Approval:
    if isinstance(node.value, str):
        return Approval(question=readers.template(node), timeout=None)
    if isinstance(node.value, list):
        raise DefinitionError(node.place, f"must be a question, or like {EXAMPLE}")
    given: Fields = scope.reader(KEYS)(node)
    if "question" not in given and "question" not in given.wrong:
        raise DefinitionError(node.place, f"needs a `question`, as in {EXAMPLE}")
    if "approvers" in node.value and node.value["approvers"].is_null:
        raise DefinitionError(node.place_of("approvers"), "approvers: name someone, or remove it")
    has_self = "self" in node.value and not node.value["self"].is_null
    approvers = Approvers(
        names=given.get("approvers", NOBODY if "approvers" in node.value else ()),
        allows_self=given.get("self", not has_self),
    )
    question = given.get("question", "")
    return Approval(question=question, timeout=given.get("timeout"), approvers=approvers)
