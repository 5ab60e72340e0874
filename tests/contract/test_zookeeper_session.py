"""What only a session with ZooKeeper can meet."""

import contextlib

from kazoo.client import KazooClient

from leader.adapters.stores.zookeeper import session as sessions
from leader.adapters.stores.zookeeper.auth import ZooKeeperAuth


def test_a_session_that_comes_back_during_the_probe_is_not_taken_for_rolled_back(
    zookeeper, monkeypatch
):
    class Overtaken(KazooClient):
        def sync_async(self, path):
            (done := super().sync_async(path)).get()
            session.ensure("/later")
            return done

    with contextlib.closing(sessions.ZooKeeperSession(zookeeper, 10, ZooKeeperAuth())) as session:
        monkeypatch.setattr(sessions, "KazooClient", Overtaken)
        session._probing.acquire()

        session._probe()

        assert session.get("/later")
