"""Times the web interface in Chromium, on this machine's own cluster and a store of its own."""

import contextlib
import os
import statistics
import tempfile
import time
from datetime import datetime

from benchmarks import jobs
from benchmarks.measuring import job_folder, timed
from benchmarks.scale import INSTANT
from benchmarks.service import TOKEN, Replica, wait_for
from tests.support.browser import chromium

RUNS = 5
LOG = "yes 'a line of a log, of about the usual length for one of those lines' | head -c 500000000"


def opening(page, address: str, shown: str) -> str:
    seconds = []
    for _ in range(RUNS):
        page.goto("about:blank")
        began = time.monotonic()
        page.goto(address, wait_until="commit")
        page.wait_for_function("shown => document.querySelector(shown)", arg=shown)
        seconds.append(time.monotonic() - began)
    return f"{seconds[0]:.2f} s at first, then {statistics.median(seconds[1:]):.2f} s"


def delay(page, replica: Replica, actions: int) -> float:
    """From the end of a chain's first action, as stored, until the job's page says so."""
    flow = [{"name": "a", "run": f"sleep {1 + actions // 2000}.$(($$ % 10))"}]
    flow += [{"name": f"b{number}", "run": "sleep 600"} for number in range(actions - 1)]
    with job_folder({"flow": flow}) as folder:
        job = replica.call("/jobs", {"repo": folder})["id"]
        page.goto(f"{replica.url}/jobs/{job}")
        page.wait_for_function("() => document.querySelector('.node.complete')")
    seen = time.time()
    (attempt,) = replica.call(f"/jobs/{job}")["actions"][0]["attempts"]
    replica.call(f"/jobs/{job}/cancel", {"force": True})
    wait_for(replica.is_idle)
    return seen - datetime.fromisoformat(attempt["ended"]).timestamp()


def main() -> None:
    with contextlib.ExitStack() as stack:
        os.environ.update(
            LEADER_HOME=stack.enter_context(tempfile.TemporaryDirectory()), LEADER_CLUSTER="local"
        )
        shapes = {"for-each": jobs.for_each, "fan": jobs.fan, "chain": jobs.chain}
        for name, shape in shapes.items():
            with job_folder(shape(10_000)) as folder:
                timed(*INSTANT, "run", "--repo", folder, "--new-job-id", name, "--report", "none")
        replica = Replica(stack)
        folder = stack.enter_context(
            job_folder({"flow": [{"name": "a", "run": f"{LOG}; echo needle"}]})
        )
        replica.call("/jobs", {"repo": folder, "id": "log"})
        wait_for(replica.is_idle)
        page = stack.enter_context(chromium()).new_page()
        page.goto(f"{replica.url}/jobs#token={TOKEN}")
        page.wait_for_selector("table")
        for name in shapes:
            print(
                f"{name} of 10,000: {opening(page, f'{replica.url}/jobs/{name}', '.node')}",
                flush=True,
            )
        print(
            f"a 500 MB log's tail: {opening(page, f'{replica.url}/jobs/log?action=a', '.lines > div')}"
        )
        searching = f"{replica.url}/jobs/log?action=a&find=needle"
        print(f"a search to its end: {opening(page, searching, '.matches a')}")
        for actions, runs in ((2, 15), (10_000, RUNS)):
            delays = [delay(page, replica, actions) for _ in range(runs)]
            print(
                f"with {actions} actions, a change shows after {statistics.median(delays):.2f} s, "
                f"at most {max(delays):.2f} s"
            )


if __name__ == "__main__":
    main()
