"""Time and memory of whole Python calls at the usual size and at ten times it.

python benchmarks/scale.py [CASE ...]
"""

import resource
import subprocess
import sys
import time

from markdown_table import show

import backtests
from feeds import simulate_market

MINUTES = {"freq": "min", "drift": 0, "volatility": 0.001}


def run(strategy, bars, tickers=1, **market_options):
    market = simulate_market(bars, tickers, **market_options)
    return lambda: backtests.backtest(strategy, market, quick=True, engine="compiled")


def sweep(combinations):
    market = simulate_market(5000)
    grid = {"fast": range(2, 102), "slow": range(110, 110 + combinations // 100)}
    return lambda: backtests.sweep("sma_cross", market, params=grid, quick=True)


CASES = {
    "bars": ("`sma_cross`, {:,} bars", 100_000, lambda size: run("sma_cross", size, **MINUTES)),
    "model": ("`bias_tree`, {:,} bars", 10_000, lambda size: run("bias_tree", size, **MINUTES)),
    "ranked": (
        "`momentum_rank`, {:,} stocks, 20 years",
        50,
        lambda n: run("momentum_rank", 5040, n),
    ),
    "boosted": (
        "`boosted_rank`, {:,} stocks, 20 years",
        300,
        lambda n: run("boosted_rank", 5040, n),
    ),
    "each": ("`sma_cross`, {:,} stocks, 20 years", 50, lambda n: run("sma_cross", 5040, n)),
    "sweep": ("Sweep of {:,} combinations, 5,000 bars", 10_000, sweep),
}


def measure(case, size):
    build = CASES[case][2]
    build(CASES[case][1] // 10)()  # imports and compiled code are not what is measured
    work, started = build(size), time.perf_counter()
    work()
    peaks = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(time.perf_counter() - started, max(peak.ru_maxrss for peak in peaks) / 2**20)


def rows(cases):
    for case in cases:
        label, usual, _ = CASES[case]
        for size in (usual, 10 * usual):
            command = [sys.executable, __file__, "--measure", case, str(size)]
            seconds, gigabytes = map(float, subprocess.check_output(command).split())
            yield {
                "Work": label.format(size),
                "Time": f"{seconds:.1f} s",
                "Peak": f"{gigabytes:.2f} GB",
            }


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], int(sys.argv[3]))
    else:
        show(rows(sys.argv[1:] or CASES))
