"""Adjustment, repairs, stale opens and suspect prints."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from calibration_cases import bouncing_bars

from backtests import backtest
from feeds import InputError, load_market, simulate_bars
from tests.helpers import flat_bars, trade

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

PRICES = ["open", "high", "low", "close"]
EVENT = 60
EVENT_DAY = "2020-03-25"


def walk(count=120, freq="B"):
    random = np.random.default_rng(1)
    steps = 100 * np.exp(random.normal(0, 0.004, 2 * count).cumsum())
    bars = pd.DataFrame({"open": steps[::2], "close": steps[1::2]})
    bars = bars.assign(high=bars.max(axis=1) * 1.01, low=bars.min(axis=1) * 0.99)[PRICES]
    index = pd.date_range("2020-01-01", periods=count, freq=freq, name="date", unit="us")
    return bars.assign(volume=random.integers(900, 1100, count) * 60.0).set_axis(index)


def scaled(bars, rows, factor, volume=1.0):
    bars = bars.copy()
    bars.iloc[rows, :4] *= factor
    bars.iloc[rows, 4] *= volume
    return bars


def unsplit(ratio):
    """`walk` as it was quoted, before adjusting for a split on the event day."""
    return scaled(walk(), slice(EVENT), ratio, 1 / ratio)


def on_event(value, otherwise=0.0):
    return np.where(np.arange(120) == EVENT, value, otherwise)


def assert_bars(market, expected):
    pd.testing.assert_frame_equal(market.bars(), expected, check_freq=False, rtol=1e-12)


def test_split_and_dividend_worked_by_hand():
    Path("raw.csv").write_text(
        "date,close,volume,dividend,split\n2020-01-06,100,10,,\n2020-01-07,98,10,2,\n"
        "2020-01-08,,,,2:1\n2020-01-09,50,20,,\n"
    )
    market = load_market("raw.csv")
    np.testing.assert_allclose(market.close[:, 0], [100 * 0.98 / 2, 98 / 2, 50])
    np.testing.assert_allclose(market.close * market.unadjusted, [[100], [98], [50]])
    assert market.volume[:, 0].tolist() == [20, 20, 20]


@pytest.mark.parametrize(
    "frame",
    [
        unsplit(4).assign(adj_close=walk().close),
        unsplit(4).assign(adj_close=walk().close, split=on_event(4, 1)),
        unsplit(4).assign(split=on_event(4)),
        unsplit(4).assign(split_factor=on_event(0.25, 1)),
        unsplit(4).assign(adj_close=unsplit(4).close, split=on_event(4)),
        unsplit(4).assign(adj_close=walk().close, volume=walk().volume),
        walk().assign(split=on_event(4)),
        walk().assign(Dividends=on_event(0.2), Stock_Splits=on_event(4)),
    ],
)
def test_a_split_is_adjusted_once_and_the_quoted_price_is_kept(frame):
    market = load_market(frame)
    assert_bars(market, walk())
    np.testing.assert_allclose(market.unadjusted[:, 0], np.where(np.arange(120) < EVENT, 4, 1))


def test_a_large_dividend_that_the_prices_do_not_show_is_not_taken_again():
    assert_bars(load_market(walk().assign(dividend=on_event(10))), walk())


@pytest.mark.parametrize(
    ("ratio", "flag"),
    [
        (2, "2"),
        (1.5, "3:2"),
        (1.25, "5:4"),
        (20, "20"),
        (0.1, "1:10"),
        (5 / 3, "5:3"),
        (2.5, "5:2"),
        (2 / 3, "2:3"),
        (0.4, "2:5"),
        (0.01, "1:100"),
    ],
)
def test_an_unlisted_split_stops_until_it_is_given(ratio, flag):
    with pytest.raises(InputError, match=f"(?s)--split {EVENT_DAY}={flag}\n.*--adjusted"):
        load_market(unsplit(ratio))
    assert_bars(load_market(unsplit(ratio), split=[f"{EVENT_DAY}={flag}"]), walk())


def test_other_ways_past_a_suspect_split():
    assert_bars(load_market(unsplit(2), adjusted=True), unsplit(2))
    assert len(load_market(unsplit(2), end="2020-03-24")) == EVENT
    [note] = load_market(unsplit(2), allow_suspects=True).notes
    assert f"{EVENT_DAY} -50% (like a 2-for-1 split)" in note


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("2020-03-24=2", "would make a jump"),
        (f"{EVENT_DAY}=1:2", "would make a jump"),
        ([f"{EVENT_DAY}=2"] * 2, "would make a jump"),
        ("2021-01-04=2", "outside the bars"),
        (f"{EVENT_DAY}=0", "is not .TICKER:.DATE=RATIO"),
        (f"DATE:{EVENT_DAY}=2", "Did you mean 'DATA'"),
    ],
)
def test_a_wrong_split_is_refused(split, message):
    with pytest.raises(InputError, match=message):
        load_market(unsplit(2), split=split)


def test_every_suspect_is_listed_at_once_and_real_news_passes():
    later = slice(EVENT, None)
    market = {
        "CRASH": scaled(scaled(walk(), later, 0.5), EVENT, 1, volume=20),
        "JUNK": scaled(walk(), later, 11_920, volume=50),
        "SPIKE": scaled(walk(), EVENT, 1.8),
        "TWICE": walk().assign(adj_close=scaled(walk(), slice(EVENT), 0.6).close),
    }
    with pytest.raises(InputError, match="3 suspect moves") as stop:
        load_market(market, adjusted=True)
    assert "--exclude JUNK,SPIKE,TWICE" in str(stop.value)
    assert load_market(market, exclude="junk,spike,twice").tickers == ("CRASH",)
    assert len(load_market(market, ticker="JUNK", split=f"JUNK:{EVENT_DAY}=1")) == 120


def test_repairs_are_counted():
    bars = walk()
    bars.iloc[3, 1] = bars.close.iloc[3] * 0.999
    bars.iloc[5, [0, 2]] = 8.0
    bars.iloc[7] = np.nan
    market = load_market(pd.concat([bars, bars[20:22]]))
    assert market.notes == (
        "Dropped 1 row with no close (2020-01-10).",
        "Dropped 2 rows that only repeated another (2020-01-29 to 2020-01-30).",
        "Ignored an open far from both closes around it, on 1 bar (2020-01-08).",
        "Widened the high and low to hold the open and close on 1 bar (2020-01-06).",
    )
    assert len(market) == 119 and market.high[3] >= market.close[3]
    assert np.flatnonzero(~market.true_open).tolist() == [5]
    assert market.open[5] == market.low[5] == market.close[5]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2020-01-08,1,0", r"line 4 \(p, 2020-01-08\) has 0 for its close"),
        ("2020-01-08,-2,5", "line 4 .* has -2 for its open"),
        ("2020-01-08,5,5\n2020-01-08,5,6", "line 5 .* has 6 for its close, but line 4 has 5"),
        ("2020-01-08,about 5,5", "line 4: 'about 5' in column 'open' is not a number"),
    ],
)
def test_faults_name_their_line(row, message):
    Path("p.csv").write_text(f"date,open,close\n2020-01-06,5,5\n2020-01-07,5,5\n{row}\n")
    with pytest.raises(InputError, match=message):
        load_market("p.csv")


def with_stale_opens(bars, rows=slice(None)):
    bars = bars.copy()
    bars.loc[bars.index[rows], "open"] = bars.close.shift().bfill().iloc[rows]
    return bars


def test_stale_opens_are_judged_on_trailing_bars_alone():
    bars = with_stale_opens(walk(300), slice(100, 200))
    market = load_market(bars)
    assert np.flatnonzero(~market.true_open).tolist() == list(range(114, 235))
    for count in (120, 139, 150, 205):
        np.testing.assert_array_equal(load_market(bars[:count]).true_open, market.true_open[:count])


def test_round_the_clock_markets_keep_their_opens():
    weekdays = walk()
    currency = with_stale_opens(weekdays, weekdays.index.day_of_week > 0)
    for bars in (with_stale_opens(walk(freq="D")), with_stale_opens(walk(freq="h")), currency):
        assert load_market(bars).true_open.all()
    assert load_market(with_stale_opens(weekdays), ticker="EURUSD=X").true_open.all()
    assert not load_market(with_stale_opens(weekdays)).true_open[10:].any()


@pytest.mark.parametrize(
    "bars",
    [
        *(scaled(unsplit(ratio), EVENT, 1, volume=5) for ratio in (2, 3, 10)),
        scaled(unsplit(0.5), EVENT, 1, volume=3),
        unsplit(1.25)[PRICES],
        unsplit(1.5)[["close"]],
    ],
)
def test_a_split_stops_on_a_busy_day_and_without_volume(bars):
    with pytest.raises(InputError, match=f"--split {EVENT_DAY}="):
        load_market(bars)


def test_the_offer_to_vouch_for_a_wild_jump_is_enough():
    with pytest.raises(InputError, match=f"--adjusted --split {EVENT_DAY}=1$"):
        load_market(unsplit(10))
    assert_bars(load_market(unsplit(10), adjusted=True, split=f"{EVENT_DAY}=1"), unsplit(10))


@pytest.mark.parametrize("closes", [(100, 101, 100, 80, 80), (8, 8, 6, 6, 6), (1, 2, 3, 4, 5)])
def test_a_few_round_figures_are_not_taken_for_splits(closes):
    bars = walk(5).assign(**dict.fromkeys(PRICES, closes), volume=1000)
    assert load_market(bars).close[:, 0].tolist() == list(closes)


def test_a_market_shares_no_memory_with_its_source():
    bars = walk()
    market = load_market(bars)
    for name, column in bars.items():
        assert getattr(market, name).flags.writeable
        assert not np.shares_memory(getattr(market, name), column.to_numpy())


@pytest.mark.parametrize("freq", ["B", "D", "h"])
@pytest.mark.parametrize("repeats", [0.5, 0.7, 1.0])
def test_opens_that_hand_over_the_bounce_are_not_filled_at(freq, repeats):
    market = load_market(bouncing_bars(1500, freq=freq, repeats=repeats))
    assert market.true_open[300:].mean() < 0.02


def test_a_few_repeats_are_real_opens():
    assert load_market(bouncing_bars(1500, repeats=0.05)).true_open.all()


def misprinted(factor, *columns, volume=1):
    bars = scaled(walk(), EVENT, 1, volume)
    bars.loc[EVENT_DAY, list(columns)] *= factor
    return bars


def test_a_print_is_judged_by_the_tickers_own_volatility_and_volume():
    low_open = load_market(misprinted(0.55, "open", "low"))
    assert not low_open.true_open[EVENT] and low_open.low[EVENT] > 0.98 * low_open.close[EVENT]
    assert load_market(misprinted(3, "high")).high[EVENT] < 1.02 * walk().high.iloc[EVENT]
    for real in misprinted(0.55, "open", "low", volume=9), misprinted(0.97, "open", "low"):
        assert_bars(load_market(real), real)
    wild = simulate_bars(120, volatility=0.06)
    wild.iloc[EVENT, 1] *= 1.5
    assert load_market(wild, adjusted=True).high[EVENT] == wild.high.iloc[EVENT]


@pytest.mark.parametrize("engine", ["compiled", "backtrader"])
def test_orders_wait_out_a_suspension(engine):
    bars = flat_bars(10, 10, 10, 10, 9, 9).assign(volume=[5, 5, 0, 0, 5, 5])
    fills = trade(load_market(bars), [1, 0, 0, 0, 0, 0], engine).account.fills
    assert fills[["bar", "price"]].tolist() == [(1, 10), (4, 9)]
    fund = bars.assign(volume=0)
    assert trade(load_market(fund), [1, 0, 0, 0, 0, 0], engine).account.fills["bar"][1] == 2


def test_a_run_with_suspensions_is_judged_and_a_backtrader_class_waits_too():
    class EveryBar(bt.Strategy):
        def next(self):
            self.close() if self.position else self.buy(size=10)

    bars = simulate_bars(400)
    for first in range(30, 400, 50):
        bars.iloc[first : first + 6] = [*[bars.close.iloc[first - 1]] * 4, 0]
    data, halted = {"A": bars, "B": simulate_bars(400, seed=1)}, bars.index[bars.volume == 0]
    for strategy, params in (EveryBar, {}), ("sma_cross", {"fast": 2, "slow": 5}):
        result = backtest(strategy, data, params=params, reruns=19, jobs=1)
        dates = result.trades.query("ticker == 'A'")[["entry_date", "exit_date"]]
        assert len(dates) > 20 and not dates.isin(list(halted)).any(axis=None)
        assert result.luck.gain is not None and not result.luck.failures


def test_a_hole_stops_a_run_and_each_remedy_works():
    bars = walk(900).drop(walk(900).index[200:720])
    with pytest.raises(InputError, match=r"--start 2022-10-05 or --end 2020-10-06.*2022-10-05=1"):
        load_market(bars)
    remedies = {"start": "2022-10-05"}, {"end": "2020-10-06"}, {"split": "2022-10-05=1"}
    assert [len(load_market(bars, **remedy)) for remedy in remedies] == [180, 200, 380]


@pytest.mark.parametrize(
    "fault", ["2020-01-07,0", "2020-01-07,soon", "2020-01-06,9", "2020-01-07,900"]
)
def test_what_is_unusable_before_the_start_only_shortens_the_history(fault):
    later = "".join(f"2020-01-{day},5\n" for day in range(13, 18))
    Path("p.csv").write_text(f"date,close\n2020-01-03,5\n2020-01-06,5\n{fault}\n{later}")
    with pytest.raises(InputError, match="--start"):
        load_market("p.csv")
    market = load_market("p.csv", start="2020-01-15")
    assert market.close[:, 0].tolist() == [5] * 5 and "before --start" in " ".join(market.notes)
