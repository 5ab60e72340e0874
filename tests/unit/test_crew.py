import contextlib

from leader.runtime import ownership
from leader.service.crew import Crew
from leader.stores.sqlite.store import SqliteStore


def test_a_replica_takes_back_a_lease_that_it_failed_to_let_go_but_not_its_sweepers(tmp_path):
    with contextlib.closing(SqliteStore(tmp_path / "leader.db")) as store:
        crew = Crew(store, 10)

        with ownership.at_work(10) as sweeper:
            assert crew.is_anothers(sweeper)
        assert not crew.is_anothers(sweeper)
