"""The conditions of the program behind `kubectl`."""

import pytest

from leader_frameworks.transfers import kubectl

OBJECT = {"status": {"phase": "Done", "ok": 2, "ready": True, "list": [{"type": "A b"}]}}


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("status.phase == Done", True),
        ("status.phase=Done", True),
        ("status.phase != Done", False),
        ("status.phase in (Lost,Done)", True),
        ("status.phase notin ( Lost, Done )", False),
        ("status.phase == Lost, status.ok > 0", False),
        ("status.ok > 1", True),
        ("status.ok > 2", False),
        ("status.ok < 10", True),
        ("status.phase < 10", False),
        ("status.ready == true", True),
        ("status.list.0.type == A b", True),
        ("status.list.1.type != A b", True),
        ("status.absent ==", False),
        ("status.absent < 1", False),
        ("status.absent notin (x)", True),
    ],
)
def test_a_condition(condition, holds):
    assert kubectl.parse_condition(condition).holds(OBJECT) is holds


@pytest.mark.parametrize("condition", ["", "status.ok", "status.ok >= 1", "a > b", ".a == b"])
def test_a_bad_condition_is_refused_before_the_command_runs(condition, monkeypatch):
    monkeypatch.setenv("PATH", "")

    with pytest.raises(SystemExit, match=r"is not like|needs a whole number"):
        kubectl.main(["kubectl", "command", "create", "until", condition])
