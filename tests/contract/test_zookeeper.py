"""What only the ZooKeeper store can meet."""

import contextlib

import pytest
from kazoo.client import KazooClient

from leader.errors import BadInput
from leader.ports.store import UnknownJob
from leader.runtime.ownership import this_process
from leader.stores.zookeeper.store import ZooKeeperStore


@pytest.fixture
def store(zookeeper):
    with contextlib.closing(ZooKeeperStore(zookeeper, session_timeout=10)) as store:
        yield store


@pytest.fixture
def raw(store, zookeeper):
    client = KazooClient(zookeeper)
    client.start()
    yield client
    client.stop()
    client.close()


@pytest.mark.parametrize(
    ("content", "told"),
    [(b'{"version": 99}', "holds format version 99"), (b"junk", "holds something else")],
)
def test_a_newer_or_foreign_format_is_refused(raw, zookeeper, content, told):
    raw.set("/format", content)

    with pytest.raises(BadInput, match=told):
        ZooKeeperStore(zookeeper, session_timeout=10)


@pytest.fixture
def remains(raw):
    """Of a job whose creator died midway."""
    raw.create("/jobs/job", b"dead 0\n")
    raw.create("/jobs/job/cancel", b"0")
    raw.create("/jobs/job/journal/0", b"half a plan", makepath=True)


def test_remains_are_tidied_away(store, remains):
    store.tidy(this_process(10))

    assert store.ids() == []


def test_remains_are_hidden_and_their_id_is_free(store, remains):
    with pytest.raises(UnknownJob):
        store.head("job")
    assert store.heads() == []

    store.create("job", b"plan", b"record", this_process(10))

    assert store.read("job", 0, store.head("job").length) == b"plan"


def test_a_record_past_the_limit_is_refused_before_it_is_sent(store):
    with pytest.raises(BadInput, match="can't pass"):
        store.create("job", b"plan", b"x" * 2**21, this_process(10))
    assert store.ids() == []
