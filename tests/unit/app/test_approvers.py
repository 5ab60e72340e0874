"""Whom an entry of `approvers` means."""

import pytest

from leader.app.access.approvers import approvers_of, why_not
from leader.app.access.identity import Identity, SignIn
from leader.app.access.rights import Visibility
from tests.support.story import Story


def person(name, *groups):
    return Identity(name=name, role="viewer", groups=groups, sign_in=SignIn.OIDC)


CALLERS = {
    "person": person("åda@example.com"),
    "member": person("bo@example.com", "leads", "org:leads", "åda@example.com", "token:leads"),
    "token": Identity(name="leads", role="viewer"),
    "admin": Identity(name="admin", role="admin"),
}


@pytest.mark.parametrize(
    ("entry", "meant"),
    [
        ("leads", ["member", "token"]),
        ("group:leads", ["member"]),
        ("'Group: leads'", ["member"]),
        ("group:Leads", []),
        ("org:leads", ["member"]),
        ("token:leads", ["token"]),
        ("person:leads", []),
        ("åda@example.com", ["person", "member"]),
        ("person:åDA@Example.com", ["person"]),
        ("token:åda@example.com", []),
    ],
)
def test_only_those_of_the_named_kind_may_answer(entry, meant):
    state = Story.of(
        f"flow: [{{name: ask, approval: {{question: Go, approvers: [{entry}]}}}}]"
    ).state
    rule = approvers_of(state, "ask")
    refusals = {
        kind: why_not(Visibility(who, {}), state.job, rule, approves=True)
        for kind, who in CALLERS.items()
    }
    assert [kind for kind, refusal in refusals.items() if not refusal] == meant
