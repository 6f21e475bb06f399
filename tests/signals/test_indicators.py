import numpy as np
import pandas as pd
import pytest

from feeds.simulator import simulate_bars
from signals import indicators

# Each indicator, with the rows of warm-up that a window of 10 needs and its value on flat bars.
INDICATORS = {
    "sma": (lambda bars: indicators.sma(bars.close, 10), 9, 50),
    "past_return": (lambda bars: indicators.past_return(bars.close, 10), 10, 0),
    "average_gap": (lambda bars: indicators.average_gap(bars.close, 10), 9, 0),
    "volatility": (lambda bars: indicators.volatility(bars.close, 10), 10, 0),
    "rsi": (lambda bars: indicators.rsi(bars.close, 10), 10, 50),
    "stochastic": (lambda bars: indicators.stochastic(bars, 10), 9, 50),
    "volume_ratio": (lambda bars: indicators.volume_ratio(bars.volume, 10), 9, 1),
}


@pytest.mark.parametrize("name", INDICATORS)
def test_warm_up_is_nan_and_cutting_the_bars_changes_nothing(name):
    indicator, warm_up, _ = INDICATORS[name]
    bars = simulate_bars(120, seed=1)
    whole = indicator(bars)
    assert whole.isna().tolist() == [True] * warm_up + [False] * (120 - warm_up)
    for count in (1, 5, 10, 11, 60):
        pd.testing.assert_series_equal(indicator(bars[:count]), whole[:count], check_exact=True)


@pytest.mark.parametrize("name", INDICATORS)
def test_flat_prices_without_volume_give_the_neutral_value(name):
    indicator, warm_up, neutral = INDICATORS[name]
    bars = simulate_bars(30).assign(open=50.0, high=50.0, low=50.0, close=50.0, volume=0.0)
    assert (indicator(bars)[warm_up:] == neutral).all()


def test_values_worked_by_hand():
    close = pd.Series([10.0, 12.0, 11.0, 13.0])
    bars = pd.DataFrame({"high": close + 1, "low": close - 1, "close": close})
    assert indicators.sma(close, 3).iloc[-1] == 12
    assert indicators.past_return(close, 3).iloc[-1] == pytest.approx(0.3)
    assert indicators.average_gap(close, 3).iloc[-1] == pytest.approx(1 / 12)
    assert indicators.volatility(close, 2).iloc[-1] == pytest.approx((2 / 11 + 1 / 12) / 2**0.5)
    assert indicators.rsi(close, 2).iloc[-1] == pytest.approx(100 * 1.25 / (1.25 + 0.25))
    assert indicators.stochastic(bars, 3).iloc[-1] == 75  # 13 between 10 and 14
    assert indicators.volume_ratio(close, 2).iloc[-1] == pytest.approx(13 / 12)


def test_warm_up_counts_from_a_late_series_first_value():
    close = pd.Series([np.nan] * 5 + [10.0, 12.0, 11.0, 13.0])
    assert indicators.rsi(close, 2).first_valid_index() == 7


def test_a_table_names_its_columns_in_words():
    close = pd.Series([10.0, 12.0])
    table = indicators.table(indicators.in_percent(indicators.past_return(close)))
    assert table.iloc[-1].to_dict() == {"1-bar return (%)": pytest.approx(20)}
