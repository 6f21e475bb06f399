"""Data for each study: `planted=False` gives the same data without the structure."""

import numpy as np
import pandas as pd
import pytest


def closes(log_prices, index=None):
    index = pd.bdate_range("2000-01-03", periods=len(log_prices)) if index is None else index
    return pd.DataFrame(100 * np.exp(log_prices), index).add_prefix("S")


def grouped(random, planted):
    """Three groups of eight, S0-S7 and so on, in a market that moves all of them."""
    shared = 1.3 * random.standard_normal((300, 3)).repeat(8, axis=1) * planted
    returns = shared + random.standard_normal((300, 24)) + 0.3 * random.standard_normal((300, 1))
    return closes(0.01 * returns.cumsum(axis=0))


def follower(random, planted):
    """S1 repeats S0's move a week later."""
    returns = random.normal(0, 0.01, (2500, 4))
    returns[5:, 1] += 1.5 * returns[:-5, 0] * planted
    return closes(returns.cumsum(axis=0))


def macro(random, planted):
    """Two factors. The first raises both the return and its variance, two months later."""
    hidden = random.standard_normal((400, 2))
    loadings = np.repeat([[2, 0], [0, 1]], 12, axis=0).T * planted
    table = pd.DataFrame(hidden @ loadings + random.standard_normal((400, 24))).add_prefix("x")
    cause = np.roll(hidden[:, 0], 2) * planted
    table["market"] = 0.04 * cause + random.normal(0, 0.02, 400)
    table["svar"] = (0.05 + 0.008 * cause + random.normal(0, 0.002, 400)) ** 2
    return table.set_axis(pd.date_range("1980", periods=400, freq="MS"))


def minutes(random, planted):
    """S1 closes 30% of its gap to S0 each minute. Nights bring a jump to both."""
    days = pd.bdate_range("2020-01-06 09:30", periods=6, normalize=False)
    index = pd.DatetimeIndex([day + pd.Timedelta(minutes=n) for day in days for n in range(390)])
    shocks = random.normal(0, 5e-4, (len(index), 2))
    shocks[::390] += random.normal(0, 0.01, (6, 1))
    levels = shocks.copy()
    for bar in range(1, len(index)):
        first, second = levels[bar - 1]
        levels[bar] += first, second + 0.3 * (first - second) * planted
    return closes(levels, index)


def volatile(random, planted):
    swings = np.exp(0.6 * np.sin(np.arange(2500) / 50) * planted)
    return closes((0.01 * swings * random.standard_normal(2500)).cumsum()[:, None])


def zigzag(random, planted):
    trend = np.interp(np.arange(500), [0, 100, 230, 380, 499], [0, 1.5, -0.3, 1.6, 0]) * planted
    return closes((trend + random.normal(0, 0.005, 500).cumsum())[:, None])


def trades(random, planted):
    """In the first half hour, half of the trades go to the nearest five cents."""
    times = pd.date_range("2020-01-06 09:30", periods=4000, freq="3s")
    cents = 10_000 + random.integers(-3, 4, 4000).cumsum()
    rounded = (np.arange(4000) < 600) & (random.random(4000) < 0.5) & planted
    return pd.DataFrame({"price": np.where(rounded, 5 * np.round(cents / 5), cents) / 100}, times)


def firms(random, planted):
    """Sorted by class, as such files often are, under a row number that would give it away."""
    table = pd.DataFrame(random.random((600, 4)).round(3), columns=["debt", "cash", "a", "b"])
    risky = (table.debt > 0.7) & (table.cash < 0.5) & planted
    table["failed"] = np.where(random.random(600) < np.where(risky, 0.9, 0.05), "yes", "no")
    table = table.sort_values("failed", ignore_index=True)
    return table.assign(id=range(600))[["id", *table]]


MAKERS = {
    "clusters": grouped,
    "graph": grouped,
    "associations": follower,
    "factors": macro,
    "lead-lag": minutes,
    "volatility": volatile,
    "points": zigzag,
    "round-prices": trades,
    "classify": firms,
}


@pytest.fixture(scope="session")
def make():
    return lambda study, planted=True, seed=0: MAKERS[study](np.random.default_rng(seed), planted)


@pytest.fixture(scope="session")
def sectors():
    return {f"S{number}": "ABC"[number // 8] for number in range(24)}
