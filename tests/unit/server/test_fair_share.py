"""How teams share a replica's places and a pool's permits."""

import itertools

from leader.core.model.allocation import Allocation, allocate
from leader.server.scheduler.fair_share import FairShare


def start(share, queues, room):
    started = []
    for job in share.in_turn(queues):
        if len(started) < room and not job.endswith("held"):
            share.note_started(job[0])
            started.append(job)
    return started


def test_a_free_place_goes_to_the_team_that_runs_the_fewest():
    share = FairShare()
    share.recount("aaa")
    queues = {"a": [f"a{n}" for n in range(1000)], "b": ["b-held", "b0", "b1"], "c": ["c0"]}

    assert start(share, queues, 5) == ["b0", "c0", "b1", "a0", "a1"]


def test_teams_take_turns_at_a_single_place():
    share, started = FairShare(), []
    for _ in range(4):
        share.recount([])
        started += start(share, {"a": ["a"], "b": ["b"]}, 1)

    assert started == ["a", "b", "a", "b"]


def test_in_a_pool_priority_only_swaps_a_teams_own_places():
    for ranks in itertools.product((0, 9), repeat=3):
        line = [
            Allocation(job=slug, slug=slug, epoch=1, wanted=1, rank=rank, team=slug[0])
            for slug, rank in zip(("a1", "b1", "a2"), ranks, strict=True)
        ]
        first = "a2" if ranks[2] > ranks[0] else "a1"

        for limit, expected in {1: {first}, 2: {first, "b1"}}.items():
            served = {each.slug for each in line if allocate(line, each, limit, lambda _: True)[1]}
            assert served == expected, ranks
