"""Runs many seeds, or replays one."""

import argparse
import functools
import multiprocessing
import sys
import time
from collections import Counter

from tests.simulation.mutants import MUTANTS
from tests.simulation.scenario import Scenario
from tests.simulation.world import Broken


def try_seed(mutant, seed):
    scenario = MUTANTS.get(mutant, Scenario)(seed)
    try:
        scenario.run()
    except Exception as error:
        return seed, str(error) if isinstance(error, Broken) else repr(error), None, Counter()
    return seed, None, scenario.promises.state.job.state.value, scenario.world.injected


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one run's story")
    parser.add_argument("--mutant", choices=MUTANTS, help="take a safeguard out")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    if options.replay is not None:
        MUTANTS.get(options.mutant, Scenario)(options.replay, trace=print).run()
        return 0
    began, seeds = time.monotonic(), range(options.first, options.first + options.seeds)
    broken, ends, faults = {}, Counter(), Counter()
    with multiprocessing.Pool(options.processes) as pool:
        for seed, problem, end, injected in pool.imap(
            functools.partial(try_seed, options.mutant), seeds, 50
        ):
            faults += injected
            if problem:
                broken.setdefault(problem, []).append(seed)
            else:
                ends[end] += 1
    print(f"{len(seeds)} seeds in {time.monotonic() - began:.0f} s; jobs ended {dict(ends)}")
    print(f"{faults.total()} faults: {dict(faults.most_common())}")
    for problem, failing in broken.items():
        print(f"BROKEN in {len(failing)} seeds, such as {failing[:3]}: {problem}")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
