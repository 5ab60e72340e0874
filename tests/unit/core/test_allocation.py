from hypothesis import given
from hypothesis import strategies as st

from leader.core.model.allocation import Allocation, allocate


def allocation(job, *, epoch=1, **counts):
    return Allocation(job=job, slug=job, epoch=epoch, **counts)


def always(_):
    return True


@given(
    st.integers(1, 4),
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3), st.integers(0, 3))),
)
def test_no_order_of_asking_and_giving_back_passes_the_limit(limit, ready_queue):
    allocations, held = [], dict.fromkeys("abc", 0)
    for job, ended, wanted in ready_queue:
        held[job] = max(held[job] - ended, 0)
        allocations, permits_granted = allocate(
            allocations, allocation(job, held=held[job], wanted=wanted), limit, always
        )
        held[job] += permits_granted

        assert permits_granted <= wanted
        assert sum(held.values()) == sum(each.held for each in allocations) <= limit


def test_a_free_place_goes_to_who_asked_first_unless_that_job_has_no_leader():
    allocations = [allocation("first", wanted=1), allocation("second", wanted=1)]

    assert allocate(allocations, allocation("second", wanted=1), 1, always)[1] == 0
    assert allocate(allocations, allocation("first", wanted=1), 1, always)[1] == 1
    assert allocate(allocations, allocation("second", wanted=1), 1, lambda _: False)[1] == 1


def test_a_deposed_leader_changes_nothing():
    allocations = [allocation("a", epoch=2, held=1)]

    assert allocate(allocations, allocation("a", wanted=1), 5, always) == (allocations, 0)


def test_a_higher_rank_is_served_first_although_it_asked_later():
    waiting = [allocation("backfill", wanted=1, rank=-1), allocation("tonight", wanted=1)]

    assert [allocate(waiting, each, 1, always)[1] for each in waiting] == [0, 1]


def test_a_backfill_leaves_a_quarter_free_unless_there_is_only_one_permit():
    past = allocation("past", wanted=100, backfill=True)
    assert [allocate([], past, limit, always)[1] for limit in (0, 1, 2, 4, 10)] == [0, 1, 1, 3, 7]


def test_a_waiting_backfill_of_a_higher_rank_does_not_block_what_it_leaves_free():
    allocations, _ = allocate([], allocation("past", wanted=100, backfill=True, rank=9), 8, always)
    assert allocate(allocations, allocation("tonight", wanted=5), 8, always)[1] == 2
