"""Time and memory of whole Python calls at the usual size and at ten times it.

python benchmarks/scale.py [CASE ...]
"""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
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


def discover(tickers):
    market = simulate_market(5040, tickers)
    return lambda: backtests.discover(market, reruns=19, depth=3 if tickers >= 50 else 1)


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
    "discover": ("`discover` with 19 mirrors, {:,} stocks, 20 years", 50, discover),
}


def measure(case, size):
    build = CASES[case][2]
    build(CASES[case][1] // 10)()  # imports and compiled code are not what is measured
    work, started = build(size), time.perf_counter()
    work()
    print(time.perf_counter() - started)


def watched(command):
    """Its output, and the most memory that it and its workers held together, in GB."""
    process, peak = psutil.Popen(command, stdout=subprocess.PIPE), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = process, *process.children(recursive=True)
            peak = max(peak, sum(one.memory_full_info().pss for one in family))
        time.sleep(0.1)
    return float(process.stdout.read()), peak / 2**30


def rows(cases):
    for case in cases:
        label, usual, _ = CASES[case]
        for size in (usual, 10 * usual):
            seconds, gigabytes = watched([sys.executable, __file__, "--measure", case, str(size)])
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
