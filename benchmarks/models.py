"""What the built-in models cost, and what they find of planted patterns, alone and pooled.

Run `python benchmarks/models.py [time] [capture] [pooled] [detectable]`. Everything is seeded,
and no seed here was used to choose a default.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from markdown_table import Row, show
from patterns import PATTERNS, captured, planted

from backtests import backtest
from backtests.core.text import percent
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Terms
from backtests.evidence.gain import gains_of
from backtests.store.tries import forget
from backtests.workers import Workers
from feeds import load_market
from feeds.simulator import simulate_stocks
from strategies.core.plugins.discovery import load_plugin

OWN_PATTERNS = {
    "bias_tree": "dip",
    "filter_tree": "breakout",
    "bp_net": "curve",
    "fuzzy_ts": "states",
    "mmdr": "week",
}
STRONG, WEAK = 0.0015, 0.0012
POOLED_BARS, POOLED_MARKETS, ALONE_MARKETS = 1000, 10, 60


def run(name, market, **params):
    return Pipeline(load_plugin(name).with_params(params), Terms())(market).account


def seconds() -> Iterator[Row]:
    bars = load_market("MSFT", offline=True).bars()
    for name in (*OWN_PATTERNS, "rule_miner", "logistic"):
        model, times = load_plugin(name).signal, []
        for _ in range(8):  # the first imports and compiles
            start = time.process_time()
            model.generate(bars)
            times.append(time.process_time() - start)
        yield {"Strategy": name, "CPU seconds a pass": f"{statistics.median(times[1:]):.2f}"}


def _captured(name: str, seed: int) -> list[float]:
    markets = (planted(pattern, STRONG, 3000, seed=seed) for pattern in PATTERNS)
    return [captured(run(name, market).weights[-2700:], expected) for market, expected in markets]


def capture() -> Iterator[Row]:
    for name in ("logistic", "filter_rule", *OWN_PATTERNS):
        shares = np.array(list(Workers().map(partial(_captured, name), range(30))))
        own, errors = OWN_PATTERNS.get(name), shares.std(axis=0, ddof=1) / len(shares) ** 0.5
        cells = {
            pattern: f"**{text}**" if pattern == own else text
            for pattern, share in zip(PATTERNS, shares.mean(axis=0), strict=True)
            for text in [percent(share, digits=0)]
        }
        yield {"Strategy": f"`{name}`", **cells, "Largest error": percent(errors.max(), digits=0)}


def _verdict(name: str, pattern: str, tickers: int, seed: int) -> str:
    market = planted(pattern, WEAK, POOLED_BARS, tickers, 100 + seed)[0]
    params = {} if name == "boosted_rank" else {"pooled": True}
    forget()
    options = {"members": "all", "reruns": 19, "engine": "compiled", "jobs": 1}
    return backtest(name, market, params=params, **options).verdict


def pooled() -> Iterator[Row]:
    for name, pattern in (OWN_PATTERNS | {"boosted_rank": "dip"}).items():
        row = {"Strategy": f"`{name}`", "Pattern": pattern}
        for tickers, markets in ((1, ALONE_MARKETS), (300, POOLED_MARKETS)):
            if tickers > 1 or name in OWN_PATTERNS:
                found = list(
                    Workers().map(partial(_verdict, name, pattern, tickers), range(markets))
                )
                others = {word: found.count(word) for word in ("unproven", "eaten_by_costs")}
                more = "".join(f"; {count} `{word}`" for word, count in others.items() if count)
                row[f"`edge` on {tickers}"] = f"{found.count('edge')} of {markets}{more}"
            else:
                row["`edge` on 1"] = ""
        yield row


def detectable() -> Iterator[Row]:
    """Of a rule that holds each ticker about half the time, and of the same one long and short."""
    for tickers in (1, 30, 500):
        markets = [simulate_stocks(2520, tickers, seed=seed) for seed in range(5)]
        rules = {"Long or flat, each ticker": ("sma_cross", {})}
        if tickers > 1:
            rules["Top tenth"] = "momentum_rank", {"top": 0.1}
            rules["Top and bottom fifths"] = "momentum_rank", {"top": 0.2, "bottom": 0.2}
        row = dict.fromkeys(("Long or flat, each ticker", "Top tenth", "Top and bottom fifths"), "")
        for label, (name, params) in rules.items():
            row[label] = percent(
                np.mean([gains_of(run(name, m, **params)).detectable for m in markets])
            )
        yield {"Tickers": str(tickers), **row}


if __name__ == "__main__":
    sections = {"time": seconds, "capture": capture, "pooled": pooled, "detectable": detectable}
    for section in sys.argv[1:] or sections:
        show(sections[section]())
