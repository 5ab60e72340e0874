"""Picks faults by their weights, and lets them strike one after another."""

import sys
import time


def strike(chance, weights, count, struck, problems):
    for _ in range(count * 10):
        time.sleep(chance.uniform(0.5, 3))
        (fault,) = chance.choices(list(weights), list(weights.values()))
        if fault():
            struck[fault.__name__.replace("_", " ")] += 1
            now = time.strftime("%H:%M:%S", time.gmtime())
            print(f"{struck.total():4} {now} {fault.__name__}", file=sys.stderr, flush=True)
        if struck.total() == count:
            return
    problems.append("too few faults found anything to hit")
