import random

import pytest

from leader_executor.terminal.channel import Channel


@pytest.mark.parametrize("seed", range(5))
def test_frames_arrive_once_and_in_order_although_messages_are_lost_repeated_and_shuffled(seed):
    dice = random.Random(seed)
    sides, taken = [Channel(30, 0), Channel(30, 0)], [[], []]
    frames = [b"%d" % number for number in range(40)]

    for step in range(4000):
        now = step / 10
        for index, side in enumerate(sides):
            if step < len(frames):
                side.put(frames[step])
            copies = [each for each in side.due(now) for _ in range(dice.choice([0, 1, 1, 1, 2]))]
            if dice.random() < 0.1:
                dice.shuffle(copies)
            for fields, frame in copies:
                if sides[1 - index].take(**fields, now=now):
                    taken[index].append(frame)

    assert taken == [frames, frames]
    assert not any(side.unacknowledged or side.is_silent(now) for side in sides)
    assert sides[0].is_silent(now + 31)
