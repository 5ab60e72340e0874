"""The sweep of units against a job that wants one, on each real store."""

import contextlib

import pytest
from msgspec import structs

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.adapters.stores.zookeeper.store import ZooKeeperStore
from leader.core.model.allocation import Allocation
from leader.core.model.facts import ContainerPhase, ContainerStatus, PermitKey
from leader.core.model.state import Changes
from leader.core.model.unit import ENDED, READY, STARTING, STOPPING, Unit
from leader.core.scheduling.permits import UNIT, PermitDemand
from leader.errors import Unavailable
from leader.runtime.limits.permit_allocator import PermitAllocator
from leader.runtime.persistence import journal, ownership
from leader.runtime.persistence.units import UnitRepository
from leader.runtime.units.reaper import UnitReaper
from tests.support.jobs import PLACEMENT, SIZE, new_job, spec

TIMEOUT, STUCK = 100, 300


class Hosts:
    def __init__(self):
        self.alive, self.undeletable, self.surveys = set(), set(), 0
        self.meanwhile, self.status = [], ContainerStatus(ContainerPhase.RUNNING)

    def statuses(self):
        self.surveys += 1
        while self.meanwhile:
            self.meanwhile.pop()()
        return dict.fromkeys(self.alive, self.status)

    def remove(self, unit):
        if unit in self.undeletable:
            raise Unavailable("the API server is away")
        self.alive.discard(unit)


class World:
    def __init__(self, store, stack):
        self.store, self.hosts, self.units = store, Hosts(), UnitRepository(store)
        state = new_job([spec("a")])
        self.job = state.job
        entry = journal.encode_changes(Changes(plan=state.plan))
        self.lease = store.create(
            "job", entry, journal.encode_job(self.job), ownership.this_process(60)
        )
        stack.callback(self.lease.release)

    def add(self, name="u", **fields):
        unit = Unit(
            name=name, id=name, owner="ada", secret="", target=PLACEMENT, size=SIZE, created=0.0,
            idle_timeout=TIMEOUT, state=READY,
        )  # fmt: skip
        self.units.add(structs.replace(unit, **fields))
        self.hosts.alive.add(name)
        self.permit_allocator = PermitAllocator(self.store, self.job, {}, {name: unit})

    def demand(self, now, *, used=0, wanted=0):
        (granted,) = self.permit_allocator.sync(
            {PermitKey(UNIT, "u"): PermitDemand(used, wanted)}, 1, now
        )
        return granted

    def sweep(self, now):
        sweep = UnitReaper(self.store, now=now, stuck_timeout=STUCK, orphan_timeout=3600)
        sweep.run([self.hosts], lambda _: self.hosts)
        return sweep

    def standing(self, name="u"):
        unit = self.units.find(name)
        return unit.state, unit.reason, name in self.hosts.alive


@pytest.fixture(params=["sqlite", "zookeeper"])
def world(request, tmp_path):
    if request.param == "sqlite":
        store = SqliteStore(tmp_path / "leader.db")
    else:
        store = ZooKeeperStore(request.getfixturevalue("zookeeper"), session_timeout=10)
    with contextlib.closing(store), contextlib.ExitStack() as stack:
        yield World(store, stack)


def test_an_action_that_arrives_between_the_scan_and_the_removal_keeps_the_unit(world):
    world.add()
    granted = []
    world.hosts.meanwhile.append(lambda: granted.append(world.demand(TIMEOUT + 1, wanted=1).count))

    assert world.sweep(TIMEOUT + 1).reclaimed == []

    assert granted == [1]
    assert world.standing() == (READY, None, True)


def test_one_that_arrives_after_the_decision_is_refused_although_the_container_lives(world):
    world.add()
    world.hosts.undeletable.add("u")
    world.sweep(TIMEOUT + 1)

    granted = world.demand(TIMEOUT + 2, wanted=1)

    assert (granted.count, world.standing()) == (0, (STOPPING, "idle", True))
    assert "has ended (idle)" in granted.refusal


@pytest.mark.parametrize("latest", ["created", "last_start", "last_report"])
def test_idleness_counts_from_the_latest_sign_of_use(world, latest):
    world.add(**{latest: 50.0})

    world.sweep(50 + TIMEOUT)
    assert world.standing() == (READY, None, True)
    world.sweep(50 + TIMEOUT + 1)
    assert world.standing() == (ENDED, "idle", False)


def test_an_unknown_state_counts_as_busy_and_no_timeout_as_none(world):
    world.add("newer", state="hibernating")
    world.add("lasting", idle_timeout=None)

    assert world.sweep(10**6).reclaimed == []
    assert world.hosts.alive == {"newer", "lasting"}


def test_heartbeats_keep_a_busy_unit_and_silence_ends_it(world):
    world.add()
    world.demand(0, wanted=1)
    world.permit_allocator.reported["u"] = 1000
    world.demand(1000, used=1)

    world.sweep(1000 + STUCK)
    assert world.standing() == (READY, None, True)
    world.sweep(1000 + STUCK + 1)
    assert world.standing() == (ENDED, "stuck", False)


def test_with_no_leader_to_record_heartbeats_it_gets_longer(world):
    world.add()
    world.demand(0, wanted=1)
    world.lease.release()

    assert world.sweep(STUCK + 1).reclaimed == []
    assert [unit.reason for unit in world.sweep(3601).reclaimed] == ["stuck"]


def test_a_failed_removal_is_retried_and_holds_up_no_other_in_few_requests(world):
    names = [f"u{number}" for number in range(20)]
    for name in names:
        world.add(name)
    world.hosts.undeletable.add("u0")
    world.hosts.alive ^= {"u1", "stray"}

    sweep = world.sweep(TIMEOUT + 1)

    assert sweep.problems == ["u0 could not be swept: the API server is away"]
    assert (world.hosts.alive, world.hosts.surveys) == ({"u0"}, 2)
    assert world.standing("u0") == (STOPPING, "idle", True)
    assert world.standing("u1") == (ENDED, "vanished", False)
    world.hosts.undeletable.clear()
    world.sweep(TIMEOUT + 2)
    assert world.standing("u0") == (ENDED, "idle", False)


def test_a_job_with_no_leader_does_not_wait_for_a_unit_for_ever(world):
    world.add(allocations=[Allocation(job="job", slug="job", epoch=1, wanted=1)])
    assert world.sweep(3601).reclaimed == []
    world.lease.release()

    assert world.sweep(3600).reclaimed == []
    assert [unit.reason for unit in world.sweep(3601).reclaimed] == ["idle"]


def test_a_unit_that_does_not_start_says_why_and_is_given_up_but_is_never_stuck(world):
    world.add(state=STARTING, allocations=[Allocation(job="job", slug="job", epoch=1, held=1)])
    world.hosts.status = ContainerStatus(ContainerPhase.QUEUED, "no node yet")

    assert world.sweep(STUCK + 1).reclaimed == []
    assert world.units.find("u").message == "no node yet"
    world.sweep(601)
    assert world.standing() == (ENDED, "vanished", False)
    assert world.units.find("u").message == "it did not start within 10m: no node yet"
