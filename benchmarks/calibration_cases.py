"""The strategies and simulated markets on which `calibration.py` measures the luck test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from backtests import backtest
from backtests.engine.pipeline import Pipeline, Run
from backtests.engine.window import Terms
from backtests.search.grid import select
from backtests.search.walk import Search
from feeds.extra import Extra
from feeds.market import Market, Panel
from feeds.simulator import simulate_market, simulate_stocks
from signals import Setup, Signal, UniverseSignal
from strategies.core.plugins.discovery import load_plugin

RULE_BARS, MODEL_BARS = 2000, 1000
SLOW_RERUNS = 59  # for models and portfolios, to save time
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


class Tilt(Signal):
    """All in above the 50-bar average (`side` 1) or below it (-1), and otherwise half."""

    side: int = 1

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return 0.75 + 0.25 * self.side * np.sign(bars.close - bars.close.rolling(50).mean())


class Cheap(Signal):
    """Holds more, the further a series is above its mean so far (`side` 1) or below it (-1)."""

    side: int = 1

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        gauge = bars["gauge.value"]
        past = gauge.expanding(250)
        return 0.5 + 0.5 * np.tanh(self.side * (gauge - past.mean()) / past.std())


class Ranker(UniverseSignal):
    """Every 21 bars, the top fifth by its 126-bar return; with `short`, less the bottom fifth."""

    short: bool = False
    side: int = 1

    def scores(self, logs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For the last of `rows`, or for all."""
        return self.side * (logs[rows] - logs[rows - 126])

    def generate(self, panel: Panel) -> pd.DataFrame:
        logs = np.log(panel.close.to_numpy())
        rows = np.arange(126, len(logs), 21)
        ranks = _ranks(self.scores(logs, rows))
        top, bottom = (side / side.sum(1, keepdims=True) for side in (ranks > 0.3, ranks < -0.3))
        dates = panel.close.index[rows[len(rows) - len(ranks) :]]
        return pd.DataFrame((top - bottom) / 2 if self.short else top, dates, panel.close.columns)


