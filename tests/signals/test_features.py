"""Every feature against ta or plain pandas, one ticker at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import ta
from pytest import approx

from backtests import InputError
from feeds import simulate_bars, simulate_market
from signals import features
from tests.helpers import ragged

MARKET = ragged(simulate_market(700, 20, seed=2), np.random.default_rng(5))


def expected(name, bars, market):
    family, _, n = name.rpartition("_") if name[-1].isdigit() else (name, "", 0)
    n, (o, h, l, c, v) = int(n), (bars[column] for column in bars)  # noqa: E741
    r, m = c.pct_change(), market.pct_change()
    rose = (r > 0).where(r.notna()) * 1.0
    return {
        "return": lambda: ta.momentum.roc(c, n) / 100,
        "momentum": lambda: c.shift(20) / c.shift(n) - 1,
        "average_gap": lambda: c / ta.trend.sma_indicator(c, n) - 1,
        "macd": lambda: ta.momentum.ppo(c, n, 12) / 100,
        "z_score": lambda: (c - c.rolling(n).mean()) / c.rolling(n).std(),
        "rsi": lambda: ta.momentum.rsi(c, n)[n:],
        "rises": lambda: rose.astype(float).rolling(n).mean(),
        "efficiency": lambda: c.diff(n) / c.diff().abs().rolling(n).sum(),
        "return_to_risk": lambda: r.rolling(n).mean() / r.rolling(n).std(),
        "volatility": lambda: r.rolling(n).std(),
        "volatility_ratio": lambda: r.rolling(20).std() / r.rolling(n).std(),
        "downside": lambda: (r.clip(upper=0) ** 2).rolling(n).mean() ** 0.5,
        "skew": lambda: r.rolling(n).skew(),
        "best_bar": lambda: r.rolling(n).max(),
        "worst_bar": lambda: r.rolling(n).min(),
        "stochastic": lambda: ta.momentum.stoch(h, l, c, n),
        "from_high": lambda: c / h.rolling(n).max() - 1,
        "from_low": lambda: c / l.rolling(n).min() - 1,
        "atr": lambda: (ta.volatility.average_true_range(h, l, c, n) / c)[n - 1 :],
        "range": lambda: (h - l) / c,
        "range_ratio": lambda: (h - l) / (h - l).rolling(n).mean(),
        "close_in_range": lambda: (c - l) / (h - l),
        "upper_wick": lambda: (h - np.maximum(o, c)) / c,
        "lower_wick": lambda: (np.minimum(o, c) - l) / c,
        "night": lambda: (o / c.shift() - 1).rolling(n).mean(),
        "day": lambda: (c / o - 1).rolling(n).mean(),
        "volume_ratio": lambda: v / v.rolling(n).mean(),
        "volume_trend": lambda: v.rolling(20).mean() / v.rolling(n).mean(),
        "volume_variation": lambda: v.rolling(n).std() / v.rolling(n).mean(),
        "volume_correlation": lambda: r.rolling(n).corr(v),
        "rising_volume": lambda: (rose.astype(float) * v).rolling(n).sum() / v.rolling(n).sum(),
        "money_flow": lambda: ta.volume.chaikin_money_flow(h, l, c, v, n),
        "market_return": lambda: market.pct_change(n),
        "market_volatility": lambda: m.rolling(n).std(),
        "relative_return": lambda: c.pct_change(n) - market.pct_change(n),
        "beta": lambda: r.rolling(n).cov(m) / m.rolling(n).var(),
        "market_correlation": lambda: r.rolling(n).corr(m),
        "own_volatility": lambda: (r.rolling(n).var() * (1 - r.rolling(n).corr(m) ** 2)) ** 0.5,
    }[family]()


@pytest.mark.parametrize("name", features.NAMES)
def test_each_equals_an_independent_formula_on_the_tickers_own_bars(name):
    panel = MARKET.panel()
    table, returns = features.of(panel)[name], panel.close / panel.close.ffill().shift() - 1
    market = (1 + returns.mean(axis=1).fillna(0)).cumprod()
    for ticker in MARKET.tickers[:4]:
        bars = MARKET.bars(ticker)
        wanted = expected(name, bars, market[bars.index]).reindex(MARKET.index)
        assert table[ticker].to_numpy() == approx(wanted, rel=1e-7, abs=1e-10, nan_ok=True)
    assert table.count().sum() > 1000


def test_all_are_causal_scale_free_and_described():
    whole = features.of(MARKET.panel()).stacked()
    for count in (1, 19, 261):
        cut = features.of(MARKET.head(count).panel()).stacked()
        assert np.array_equal(cut, whole[:, :count], equal_nan=True)
    units = {
        name: getattr(MARKET, name) * np.arange(1, 21) ** 3
        for name in ("open", "high", "low", "close")
    }
    scaled = features.of(replace(MARKET, volume=MARKET.volume / 7, **units).panel()).stacked()
    np.testing.assert_allclose(scaled, whole, 1e-6, 1e-8)
    assert len(set(map(features.describe, features.NAMES))) == len(features.NAMES) >= 60


def test_flat_prices_without_volume_give_numbers():
    bars = simulate_bars(300).assign(open=50.1, high=50.1, low=50.1, close=50.1, volume=0.0)
    last = features.of(bars).iloc[-1]
    assert set(last) <= {0, 0.5, 1, 50} and last["rsi_14"] == 50 and last["beta_60"] == 1


def test_ranks_and_neutral_values_equal_pandas():
    panel = MARKET.panel()
    table, other = panel.close.pct_change(5).round(2), panel.volume
    groups = pd.Series(np.arange(20) % 3, table.columns)
    same = pd.testing.assert_frame_equal
    same(features.rank(table), table.rank(axis=1, pct=True))
    same(features.rank(table, groups), table.T.groupby(groups).rank(pct=True).T, check_freq=False)
    same(features.neutralise(table, groups), table - table.T.groupby(groups).transform("mean").T)
    both = pd.concat([table.iloc[400], other.iloc[400]], axis=1, keys=["y", "x"]).dropna()
    left = both.y - np.polyval(np.polyfit(both.x, both.y, 1), both.x)
    assert features.neutralise(table, against=other).iloc[400].dropna().to_numpy() == approx(left)


def test_a_mistyped_name_gets_a_hint():
    with pytest.raises(InputError, match="rsi_14"):
        features.of(MARKET.panel())["rsi14"]
