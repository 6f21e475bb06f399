import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, load_market, parse_date

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def test_the_sample_is_adjusted_and_keeps_its_real_crash():
    market = load_market()
    assert market.tickers == ("AAPL", "FB", "GOOG", "IBM", "MSFT")
    assert (len(market), str(market.index[-1].date())) == (3270, "2013-03-01")
    returns = market.panel().close.pct_change()
    assert returns.MSFT["2003-02-18"] == pytest.approx(24.96 / (48.30 / 2) - 1, abs=1e-3)
    assert returns.AAPL["2000-09-29"] == pytest.approx(25.75 / 53.50 - 1, abs=1e-3)
    assert (market.close * market.unadjusted)[0, 0] == pytest.approx(130.31)


def test_loading_the_sample_imports_nothing_heavy():
    heavy = {"yfinance", "numba", "scipy", "openpyxl", "backtrader"}
    code = f"import sys, feeds; feeds.load_market('MSFT'); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "options",
    [
        {"data": "msft, IBM"},
        {"data": ["MSFT", "ibm"]},
        {"ticker": "MSFT,IBM,msft"},
        {"data": "MSFT,FB,IBM", "exclude": ["fb"]},
    ],
)
def test_ways_to_name_tickers(options):
    assert load_market(**options).tickers == ("MSFT", "IBM")


def test_end_is_inclusive_and_start_cuts_nothing():
    whole, part = load_market("MSFT"), load_market("MSFT", start="2005-01-03", end="2008-06-30")
    assert part.index[-1] == pd.Timestamp("2008-06-30")
    assert part.sha256 == whole.head(len(part)).sha256 == load_market(whole, end="2008-06").sha256
    hours = pd.Series(1.0, pd.date_range("2020-01-01", periods=72, freq="h"), name="close")
    assert len(load_market(hours, end="2020-01-02")) == 48
    assert len(load_market(hours, end="2020-01-02 05:00")) == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ticker": "MSTF"}, "Working offline.*Did you mean 'MSFT'"),
        ({"data": "prices.csv"}, "There is no file or folder prices.csv"),
        ({"ticker": "../../etc"}, "is not a ticker"),
        ({"data": "MSFT", "exclude": "MSFT"}, "leaves no ticker"),
        ({"data": "MSFT,IBM", "exclude": "IMB"}, "Did you mean 'IBM'"),
        ({"data": "MSFT", "start": "2010", "end": "2009"}, "is after --end"),
        ({"data": "MSFT", "start": "2015-01-01"}, "sample ends on 2013-03-01, before --start"),
        ({"data": "MSFT", "end": "2020-01-01"}, "sample ends on 2013-03-01, before --end"),
        ({"data": "MSFT", "start": "1990-01-01"}, "sample begins on 2000-03-01"),
        ({"data": "FB", "end": "2010-01-01"}, "before the first bar"),
        ({"data": "MSFT", "interval": "1h"}, "no 1-hour prices"),
        ({"data": "MSFT", "interval": "7x"}, "Use 1m"),
        ({"data": 42}, "Give a path or a DataFrame"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        load_market(**options)


@pytest.mark.parametrize("text", ["03/04/2015", "yesterday", "", "2015-02-30", "now", "may"])
def test_unclear_dates_are_refused(text):
    with pytest.raises(InputError, match=r"--end .* is not a date"):
        parse_date(text, "--end")


def test_weekly_bars_equal_those_of_pandas_and_are_finished():
    daily = load_market("MSFT", end="2001-06-13").bars()  # a Wednesday
    how = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    weekly = load_market("MSFT", interval="1wk", end="2001-06-13").bars()
    np.testing.assert_allclose(weekly, daily.resample("W").agg(how)[:-1])
    assert weekly.index[-1] == pd.Timestamp("2001-06-08")
    assert pd.Timestamp("2001-04-12") in weekly.index  # the day before Good Friday


def test_intraday_bars_are_kept_unless_longer_ones_are_asked_for():
    days = [pd.date_range(f"2020-01-0{day} 09:30", periods=13, freq="30min") for day in (6, 7, 8)]
    closes = pd.Series(100.0 + np.arange(39), days[0].append(days[1:]), name="close")
    assert len(load_market(closes)) == 39
    assert load_market(closes, interval="1d").close[:, 0].tolist() == [112, 125, 138]
    assert len(load_market(closes[:-1], interval="1d")) == 2
    assert load_market(closes, interval="1h").close[:2, 0].tolist() == [100, 102]
    with pytest.raises(InputError, match="30-minute bars, which cannot give 5-minute ones"):
        load_market(closes, interval="5m")
