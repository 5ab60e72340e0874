import json
import os
import sys

penalties, errors = map(json.loads, sys.argv[1:])
error, penalty = min(zip(map(float, errors), penalties, strict=True))
print(f"penalty {penalty} is best, with an error of {error:.3f}")
with open(os.environ["LEADER_OUTPUTS"], "a") as outputs:
    print(f"penalty={penalty}", file=outputs)
