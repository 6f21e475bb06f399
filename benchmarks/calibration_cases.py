"""The strategies and simulated markets on which `calibration.py` measures the luck test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backtests.engine.pipeline import Pipeline, Run
from backtests.engine.window import Terms
from backtests.search.grid import select
from backtests.search.walk import Search
from feeds.extra import Extra
from feeds.market import Market
from feeds.simulator import simulate_market
from signals import Signal
from strategies.core.discovery import load_plugin

RULE_BARS, MODEL_BARS = 2000, 1000
SLOW_RERUNS = 59  # for the models, which are trained again in each
# The trees often trade too little to be tested, so they get more markets.
MODEL_MARKETS = {"bias_tree": 300, "filter_tree": 300, "bp_net": 120, "fuzzy_ts": 120, "mmdr": 120}

# A mirrored market has neither skew nor asymmetric volatility, so these are what could fool it.
awkward_market = partial(simulate_market, skew=-0.8, leverage=0.8)


class Trend(Signal):
    """Long above the 50-bar average."""

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return np.sign(bars.close - bars.close.rolling(50).mean())


class Dip(Signal):
    """Long while the close is `fall` or more below that of `bars` bars ago."""

    bars: int = 5
    fall: float = 0.02

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return np.sign(-self.fall - bars.close.pct_change(self.bars))


class Volatility(Signal):
    """Long while the last 20 bars were wilder (`side` 1) or calmer (-1) than the last 250."""

    side: int

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        size = bars.close.pct_change().abs()
        return self.side * np.sign(size.rolling(20).mean() - size.rolling(250).mean())


class Crash(Signal):
    """Long for 5 bars after a fall of over three standard deviations."""

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        returns = bars.close.pct_change()
        return (returns < -3 * returns.rolling(100).std().shift()).rolling(5).max()


class Laggard(Signal):
    """Long while a related price has done better over 10 bars, and a slow series is positive."""

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        lead = bars["peer.close"].pct_change(10) - bars.close.pct_change(10)
        return np.sign(lead).where(bars["economy.level"] > 0, 0.0)


def market_with_extras(bars: int, seed: int) -> Market:
    """A correlated price, which the mirror flips, and a slow series that echoes past returns."""
    both = awkward_market(bars, 2, seed=seed, correlation=0.7)
    echo = both.bars().close.pct_change().ewm(halflife=60).mean()
    noise = np.random.default_rng([seed, 1]).normal(0, 0.0005, bars)
    monthly = (echo + noise).iloc[20::21].to_frame("level")
    peer = Extra("peer", both.bars("SIM1"), both.index, is_price=True)
    return replace(both.select(["SIM0"]), extras=(peer, Extra("economy", monthly, monthly.index)))


def run_of(strategy: Any, market: Market, **params: Any) -> tuple[Run, Pipeline]:
    pipeline = Pipeline(load_plugin(strategy).with_params(params), Terms())
    return pipeline(market), pipeline


@dataclass(frozen=True)
class Case:
    """`start` gives the run on a market, and the pipeline that the luck test repeats."""

    name: str
    start: Callable[[Market], tuple[Run, Callable[[Market], Run]]]
    markets: int
    bars: int = RULE_BARS
    simulate: Callable[..., Market] = awkward_market
    reruns: int = 199


def rules() -> list[Case]:
    signals = {
        "trend": Trend(),
        "dip buying": Dip(),
        "high volatility": Volatility(side=1),
        "low volatility": Volatility(side=-1),
        "rarely trading": Crash(),
    }
    return [Case(name, partial(run_of, signal), 500) for name, signal in signals.items()]


def wild() -> list[Case]:
    """Twice the volatility for 24 years: a small bias in the mirror adds up here."""
    market = partial(awkward_market, volatility=0.024, drift=0.001)
    return [
        Case(f"{name} volatility, wild stock", partial(run_of, signal), 200, 6000, market)
        for name, signal in (("high", Volatility(side=1)), ("low", Volatility(side=-1)))
    ]


def extras() -> list[Case]:
    return [Case("rule on extras", partial(run_of, Laggard()), 100, simulate=market_with_extras)]


def portfolio() -> list[Case]:
    start, market = partial(run_of, "momentum_rank", top=3), partial(awkward_market, tickers=10)
    return [Case("portfolio, 3 of 10", start, 100, MODEL_BARS, market)]


def models() -> list[Case]:
    return [
        Case(name, partial(run_of, name), markets, MODEL_BARS, reruns=SLOW_RERUNS)
        for name, markets in MODEL_MARKETS.items()
    ]


def sweep() -> list[Case]:
    """The walk-forward choice of `backtests sweep`, whose luck test repeats the whole search."""
    params = {"fast": range(2, 21, 2), "slow": range(25, 121, 5)}
    grid = select(load_plugin("sma_cross"), params, where=None, samples=None, seed=0).grid
    search = Search(Pipeline(grid.plugin, Terms()), grid)

    def start(market: Market) -> tuple[Run, Search]:
        return search(market), search

    return [Case(f"sweep of {len(grid)}", start, 150, MODEL_BARS)]


def planted() -> list[Case]:
    """Each pattern at four strengths, traded by a rule that suits it but was not fitted to it."""
    patterns = {
        "trend": (Trend(), (0.001, 0.002, 0.003, 0.004)),
        "reversal": (Dip(bars=1, fall=0), (0.03, 0.06, 0.09, 0.12)),
    }
    return [
        Case(
            f"{pattern} {strength:g}",
            partial(run_of, signal),
            50,
            simulate=partial(awkward_market, pattern=pattern, strength=strength),
        )
        for pattern, (signal, strengths) in patterns.items()
        for strength in strengths
    ]
