"""The chaos command's audit can fail."""

import pytest

from tests.chaos.ledger import violations

STATUS = {
    "id": "j",
    "actions": [{"name": "a", "attempts": [{}, {}]}, {"name": "b", "attempts": [{}]}],
}
NEEDS = {"a": [], "b": ["a"]}
SOUND = [
    "start j a 1",
    "start j a 2",
    "success j a 2",
    "start j b 1",
    "success j b 1",
    "start other a 1",
]


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        (SOUND, []),
        (["start j a 1", *SOUND], ["j a #1 started 2 times"]),
        ([*SOUND, "tick j a 1"], ["j a #1 overlaps attempt 2"]),
        ([SOUND[3], *SOUND[:3], SOUND[4]], ["j b #1 started before its needs were complete"]),
        (SOUND[:4], ["j b is complete by attempt 1, which the ledger denies"]),
    ],
)
def test_the_ledger_shows_each_violation(lines, found):
    assert list(violations(lines, STATUS, NEEDS)) == found
