"""Measures an idle server that follows 1,000 pipelines in 50 repositories, and its home page.

The store is a new one: SQLite, or with LEADER_ZOOKEEPER a new path on those servers.
"""

import argparse
import contextlib
import functools
import json
import os
import random
import ssl
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kazoo.client import KazooClient

from benchmarks.pages import opening
from benchmarks.service import POOL, TOKEN, Replica, milliseconds
from leader.app.jobs.submit import Submitter
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import RECENT, Run, Summary, run_key
from leader.app.pipelines.loading import Loader
from leader.app.pipelines.record import Pipeline
from leader.bootstrap import stores
from leader.config.settings import Settings
from leader.core.model.state import State, TriggerKind
from leader.definition.request import RunRequest
from leader.ports.store import Store
from leader.runtime.persistence.tables import Table
from tests.support.browser import chromium
from tests.support.certificates import Certificates
from tests.support.receivers import http_receiver
from tests.support.repos import commit
from tests.support.servers.git_servers import serve_https

REPOSITORIES, IN_EACH = 50, 20
DAY = 86400
WARM_UP_SECONDS = 20
OPEN_PAGES, OPEN_SECONDS = 5, 20
ROW = "a[href^='/pipelines/repo']"
LOGIN = "benchmark:password"


def name_of(repository: int, number: int) -> str:
    return f"repo{repository:02}-etl{number:02}"


def definition(repository: int, number: int) -> str:
    """Return a pipeline that has alerts, and no slot in the next hours."""
    hour = (time.gmtime().tm_hour + 6 + number % 12) % 24
    nightly = {"schedule": f"{repository} {hour} * * *"}
    on = (
        nightly,
        {**nightly, "push": {"paths": [f"etl{number}/"]}},
        {"after": name_of(repository, number - 1)},
        {"push": None},
    )[number % 4]
    flow = [{"name": name, "run": "true"} for name in ("extract", "transform", "load")]
    alerts = {"notify": [{"to": "team"}], "due": "4h", "expect-every": "26h"}
    return json.dumps({"on": on, "flow": flow, **alerts})


def serve_repositories(stack: contextlib.ExitStack, folder: Path, on_request) -> str:
    """Serve them over HTTPS with a login. As on a real machine, git reads all of the system's CAs."""
    for repository in range(REPOSITORIES):
        files = {f"etl{n}/maki.yml": definition(repository, n) for n in range(IN_EACH)}
        commit(folder / f"repo{repository}", files)
    certificates = Certificates(folder, "127.0.0.1")
    host = serve_https(stack, folder, certificates, [LOGIN], on_request)
    trusted, logins, config = (folder / name for name in ("trusted.pem", "logins", "gitconfig"))
    system = Path(ssl.get_default_verify_paths().cafile)
    trusted.write_text(system.read_text() + certificates.ca.read_text())
    logins.write_text(f"https://{LOGIN}@{host}\n")
    config.write_text(f"[credential]\nhelper = store --file {logins}\n")
    os.environ.update(
        GIT_SSL_CAINFO=str(trusted), GIT_CONFIG_GLOBAL=str(config), no_proxy="127.0.0.1"
    )
    return f"https://{host}"


def fill(git_host: str) -> None:
    """Store the pipelines, each with a full strip of past runs. A repository is fetched only once."""
    settings = Settings.gather({}, os.environ)
    with contextlib.ExitStack() as stack:
        store, loader = stores.open_store(settings, stack), Loader(settings, lambda *_: None)
        catalog, now = Catalog(store), time.time()
        for repository in range(REPOSITORIES):
            repo = f"{git_host}/repo{repository}"
            with loader.checked_out(repo, "main", None) as checkout:
                for number in range(IN_EACH):
                    new = Pipeline(
                        name=name_of(repository, number),
                        request=RunRequest(repo=repo, branch="main", path=f"etl{number}"),
                        submitter=Submitter("admin"),
                        created=now,
                    )
                    loaded = loader.load(new, checkout).applied_to(new, now)
                    catalog.update(new.name, lambda _, loaded=loaded: loaded)
        # ZooKeeper syncs many writes at once, while SQLite's writers only wait for each other.
        with ThreadPoolExecutor(16 if settings.zookeeper else 1) as pool:
            list(pool.map(functools.partial(add_history, store), catalog.all()))


