"""Rows dated between bars, and the calendar that tells when their day has come."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backtests import InputError, LookAheadError, backtest, check, next_order
from feeds import Market, load_market, simulate_market
from feeds.sessions import next_stamp
from signals import Setup, Signal, UniverseSignal, Vote

pytestmark = pytest.mark.usefixtures("few_random_purchases")

CASES = Path(__file__).with_name("cases")


class From(Signal):
    make: object

    def generate(self, bars):
        return self.make(bars)


def rose(closes):
    return closes.diff().dropna() > 0


def test_each_month_end_row_is_traded_at_the_next_open():
    result = backtest(CASES / "month_end_weights.py", CASES / "month_end_weights.csv", quick=True)
    closes = pd.read_csv(CASES / "month_end_weights.csv", index_col=0, parse_dates=True)
    best = closes.resample("ME").last().pct_change().dropna().idxmax(axis=1)[: closes.index[-2]]
    changes = best[best != best.shift()]
    assert list(result.trades.ticker) == list(changes) and len(changes) > 1
    assert list(result.trades.entry_date) == [
        closes[day:].index[day in closes.index :][0] for day in changes.index
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda bars: rose(bars.close.resample("ME").last()),
        lambda bars: rose(bars.close.groupby(bars.index.to_period("M")).last()),
        lambda bars: rose(bars.close.resample("ME").last()).iloc[::-1].rename(pd.Timestamp.date),
        lambda bars: rose(bars.close.resample("BME").last()).tz_localize("UTC"),
    ],
)
def test_every_way_to_date_a_month_gives_the_same_trades(make):
    result = backtest(Vote(voters=[From(make=make)]), "MSFT", quick=True)
    days, monthly = result.market.index, result.market.bars().close.resample("ME").last()
    starts = days[np.r_[False, np.diff(days.month) != 0]]
    wanted = rose(monthly).reindex(starts, method="ffill", fill_value=False)
    assert list(result.trades.entry_date) == list(
        wanted.index[wanted > wanted.shift(fill_value=False)]
    )


@pytest.mark.parametrize("hours", [slice(0, 24), slice(9, 16)])
def test_a_days_row_on_intraday_bars_waits_for_the_day_to_end(hours):
    bars = simulate_market(24 * 40, freq="h").bars()
    bars = bars[bars.index.hour.isin(range(24)[hours])]
    trades = backtest(
        From(make=lambda b: rose(b.close.resample("D").last())), bars, quick=True
    ).trades
    assert len(trades) > 5 and set(trades.entry_date.dt.hour) == {hours.start}


@pytest.mark.parametrize(
    "make",
    [
        lambda bars: rose(bars.close.groupby(bars.index.to_period("M")).tail(1)),
        lambda bars: (month := bars.index.to_series().dt.month) != month.shift(-1),
        lambda bars: rose(bars.close.resample("MS").last()),
    ],
)
def test_other_idioms_are_look_ahead_and_are_shown_the_way(make):
    with pytest.raises(LookAheadError, match=r'resample\("ME"\)'):
        backtest(From(make=make), "MSFT", quick=True)


def test_the_timing_of_a_rebalance_and_each_part_of_a_setup_are_guarded():
    class BeforeRises(UniverseSignal):
        def generate(self, panel):
            return (0 * panel.close + 0.5)[
                panel.close.iloc[:, 0].diff(-1).fillna(-1) < 0
            ].combine_first(0 * panel.close[:1] + 0.5)

    with pytest.raises(LookAheadError, match="its rebalancing"):
        backtest(BeforeRises, ["MSFT", "IBM"], quick=True)
    for method, word in (("exits", "exit"), ("priority", "priority"), ("entry_price", "entry")):
        peeks = {
            "exits": lambda self, bars: (bars.close.diff(-1) > 0) & (bars.close.diff() > 0),
            "priority": lambda self, bars: bars.close.shift(-1),
            "entry_price": lambda self, bars: bars.low.shift(-1).fillna(bars.low),
        }
        methods = {"entries": lambda self, bars: bars.close.diff() < 0, method: peeks[method]}
        with pytest.raises(LookAheadError, match=f"its {word}"):
            backtest(type("Peek", (Setup,), methods | {"__module__": __name__}), "MSFT", quick=True)


def test_two_rows_for_one_date_are_refused():
    with pytest.raises(InputError, match="two rows for 2000-03-01"):
        backtest(From(make=lambda bars: pd.concat([bars.close[:1]] * 2) * 0), "MSFT", quick=True)


@pytest.mark.parametrize(("end", "is_due"), [("2010-05-27", False), ("2010-05-28", True)])
def test_next_knows_that_a_holiday_ends_the_month(end, is_due):
    """Monday 31 May 2010 was Memorial Day."""

    class Halves(UniverseSignal):
        def generate(self, panel):
            return 0 * panel.close.resample("ME").last() + 0.5

    for strategy, params in ((Halves, {}), ("buy_and_hold", {"rebalance": "month"})):
        orders = next_order(strategy, ["MSFT", "IBM"], end=end, params=params).orders
        assert {order.rule == "rebalance" for order in orders} == {is_due}


def test_the_next_bar_on_every_day_of_a_year_and_after_a_half_day():
    days = load_market("MSFT", end="2011-12-31").index
    for row in range(len(days) - 250, len(days)):
        assert next_stamp(days[:row]) == days[row]
    minutes = pd.date_range("2019-12-16", "2019-12-24 12:59", freq="min")
    minutes = minutes[minutes.indexer_between_time("9:30", "15:59")]
    minutes = minutes[minutes.day_of_week < 5]
    assert next_stamp(minutes[:-1], "America/New_York") == minutes[-1]
    assert next_stamp(minutes, "America/New_York") == pd.Timestamp("2019-12-26 09:30")


def test_closed_weeks_suspensions_and_markets_that_never_close_are_no_look_ahead():
    def weekly(bars):
        return (closes := bars.close.resample("W").last()) > closes.shift().ffill()

    bars = simulate_market(200).bars()
    bars = bars.drop(bars["2000-03-20":"2000-04-12"].index)
    for make in (weekly, lambda bars: rose(bars.close.resample("ME").last())):
        assert check(From(make=make), Market.from_bars({"X": bars}))
    daily = From(make=lambda bars: rose(bars.close.groupby(bars.index.date).last()))
    assert backtest(daily, simulate_market(600, freq="h"), quick=True).metrics.trades


def test_month_end_rows_rebalance_monthly_bars():
    recipe = Path(__file__).parents[2] / "examples" / "recipes" / "sixty_forty.py"
    params = {"stocks": "AAPL", "bonds": "IBM"}
    result = backtest(recipe, ["AAPL", "IBM"], interval="1mo", params=params, quick=True)
    assert result.weights.AAPL[1:].between(0.35, 0.75).all() and not result.sizing
