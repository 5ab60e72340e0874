"""Times `leader run` on a chain of no-op actions, with the settings in the environment."""

import argparse
import statistics

from benchmarks.measuring import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=10)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    flow = [{"name": f"step-{number}", "run": "true"} for number in range(options.actions)]
    runs = [measure("run", {"job-name": "chain", "flow": flow}) for _ in range(options.runs)]
    seconds, memory, _ = zip(*runs, strict=True)
    print(
        f"median {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), "
        f"peak {max(memory):.0f} MiB"
    )


if __name__ == "__main__":
    main()
