"""Simulated markets with a planted pattern, and the return that an oracle expects on each bar."""

from dataclasses import replace

import numba
import numpy as np

from feeds import Market, simulate_market
from signals import features

VOLATILITY = 0.012
_ROUND_TRIP = 0.001
_OF_THE_PRICE = ("return_1", "return_5", "rsi_2", "average_gap_20", "stochastic_20")
_OF_THE_BAR = ("volume_ratio_20", "range_ratio_20", "night_1")
PATTERNS = {
    "trend": "a drift up or down, which switches about every 60 bars",
    "pullback": "a drift against the last 20 bars' move",
    "dip": "a rise after a 20-bar fall of over half a standard deviation, and a slow fall "
    "otherwise",
    "breakout": "a 2% rise from a low goes on for 15 bars on heavy volume, and fails on light",
    "curve": "a drift up when the close is near its 20-bar average, and down when it is far",
    "states": "a small 10-bar move goes on for 10 more bars, and a large one is undone",
    "week": "a week rises by how far the Tuesday of the one before beat its Thursday",
}


def planted(
    pattern: str, strength: float, bars: int, tickers: int = 1, seed: int = 0
) -> tuple[Market, np.ndarray]:
    """`strength` is about the expected return's standard deviation. Row t is of the bar after t."""
    noise = simulate_market(bars, tickers, seed=seed, volatility=VOLATILITY)
    random = np.random.default_rng([seed, 16])
    switches = np.cumsum(random.random(noise.close.shape) < 1 / 60, axis=0)
    regimes = (-1.0) ** (switches + random.integers(2, size=tickers))
    is_heavy = noise.volume > noise.panel().volume.rolling(20).mean().to_numpy()
    expected = _expected(
        np.log(noise.close), regimes, is_heavy, list(PATTERNS).index(pattern), strength
    )
    return _with(noise, expected), expected


def planted_rule(t: float, bars: int, searched: int, seed: int = 0) -> tuple[Market, np.ndarray]:
    """Two random features, each in an outer part of its range, bring a gain on the next bar.

    On the first `searched` bars its true t-statistic is `t`, after costs. Also returns the side
    that the rule takes at each close.
    """
    noise = simulate_market(bars, seed=seed, volatility=VOLATILITY, skew=-0.8, leverage=0.8)
    random, opens = np.random.default_rng([seed, 17]), noise.open[:, 0]
    names = [random.choice(kind) for kind in (_OF_THE_PRICE, _OF_THE_BAR)]
    side, *ends = random.choice([-1, 1], 3)
    levels = (features.of(noise.bars(), names) * ends).quantile(random.choice([0.5, 0.75], 2))
    moves, market, sides = np.r_[opens[2:] / opens[1:-1] - 1, 0, 0], noise, np.zeros(bars)
    for _ in range(30):  # what is planted moves the features, until they settle
        fires = (features.of(market.bars(), names) * ends > np.diag(levels)).all(axis=1).to_numpy()
        if np.array_equal(sides, sides := side * fires):
            break
        met = moves[:searched][fires[:searched]]
        costs = _ROUND_TRIP * (np.diff(1 * fires[:searched]) > 0).sum()
        gain = (t * np.sqrt(np.square(met).sum()) + costs) / len(met)
        market = _with(noise, gain * sides[:, None])
    return market, sides


def lottery_stocks(bars: int, tickers: int, seed: int = 0) -> Market:
    """No edge: a third of them leap 25% on one bar in a hundred, and give it back in between."""
    noise = simulate_market(bars, tickers, seed=seed, volatility=VOLATILITY)
    leaps = np.random.default_rng([seed, 18]).random(noise.close.shape) < 0.01
    return _with(noise, np.log1p(0.25 * (leaps - 0.01)) * (np.arange(tickers) % 3 == 0))


def _with(noise: Market, expected: np.ndarray) -> Market:
    growth = np.exp(np.cumsum(expected, axis=0) - expected)  # each is earned in the next session
    opens, closes = noise.open * np.vstack([growth[:1], growth[:-1]]), noise.close * growth
    high = np.maximum(opens, closes) * noise.high / np.maximum(noise.open, noise.close)
    low = np.minimum(opens, closes) * noise.low / np.minimum(noise.open, noise.close)
    return replace(noise, open=opens, high=high, low=low, close=closes)


@numba.njit
def _expected(
    logs: np.ndarray, regimes: np.ndarray, is_heavy: np.ndarray, pattern: int, strength: float
) -> np.ndarray:
    expected = np.zeros(logs.shape)
    for ticker in range(logs.shape[1]):
        level, added, pushes = logs[:, ticker] / VOLATILITY, 0.0, np.zeros(len(logs))
        is_up, extreme = False, np.inf
        for bar in range(20, len(level)):
            level[bar] += added
            month = (level[bar] - level[bar - 20]) / 20**0.5
            if pattern == 0:
                push = regimes[bar, ticker]
            elif pattern == 1:
                push = -min(max(month, -2.0), 2.0)
            elif pattern == 2:
                push = 1.7 if month < -0.5 else -0.6
            elif pattern == 3:
                average = level[bar - 4 : bar + 1].mean()
                extreme = max(extreme, average) if is_up else min(extreme, average)
                if abs(average - extreme) >= 0.02 / VOLATILITY:
                    is_up, extreme = not is_up, average
                    pushes[bar : bar + 15] += is_up * (1.7 if is_heavy[bar, ticker] else -1.7)
                push = pushes[bar]
            elif pattern == 4:
                push = 1.0 if abs(level[bar] - level[bar - 19 : bar + 1].mean()) < 1.6 else -1.0
            elif pattern == 5:
                move = (level[bar] - level[bar - 10]) / 10**0.5
                pushes[bar] = np.sign(move) * (1.0 if abs(move) < 0.8 else -1.0)
                push = 2.2 * pushes[bar - 9 : bar + 1].mean()
            else:
                friday = bar - (bar + 1) % 5
                moves = np.diff(level[friday - 4 : friday])
                push = (moves[0] - moves[2]) / 2**0.5
            expected[bar, ticker] = strength * push
            added += strength * push / VOLATILITY
    return expected


def captured(weights: np.ndarray, expected: np.ndarray) -> float:
    """The part of a long-or-flat oracle's timing gain that these weights, at each close, earn."""
    held, ahead = np.sign(weights[1:]), expected[len(expected) - len(weights) : -1]
    ahead = ahead - ahead.mean()
    return float((held * ahead).mean() / np.maximum(ahead, 0).mean())
