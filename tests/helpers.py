"""Small markets and signals that many tests share."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Contribution, Terms
from feeds import Market
from signals import Setup, UniverseSignal
from signals.base import BaseSignal
from signals.targets import Targets
from strategies import Costs
from strategies.core.plugins.discovery import plugin_of

FREE = {"commission_bps": 0, "slippage_bps": 0, "borrow_rate": 0}


class Given(UniverseSignal):
    """Targets that are written down in advance."""

    rows: object

    def generate(self, panel):
        rows = np.asarray(self.rows, float).reshape(len(self.rows), -1)
        return pd.DataFrame(rows[: len(panel.close)], panel.close.index, panel.close.columns)


class GivenSetup(Setup):
    """Entries, exits and the rest, written down in advance as dates x tickers."""

    rows: object
    parts: dict = {}  # noqa: RUF012

    def targets_on(self, market, keep_walks=False, spread=map):
        def table(rows):
            return np.asarray(rows, float).reshape(len(rows), -1)[: len(market)]

        parts = {name: table(rows) for name, rows in self.parts.items()}
        entries = table(self.rows) * market.has_bar * (parts.get("exit", 0) == 0)
        return Targets(entries, 1 / len(market.tickers), parts=parts, are_entries=True)


def bars_of(*rows):
    """From (open, high, low, close) rows, on weekdays from Monday 2024-01-01."""
    index = pd.bdate_range("2024-01-01", periods=len(rows), name="date")
    return pd.DataFrame(rows, index, ["open", "high", "low", "close"], float).assign(volume=1000.0)


def flat_bars(*prices):
    return bars_of(*[(price,) * 4 for price in prices])


def trade(market, targets, engine, costs=FREE, cash=1000.0, cash_rate=0.0, paid=None, **trading):
    """`targets` is rows, or a signal. `paid` is an amount and a period."""
    if isinstance(market, pd.DataFrame):
        market = Market.from_bars({"X": market})
    signal = targets if isinstance(targets, BaseSignal) else Given(rows=targets)
    terms = Terms(cash, Costs(**costs), cash_rate, paid and Contribution(*paid))
    return Pipeline(plugin_of(signal).with_params(trading), terms, engine=engine)(market)


def ragged(market, random):
    """With holes, late listings, delistings, missing opens and unadjusted prices."""
    missing = random.random(market.close.shape) < 0.05
    for column in range(1, len(market.tickers)):
        if random.random() < 0.4:
            missing[: random.integers(len(market) // 2), column] = True
        if random.random() < 0.4:
            missing[random.integers(len(market) // 2 + 2, len(market)) :, column] = True
    missing[missing.all(axis=1), 0] = False
    prices = {
        name: np.where(missing, np.nan, getattr(market, name))
        for name in ("open", "high", "low", "close", "volume")
    }
    return replace(
        market,
        true_open=random.random(missing.shape) > 0.1,
        unadjusted=np.where(np.arange(len(market))[:, None] < 40, 2.3, np.ones(missing.shape)),
        **prices,
    )


def in_new_process(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def targets_of(walk):
    """Of one ticker's walk."""
    return pd.Series(walk.model.targets_of(walk)[:, 0], walk.cases.dates)
