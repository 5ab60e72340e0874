"""Measures how much of a checkout `leader import argo` translates whole.

python -m benchmarks.argo_import ARGO/examples --by-file     each file by itself, as in Argo's examples
python -m benchmarks.argo_import REPOSITORY...               each repository in one import
"""

import argparse
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

from leader.app.import_argo import import_argo
from leader.errors import BadInput


def by_file(folder, to):
    """Yields the problems of each file with workflows. The other files supply its templates."""
    for number, file in enumerate(sorted(folder.rglob("*.y*ml"))):
        try:
            outcomes = import_argo([str(file)], f"{to}/{number}", templates=[str(folder)])
        except BadInput:  # it holds no workflow
            continue
        yield [problem for each in outcomes for problem in each.problems]


def by_workflow(folder, to):
    return (each.problems for each in import_argo([str(folder)], to))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--by-file", action="store_true")
    parser.add_argument("--to", help="keep the jobs in this new folder")
    parser.add_argument("--causes", type=int, default=10, help="how many to list")
    given = parser.parse_args()
    causes, total, whole = Counter(), 0, 0
    for folder in given.checkouts:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            measure = by_file if given.by_file else by_workflow
            found = list(measure(folder, f"{given.to or scratch}/{folder.name}"))
        for problems in found:
            causes.update(
                {re.sub(r"(Template|ConfigMap) \S+", r"\1 …", p.message)[:150] for p in problems}
            )
        good = sum(not problems for problems in found)
        total, whole = total + len(found), whole + good
        print(f"{folder.name}: {good} of {len(found)}, in {time.monotonic() - began:.1f} s")
    print(f"translated whole: {whole} of {total} ({whole / max(total, 1):.0%})")
    for cause, count in causes.most_common(given.causes):
        print(f"{count:5} {cause}")


if __name__ == "__main__":
    main()
