"""Times PySpark actions in a unit, with the settings in the environment."""

import json
import statistics
import subprocess
from datetime import datetime
from pathlib import Path

from benchmarks.measuring import LEADER, job_folder

SCRIPT = """
import os, time
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
print(f"ready={time.time()}", file=open(os.environ["LEADER_OUTPUTS"], "w"))
assert spark.range(1000).groupBy().sum().first()[0] == 499500
"""
RUNS = 7


def leader(*words: str) -> bytes:
    return subprocess.run([LEADER, *words], capture_output=True, check=True).stdout


def seconds_to_session(folder: str) -> float:
    (action,) = json.loads(leader("run", "--repo", folder, "--unit", "bench", "--json"))["actions"]
    asked = datetime.fromisoformat(action["attempts"][0]["asked"]).timestamp()
    return float(action["outputs"]["ready"]) - asked


def main() -> None:
    with job_folder({"flow": [{"name": "sum", "runner": "spark", "file": "sum.py"}]}) as folder:
        Path(folder, "sum.py").write_text(SCRIPT)
        leader("unit", "start", "bench", "--spark")
        try:
            first, *later = (seconds_to_session(folder) for _ in range(1 + RUNS))
        finally:
            leader("unit", "stop", "bench")
    print(
        f"from an action's turn to its session: {first:.1f} s at first, then {later[0]:.2f} s, "
        f"with a median of {statistics.median(later):.2f} s and at most {max(later):.2f} s"
    )


if __name__ == "__main__":
    main()
