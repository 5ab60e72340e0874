import json
import os
from pathlib import Path

partitions = sorted(path.stem for path in Path("data").glob("*.csv"))
with open(os.environ["LEADER_OUTPUTS"], "a") as outputs:
    print(f"partitions={json.dumps(partitions)}", file=outputs)
