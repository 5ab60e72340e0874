"""Drops one partition's doubled, empty and small orders."""

import csv
import os
import sys

partition, least = sys.argv[1], int(sys.argv[2])
with open(f"data/{partition}.csv", newline="") as file:
    rows = list(csv.DictReader(file))
orders = {row["order"]: row for row in rows if row["amount"] and int(row["amount"]) >= least}
with open("clean.csv", "w", newline="") as file:
    csv.writer(file).writerows((o["product"].strip().lower(), o["amount"]) for o in orders.values())
with open(os.environ["LEADER_OUTPUTS"], "a") as outputs:
    print(f"dropped={len(rows) - len(orders)}", file=outputs)
