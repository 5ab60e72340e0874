"""Times one action's log, and measures a leader that waits, with the settings in the environment."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measuring import LEADER, job_folder, measure

LINE = "x" * 99


def log(megabytes: int) -> None:
    """In a pod, the memory limit shows that the executor's is bounded."""
    action = {"name": "flood", "run": f"yes {LINE} | head -c {megabytes}000000 || true"}
    job = f"log-{os.urandom(3).hex()}"
    definition = {"flow": [{**action, "resources": {"memory": "64Mi"}}]}
    result = measure("run", definition, "--new-job-id", job)
    stored = subprocess.Popen([LEADER, "logs", job, "flood"], stdout=subprocess.PIPE).stdout
    if sum(map(len, iter(lambda: stored.read(2**20), b""))) != megabytes * 10**6:
        sys.exit("the log is not whole")
    print(
        f"a log of {megabytes} MB: {result.seconds:.1f} s, {megabytes / result.seconds:.0f} MB/s, "
        f"{result.mebibytes:.0f} MiB"
    )


def waiting(seconds: int) -> None:
    flow = [{"name": "long", "run": f"sleep {seconds + 10}"}, {"name": "next", "run": "true"}]
    with job_folder(json.dumps({"flow": flow})) as folder:
        leader = subprocess.Popen([LEADER, "run", "--repo", folder], stdout=subprocess.DEVNULL)
        time.sleep(8)
        before = _cpu_seconds(leader.pid)
        time.sleep(seconds)
        share = (_cpu_seconds(leader.pid) - before) / seconds
        if leader.wait():
            sys.exit("the job has failed")
    print(f"a leader that waits for {seconds} s: {share:.2%} of a core")


def _cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    log(options.megabytes)
    waiting(options.seconds)


if __name__ == "__main__":
    main()
