from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, load_market

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def counting(start, count, freq, name=None):
    return pd.Series(
        np.arange(count) + 1000.0, pd.date_range(start, periods=count, freq=freq), name=name
    )


DAILY = counting("2020-01-01", 300, "B", "close")
HOURLY = counting("2020-01-01", 300, "h", "close")


@pytest.mark.parametrize(
    ("bars", "series", "lag", "first_used"),
    [
        (DAILY, counting("2020-01-03", 9, "B"), None, "2020-01-06"),
        (DAILY, counting("2020-01-03", 9, "B"), "0d", "2020-01-03"),
        (DAILY, counting("2020-01-01", 9, "MS"), "45d", "2020-03-16"),
        (DAILY, counting("2020-01-31", 9, "ME"), "45d", "2020-03-16"),
        (DAILY, counting("2020-01-01", 9, "MS"), "0d", "2020-01-31"),
        (DAILY, counting("2020-01-01", 4, "QS"), "1d", "2020-04-01"),
        (DAILY, counting("2020-03-31", 4, "QE"), "1d", "2020-04-01"),
        (DAILY, counting("2020-01-01", 3, "YS"), "1d", "2021-01-01"),
        (DAILY, counting("2020-01-06", 9, "W-MON"), "0d", "2020-01-13"),
        (DAILY, counting("2020-01-10", 9, "W-FRI"), "0d", "2020-01-10"),
        (DAILY, counting("2020-01-02 09:00", 99, "h"), None, "2020-01-03"),
        (DAILY, counting("2020-01-02", 9, "14D"), "0d", "2020-01-15"),
        (HOURLY, counting("2020-01-02", 9, "D"), "0d", "2020-01-03 00:00"),
        (HOURLY, counting("2020-01-02", 9, "h"), None, "2020-01-02 01:00"),
        (HOURLY, counting("2020-01-02", 9, "4h"), "30min", "2020-01-02 05:00"),
    ],
)
def test_when_a_value_is_first_used(bars, series, lag, first_used):
    market = load_market(bars, extra={"x": (series, lag)})
    assert market.bars()["x.value"].first_valid_index() == pd.Timestamp(first_used)
    assert any(f"first used at the close of {first_used[:10]}" in note for note in market.notes)


def test_a_ticker_is_a_price_and_comes_one_bar_late():
    market = load_market("MSFT", extra=["blue=ibm"])
    assert market.extras[0].is_price
    late = load_market("IBM").bars().close.shift()
    np.testing.assert_array_equal(market.bars()["blue.close"], late)


def test_a_file_is_cut_and_hashed_with_the_bars():
    Path("m2.csv").write_text("yyyymm;M2;Region\n202001;1,5;US\n202002;2,5;US\n202003;3,5;US\n")
    whole = load_market(DAILY, extra="money=m2.csv:2w")
    part = load_market(DAILY, extra="money=m2.csv:2w", end="2020-03-13")
    assert not part.extras[0].is_price
    assert part.extras[0].table.to_dict("list") == {"M2": [1.5]}
    assert part.sha256 == whole.head(len(part)).sha256 != load_market(DAILY[: len(part)]).sha256
    assert "Extra money ends on 2020-03-01; later bars keep that value." in whole.notes


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"m": counting("2020-01-01", 9, "MS")}, "monthly, slower than the daily bars.*:45d"),
        ({"m": counting("2030-01-01", 9, "B")}, "after the last bar"),
        ({"m": pd.Series([1, 2], pd.to_datetime(["2020-01-02"] * 2))}, "row 2 gives other values"),
        ({"m": pd.Series([1, 2])}, "no column of dates"),
        (["m=IBM:45"], "a unit"),
        (["m=IBM:-1d"], "a unit"),
        (["m=IBM:3m"], "a unit"),
        (["IBM"], "is not NAME=FILE"),
        (["m=IBM", "m=FB"], "twice"),
        (["m=absent.csv"], "--extra m: There is no file"),
    ],
)
def test_bad_extras(extra, message):
    with pytest.raises(InputError, match=message):
        load_market(DAILY, extra=extra)


