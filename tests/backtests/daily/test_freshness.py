from dataclasses import replace

import exchange_calendars
import pandas as pd
import pytest
from mornings import MonthEnds, mistakes

from backtests import InputError, next_order
from feeds import simulate_bars, simulate_market
from tests.helpers import flat_bars


def sessions(code, last, count=300):
    days = exchange_calendars.get_calendar(code, start="2023-01-01", end="2025-12-31").sessions
    return days[days <= last][-count:].as_unit("us")


def bars_on(index):
    return simulate_bars(len(index)).set_axis(index)


@pytest.mark.parametrize(
    ("code", "first"),
    [
        ("XNYS", "2025-07-03"),
        ("XLON", "2025-04-17"),
        ("XHKG", "2025-01-28"),
        ("XSAU", "2025-03-27"),
        ("XKRX", "2025-10-02"),
    ],
)
def test_mornings_and_evenings_around_a_holiday(code, first):
    assert mistakes(code, pd.date_range(first, periods=8)) == (0, 0, 0)


def test_an_open_that_has_passed_and_a_session_that_has_not_closed_are_noted(clock):
    clock("2025-03-12 11:00")
    for last, note in (("2025-03-11", "has passed"), ("2025-03-12", "has not closed")):
        assert note in next_order("buy_and_hold", bars_on(sessions("XNYS", last))).notes[0]


def test_intraday_bars_go_stale_within_the_day_but_not_overnight(clock):
    minutes = pd.timedelta_range("9:30:00", "15:55:00", freq="5min")
    index = pd.DatetimeIndex(
        [day + m for day in sessions("XNYS", "2025-03-10", 9) for m in minutes]
    )
    clock("2025-03-11 09:00")
    assert next_order("buy_and_hold", bars_on(index)).session == "2025-03-11 09:30:00"
    for moment, cut in (("2025-03-12 08:00", None), ("2025-03-10 15:59", -6)):
        clock(moment)
        with pytest.raises(InputError, match="stale"):
            next_order("buy_and_hold", bars_on(index[:cut]))


@pytest.mark.parametrize("stamps", ["W-MON", "W-FRI"])
def test_weekly_bars_last_until_the_next_week_has_ended(clock, stamps):
    bars = bars_on(pd.date_range(end="2025-03-07", periods=60, freq=stamps))
    clock("2025-03-13 12:00")
    assert next_order("buy_and_hold", bars).session == "2025-03-10"
    clock("2025-03-15 12:00")
    with pytest.raises(InputError, match="stale"):
        next_order("buy_and_hold", bars)


def test_a_month_ends_on_its_last_session(clock):
    index = sessions("XLON", "2024-03-28")  # the eve of Good Friday
    market = replace(simulate_market(len(index), 3, seed=1), index=index)
    clock("2024-04-01 12:00")
    made = next_order(MonthEnds, market, calendar="XLON")
    assert made.session == "2024-04-02" and any(order.shares for order in made.orders)


def test_each_ticker_keeps_its_own_exchanges_holidays(clock):
    bars = {code: bars_on(sessions(code, "2025-01-31")) for code in ("XNYS", "XHKG")}
    clock("2025-02-01 12:00")
    assert next_order("buy_and_hold", bars).session == "2025-02-03"


def test_a_ticker_that_lags_stops_it_even_if_it_is_not_held():
    whole = flat_bars(*[10] * 400)
    options = {"end": whole.index[-1], "params": {"fast": 2, "slow": 3}}
    for behind in (1, 30):
        with pytest.raises(InputError, match=r"stale: B \("):
            next_order("sma_cross", {"A": whole, "B": whole[:-behind]}, **options)
    for behind, members in ((300, None), (30, "all")):
        made = next_order(
            "sma_cross", {"A": whole, "B": whole[:-behind]}, members=members, **options
        )
        assert "prices have ended: B" in made.notes[0]


@pytest.mark.parametrize(("every", "lag", "late"), [(1, "1d", 6), (21, "45d", 90)])
def test_an_outside_series_that_is_overdue_stops_it(every, lag, late):
    bars = simulate_bars(600)
    series = simulate_bars(600, seed=1).close[every - 1 :: every].rename("value")
    ask = {"strategy": "buy_and_hold", "data": bars, "end": bars.index[-1]}
    assert next_order(**ask, extra={"m": (series, lag)}).orders
    with pytest.raises(InputError, match="--extra m"):
        next_order(**ask, extra={"m": (series[: bars.index[-late]], lag)})


def test_one_old_hole_does_not_excuse_an_overdue_series():
    bars = simulate_bars(600)
    series = simulate_bars(600, seed=1).close.rename("value")
    extra = {"m": (series.drop(series.index[400:480])[:-30], "1d")}
    with pytest.raises(InputError, match="--extra m"):
        next_order("buy_and_hold", bars, end=bars.index[-1], extra=extra)


@pytest.mark.parametrize(
    ("last", "interval", "session"),
    [
        ("2025-04-17", "1wk", "2025-04-21"),
        ("2025-05-23", "1wk", "2025-05-27"),
        ("2024-03-28", "1mo", "2024-04-01"),
    ],
)
def test_joined_bars_keep_the_holidays_of_their_days(clock, last, interval, session):
    clock(f"{last} 20:00")
    made = next_order("buy_and_hold", bars_on(sessions("XNYS", last)), interval=interval)
    assert (made.as_of, made.session) == (last, session)


def test_a_ticker_whose_exchange_rests_on_that_session_is_named(clock):
    bars = {code: bars_on(sessions(code, "2025-07-03")) for code in ("XNYS", "XLON")}
    clock("2025-07-03 20:00")
    made = next_order("buy_and_hold", bars)
    assert made.session == "2025-07-04" and "XNYS (2025-07-07)" in made.notes[0]
