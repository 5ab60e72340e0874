from collections import Counter

import pytest

from tests.simulation.__main__ import try_seed
from tests.simulation.scenario import Scenario
from tests.simulation.world import FAULTS

SEEDS = range(600)


def features_in(state):
    for node in state.actions.values():
        is_group = state.kind_of(node) == "group"
        started = [each for each in state.attempts[node.name] if each.nonce]
        found = {
            "nested item": is_group and node.item and "/" in node.name,
            "later round": state.is_round(node) and node.index,
            "group retry": is_group and node.failures and node.state == "complete",
            "group timeout": node.timed_out,
            "lock": any(each.lock for each in started),
            "reused worker": any(each.ticket > 1 for each in started),
            "unit": any(each.unit for each in started),
            "stale": node.stale,
            "postponed": node.postponed,
            **({node.intervention.verb.value: node.state.ended} if node.intervention else {}),
        }
        yield from (name for name, holds in found.items() if holds)


def test_the_promises_hold_under_every_fault():
    faults, ends, met = Counter(), set(), set()
    for seed in SEEDS:
        try:
            scenario = Scenario(seed).run()
        except Exception as error:
            error.add_note(f"replay it: python -m tests.simulation --replay {seed}")
            raise
        faults += scenario.world.injected
        ends.add(scenario.promises.state.job.state)
        met.update(features_in(scenario.promises.state))

    assert set(faults) == set(FAULTS)
    assert ends == {"complete", "failed", "canceled"}
    assert met == {
        "nested item",
        "later round",
        "group retry",
        "group timeout",
        "lock",
        "reused worker",
        "unit",
        "stale",
        "postponed",
        "retry",
        "stop",
        "mark-complete",
        "skip",
    }


def test_a_seed_replays_its_run():
    def story(seed):
        lines = []
        Scenario(seed, trace=lines.append).run()
        return lines

    assert story(7) == story(7) != story(8)


@pytest.mark.parametrize(
    ("mutant", "harm"),
    [
        ("no-fence", "an ended job changed"),
        ("keep-outdated", "an outdated result was kept"),
        ("no-go", "an attempt started twice"),
        ("no-wait", "a delivered result was lost"),
        ("act-then-record", "a worker was deleted while in use"),
    ],
)
def test_a_missing_safeguard_is_caught(mutant, harm):
    assert any(try_seed(mutant, seed)[1] == harm for seed in SEEDS)
