"""Simulated markets with a planted pattern, and the return that an oracle expects on each bar."""

from dataclasses import replace

import numba
import numpy as np

from feeds import Market, simulate_market

VOLATILITY = 0.012
PATTERNS = {
    "trend": "a drift up or down, which switches about every 60 bars",
    "pullback": "a drift against the last 20 bars' move",
    "dip": "a rise after a 20-bar fall of over half a standard deviation, and a slow fall "
    "otherwise",
    "curve": "a move towards the 10-bar average from nearby, and away from it from afar",
    "states": "a small move goes on, and a large one is undone",
    "week": "the move of three bars ago comes back, and that of one bar ago is undone",
}


def planted(
    pattern: str, strength: float, bars: int, tickers: int = 1, seed: int = 0
) -> tuple[Market, np.ndarray]:
    """`strength` is about the expected return's standard deviation. Row t is of the bar after t."""
    noise = simulate_market(bars, tickers, seed=seed, volatility=VOLATILITY)
    random = np.random.default_rng([seed, 16])
    switches = np.cumsum(random.random(noise.close.shape) < 1 / 60, axis=0)
    regimes = (-1.0) ** (switches + random.integers(2, size=tickers))
    expected = _expected(np.log(noise.close), regimes, list(PATTERNS).index(pattern), strength)
    growth = np.exp(np.cumsum(expected, axis=0) - expected)  # each is earned in the next session
    opens, closes = noise.open * np.vstack([growth[:1], growth[:-1]]), noise.close * growth
    high = np.maximum(opens, closes) * noise.high / np.maximum(noise.open, noise.close)
    low = np.minimum(opens, closes) * noise.low / np.minimum(noise.open, noise.close)
    return replace(noise, open=opens, high=high, low=low, close=closes), expected


@numba.njit
def _expected(logs: np.ndarray, regimes: np.ndarray, pattern: int, strength: float) -> np.ndarray:
    expected = np.zeros(logs.shape)
    for ticker in range(logs.shape[1]):
        level, added = logs[:, ticker] / VOLATILITY, 0.0
        for bar in range(20, len(level)):
            level[bar] += added
            month, day = (level[bar] - level[bar - 20]) / 20**0.5, level[bar] - level[bar - 1]
            if pattern == 0:
                push = regimes[bar, ticker]
            elif pattern == 1:
                push = -min(max(month, -2.0), 2.0)
            elif pattern == 2:
                push = 1.7 if month < -0.5 else -0.6
            elif pattern == 3:
                gap = (level[bar] - level[bar - 9 : bar + 1].mean()) / 1.7
                push = -1.4 * np.sin(2.4 * min(max(gap, -2.0), 2.0))
            elif pattern == 4:
                push = np.sign(day) * (1.0 if abs(day) < 0.8 else -1.0)
            else:
                push = (level[bar - 2] - level[bar - 3] - day) / 2**0.5
            expected[bar, ticker] = strength * push
            added += strength * push / VOLATILITY
    return expected


def captured(weights: np.ndarray, expected: np.ndarray) -> float:
    """The part of a long-or-flat oracle's timing gain that these weights, at each close, earn."""
    held, ahead = np.sign(weights[1:]), expected[len(expected) - len(weights) : -1]
    ahead = ahead - ahead.mean()
    return float((held * ahead).mean() / np.maximum(ahead, 0).mean())
