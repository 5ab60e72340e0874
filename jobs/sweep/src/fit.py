"""Ridge regression through the origin, with this instance's penalty."""

import json
import os
from pathlib import Path

sample = Path(os.environ["LEADER_INPUTS"], "sample")
train, test = (json.loads((sample / f"{name}.json").read_text()) for name in ("train", "test"))
penalty = float(os.environ["LEADER_ITEM"])
slope = sum(x * y for x, y in train) / (sum(x * x for x, _ in train) + penalty)
error = sum((y - slope * x) ** 2 for x, y in test) / len(test)
with open(os.environ["LEADER_OUTPUTS"], "a") as outputs:
    print(f"slope={slope:.2f}\nerror={error}", file=outputs)