def add_history(store: Store, name: str) -> None:
    """Store the runs of the last nights, of which one in 25 has failed, and their summary."""
    runs, table = [], Table(store.key_values, f"pipeline-runs.{name}", Run)
    for days in range(1, RECENT + 1):
        slot, has_failed = time.time() - days * DAY, random.random() < 0.04
        run = Run(
            key=run_key(slot),
            slot=slot,
            kind=TriggerKind.SCHEDULE,
            state=State.FAILED if has_failed else State.COMPLETE,
            created=slot,
            has_completed=not has_failed,
            ended=slot + 600 + days,
            seconds=600.0 + days,
            failure="load failed: exit code 1" if has_failed else "",
            commit=os.urandom(20).hex(),
        )
        table.put(run.key, run, None)
        runs.append(run)
    summary = Summary(recent=tuple(runs), last_completed=runs[0].ended, durations=(600.0,) * RECENT)
    Table(store.key_values, "pipeline-summaries", Summary).put(name, summary, None)


def cpu_seconds(replica: Replica) -> tuple[float, float]:
    """Return the CPU time of the server itself, and of its children that have ended."""
    fields = Path(f"/proc/{replica.process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system, *children = (int(each) / os.sysconf("SC_CLK_TCK") for each in fields[11:15])
    return user + system, sum(children)


def measure_idle(replica: Replica, seconds: float, requests: list[None]) -> None:
    before, asked = cpu_seconds(replica), len(requests)
    time.sleep(seconds)
    own, children = ((b - a) / seconds for a, b in zip(before, cpu_seconds(replica), strict=True))
    print(
        f"idle for {seconds:.0f} s: {own + children:.1%} of a core, of which the server {own:.1%} "
        f"and git {children:.1%}; {len(requests) - asked} requests to the git server"
    )
    print(f"  {replica.vitals()}", flush=True)


def measure_list(replica: Replica) -> None:
    seconds, (before, _) = [], cpu_seconds(replica)
    for _ in range(10):
        began = time.monotonic()
        answer = POOL.request(
            "GET", f"{replica.url}/api/v1/pipelines", headers={"Authorization": f"Bearer {TOKEN}"}
        )
        seconds.append(time.monotonic() - began)
    used = (cpu_seconds(replica)[0] - before) / len(seconds)
    print(
        f"GET /pipelines, {len(answer.data) / 1e6:.1f} MB: {milliseconds(seconds)}; "
        f"{1000 * used:.0f} ms of CPU each",
        flush=True,
    )


def measure_home_page(replica: Replica) -> None:
    with chromium() as browser:
        page = (context := browser.new_context()).new_page()
        began = time.monotonic()
        page.goto(f"{replica.url}/#token={TOKEN}", wait_until="commit")
        page.wait_for_function("row => document.querySelector(row)", arg=ROW)
        print(f"the home page: {time.monotonic() - began:.2f} s with signing in and nothing cached")
        print(f"  opened again: {opening(page, replica.url, ROW)}", flush=True)
        for _ in range(OPEN_PAGES - 1):
            context.new_page().goto(replica.url)
        before, _ = cpu_seconds(replica)
        page.wait_for_timeout(1000 * OPEN_SECONDS)
        share = (cpu_seconds(replica)[0] - before) / OPEN_SECONDS
        print(f"  with {OPEN_PAGES} of them open, the server takes {share:.1%} of a core")


def use_new_zookeeper_path(stack: contextlib.ExitStack, address: str) -> None:
    hosts, path = address.partition("/")[0], f"/pipelines-{os.urandom(4).hex()}"
    os.environ["LEADER_ZOOKEEPER"] = hosts + path
    client = KazooClient(hosts)
    client.start()
    stack.callback(client.stop)
    stack.callback(client.delete, path, recursive=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # The server polls each of 50 repositories once in this time.
    parser.add_argument("--seconds", type=float, default=180, help="a multiple of 180")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder, requests = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        if address := os.environ.get("LEADER_ZOOKEEPER"):
            use_new_zookeeper_path(stack, address)
        os.environ.update(
            LEADER_HOME=str(folder / "home"),
            LEADER_CLUSTER="local",
            LEADER_CHANNELS=json.dumps({"team": stack.enter_context(http_receiver()).address}),
        )
        fill(serve_repositories(stack, folder, lambda: requests.append(None)))
        replica = Replica(stack)
        # A server begins by checking each pipeline for lateness, and by reading every branch.
        time.sleep(WARM_UP_SECONDS)
        measure_idle(replica, options.seconds, requests)
        if replica.call("/jobs")["jobs"] or any(
            e["fetch_error"] for e in replica.call("/pipelines")
        ):
            sys.exit("the server was not idle, or could not read a repository")
        replica.report_trouble()
        measure_list(replica)
        measure_home_page(replica)


if __name__ == "__main__":
    main()
