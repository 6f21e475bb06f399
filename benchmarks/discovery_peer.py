"""pysubgroup's exhaustive search. It needs an older numpy, so it runs in a virtualenv of its own.

    pip install pysubgroup==0.9.0
    PEER_PYTHON benchmarks/discovery_peer.py CELLS.npz

CELLS.npz has `holds`, conditions x rows, and each row's `gains`.
"""

import json
import sys
import time
from math import comb

import numpy as np
import pandas as pd
import pysubgroup as ps

cells = np.load(sys.argv[1])
data = pd.DataFrame(cells["holds"].T).add_prefix("c").assign(gain=cells["gains"].astype(float))
selectors = [ps.EqualitySelector(name, True) for name in data.columns[:-1]]
quality = ps.StandardQFNumeric(0.5)  # the mean gain times the root of the count, as ours is
task = ps.SubgroupDiscoveryTask(
    data, ps.NumericTarget("gain"), selectors, quality, result_set_size=1, depth=3
)
started = time.process_time()
best = ps.DFS(ps.BitSetRepresentation).execute(task).to_descriptions()[0][0]
# Those that its bound lets it skip count as searched.
rules = sum(comb(len(selectors), size) for size in (1, 2, 3))
print(json.dumps({"best": float(best), "rules": rules, "cpu": time.process_time() - started}))
