"""Times a PySpark script under `leader run`, and under a bare spark-submit with the same settings."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = """
from pyspark.sql import SparkSession
assert SparkSession.builder.getOrCreate().range(1000).groupBy().sum().first()[0] == 499500
"""


def seconds(command: list[str], folder: str) -> float:
    began, programs = time.monotonic(), os.path.dirname(sys.executable)
    env = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    settings = ["--conf", "spark.log.level=WARN", "--conf", "spark.ui.showConsoleProgress=false"]
    bare = ["spark-submit", "--master", "local[1]", "--driver-memory", "1g", *settings, "sum.py"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sum.py").write_text(SCRIPT)
        Path(folder, "maki.yml").write_text("flow: [{name: sum, runner: spark, file: sum.py}]")
        pairs = [(seconds(bare, folder), seconds(["leader", "run"], folder)) for _ in range(runs)]
    added = sorted(100 * (led / alone - 1) for alone, led in pairs)
    alone, led = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"spark-submit {alone:.1f} s, leader {led:.1f} s: "
        f"{statistics.median(added):+.0f}% ({added[0]:+.0f} to {added[-1]:+.0f})"
    )


if __name__ == "__main__":
    main()
