from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests.engine.window import Terms
from backtests.evidence.mirror import Mirror
from feeds import load_market
from feeds.extra import Extra
from feeds.market import Market
from feeds.simulator import simulate_market, simulate_stocks


class Flips:
    """Stands in for a generator: these dates flip."""

    def __init__(self, *flips):
        self.draws = np.where(flips, 0.0, 1.0)

    def random(self, count):
        return self.draws[:count]


def mirrored(market, random, held=False):
    return Mirror(market, Terms(), held)(random)


def mirror(market, seed=0, held=False):
    return mirrored(market, np.random.default_rng(seed), held)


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


def test_each_ticker_is_reflected_around_its_beta_times_the_market_s_mean():
    market = simulate_stocks(2000, 5, alpha=0.5)
    real = returns(market)
    average = real.mean(axis=1)
    centres = real.apply(average.cov) / average.var() * average.mean()
    other = returns(mirrored(market, Flips(*[True] * 2000)))
    assert ((real + other) / 2).median().to_numpy() == approx(centres, abs=3e-5)
    assert (real.mean() - centres).abs().max() > 1e-3


def test_the_held_mirror_keeps_each_mean_exactly():
    market = simulate_stocks(500, 5, alpha=0.5)
    real, other = returns(market), returns(mirror(market, held=True))
    assert other.mean().to_numpy() == approx(real.mean().to_numpy(), abs=1e-12)
    assert abs(other[0].corr(real[0])) < 0.3


def test_a_crash_stays_and_the_rest_is_centred_on_its_own_mean():
    moves = np.random.default_rng(0).normal(0.001, 0.01, 300)
    moves[[100, 110]] = -0.25
    market = market_of(close=100 * np.cumprod(np.r_[1, 1 + moves]))
    other = returns(mirrored(market, Flips(*[True] * 301)))[0].to_numpy()
    rest = moves > -0.25
    assert other[~rest] == approx(-0.25)
    assert other[rest] == approx(2 * moves[rest].mean() - moves[rest])


def test_the_nights_of_intraday_bars_are_not_jumps():
    index = pd.date_range("2020-01-06", periods=24 * 200, freq="h")
    index = index[(index.hour >= 9) & (index.hour < 16)]
    moves = np.random.default_rng(0).normal(0, np.where(index.hour == 9, 0.02, 0.001))
    closes = pd.DataFrame({"close": 100 * np.cumprod(1 + moves)}, index)
    market = load_market(closes)
    other = returns(mirrored(market, Flips(*[True] * len(index))))
    assert (other + returns(market)).std()[0] < 1e-12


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
    unrelated = simulate_market(200, seed=1).bars()[["close"]]
    rate = Extra("rate", unrelated, market.index)
    bars = mirror(replace(market, extras=(twin, closes, rate))).bars()
    assert bars.close.to_numpy() != approx(market.close[:, 0])
    for name in ("open", "high", "low", "close"):
        assert bars[f"twin.{name}"].to_numpy() == approx(3 * bars[name].to_numpy())
    assert bars["closes.close"].to_numpy() == approx(bars.close.to_numpy())
    assert np.array_equal(bars["rate.close"], unrelated.close)


def test_a_price_extra_on_its_own_calendar_loses_its_lead():
    market = simulate_market(1000)
    tomorrow = market.bars()[1:].set_axis(market.index[:-1] + pd.Timedelta(hours=-1))
    market = replace(market, extras=(Extra("lead", tomorrow, tomorrow.index, is_price=True),))

    def lead(bars):
        return bars["lead.close"].pct_change().shift().corr(bars.close.pct_change())

    assert lead(market.bars()) > 0.99
    assert abs(lead(mirror(market).bars())) < 0.15


@pytest.mark.parametrize(
    ("rule", "dated", "lag"), [("B", "last", "0d"), ("ME", "last", "0d"), ("MS", "first", "10d")]
)
def test_a_dividend_yield_follows_the_mirrored_prices(rule, dated, lag):
    bars = simulate_market(2500).bars()
    yields = (3 / bars.close).resample(rule).last().rename("value")
    market = load_market(bars, extra={"dividend": (yields, lag)})

    def miss(one):
        closes = one.bars().close.resample(rule).last()
        return np.log(one.extras[0].table.value * closes / 3).std()

    other = mirror(market)
    assert miss(replace(other, extras=market.extras)) > 0.1
    assert miss(other) < (0.05 if dated == "first" else 1e-6)


def test_a_series_that_foresees_the_prices_does_not_foresee_a_mirror():
    bars = simulate_market(1000).bars()
    moves = bars.close.pct_change()
    market = load_market(bars, extra={"x": ((moves + moves.shift(-1)).rename("value"), "0d")})
    other = mirror(market).bars()
    assert abs(other["x.value"].corr(other.close.pct_change().shift(-1))) < 0.15
    assert other["x.value"].corr(other.close.pct_change()) > 0.3