class Ridge(Ranker):
    """One walk-forward ridge regression for all tickers, of the next return's rank on past ones."""

    def scores(self, logs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        X = np.stack([_ranks(logs[rows] - logs[rows - bars]) for bars in (5, 21, 63, 126)], -1)
        y = _ranks(np.diff(logs[rows], axis=0))
        gram = np.einsum("tia,tib->tab", X[:-1], X[:-1]).cumsum(0) + np.eye(4)
        moments = np.einsum("tia,ti->ta", X[:-1], y).cumsum(0)
        fits = np.linalg.solve(gram[11:], moments[11:, :, None])[..., 0]
        return np.einsum("tia,ta->ti", X[12:], fits)


class Favourites(Ranker):
    """Chance, leaning to the first tickers: in a list of survivors, those that did best."""

    def scores(self, logs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        noise = np.random.default_rng(0).random((len(rows), logs.shape[1]))
        return noise - np.linspace(0, 1, logs.shape[1])


def _ranks(values: np.ndarray) -> np.ndarray:
    return values.argsort(-1).argsort(-1) / (values.shape[-1] - 1) - 0.5


def surviving_stocks(bars: int, seed: int) -> Market:
    """The better half of 100, best first."""
    market = simulate_stocks(bars, 100, seed=seed)
    return market.select([market.tickers[at] for at in np.argsort(-market.close[-1])[:50]])


def crash_prone_market(bars: int, seed: int, tickers: int = 1) -> Market:
    """Each ticker gaps down 25% about once a year, and its drift makes up for that."""
    market = simulate_market(bars, tickers, seed=seed, drift=0.0013)
    crashes = np.random.default_rng([seed, 1]).random((bars, tickers)) < 1 / 252
    left = np.cumprod(np.where(crashes, 0.75, 1.0), axis=0)
    return replace(
        market, **{name: getattr(market, name) * left for name in ("open", "high", "low", "close")}
    )


def market_with_yield(bars: int, seed: int, every: int = 1) -> Market:
    """A dividend that grows with the drift and wanders a little, over the price."""
    market = awkward_market(bars, seed=seed)
    dividend = np.exp(np.random.default_rng([seed, 1]).normal(0.0002, 0.001, bars).cumsum())
    return _with_gauge(market, (3 * dividend / market.bars().close).iloc[every - 1 :: every])


def market_with_fear(bars: int, seed: int) -> Market:
    """Like an implied volatility: it leaps as prices fall, and then fades."""
    market = awkward_market(bars, seed=seed)
    noise = np.random.default_rng([seed, 1]).normal(0, 0.03, bars)
    shocks = noise - 4 * market.bars().close.pct_change().fillna(0)
    return _with_gauge(market, 20 * np.exp(shocks.ewm(alpha=0.02, adjust=False).mean() / 0.02))


def bouncing_bars(count: int, seed: int = 0, freq: str = "B", repeats: float = 0.7) -> pd.DataFrame:
    """A random walk whose trades are 1% above or below it. Many opens repeat the last close."""
    random = np.random.default_rng(seed)
    middle = 100 * np.cumprod(1 + random.normal(0, 0.01, count + 1))
    sides = 1 + 0.01 * random.choice([-1, 1], (2, count + 1))
    close, fresh = middle * sides[0], (middle * sides[1] * random.normal(1, 1e-3, count + 1))[:-1]
    opens = np.where(random.random(count) < repeats, close[:-1], fresh)
    index = pd.date_range("2010-01-04", periods=count, freq=freq, name="date")
    bars = pd.DataFrame({"open": opens, "close": close[1:]}, index)
    return bars.assign(high=bars.max(axis=1) * 1.002, low=bars.min(axis=1) * 0.998, volume=1e8)


def _with_gauge(market: Market, values: pd.Series) -> Market:
    return replace(market, extras=(Extra("gauge", values.to_frame("value"), values.index),))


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
    survivors: bool = False  # then it must pass the held mirror too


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


def tilts() -> list[Case]:
    sides = (("trend", 1), ("dip", -1))
    return [Case(f"50%/100% {name} tilt", partial(run_of, Tilt(side=n)), 400) for name, n in sides]


def crashes() -> list[Case]:
    dip, trend, many = partial(run_of, Dip()), partial(run_of, Trend()), 10
    return [
        Case("dip buying, crash-prone", dip, 600, simulate=crash_prone_market),
        Case("trend, crash-prone", trend, 400, simulate=crash_prone_market),
        Case(
            f"dip buying, {many} crash-prone",
            dip,
            200,
            MODEL_BARS,
            partial(crash_prone_market, tickers=many),
            SLOW_RERUNS,
        ),
    ]


def extras() -> list[Case]:
    cheap, monthly = partial(run_of, Cheap()), partial(market_with_yield, every=21)
    return [
        Case("rule on extras", partial(run_of, Laggard()), 200, simulate=market_with_extras),
        Case("high dividend yield", cheap, 400, simulate=market_with_yield),
        Case("high dividend yield, monthly", cheap, 400, 4000, monthly),
        Case("high implied volatility", cheap, 200, simulate=market_with_fear),
        Case(
            "low implied volatility", partial(run_of, Cheap(side=-1)), 200, 2000, market_with_fear
        ),
    ]


def portfolio() -> list[Case]:
    start, market = partial(run_of, "momentum_rank", top=3), partial(awkward_market, tickers=10)
    return [
        Case("portfolio, 3 of 10", start, 200, MODEL_BARS, market),
        _on_stocks("momentum, long/short, 50", Ranker(short=True), 300),
        _on_stocks("contrarian, long/short, 50", Ranker(short=True, side=-1), 300),
    ]


class Bid(Setup):
    """Bids below the close, or buys on a stop above it."""

    away: float = -0.01

    def entries(self, bars: pd.DataFrame) -> pd.Series:
        return bars.close.diff() < 0

    def entry_price(self, bars: pd.DataFrame) -> pd.Series:
        return bars.close * (1 + self.away)


def trading() -> list[Case]:
    recipes, dip = Path(__file__).parents[1] / "examples" / "recipes", Dip(bars=1, fall=0)
    starts = {
        "Turtle": (partial(run_of, recipes / "turtle_breakout.py"), 1),
        "RSI-2, 2 slots of 10": (partial(run_of, recipes / "rsi2.py", max_positions=2), 10),
        "pair": (partial(run_of, recipes / "pair.py"), 2),
        "limit entry, with stops": (partial(run_of, Bid(), max_bars=3, stop_atr=1), 1),
        "stop entry, day only": (partial(run_of, Bid(away=0.005), session="day"), 1),
        "nights after a fall": (partial(run_of, dip, session="night"), 1),
        "dips, levered to 20%": (partial(run_of, dip, portfolio_volatility=0.2, leverage=3), 1),
    }
    return [
        Case(
            name, start, 200, simulate=partial(awkward_market, tickers=tickers), reruns=SLOW_RERUNS
        )
        for name, (start, tickers) in starts.items()
    ]


def pooled() -> list[Case]:
    return [
        _on_stocks(f"pooled ridge, {side}, {count}", Ridge(short=short), markets, tickers=count)
        for count, markets in ((50, 400), (300, 200))
        for side, short in (("long", False), ("long/short", True))
    ]


def survivors() -> list[Case]:
    signals = {"pooled ridge": Ridge(), "momentum": Ranker(), "hindsight": Favourites()}
    return [
        replace(
            _on_stocks(f"{name}, survivors", one, 200), simulate=surviving_stocks, survivors=True
        )
        for name, one in signals.items()
    ]


def _on_stocks(name: str, signal: Ranker, markets: int, **stocks: Any) -> Case:
    start = partial(run_of, signal, allow_short=True)
    return Case(name, start, markets, MODEL_BARS, partial(simulate_stocks, **stocks), SLOW_RERUNS)


def models() -> list[Case]:
    return [
        Case(name, partial(run_of, name), markets, MODEL_BARS, reruns=SLOW_RERUNS)
        for name, markets in MODEL_MARKETS.items()
    ]


def pooled_models() -> list[Case]:
    """On fewer tickers and reruns than they are made for, to save time."""
    stocks = partial(simulate_stocks, tickers=40)
    starts = {f"{name}, pooled": partial(run_of, name, pooled=True) for name in MODEL_MARKETS}
    starts["boosted_rank"] = partial(run_of, "boosted_rank")
    return [Case(name, start, 100, 625, stocks, reruns=19) for name, start in starts.items()]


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
            100,
            simulate=partial(awkward_market, pattern=pattern, strength=strength),
        )
        for pattern, (signal, strengths) in patterns.items()
        for strength in strengths
    ] + [
        _on_stocks(f"alpha {alpha:g}", Ranker(short=True), 100, alpha=alpha)
        for alpha in (0.1, 0.15, 0.2, 0.3)
    ]


