"""Runs jobs on the testbed, or pipelines on two replicas, while faults strike at random."""

import argparse
import concurrent.futures
import contextlib
import json
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.chaos import ledger
from tests.chaos.ensemble import Ensemble
from tests.chaos.faults import Faults
from tests.chaos.keeper import Keeper
from tests.chaos.pipelines.chaos import PipelineChaos
from tests.chaos.striking import strike
from tests.chaos.units import Units
from tests.support.kube import Namespace
from tests.support.servers import services
from tests.support.user import User
from tests.support.waiting import until

JOBS_AT_ONCE = 3
HANG_SECONDS = 240
TRANSPORTS = ("broker", "direct")


class Chaos:
    verdict = "No attempt started twice or overlapped, no log is cut, nothing hung or leaked."

    def __init__(self, stack, folder, seed, transports):
        self.problems = []
        self.struck, self.exits, self.attempts = Counter(), Counter(), Counter()
        self.hosted = Counter()
        self.needs = {}
        self._seed = seed
        self._transports = transports
        self._ledger = folder / "ledger"
        self._ledger.mkdir()
        self._keepers = []
        self._testbed = testbed = services.InTestbed(stack, folder)
        self._ensemble = Ensemble(stack, folder)
        self._namespace = stack.enter_context(contextlib.closing(Namespace(testbed.kubeconfig)))
        self._user = user = stack.enter_context(
            contextlib.closing(User(folder / "user", self._namespace))
        )
        user.set(cluster="kubernetes", namespace=self._namespace.name, image=testbed.python_image)
        user.set(broker=testbed.activemq.url, zookeeper=",".join(self._ensemble.servers) + "/chaos")
        user.set(pod=json.dumps(ledger.pod_patch(self._ledger)))
        user.env["KUBECONFIG"] = str(testbed.kubeconfig)
        self.units = stack.enter_context(contextlib.closing(Units(user, transports)))

    def run(self, count):
        jobs = random.Random(self._seed)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            striking = pool.submit(self._strike, count)
            while not striking.done():
                while len(self._keepers) < JOBS_AT_ONCE:
                    job_id = f"job-{len(self.needs)}"
                    transport = self._transports[len(self.needs) % len(self._transports)]
                    definition, self.needs[job_id] = ledger.generate_job(jobs, unit=transport)
                    self._keepers.append(
                        Keeper(
                            self._user,
                            self._ensemble,
                            job_id,
                            definition,
                            transport,
                            self.exits,
                            self.problems,
                        )
                    )
                self._tend()
            striking.result()
        deadline = time.monotonic() + HANG_SECONDS
        while self._keepers and time.monotonic() < deadline:
            self._tend()
        for keeper in self._keepers:
            self.problems.append(
                f"{keeper.job_id} hangs:\n{self._user('status', keeper.job_id).out}"
            )
            del self.needs[keeper.job_id]
        self._audit()

    def summary(self):
        return [
            f"{len(self.needs)} jobs complete; {self.attempts.total()} attempts: {dict(self.attempts)}",
            f"attempts by kind of host: {dict(self.hosted)}; {self.units.started} units started",
            f"{self.exits.total()} leaders, by exit status: {dict(self.exits)}",
        ]

    def _tend(self):
        for keeper in self._keepers:
            keeper.tend()
        self._keepers[:] = [keeper for keeper in self._keepers if not keeper.done]
        time.sleep(0.1)

    def _strike(self, count):
        chance = random.Random(self._seed)
        weights = Faults(
            chance, self._testbed, self._ensemble, self._namespace, self._keepers
        ).weights
        strike(chance, weights, count, self.struck, self.problems)

    def _audit(self):
        self.units.close()
        with contextlib.suppress(
            AssertionError
        ):  # the last pods are deleted, and may not have gone
            until(lambda: not self._namespace.leftovers() and not self._user.processes())
        self.problems += [
            f"left behind: {each}"
            for each in (*self._namespace.leftovers(), *self._user.processes())
        ]
        lines = (self._ledger / "ledger").read_text().splitlines()
        for job_id, needs in self.needs.items():
            status = self._user.status(job_id)
            self.problems += ledger.violations(lines, status, needs)
            output = defaultdict(str)
            for piece in self._user("logs", job_id, "--json").json:
                output[piece["action"], piece["attempt"]] += piece["text"]
            for action in status["actions"]:
                for attempt in action["attempts"]:
                    self.attempts[attempt["reason"]] += 1
                    self.hosted.update(key for key in ("worker", "unit") if attempt[key])
                    if (
                        attempt["reason"] == "exit"
                        and output[action["name"], attempt["number"]] != ledger.WHOLE_LOG
                    ):
                        self.problems.append(f"the log of {attempt['container']} is not whole")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument(
        "--seed", type=int, default=1, help="picks jobs and faults, but not their timing"
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--transport", choices=TRANSPORTS, help="[default: each in turn]")
    kind.add_argument(
        "--pipelines", action="store_true", help="checks triggers and alerts, with no testbed"
    )
    parser.add_argument("--keep", type=Path, help="a new folder for the ledger and all logs")
    options = parser.parse_args()
    if not options.pipelines and (lack := services.lack_for_testbed()):
        sys.exit(f"the testbed needs {lack}")
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        if options.keep:
            (folder := options.keep.resolve()).mkdir()
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-")))
        if options.pipelines:
            chaos = PipelineChaos(stack, folder, options.seed)
        else:
            transports = [options.transport] if options.transport else TRANSPORTS
            chaos = Chaos(stack, folder, options.seed, transports)
        chaos.run(options.faults)
        summary = chaos.summary()
    seconds = time.monotonic() - began
    print(f"{chaos.struck.total()} faults in {seconds:.0f} s: {dict(chaos.struck.most_common())}")
    print(*summary, *(chaos.problems or [chaos.verdict]), sep="\n")
    return bool(chaos.problems)


if __name__ == "__main__":
    sys.exit(main())
