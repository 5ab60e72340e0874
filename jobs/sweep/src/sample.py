"""Points around y = 2x. Those for training lie a little too steep, so some penalty helps."""

import json
import os
import random
from pathlib import Path

noise = random.Random(int(os.environ["PARAM_SEED"]))
for name, slope in (("train", 2.5), ("test", 2.0)):
    points = [(x, slope * x + noise.uniform(-0.1, 0.1)) for x in (1, 2, 3, 5)]
    Path(f"{name}.json").write_text(json.dumps(points))