@pytest.mark.parametrize(
    ("rows", "period", "first_used"), [("D", "MS", "2020-02-05"), ("MS", "QS", "2020-04-06")]
)
def test_a_slower_column_waits_for_the_end_of_its_own_period(rows, period, first_used):
    table = pd.DataFrame(
        {"fast": counting("2020-01-01", 400, rows), "slow": counting("2020-01-01", 4, period)}
    )
    with pytest.raises(InputError, match=r"x\.slow is \w+ly, slower"):
        load_market(DAILY, extra={"x": table})
    slow = load_market(DAILY, extra={"x": (table, "5d")}).bars()["x.slow"].dropna()
    assert (slow.index[0], slow.iloc[0]) == (pd.Timestamp(first_used), 1000)


def test_the_date_format_settles_an_extra_too():
    Path("m.csv").write_text("date,m\n01/01/2020,1\n01/02/2020,2\n01/03/2020,3\n")
    market = load_market(DAILY, extra="x=m.csv:1d", date_format="%d/%m/%Y")
    assert market.bars()["x.m"]["2020-03-02"] == 2


def figures(rule, count=24, seed=0):
    values = np.random.default_rng(seed).normal(100, 5, count)
    return pd.Series(values, pd.date_range("2015-01-01", periods=count, freq=rule), name="value")


LONG = counting("2015-01-01", 1500, "B", "close")


@pytest.mark.parametrize("rows", ["B", "D"])
@pytest.mark.parametrize("name", ["value", "close"])
@pytest.mark.parametrize(
    ("rule", "word"),
    [("MS", "month"), ("ME", "month"), ("QS", "quarter"), ("QE", "quarter"), ("W-FRI", "week")],
)
def test_a_figure_filled_forward_is_known_no_sooner_than_the_figure(rule, word, name, rows):
    given = figures(rule).rename(name)
    days = pd.date_range(given.index[0], given.index[-1] + pd.Timedelta(days=5), freq=rows)
    filled = given.reindex(days, method="ffill")
    with pytest.raises(InputError, match=f"is {word}ly, slower than the daily bars"):
        load_market(LONG, extra={"x": filled})
    plain, found = (
        load_market(LONG, extra={"x": (series, "10d")}).bars()[f"x.{name}"]
        for series in (given, filled)
    )
    later = plain.index > given.index[2] + pd.Timedelta(days=10)
    pd.testing.assert_series_equal(found[later], plain[later])


@pytest.mark.parametrize(
    ("series", "bars", "word"),
    [
        (figures("ME").resample("B").bfill(), LONG, "monthly"),
        (figures("QS").resample("MS").ffill(), LONG, "quarterly"),
        ((figures("MS", 60) > 105).astype(float).resample("D").ffill(), LONG, "monthly"),
        (figures("WOM-1FRI").resample("B").ffill(), LONG, "monthly"),
        (figures("D").resample("h").ffill(), counting("2015-01-01", 500, "h", "close"), "daily"),
        (figures("h").resample("min").ffill(), counting("2015-01", 900, "min", "close"), "1-hour"),
    ],
    ids=["backward", "to months", "a flag", "first Fridays", "to hours", "to minutes"],
)
def test_other_fillings_need_a_lag_too(series, bars, word):
    with pytest.raises(InputError, match=f"is {word}, slower"):
        load_market(bars, extra={"x": series})


def test_an_interpolated_figure_is_refused():
    with pytest.raises(InputError, match="straight lines between monthly values"):
        load_market(LONG, extra={"x": (figures("MS").resample("D").interpolate(), "45d")})


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("chance", [0.01, 0.05, 0.3])
def test_a_series_that_changes_on_any_day_stays_daily(seed, chance):
    steps = np.random.default_rng(seed).random(len(LONG)) < chance
    rate = pd.Series(steps.cumsum() / 4, LONG.index, name="value")
    np.testing.assert_array_equal(
        load_market(LONG, extra={"x": rate}).bars()["x.value"], rate.shift()
    )
