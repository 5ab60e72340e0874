"""Dispatches `start.py HOW ARGUMENT…`, where HOW is python, spark, driver, environment or prepare."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).absolute().parents[2])
    failure = importlib.import_module("amaterasu._leader.action").Failure
    try:
        importlib.import_module(f"amaterasu._leader.run_{sys.argv[1]}").main(sys.argv[2:])
    except failure as error:
        sys.exit(f"leader: {error}")
