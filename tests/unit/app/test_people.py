"""The `oidc` setting, and who a provider's claims make someone."""

import re

import pytest

from leader.app.oidc.people import identity_of, person_of
from leader.config.oidc import Oidc
from leader.config.settings import Settings
from leader.definition.parsing.readers import LABEL
from leader.errors import BadInput, Forbidden

OIDC = Oidc("https://id.example.com", "leader", roles={"a": "viewer", "b": "admin"})
BASE = "issuer: 'https://id.example.com', client-id: x"


def settings(tmp_path, text, **more):
    return Settings.gather({}, {"LEADER_HOME": str(tmp_path), "LEADER_OIDC": text, **more})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{client-id: x, default-role: viewer}", "needs `issuer`"),
        (f"{{{BASE}}}", "nobody could sign in"),
        (f"{{{BASE}, roles: {{a: boss}}}}", "viewer, operator or admin"),
        (f"{{{BASE}, group-claim: g}}", "groups-claim"),
        (f"{{{BASE}, auth-params: {{state: x}}}}", "Leader sets state itself"),
        ("{issuer: 'http://id.example.com', client-id: x}", "https://"),
    ],
)
def test_a_wrong_setting_names_its_cause(tmp_path, text, cause):
    with pytest.raises(BadInput, match=re.escape(cause)):
        settings(tmp_path, text)


def test_the_secret_may_come_from_its_own_variable_as_a_file_saves_it(tmp_path):
    text = f"{{{BASE}, client-secret: old, scopes: email groups, default-role: Viewer}}"
    oidc = settings(tmp_path, text, LEADER_OIDC_CLIENT_SECRET="new\r\n").oidc
    assert (oidc.client_secret, oidc.default_role) == ("new", "viewer")
    assert oidc.scopes == ("openid", "email", "groups")


def test_no_person_has_a_name_that_a_token_or_another_person_could_have():
    given = ("admin", "Admin@X.org", "\N{KELVIN SIGN}@x.org")
    names = [person_of({"sub": "1", "email": each}, OIDC).name for each in given]
    assert names == ["admin@oidc", "admin@x.org", "\N{KELVIN SIGN}@x.org"]
    assert not any(re.fullmatch(LABEL, name) for name in names)


@pytest.mark.parametrize(
    ("name", "claims", "role"),
    [
        ("groups", {"groups": ["a", "b", 3]}, "admin"),
        ("groups", {"groups": "a"}, "viewer"),
        ("realm_access.roles", {"realm_access": {"roles": ["b"]}}, "admin"),
        ("https://x.org/groups", {"https://x.org/groups": ["a"]}, "viewer"),
    ],
)
def test_the_highest_role_of_the_groups_counts(name, claims, role):
    oidc = OIDC._replace(groups_claim=name)
    person = person_of({"sub": "1", "email": "a@x.org", **claims}, oidc)
    assert identity_of(person, oidc, {}).role == role


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({}, "no claim 'email'"),
        ({"email": "a\n@x.org"}, "no line"),
        ({"email": "a@x.org"}, "names no groups in the claim 'groups'"),
        ({"email": "a@x.org", "_claim_names": {"groups": "src1"}}, "more groups than"),
    ],
)
def test_claims_that_give_no_rights_say_why(claims, cause):
    with pytest.raises(Forbidden, match=cause):
        identity_of(person_of({"sub": "1", **claims}, OIDC), OIDC, {})
