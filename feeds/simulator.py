"""Seeded markets for tests and benchmarks: fat tails, clustered volatility and opening gaps."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numba
import numpy as np
import pandas as pd

from feeds.market import Market

Pattern = Literal["trend", "momentum", "reversal", "weekday"]

_OVERNIGHT_VARIANCE_SHARE = 0.2
_TAIL_DEGREES_OF_FREEDOM = 5
_TREND_BARS = 60
_PERSISTENCE = 0.97
_REACTION = 0.07
_SECTORS = 6


def simulate_market(
    bars: int = 2000,
    tickers: int = 1,
    *,
    seed: int = 0,
    drift: float = 0.0003,
    volatility: float = 0.012,
    skew: float = 0.0,
    leverage: float = 0.0,
    correlation: float = 0.3,
    pattern: Pattern | None = None,
    strength: float = 0.0,
    freq: str = "B",
) -> Market:
    """Simulate tickers `SIM0`, `SIM1`... Without a pattern, every bar's expected return is `drift`.

    `drift` and `volatility` are a bar's. A `skew` below 0 (to -1) makes falls longer than rises.
    A `leverage` above 0 (to 1) makes falls raise volatility more than rises do.
    `correlation` is between any two tickers, and `freq` is pandas' name for a bar. The same `seed`
    gives the same prices. Patterns:

    - `trend`: a drift of +-`strength` a bar, which switches about every 60 bars;
    - `momentum`, `reversal`: the session repeats, or undoes, `strength` of the last return;
    - `weekday`: Mondays lose `strength` and Fridays gain it.

    Example:
        from feeds import simulate_market
        market = simulate_market(1000, 3, pattern="trend", strength=0.002)
    """
    random = np.random.default_rng(seed)
    index = pd.date_range("2000-01-03", periods=bars, freq=freq, name="date")
    shape = (bars, tickers)

    def shocks() -> np.ndarray:
        own, common = _unit_shocks(random, shape, skew), _unit_shocks(random, (bars, 1), skew)
        return own if tickers == 1 else (1 - correlation) ** 0.5 * own + correlation**0.5 * common

    night, day = shocks(), shocks()
    reach = np.abs(random.standard_normal((2, *shape)))
    activity = random.standard_normal(shape)
    mean = np.full(shape, drift)
    if pattern == "trend":
        switches = np.cumsum(random.random(shape) < 1 / _TREND_BARS, axis=0)
        mean += strength * (-1.0) ** (switches + random.integers(2, size=tickers))
    elif pattern == "weekday":
        weekday = index.day_of_week.to_numpy()[:, None]
        mean += strength * ((weekday == 4).astype(float) - (weekday == 0))
    echo = {"momentum": strength, "reversal": -strength}.get(pattern or "", 0.0)

    open_, close, sigma = _walk(night, day, mean, volatility, leverage, echo)
    return Market(
        index,
        tuple(f"SIM{number}" for number in range(tickers)),
        open=open_,
        high=np.maximum(open_, close) * np.exp(0.4 * sigma * reach[0]),
        low=np.minimum(open_, close) * np.exp(-0.4 * sigma * reach[1]),
        close=close,
        volume=np.round(1e6 * sigma / volatility * np.exp(0.3 * activity)),
        true_open=np.ones(shape, bool),
        unadjusted=np.ones(shape),
        source=f"simulated market, seed {seed}",
    )


def simulate_stocks(
    bars: int = 1000, tickers: int = 50, *, seed: int = 0, alpha: float = 0.0
) -> Market:
    """Stocks with their own betas, volatilities and sectors, in a market with skew and drift.

    Each expects its beta times the market's return, and a yearly return of its own that never
    changes, drawn with the standard deviation `alpha`.
    """
    random = np.random.default_rng([seed, 1])
    seeds = random.integers(2**32, size=3).tolist()
    own = simulate_market(bars, tickers, seed=seeds[0], drift=0, correlation=0)
    sectors = simulate_market(bars, _SECTORS, seed=seeds[1], drift=0, correlation=0)
    market = simulate_market(bars, seed=seeds[2], drift=0.0006, skew=-0.5, leverage=0.8)
    betas, sizes = random.uniform(0.4, 1.8, tickers), random.uniform(0.6, 2.0, tickers)
    sector = random.integers(_SECTORS, size=tickers)

    def moves(part: Market) -> np.ndarray:
        previous = np.vstack([part.open[:1], part.close[:-1]])
        return np.stack([part.open, part.close]) / previous - 1

    gaps, returns = betas * moves(market) + 0.4 * moves(sectors)[..., sector] + sizes * moves(own)
    growth = np.maximum(1 + returns + random.normal(0, alpha / 252, tickers), 0.2)
    close = 100 * np.cumprod(growth, axis=0)
    open_ = close / growth * np.maximum(1 + gaps, 0.2)
    return replace(
        own,
        open=open_,
        high=np.maximum(open_, close) * own.high / np.maximum(own.open, own.close),
        low=np.minimum(open_, close) * own.low / np.minimum(own.open, own.close),
        close=close,
        source=f"simulated stocks, seed {seed}",
    )


def simulate_bars(bars: int = 2000, **options: Any) -> pd.DataFrame:
    """One ticker of `simulate_market`, with its `options`, as a table of `bars`.

    Example:
        from feeds import simulate_bars
        print(simulate_bars(5, seed=1))
    """
    return simulate_market(bars, **options).bars()


def _unit_shocks(random: np.random.Generator, shape: tuple[int, int], skew: float) -> np.ndarray:
    """Mean 0 and variance 1: Student's t, mixed with an exponential that skews it."""
    freedom = _TAIL_DEGREES_OF_FREEDOM
    symmetric = random.standard_t(freedom, shape) * ((freedom - 2) / freedom) ** 0.5
    return (1 - skew**2) ** 0.5 * symmetric + skew * (random.standard_exponential(shape) - 1)


@numba.njit
def _walk(
    night: np.ndarray,
    day: np.ndarray,
    mean: np.ndarray,
    volatility: float,
    leverage: float,
    echo: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Opens, closes and volatility under a GJR-GARCH(1,1) variance."""
    open_, close, sigma = np.empty_like(day), np.empty_like(day), np.empty_like(day)
    night_scale, day_scale = _OVERNIGHT_VARIANCE_SHARE**0.5, (1 - _OVERNIGHT_VARIANCE_SHARE) ** 0.5
    for ticker in range(day.shape[1]):
        price, variance, last_return = 100.0, volatility**2, 0.0
        for bar in range(len(day)):
            scale = min(variance**0.5, 8 * volatility)
            gap = max(scale * night_scale * night[bar, ticker], -0.5)
            move = max(scale * day_scale * day[bar, ticker], -0.5)
            open_[bar, ticker] = price * (1 + gap)
            after = open_[bar, ticker] * (1 + mean[bar, ticker] + echo * last_return + move)
            close[bar, ticker], sigma[bar, ticker] = after, scale
            last_return, price = after / price - 1, after
            reaction = _REACTION * (1 + leverage if gap + move < 0 else 1 - leverage)
            variance = (
                (1 - _PERSISTENCE) * volatility**2
                + reaction * (gap + move) ** 2
                + (_PERSISTENCE - _REACTION) * variance
            )
    return open_, close, sigma


with suppress(RuntimeError, AttributeError):  # no folder to write in, or NUMBA_DISABLE_JIT
    _walk.enable_caching()
