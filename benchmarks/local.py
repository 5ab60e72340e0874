"""Times Leader with no settings beside Luigi and make, and its quick commands beside Python's start."""

import argparse
import os
import sys
import tempfile

from benchmarks import jobs
from benchmarks.measuring import LEADER, compare, measure, peer, timed


def against_peers(shape: str, count: int, runs: int) -> None:
    definition = getattr(jobs, shape)(count)
    flags = ("--parallelism", 2) if shape == "fan" else ()
    contenders = {
        "Leader": lambda: measure("run", definition, *flags).seconds,
        "Luigi": lambda: peer("luigi_peer", "local", shape, count).seconds,
        "make -j2": lambda: peer("make_peer", "local", shape, count).seconds,
    }
    compare(f"{shape} of {count}", contenders, runs)


def against_python(runs: int, *words: str) -> None:
    contenders = {
        "Leader": lambda: timed(LEADER, *words).seconds,
        "python -c pass": lambda: timed(sys.executable, "-c", "pass").seconds,
    }
    compare(f"leader {words[0]}", contenders, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("LEADER_")]:
            del os.environ[name]
        os.environ["LEADER_HOME"] = home
        measure("run", jobs.chain(10), "--new-job-id", "earlier")
        against_python(3 * runs, "--help")
        against_python(3 * runs, "status", "earlier")
        for shape, count in (("chain", 1), ("chain", 100), ("fan", 500)):
            against_peers(shape, count, runs)


if __name__ == "__main__":
    main()
