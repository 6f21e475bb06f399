"""Time and memory of each command at the usual size and at ten times it, on simulated prices.

    python benchmarks/scale.py [CASE ...]

Each reads its file and saves its pages. Imports and compiled code are loaded before it is timed.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout, suppress

import numpy as np
import pandas as pd
import psutil
from markdown_table import show

from backtests.cli import main
from feeds import simulate_market


def prices(market):
    bars = {ticker: market.bars(ticker) for ticker in market.tickers}
    return pd.concat(bars, names=["ticker"]).reset_index()


def minutes(count, tickers=1):
    return prices(simulate_market(count, tickers, freq="min", drift=0, volatility=0.001))


def stocks(count, years=20):
    return prices(simulate_market(252 * years, count))


def five_years(count):
    return stocks(count, 5)


def series(count):
    values = np.random.default_rng(0).standard_normal((480, count + 1))
    table = pd.DataFrame(values, pd.date_range("1980", periods=480, freq="MS", name="date"))
    return table.add_prefix("x").assign(market=0.04 * values[:, 0]).drop(columns="x0").reset_index()


def firms(count):
    values = np.random.default_rng(0).standard_normal((count, 11))
    return pd.DataFrame(values[:, 1:]).add_prefix("ratio ").assign(failed=values[:, 0] > 1)


def recent(count):
    """Up to this minute, as `next` refuses stale prices."""
    return minutes(count).assign(
        date=pd.date_range(end=pd.Timestamp.now(), periods=count, freq="min").floor("min")
    )


QUICK = "run --quick --strategy "
SWEEP = "sweep --quick --strategy sma_cross --param fast=2:101 --param slow=110:{slowest}"
CASES = {  # the command, what is counted, the usual size, and the table of that size
    "bars": (QUICK + "sma_cross", "bars", 100_000, minutes),
    "model": (QUICK + "bias_tree", "bars", 10_000, minutes),
    "each": (QUICK + "sma_cross", "stocks, 20 years", 50, stocks),
    "ranked": (QUICK + "momentum_rank", "stocks, 20 years", 50, stocks),
    "boosted": (QUICK + "boosted_rank", "stocks, 20 years", 300, stocks),
    "verdict": ("run --reruns 19 --strategy bias_tree", "stocks, 5 years", 20, five_years),
    "sweep": (SWEEP, "combinations", 10_000, lambda count: stocks(1)),
    "compare": (
        "compare --quick --strategy sma_cross --strategy logistic",
        "stocks, 5 years",
        5,
        five_years,
    ),
    "discover": ("discover --reruns 19", "stocks, 20 years", 50, stocks),
    "next": ("next --strategy sma_cross", "bars", 100_000, recent),
    "check": ("check sma_cross", "bars", 100_000, minutes),
    "data": ("data show", "bars", 100_000, minutes),
    "clusters": ("mine clusters", "stocks, 5 years", 200, five_years),
    "graph": ("mine graph", "stocks, 5 years", 200, five_years),
    "associations": (
        "mine associations",
        "bars of 9 stocks",
        2500,
        lambda count: prices(simulate_market(count, 9)),
    ),
    "factors": ("mine factors", "series", 40, series),
    "lead-lag": ("mine lead-lag", "bars", 10_000, lambda count: minutes(count, 2)),
    "volatility": ("mine volatility", "bars", 10_000, minutes),
    "points": ("mine points", "bars", 10_000, minutes),
    "round-prices": (
        "mine round-prices",
        "bars",
        10_000,
        lambda count: minutes(count).round({"close": 2}),
    ),
    "classify": ("mine classify", "firms", 600, firms),
}


def measure(case, size):
    """The first of the two files only warms up."""
    for name, count in (("first", 100), ("timed", size)):
        words = CASES[case][0].format(slowest=109 + count // 100).split()
        started, said = time.perf_counter(), io.StringIO()
        try:
            with redirect_stdout(said), redirect_stderr(said):
                main([*words, *["--data"] * (case != "data"), f"{name}.parquet"])
        except SystemExit as leaving:
            if leaving.code:
                sys.exit(said.getvalue())
    print(time.perf_counter() - started)


def watched(command, folder):
    """Its output, and the most memory that it and its workers held together, in GB."""
    home = os.environ | {"BACKTESTS_HOME": folder}
    process, peak = psutil.Popen(command, stdout=subprocess.PIPE, cwd=folder, env=home), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = process, *process.children(recursive=True)
            peak = max(peak, sum(one.memory_full_info().pss for one in family))
        time.sleep(0.1)
    return float(process.stdout.read()), peak / 2**30


def rows(cases):
    for case in cases:
        command, unit, usual, table_of = CASES[case]
        found = []
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                table_of(max(usual // 10, min(usual, 12))).to_parquet(f"{folder}/first.parquet")
                table_of(size).to_parquet(f"{folder}/timed.parquet")
                line = [sys.executable, __file__, "--measure", case, str(size)]
                found.append(watched(line, folder))
        (seconds, gigabytes), (later, larger) = found
        yield {
            "Command": f"`{command.split(' --param')[0].replace('--strategy ', '')}`",
            "Usual size": f"{usual:,} {unit}",
            "Seconds": f"{seconds:.1f}",
            "At ten times": f"{later:.1f}",
            "GB": f"{gigabytes:.2f}",
            "At ten times ": f"{larger:.2f}",
        }


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], int(sys.argv[3]))
    else:
        show(rows(sys.argv[1:] or CASES))