def _verdicts(signal: Signal, data: Any, settings: tuple[dict[str, int], ...] = ({},)) -> list[str]:
    return [backtest(signal, data, params=one, engine="compiled").verdict for one in settings]


def bounce(seed: int, freq: str) -> list[str]:
    return _verdicts(Dip(bars=1, fall=0), bouncing_bars(RULE_BARS, seed, freq))


def fitted_beforehand(seed: int) -> list[str]:
    def lags(bars: pd.DataFrame) -> pd.DataFrame:
        return pd.concat({n: bars.close.pct_change(n) for n in (1, 5, 20)}, axis=1).fillna(0)

    class Remembers(Signal):
        def generate(self, bars: pd.DataFrame) -> pd.Series:
            return tree.predict(lags(bars))

    bars = awkward_market(MODEL_BARS, seed=seed).bars()
    tree = DecisionTreeClassifier(random_state=0).fit(lags(bars), bars.close.diff(-5) < 0)
    return _verdicts(Remembers(), bars)


def tries_by_hand(seed: int) -> list[str]:
    """Every one of the ten verdicts counts, though each knows only of the tries before it."""
    settings = tuple({"bars": bars} for bars in (2, 3, 5, 8, 13, 21, 34, 55, 89, 144))
    return _verdicts(Dip(fall=0), awkward_market(RULE_BARS, seed=seed), settings)


# Each gives the verdicts that a user would see on one market without an edge.
TRAPS: dict[str, tuple[Callable[[int], list[str]], int]] = {
    "buying after a down bar, bid-ask bounce": (partial(bounce, freq="B"), 200),
    "the same on hourly bars": (partial(bounce, freq="h"), 200),
    "a tree fitted on the whole sample": (fitted_beforehand, 30),
    "ten settings tried by hand": (tries_by_hand, 100),
}
