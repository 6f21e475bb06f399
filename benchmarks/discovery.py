"""How often `discover` is fooled, how often it finds a planted rule, and how fast it searches.

    python benchmarks/discovery.py [alarms] [power] [speed] [--peer PYTHON]

PYTHON is the interpreter of the environment that discovery_peer.py describes. All is seeded.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from calibration import share
from calibration_cases import awkward_market
from markdown_table import Row, show
from patterns import lottery_stocks, planted_rule
from speed import HEADLINE, timed

from backtests import discover
from backtests.core.progress import SILENT
from backtests.engine.window import Terms
from backtests.search.discovery.chance import best_scores, chance_of
from backtests.search.discovery.mining import Miner
from backtests.store.tries import forget
from backtests.workers import Workers
from feeds.simulator import simulate_stocks
from signals.mining.rules.screen import feature_sets, rule_count, screen
from strategies.core.plugins.discovery import load_plugin

MIRRORS = 19  # the fewest that can give p = 0.05, to save time
NOISE = {  # the searched bars, the depth, and the number of markets
    "one ticker": (partial(awkward_market, 1000), 3, 150),
    "one ticker, long": (partial(awkward_market, 3500), 2, 150),
    "3 tickers": (partial(awkward_market, 1000, 3), 2, 100),
    "30 stocks": (partial(simulate_stocks, 600, 30), 2, 100),
    "30 stocks, 10 with rare leaps": (partial(lottery_stocks, 600, 30), 2, 100),
}
PLANTED_T, PLANTED_BARS, PLANTED_MARKETS = 6, 3500, 50
ALIKE = (0.5, 0.75)  # correlations of the two rules' holdings


def _survives(name: str, number: int) -> bool:
    simulate, depth, _ = NOISE[name]
    market, miner = simulate(seed=1000 * list(NOISE).index(name) + number), Miner(Terms(), 0, depth)
    real = best_scores(miner(market).finalists(), depth)
    return not chance_of(real, miner, market, number, MIRRORS, Workers(1), SILENT).matches


def alarms() -> Iterator[Row]:
    for name, (simulate, depth, markets) in NOISE.items():
        found = pd.Series(Workers().map(partial(_survives, name), range(markets)))
        yield {
            "Market": name,
            "Bars searched": f"{simulate.args[0]:,}",
            "Depth": depth,
            "Markets": markets,
            "Any rule survives (95% interval)": share(found),
        }


def _finds(number: int) -> tuple[bool, float]:
    searched = round(0.7 * PLANTED_BARS)
    market, fires = planted_rule(PLANTED_T, PLANTED_BARS, searched, seed=number)
    forget()
    found = discover(market, reruns=MIRRORS, jobs=1)
    with tempfile.TemporaryDirectory() as folder:
        found.save(folder, report=False)
        rule = load_plugin(Path(folder, found.rules[0].file)).signal
    entries = (1.0 * rule.entries(market.bars())).rolling(rule.hold, min_periods=1).mean()
    return bool(found.survivors), np.corrcoef(np.sign(entries), fires)[0, 1]


def power() -> Iterator[Row]:
    found = pd.DataFrame(Workers().map(_finds, range(PLANTED_MARKETS)))
    yield {
        "Markets": PLANTED_MARKETS,
        "A rule survives": share(found[0]),
        **{
            f"And the first correlates {least} with the planted": share(
                found[0] & (found[1] >= least)
            )
            for least in ALIKE
        },
    }


def speed(peer: str | None) -> Iterator[Row]:
    market = planted_rule(12, 5002, 5002, seed=0)[0]
    cells = Miner(Terms(), 0, 3)(market).cells
    count = len(cells.conditions)
    sets = feature_sets(count, 3, count)
    sets = sets[sets[:, 0] < count]
    (_, cpu), _ = timed(lambda: screen(cells, sets, 1), 3)
    # A set of conditions counts once here, though it is scored on both sides and three horizons.
    ours = rule_count(cells, sets) / (2 * len(cells.horizons)) / cpu
    compared = {"Other": "", "Ratio": ""}
    if theirs := peer and _pysubgroup(peer, cells):
        compared = {"Other": f"pysubgroup {theirs:,.0f}", "Ratio": f"{ours / theirs:,.0f}x"}
    work = "Three conditions, 5,000 bars, one core"
    yield {"Work": work, "Ours": f"{ours:,.0f} a second", **compared}
    with tempfile.TemporaryDirectory() as folder:
        mining = ("-m", "backtests", "discover", "--ticker", "MSFT", "--offline")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        own, usual = (
            timed(partial(run, [sys.executable, *words]), 2)[0][0] for words in (mining, HEADLINE)
        )
    compared = {"Other": f"the headline command {usual:.1f} s", "Ratio": f"{usual / own:.2f}x"}
    yield {"Work": "`discover --ticker MSFT`", "Ours": f"{own:.1f} s", **compared}


def _pysubgroup(peer: str, cells) -> float:
    """Its sets of conditions a second, on the first 20 features. The best score must be ours."""
    some = cells._replace(
        steps=cells.steps[:20],
        conditions=cells.conditions[:20],
        gains=cells.gains[:, :1] - cells.gains[:, 0].mean(),
        horizons=(1,),
        cost=0.0,
    )
    best = max(screen(some, feature_sets(20, 3, 20), 1), key=lambda rule: rule.score)
    holds = [
        (steps >= one.first) & (steps <= one.last)
        for steps, conditions in zip(some.steps, some.conditions, strict=True)
        for one in conditions
    ]
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "cells.npz"), Path(__file__).with_name("discovery_peer.py")
        np.savez(path, holds=holds, gains=best.side * some.gains[:, 0])
        theirs = json.loads(subprocess.check_output([peer, script, path]).splitlines()[-1])
    np.testing.assert_allclose(best.score, theirs["best"], 1e-5)
    return theirs["rules"] / theirs["cpu"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    sections = {"alarms": alarms, "power": power, "speed": partial(speed, arguments.peer)}
    for section in arguments.sections or sections:
        show(sections[section]())
