"""The audit of `chaos --pipelines` can fail."""

import pytest

from tests.chaos.pipelines import ledger
from tests.chaos.pipelines.ledger import Alerts, Ledger, job_id

SINCE = dict.fromkeys(("tick", "tock", "flaky", "window"), 0)


def ran(job, given="-"):
    return [f"start {job} {given}", f"success {job} {job}#1"]


TICK, TOCK, NEXT, BOTH, EITHER = (job_id(e, 6) for e in ("tick", "tock", "next", "both", "either"))
FOLLOWERS = [line for job in (NEXT, BOTH, EITHER) for line in ran(job, f"{TICK}#1")]
SOUND = [*ran(TICK), *ran(TOCK), *FOLLOWERS]


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        (SOUND, []),
        (SOUND[:-2], [f"{EITHER} started 0 times"]),
        ([*SOUND, *ran(TOCK)], [f"{TOCK} started 2 times"]),
        (
            [*ran(TICK), *FOLLOWERS, *ran(TOCK)],
            [f"{BOTH} started before {TOCK}, {TICK} had succeeded"],
        ),
        ([*SOUND[:-2], *ran(EITHER, "old")], [f"{EITHER} was given old"]),
    ],
)
def test_it_shows_a_slot_or_an_after_that_is_lost_doubled_or_early(lines, found):
    assert list(ledger.slot_violations(Ledger(lines), SINCE, 6)) == found


@pytest.mark.parametrize(
    ("built", "problems"),
    [(["a..b", "b..c"], 0), (["a..c"], 0), (["a..b"], 1), (["b..c"], 1), (["a..c", "a..c"], 1)],
)
def test_it_shows_a_push_that_is_lost_or_doubled(built, problems):
    lines = [
        line
        for n, given in enumerate(built)
        for line in (*ran(f"build-{n}", given), *ran(f"deploy-{n}", f"build-{n}#1"))
    ]
    assert len(list(ledger.push_violations(Ledger(lines), "a", ["b", "c"]))) == problems


def test_it_shows_an_alert_that_is_lost_or_repeats_without_a_kill():
    late = {"title": "flaky is late", "message": "Slot: 1970-01-01 00:00:10 UTC"}
    digest = {"title": "flaky: 4 failures", "message": "1970-01-01 00:00:10 UTC: note: exit code 1"}

    def found(messages, kills=()):
        return list(ledger.alert_violations(Alerts(messages), SINCE, 10, kills))

    assert found([(20, late), (21, digest)]) == []
    assert found([(20, late)]) == [f"no alert 'flaky has failed' came for {job_id('flaky', 10)}"]
    assert len(found(repeated := [(20, late), (21, digest), (30, late)], [25])) == 1
    assert found(repeated, [20.1]) == []
