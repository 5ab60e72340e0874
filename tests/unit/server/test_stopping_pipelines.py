"""A replica that stops can't read a branch any more, and says so to a call at once."""

import contextlib

import pytest

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.jobs.submit import Submissions, Submitter
from leader.app.pipelines.record import Pipeline
from leader.app.schedules.schedules import Schedules
from leader.config.settings import Settings
from leader.definition.request import RunRequest
from leader.errors import Unavailable
from leader.server.pipelines import ServerPipelines


def test_a_call_is_refused_and_does_not_run_an_older_commit(tmp_path):
    settings = Settings.gather({"home": str(tmp_path)}, {})
    pipeline = Pipeline(name="etl", request=RunRequest(repo="/repo"), submitter=Submitter("me"))
    with contextlib.closing(SqliteStore(tmp_path / "leader.db")) as store:
        submissions = Submissions(settings, store)
        pipelines = ServerPipelines(
            settings,
            store,
            submissions,
            Schedules(store, submissions),
            is_primary=lambda: True,
            on_submitted=lambda _: None,
        )

        pipelines.stop()

        assert pipelines.poller.request("/repo").is_set()
        with pytest.raises(Unavailable, match="is stopping"):
            pipelines.await_head(pipeline)
