"""CPU time of one walk-forward pass of each mined model over the sample MSFT bars.

Run `python benchmarks/models.py`. The luck test repeats this pass up to 200 times.
"""

import statistics
import time

import pandas as pd

from feeds import load_market
from signals import MMDR, BiasTree, BPNet, FilterTree, FuzzyTS, Model

MODELS = {
    "bias_tree": BiasTree(),
    "filter_tree": FilterTree(),
    "bp_net": BPNet(),
    "fuzzy_ts": FuzzyTS(),
    "mmdr": MMDR(),
}
REPEATS = 7


def cpu_seconds(model: Model, bars: pd.DataFrame) -> float:
    start = time.process_time()
    model.generate(bars)
    return time.process_time() - start


def main() -> None:
    bars = load_market("MSFT", offline=True).bars()
    print(f"One pass over {len(bars):,} bars: CPU seconds, median of {REPEATS}")
    for name, model in MODELS.items():
        model.generate(bars)  # imports and compiles
        seconds = statistics.median(cpu_seconds(model, bars) for _ in range(REPEATS))
        print(f"{name:<12}{seconds:6.2f}")


if __name__ == "__main__":
    main()
