"""The live view of a job with groups, fan-outs and loops."""

import random
import re

import pytest

from leader.cli.output.live import draw
from leader.cli.output.live_model import LiveModel
from leader.cli.output.terminal import OutputStream
from leader.core.model.facts import ContainerGone, InterventionRequested
from leader.core.model.plan import Repeat
from leader.core.model.state import Event, Intervention, State, Verb
from tests.support.jobs import spec
from tests.support.story import Story
from tests.support.views import events_of, group

THRICE = Repeat(until="round == 2", max=5)
VERBS = (Verb.RETRY, Verb.RETRY, Verb.STOP, Verb.MARK_COMPLETE)


def drawn(model):
    """Returns the lines without their signs, clocks and bars."""
    lines = draw(OutputStream(None), model, 0)
    return [re.sub(r"^( *)\S |  +(0s)? *[━─]* ?", r"\1 ", line)[1:].rstrip() for line in lines]


class Following:
    def __init__(self, story):
        self._story, self._seen = story, 0
        self.model = LiveModel(lambda: story.state)

    def lines(self):
        for event in events_of(self._story):
            if event.seq > self._seen:
                self.model.take(event)
                self._seen = event.seq
        return drawn(self.model)


def start(story, *actions):
    for action in actions:
        story.start(story.state.attempts[action][-1].container)


def intervene(story, verb, action):
    """Asks for it, and ends the attempts that it stops."""
    asked, number = Intervention(verb=verb, user="ada", time=0), story.state.job.interventions + 1
    story.tell(
        InterventionRequested(number=number, generation=1, action=action, intervention=asked)
    )
    for attempt in [each for each in story.state.live_attempts() if each.stop_reason]:
        story.end(143, attempt.container, interrupted=True)
        story.tell(ContainerGone(attempt.container, "uid"))


def test_a_fan_out_opens_into_its_steps_and_a_group_and_a_loop_into_what_runs():
    story = Story(
        *group("each", "get", "load", for_each=["a", "b", "c"]),
        *group("prep", "one", "two"),
        *group("train", "fit", repeat=THRICE),
    )
    following = Following(story)
    for action in ("each[0]/get", "each[0]/load", "each[1]/get", "prep/one", "train[0]/fit"):
        story.finish(action)
    story.finish("each[1]/load", 1)
    start(story, "each[2]/get", "prep/two", "train[1]/fit")

    assert following.lines() == [
        "each 2/3, 1 failed, 1 running",
        "  get 2/3, 1 running",
        "  load 2/3, 1 failed",
        "prep 1/2, 1 running",
        "  two",
        "train 2 rounds so far",
        "  fit",
        "job 6/10, 1 failed, 3 running",
    ]


def test_groups_stay_closed_where_there_is_no_room():
    story = Story(*(each for n in range(14) for each in group(f"g{n}", "a")), parallelism=20)

    lines = Following(story).lines()

    assert lines[:12] == [f"g{n} 0/1" for n in range(12)]
    assert lines[12:] == ["and 2 more", "job 0/14"]


@pytest.mark.parametrize("seed", range(30))
def test_the_events_lead_to_the_same_counts_as_a_fresh_reading(seed):
    inner = group("inner", "a", spec("parts", for_each=[1, 2]), attempts=2)
    skipping = {"for_each": ["x", "y", "z"], "when": "item != 'y'"}
    story = Story(
        *group("each", "get", inner, spec("tidy", in_finally=True), attempts=2, **skipping),
        *group("train", spec("fit", attempts=2), for_each=[1, 2], repeat=THRICE),
        *group("last", "a", "b", needs=("each",)),
    )
    story.wait(1)
    following, chance = Following(story), random.Random(seed)

    while story.live:
        story.finish(chance.choice(story.live), int(chance.random() < 0.2))
        story.tell()
        if seed % 2 and story.state.job.interventions < 10 and chance.random() < 0.3:
            following.lines()
            intervene(story, chance.choice(VERBS), chance.choice(list(story.state.actions)))
        start(story, *(each for each in story.live if not story.state.attempts[each][-1].nonce))
        assert sorted(following.lines()) == sorted(drawn(LiveModel(lambda: story.state)))

    counts = following.model.action_states(following.model.root)
    leaves = [each.state for each in story.state.in_order() if not each.children]
    assert counts == {state: leaves.count(state) for state in leaves}


def test_an_event_of_a_step_that_is_gone_is_passed_over():
    model = LiveModel(lambda: Story(spec("a")).state)

    model.take(Event(seq=99, time=0, kind="action", action="old[3]/b", state=State.FAILED))

    assert drawn(model)[-1] == "job 0/1"


def test_an_ended_action_that_a_user_retries_is_shown_again_with_what_that_made_stale():
    story = Story(spec("a"), spec("b", needs=("a",)), spec("other"))
    following = Following(story)
    story.finish("a")
    story.finish("b")
    story.wait(1)
    start(story, "other")
    assert following.lines() == ["other", "job 2/3, 1 running"]

    intervene(story, Verb.RETRY, "a")
    start(story, "a")

    assert following.lines() == ["a attempt 2", "other", "job 1/3, 2 running, 1 stale"]
