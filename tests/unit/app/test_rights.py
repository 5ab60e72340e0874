"""The one function that decides a right, and the setting that it reads."""

import pytest

from leader.app.access.identity import Identity, teams_of
from leader.app.access.rights import Ownership, Right, decide
from leader.config.settings import Settings
from leader.errors import BadInput

TEAMS = """
data: {groups: [data-eng, "cn=bi,ou=groups"], namespace: etl, allowed-repos: [https://git/data/*]}
pay: {groups: payroll, private: yes, allowed-secrets: []}
"""


def settings(teams=TEAMS, **flags):
    return Settings.gather({"home": "/nowhere", **flags}, {"LEADER_TEAMS": teams})


@pytest.mark.parametrize(
    ("role", "teams", "thing", "expected"),
    [
        ("viewer", (), ("ann", None), "yes no no"),
        ("operator", (), ("ann", None), "yes yes no"),
        ("operator", (), ("bob", None), "yes no no"),
        ("operator", (), (None, None), "yes no no"),
        ("operator", ("data",), ("bob", None), "yes no no"),
        ("operator", ("data",), ("bob", "data"), "yes yes no"),
        ("viewer", ("data",), ("ann", "data"), "yes no no"),
        # Whoever leaves a team keeps no right to what they started in it.
        ("operator", (), ("ann", "data"), "yes no no"),
        ("operator", ("data",), ("ann", "pay"), "hidden hidden hidden"),
        ("viewer", ("pay",), ("bob", "pay"), "yes no no"),
        ("operator", ("data", "pay"), ("bob", "pay"), "yes yes no"),
        ("operator", ("data",), ("ann", "removed"), "hidden hidden hidden"),
        ("admin", (), ("bob", "pay"), "yes yes yes"),
        ("unheard-of", ("data",), ("ann", "data"), "no no no"),
    ],
)
def test_who_may_read_operate_and_administer(role, teams, thing, expected):
    ann = Identity(name="ann", role=role, teams=teams)
    refusals = [decide(ann, right, Ownership(*thing), settings().teams) for right in Right]
    said = ["yes" if not each else "hidden" if each.is_hidden else "no" for each in refusals]
    assert " ".join(said) == expected


def test_groups_give_teams():
    teams = settings().teams
    assert teams_of(["cn=bi,ou=groups", "payroll"], teams) == ("data", "pay")
    assert teams_of(["data", "ou=groups"], teams) == ()


def test_a_teams_settings_take_the_place_of_the_servers():
    server = settings(**{"namespace": "jobs", "allowed-secrets": "shared"})
    data, pay = server.for_team("data"), server.for_team("pay")
    assert (data.namespace, data.text("namespace")) == ("etl", "etl")
    assert (data.allowed_repos, data.allowed_secrets) == (("https://git/data/*",), ("shared",))
    assert (pay.namespace, pay.allowed_repos, pay.allowed_secrets) == ("jobs", None, ())
    assert server.for_team(None) is server
    with pytest.raises(BadInput, match="there is no team 'dat'"):
        server.for_team("dat")


@pytest.mark.parametrize(
    ("teams", "message"),
    [
        ("{data: {privat: true}}", "unknown key 'privat'"),
        ("{data: {private: maybe}}", "private: "),
        ("{data: {namespace: Big_Data}}", "is not a namespace's name"),
        ("{None: {}}", "no team can be named None"),
        ("{a b: {}}", "can't be a name"),
        ("[data]", "expected keys and values"),
        ("{data: {channels: {a: 'slack://hush'}}}", "must list names"),
        ("{data: {channels: ['slack://hush']}}", "must list names"),
    ],
)
def test_a_mistake_in_the_setting_is_named(teams, message):
    with pytest.raises(BadInput, match=message) as raised:
        settings(teams)
    assert "hush" not in str(raised.value)
