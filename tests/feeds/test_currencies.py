import numpy as np
import pandas as pd
import pytest

from backtests import backtest, next_order
from feeds import InputError, load_market
from tests.helpers import FREE

DAYS = pd.bdate_range("2024-01-02", periods=40, name="date")
FLAT, POUND = pd.Series(2500.0, DAYS), pd.Series(np.linspace(1.25, 1.5, 40), DAYS)
LONDON = {"zone": "Europe/London", "currency": "GBp"}


def test_pence_are_pounds(yahoo):
    yahoo.serve("DEMO.L", FLAT, **LONDON)
    options = {"holdings": {"CASH": 30_000}, "end": DAYS[-1], **FREE}
    forecast = next_order("buy_and_hold", "DEMO.L", **options)
    (order,) = forecast.orders
    assert (order.shares, order.price) == pytest.approx((1200, 2500), rel=0.01)
    assert order.currency == "GBp"
    assert forecast.data.currency == "GBP"


def test_a_portfolio_and_its_benchmark_are_in_the_first_tickers_currency(yahoo):
    yahoo.serve("HOME", FLAT)
    yahoo.serve("DEMO.L", FLAT, **LONDON)
    with pytest.raises(InputError, match=r"DEMO.L must be converted .* --fx GBPUSD=FILE"):
        load_market("HOME,DEMO.L")
    yahoo.serve("GBPUSD=X", POUND[5:], kind="CURRENCY")
    market = load_market("HOME,DEMO.L")
    np.testing.assert_allclose(market.close[:, 1], 25 * POUND.mask(DAYS[5] > DAYS))
    result = backtest("buy_and_hold", "HOME", benchmark="DEMO.L", start=DAYS[9], quick=True, **FREE)
    rise = result.equity.benchmark.iloc[-1] / result.equity.benchmark.iloc[1]
    assert rise == pytest.approx(1.5 / POUND.iloc[10])


def test_files_give_their_currency_by_column_name_or_flag():
    POUND.rename("close").to_csv("rate.csv")
    flat = FLAT.to_frame("close")
    ways = [
        ({"A": flat.assign(Currency="GBX"), "B": flat.assign(Currency="USD")}, ()),
        ({"A": flat, "B": flat}, ["a=GBp", "B=usd"]),
        ({"A.L": flat, "B": flat}, {"B": "USD"}),
    ]
    for data, currency in ways:
        market = load_market(data, currency=currency, fx="GBPUSD=rate.csv")
        np.testing.assert_allclose(market.close, np.c_[FLAT / 100, FLAT / POUND])
    with pytest.raises(InputError, match="the currency of B is not known"):
        load_market(ways[2][0])
    assert load_market(flat).currency is None


def test_an_intraday_bar_gets_the_rate_of_the_day_before():
    POUND.rename("close").to_csv("rate.csv")
    bars = pd.DataFrame({"close": 10.0}, pd.date_range("2024-01-04 09:00", periods=5, freq="h"))
    market = load_market({"A": bars}, currency=["USD", "A=GBP"], fx="GBPUSD=rate.csv")
    np.testing.assert_allclose(market.close, 10 * POUND["2024-01-03"])


def test_a_weekly_rate_dated_on_monday_counts_from_the_weeks_end():
    POUND.rename("close").resample("W-MON", closed="left", label="left").last().to_csv("rate.csv")
    market = load_market(
        {"A": FLAT.to_frame("close")}, currency=["USD", "A=GBP"], fx="GBPUSD=rate.csv"
    )
    assert market.bars().close["2024-01-10"] == pytest.approx(2500 * POUND["2024-01-05"])
