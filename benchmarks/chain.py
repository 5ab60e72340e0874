"""Times `leader run` on a chain of no-op actions, with the settings in the environment."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(folder: str) -> tuple[float, float]:
    """The whole command's seconds, and its peak resident MiB."""
    began = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "leader", "run", "--repo", folder], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the job did not complete")
    return time.monotonic() - began, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=10)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        flow = [{"name": f"step-{number}", "run": "true"} for number in range(options.actions)]
        Path(folder, "maki.yml").write_text(json.dumps({"job-name": "chain", "flow": flow}))
        seconds, memory = zip(*(measure(folder) for _ in range(options.runs)), strict=True)
    print(
        f"median {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), "
        f"peak {max(memory):.0f} MiB"
    )


if __name__ == "__main__":
    main()
