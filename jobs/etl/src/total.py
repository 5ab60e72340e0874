import csv
import json
import os
from collections import Counter
from pathlib import Path

totals = Counter()
for path in Path(os.environ["LEADER_INPUTS"]).glob("clean/*/clean.csv"):
    for product, amount in csv.reader(path.read_text().splitlines()):
        totals[product] += int(amount)
Path("totals.csv").write_text("".join(f"{name},{totals[name]}\n" for name in sorted(totals)))
print(f"dropped {sum(map(int, json.loads(os.environ['DROPPED'])))} rows")
