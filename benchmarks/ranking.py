"""Features, diagnostics and a boosted ranking beside qlib, KunQuant and alphalens, in CPU time.

    python benchmarks/ranking.py PEER_PYTHON

PEER_PYTHON is the interpreter of the environment that ranking_peers.py describes, and
BACKTESTS_TEST_DATA names the folder of real prices.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from markdown_table import show
from speed import clocks, timed

from backtests import backtest
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Terms
from backtests.evidence.ranking import ranking_of
from feeds import load_market
from feeds.market import BAR_COLUMNS
from signals import Scores, features
from strategies.core.plugins.discovery import load_plugin


def peer(job, market, **more):
    arrays = {name: getattr(market, name) for name in BAR_COLUMNS} | more
    with tempfile.TemporaryDirectory() as folder:
        path, dates = Path(folder, "panel.npz"), market.index.to_numpy().astype("datetime64[D]")
        np.savez(path, dates=dates, tickers=np.array(market.tickers), **arrays)
        script = Path(__file__).with_name("ranking_peers.py")
        return json.loads(
            subprocess.check_output([sys.argv[1], script, job, path]).splitlines()[-1]
        )


def line(work, ours, name, theirs, unit="s"):
    shown = {"Ours": f"{ours:.3g} {unit}", "Other": f"{name} {theirs:.3g} {unit}"}
    return {"Work": work, **shown, "Ratio": f"{theirs / ours:.1f}x"}


def rows(market):
    (_, cpu), values = timed(lambda: features.of(market.panel()).stacked(kind=np.float32))
    for job, name in (("qlib", "qlib"), ("kunquant", "KunQuant")):
        other = peer(f"{job}_features", market)
        each = cpu / values.size * 1e9, name, other["cpu"] / other["values"] * 1e9
        yield line("Features, for each value", *each, "ns")

    scores = -market.panel().close.pct_change(5)
    run = Pipeline(load_plugin(Scores(scores, schedule="day")), Terms())(market)
    (_, cpu), found = timed(lambda: ranking_of(run.account, run.targets))
    # It is given the scores and prices that were traded, and none that has no later fill.
    tape, start = run.account.window.tape, run.account.window.start
    prices = np.where(np.isnan(tape.open), tape.mark, tape.open)
    traded = run.targets.parts["score"][start:].copy()
    traded[-2:] = np.nan
    other = peer(
        "alphalens", market.tail(start), scores=traded, open=np.where(prices > 0, prices, np.nan)
    )
    np.testing.assert_allclose(
        [found.ic, *found.quantile_returns], [other["ic"], *other["quantile_returns"]], 1e-8
    )
    yield line("Diagnostics of daily scores", cpu, "alphalens", other["cpu"])

    backtest("boosted_rank", market.select(market.tickers[:20]), quick=True)  # to compile
    before = clocks()
    result = backtest("boosted_rank", market, jobs=1)
    work = f"`boosted_rank` and its verdict, which took {result.luck.reruns} reruns"
    cpu, other = (clocks() - before)[1], peer("qlib_lightgbm", market)
    yield line(work, cpu, "qlib's features and one LightGBM walk-forward", other["cpu"])


if __name__ == "__main__":
    if len(sys.argv) != 2 or "BACKTESTS_TEST_DATA" not in os.environ:
        sys.exit(__doc__)
    panel = Path(os.environ["BACKTESTS_TEST_DATA"], "panel")
    members = panel / "sp500_members.csv"
    show(
        rows(
            load_market(panel / "sp500_2012_2017.csv.gz", exclude="BHF,DHR,DXC,UA", members=members)
        )
    )
