"""Times the home page with 1,000 pipelines, and measures what open pages cost the server."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from msgspec import structs

from benchmarks.pages import opening
from benchmarks.service import TOKEN, Replica
from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import RECENT, History, Run, run_key
from leader.core.model.state import State, TriggerKind
from tests.support.browser import chromium
from tests.support.repos import commit

PIPELINES = 1000
OPEN_PAGES = 5
SECONDS = 20
DAY = 86400


def add_copies(database: Path) -> None:
    """Store copies of the first pipeline, each with a full strip of runs."""
    with contextlib.closing(SqliteStore(database)) as store:
        catalog, history = Catalog(store), History(store)
        first = catalog.find("first")
        for number in range(1, PIPELINES):
            copy = structs.replace(first, name=f"copy-{number}")
            catalog.update(copy.name, lambda _, copy=copy: copy)
            for days in range(RECENT, 0, -1):
                slot = time.time() - days * DAY
                run = Run(
                    key=run_key(slot),
                    slot=slot,
                    kind=TriggerKind.SCHEDULE,
                    state=State.COMPLETE if (number + days) % 20 else State.FAILED,
                    created=slot,
                    ended=slot + 60 + days,
                    seconds=60.0 + days,
                )
                history.record(copy.name, run)


def core_share(replica: Replica, page) -> str:
    before = replica.metric("process_cpu_seconds_total")
    page.wait_for_timeout(SECONDS * 1000)
    return f"{(replica.metric('process_cpu_seconds_total') - before) / SECONDS:.1%} of a core"


def main() -> None:
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(LEADER_HOME=str(home), LEADER_CLUSTER="local")
        job = "on: {schedule: '@yearly'}\nflow: [{name: a, run: 'true'}]"
        commit(home / "repo", {"maki.yml": job})
        replica = Replica(stack, "--poll-interval", "1h")
        replica.call("/pipelines", {"name": "first", "repo": str(home / "repo")})
        add_copies(home / "leader.db")
        context = stack.enter_context(chromium()).new_context()
        page = context.new_page()
        print(f"with no page open, the server takes {core_share(replica, page)}", flush=True)
        page.goto(f"{replica.url}/units#token={TOKEN}")
        page.wait_for_selector("h1")
        print(f"an empty page opens in {opening(page, f'{replica.url}/units', 'h1')}", flush=True)
        print(f"the home page opens in {opening(page, replica.url, '.strip')}", flush=True)
        for _ in range(OPEN_PAGES - 1):
            context.new_page().goto(replica.url)
        print(f"with {OPEN_PAGES} home pages open, it takes {core_share(replica, page)}")


if __name__ == "__main__":
    main()
