from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests.evidence.mirror import mirrored
from feeds.extra import Extra
from feeds.market import Market
from feeds.simulator import simulate_market


class Flips:
    """Stands in for a generator: these dates flip."""

    def __init__(self, *flips):
        self.draws = np.where(flips, 0.0, 1.0)

    def random(self, count):
        return self.draws[:count]


def mirror(market, seed=0):
    return mirrored(market, np.random.default_rng(seed))


def returns(market):
    return pd.DataFrame(market.close).pct_change().iloc[1:]


def market_of(**prices):
    index = pd.bdate_range("2020-01-06", periods=len(prices["close"]))
    prices = dict.fromkeys(("open", "high", "low"), prices["close"]) | prices
    return Market.from_bars({"A": pd.DataFrame(prices, index).assign(volume=1.0)})


def test_a_flipped_bar_by_hand():
    # The closes return +10% and -6%, a mean of 2%; the opens gap +2% and 0%, a mean of 1%.
    market = market_of(
        open=[100, 102, 110], high=[100, 121, 110], low=[100, 102, 100], close=[100, 110, 103.4]
    )
    bars = mirrored(market, Flips(True, True, False)).bars().drop(columns="volume").to_numpy()
    assert bars[0] == approx([100] * 4)
    assert bars[1] == approx([100, 100, 94 / 1.1, 94])  # the upper wick of 10% now hangs below
    assert bars[2] == approx(np.array([110, 110, 100, 103.4]) * 94 / 110)


def test_no_flips_change_nothing():
    market = simulate_market(50, 2)
    same = mirrored(market, Flips(*[False] * 50))
    for name in ("open", "high", "low", "close"):
        assert getattr(same, name) == approx(getattr(market, name))


def test_each_ticker_keeps_its_drift_and_the_size_of_every_move():
    market = simulate_market(2000, 2, drift=0.004, skew=-0.8)
    decay = np.array([1, 0.99]) ** np.arange(2000)[:, None]
    market = replace(market, open=market.open * decay, close=market.close * decay)
    real = returns(market)
    mirrors = [returns(mirror(market, seed)) for seed in range(25)]
    assert np.mean([one.mean() for one in mirrors], axis=0) == approx(real.mean(), abs=2e-4)
    assert abs(mirrors[0] - real.mean()).to_numpy() == approx(abs(real - real.mean()).to_numpy())


def test_volatile_bars_expect_no_more_than_calm_ones():
    market = market_of(close=100 * np.cumprod([1, 1.3, 0.7, 1.01, 0.99]))
    flipped = returns(mirrored(market, Flips(*[True] * 5)))
    assert (returns(market) + flipped).to_numpy() == approx(0, abs=1e-12)


def test_clustering_correlation_and_volume_survive_and_direction_does_not():
    market = simulate_market(5000, 2, correlation=0.6, pattern="momentum", strength=0.3)
    other = mirror(market)
    real, fake = returns(market), returns(other)
    assert fake[0].abs().autocorr(5) == approx(real[0].abs().autocorr(5), abs=0.01)
    assert real[0].abs().autocorr(5) > 0.08
    assert fake[0].corr(fake[1]) == approx(real[0].corr(real[1]), abs=0.005)
    assert np.array_equal(other.volume, market.volume)
    assert real[0].autocorr() > 0.25
    assert abs(fake[0].autocorr()) < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_bars_are_possible_and_holes_stay_holes(seed):
    whole = simulate_market(300, 3, seed=seed, volatility=0.08, skew=0.9)
    late, gappy, ended = (whole.bars(ticker) for ticker in whole.tickers)
    gappy = gappy.sample(frac=0.8, random_state=seed).sort_index()
    market = Market.from_bars({"late": late[50:], "gappy": gappy, "ended": ended[:200]})
    before, other = market.close.copy(), mirror(market, seed)
    assert np.array_equal(market.close, before, equal_nan=True)
    for ticker in market.tickers:
        real, bars = market.bars(ticker), other.bars(ticker)
        assert bars.index.equals(real.index)
        assert bars.iloc[0].to_numpy() == approx(real.iloc[0].to_numpy())
        assert (bars.low > 0).all()
        assert (bars.low <= bars[["open", "close"]].min(axis=1)).all()
        assert (bars.high >= bars[["open", "close"]].max(axis=1)).all()


def test_a_doubling_is_not_mirrored_into_a_price_below_zero():
    market = market_of(close=100 * np.cumprod([1, 1.02, 2.05, 0.98]))
    flipped = returns(mirrored(market, Flips(*[True] * 4)))
    assert flipped[0].to_numpy() == approx([-0.02, 1.05, 0.02])


def test_price_extras_share_the_flips_and_others_stay():
    market = simulate_market(200)
    twin = Extra("twin", market.bars() * 3, market.index, is_price=True)
    closes = Extra("closes", market.bars()[["close"]], market.index, is_price=True)
    rate = Extra("rate", market.bars()[["close"]], market.index)
    bars = mirror(replace(market, extras=(twin, closes, rate))).bars()
    assert bars.close.to_numpy() != approx(market.close[:, 0])
    for name in ("open", "high", "low", "close"):
        assert bars[f"twin.{name}"].to_numpy() == approx(3 * bars[name].to_numpy())
    assert bars["closes.close"].to_numpy() == approx(bars.close.to_numpy())
    assert np.array_equal(bars["rate.close"], market.close[:, 0])


def test_a_price_extra_on_its_own_calendar_loses_its_lead():
    market = simulate_market(1000)
    tomorrow = market.bars()[1:].set_axis(market.index[:-1] + pd.Timedelta(hours=-1))
    market = replace(market, extras=(Extra("lead", tomorrow, tomorrow.index, is_price=True),))

    def lead(bars):
        return bars["lead.close"].pct_change().shift().corr(bars.close.pct_change())

    assert lead(market.bars()) > 0.99
    assert abs(lead(mirror(market).bars())) < 0.15
