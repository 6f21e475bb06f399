"""Setups, sessions, credit, deposits and liquidity, worked out by hand for both engines."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import InputError
from feeds import Market, simulate_market
from tests.helpers import FREE, GivenSetup, bars_of, flat_bars, trade

pytestmark = pytest.mark.parametrize("engine", ["backtrader", "compiled"])
NAN = np.nan


def market_of(**closes):
    return Market.from_bars({name: flat_bars(*prices) for name, prices in closes.items()})


def story(run):
    """Each trade's ticker, first and last bar, and why it ended."""
    table, rows = run.account.trade_table(), run.account.window.market.index.get_loc
    return [
        (t.ticker, rows(t.entry_date), rows(t.exit_date), t.exit_reason) for t in table.itertuples()
    ]


def test_a_row_after_a_gap_rebalances_and_a_repeated_one_does_not(engine):
    market, half = market_of(A=[10, 10, 20, 20, 10], B=[10] * 5), [0.5, 0.5]
    assert trade(market, [half] * 5, engine).account.equity[-1] == approx(1000)
    run = trade(market, [half, [NAN, NAN], half, half, half], engine)
    assert run.account.equity[-1] == approx(750 / 2 + 750)


def test_a_calendar_rebalance_is_at_the_periods_first_open(engine):
    market = market_of(A=[10, 10, 20, 20, 20, 20, 10], B=[10] * 7)  # from a Monday
    run = trade(market, [[0.5, 0.5]] * 7, engine, rebalance="week")
    assert set(run.account.fills["bar"]) == {1, 5} and run.account.equity[-1] == approx(1125)


def test_exits_free_their_slots_and_priority_takes_them(engine):
    market = market_of(A=[10] * 6, B=[10] * 6, C=[10] * 6)
    entries = [[1, 1, 0], [0, 0, 1], [1, 1, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]]
    exits = np.zeros((6, 3))
    exits[2, 1] = 1
    priority = [[1, 2, 0], [0, 0, 9], [NAN, 9, -5], *[[0, 0, 0]] * 3]
    setup = GivenSetup(rows=entries, parts={"exit": exits, "priority": priority})
    run = trade(market, setup, engine, max_positions=1, size=0.5)
    assert story(run) == [("B", 1, 3, "signal"), ("C", 3, 5, "open")]
    assert run.account.weights[-1] == approx([0, 0, 0.5])


def test_a_plain_target_waits_for_a_slot(engine):
    market = market_of(A=[10] * 5, B=[10] * 5)
    run = trade(market, [[1, 1], [1, 1], [0, 1], [0, 1], [0, 1]], engine, max_positions=1)
    assert story(run) == [("A", 1, 3, "signal"), ("B", 3, 4, "open")]


def test_after_a_stop_the_next_entry_counts_but_a_target_must_come_back(engine):
    bars = bars_of((10, 10, 10, 10), (10, 10, 9, 10), (10, 10, 10, 10), (10, 10, 10, 10))
    entered = trade(bars, GivenSetup(rows=[1, 1, 1, 1]), engine, stop_loss=0.05)
    assert story(entered) == [("X", 1, 1, "stop_loss"), ("X", 2, 3, "open")]
    assert len(story(trade(bars, [1] * 4, engine, stop_loss=0.05))) == 1


def test_time_ends_a_trade_under_its_own_name(engine):
    bars, once = flat_bars(*[10] * 7), GivenSetup(rows=[1, 0, 0, 0, 0, 0, 0])
    assert story(trade(bars, [1] * 7, engine, max_bars=3)) == [("X", 1, 4, "time_limit")]
    assert story(trade(bars, once, engine, hold_bars=2)) == [("X", 1, 3, "holding_period")]
    assert story(trade(bars, [1, 1, 0, 0, 0, 0, 0], engine, hold_bars=2)) == [("X", 1, 3, "signal")]


@pytest.mark.parametrize(
    ("level", "bar", "expected"),
    [
        (98, (100, 101, 99, 100), []),  # not reached, and gone by the next bar
        (98, (97, 99, 96, 98), [(97, 98, "open")]),  # the open is better
        (98, (100, 120, 97, 99), [(98, 99, "open")]),  # the high may have come first
        (98, (100, 120, 97, 110), [(98, 107.8, "take_profit")]),  # the close came after
        (98, (100, 120, 90, 110), [(98, 93.1, "stop_loss")]),
        (102, (104, 105, 103, 104), [(104, 104, "open")]),  # a stop order pays the gap
        (102, (95, 120, 95, 103), [(102, 96.9, "stop_loss")]),  # the low may have come after
        (102, (100, 120, 99, 103), [(102, 112.2, "take_profit")]),
    ],
)
def test_an_entry_price_takes_the_worse_order_of_events(engine, level, bar, expected):
    bars = bars_of((100,) * 4, bar, (bar[3],) * 4 if expected else (90,) * 4)
    setup = GivenSetup(rows=[1, 0, 0], parts={"entry price": [level] * 3})
    table = trade(bars, setup, engine, stop_loss=0.05, take_profit=0.1).account.trade_table()
    assert (
        list(zip(table.entry_price, table.exit_price.round(9), table.exit_reason, strict=True))
        == expected
    )


def test_atr_stops_keep_the_range_that_was_known_at_the_decision(engine):
    rows = [(100, 101, 99, 100)] * 2 + [(100, 110, 99, 109), (109, 109, 100, 101)]
    run = trade(bars_of(*rows), [1] * 4, engine, trailing_atr=2, atr_bars=2, risk_per_trade=0.02)
    (row,) = run.account.trade_table().itertuples()
    assert (row.shares, row.exit_price, row.stop_price) == approx((20 / 4, 106, 106))
    assert (row.best_excursion, row.worst_excursion) == approx((0.1, -0.01))


def test_a_gap_through_a_stop_keeps_its_level(engine):
    bars = bars_of((100,) * 4, (100, 100.3, 99.8, 100), (96, 99, 90, 97))
    (row,) = trade(bars, [1] * 3, engine, stop_loss=0.005).account.trade_table().itertuples()
    assert (row.exit_price, row.stop_price, row.worst_excursion) == approx((96, 99.5, -0.04))


def test_where_in_the_bar_it_trades(engine):
    bars = bars_of((9, 12, 8, 10), (11, 13, 10, 12), (15, 16, 13, 14), (13, 17, 12, 16))
    late, day, night = (
        trade(bars, [1, 1, 0, 0], engine, **rule).account
        for rule in ({"fill": "close"}, {"session": "day"}, {"session": "night"})
    )
    assert late.equity[-1] == approx(1000 * 16 / 12)
    assert day.equity[-1] == approx(1000 * 12 / 11 * 14 / 15)
    assert night.equity[-1] == approx(1000 * 15 / 12 * 13 / 14)
    assert day.exposure == night.exposure == approx(1 / 3)


def test_a_session_that_runs_past_midnight_closes_at_its_break(engine):
    hours = pd.date_range("2024-01-01 18:00", periods=72, freq="h")
    bars = flat_bars(*[10] * 69).set_axis(hours[hours.hour != 17])
    table = trade(bars, [1] * 69, engine, session="day").account.trade_table()
    assert list(table.exit_date.dt.hour) == [16] * 3


def test_borrowed_cash_costs_the_cash_rate_and_a_spread(engine):
    run = trade(flat_bars(10, 10, 10, 11), [2] * 4, engine, cash_rate=0.02, leverage=2)
    first_night = 1000 * (1.02 ** (1 / 365.25) - 1)
    assert run.account.equity[-1] == approx(
        2200 - (1000 - first_night) * 1.035 ** (2 / 365.25), rel=1e-10
    )


def test_costs_do_not_push_the_book_past_its_leverage(engine):
    costs = {"commission_bps": 100, "slippage_bps": 50}
    assert trade(flat_bars(10, 10), [3, 3], engine, costs, leverage=3).account.weights[1] == approx(
        3
    )


def test_a_margin_call_cuts_the_book_back_to_its_leverage(engine):
    costs = FREE | {"margin_rate": 0}
    run = trade(flat_bars(10, 10, 8.9, 8.5, 8.4, 9), [3] * 6, engine, costs, leverage=3)
    assert story(run) == [
        ("X", 1, 4, "margin_call"),
        ("X", 4, 5, "open"),
    ]  # 550 is under 25% of 2550
    assert run.account.weights[4] == approx(3)
    assert run.account.equity[-1] == approx(520 * (1 + 3 * (9 / 8.4 - 1)))
    assert run.account.trades["pnl"] == approx([-480, run.account.equity[-1] - 520])


def test_a_levered_ruin_owes_what_it_lost_and_takes_no_deposit(engine):
    costs, bars = FREE | {"margin_rate": 0}, flat_bars(10, 10, 5, 4, 9, 9, 9)
    run = trade(bars, [3] * 7, engine, costs, paid=(5000.0, "week"), leverage=3)
    assert story(run) == [("X", 1, 2, "ruin")] and run.account.balance[2:] == approx(-500)


def test_a_deposit_is_spread_over_the_holdings_and_is_no_return(engine):
    market = market_of(A=[10, 10, 10, 10, 10, 30, 60], B=[10] * 7)
    account = trade(market, [[0.5, 0.25]] * 7, engine, paid=(1000.0, "week")).account
    assert account.equity[-2:] == approx([2000, 3500])
    assert account.balance[-2:] == approx([3000, 5250])


def test_a_withdrawal_is_raised_in_full_until_the_money_runs_out(engine):
    costs = {"commission_bps": 100, "slippage_bps": 0, "lot": 1}
    account = trade(flat_bars(*[10] * 16), [1] * 16, engine, costs, paid=(-400.0, "week")).account
    assert list(account.flows) == [-400, -400, 0] and account.weights.max() <= 1
    assert account.balance[-1] == approx(200 - account.fills["fee"].sum())


def test_an_order_is_worked_off_within_the_volume_that_was_known(engine):
    bars = flat_bars(*[10] * 9)
    run = trade(bars, [1] * 4 + [0] * 5, engine, FREE | {"max_volume_share": 0.04})
    assert run.account.fills["shares"] == approx([40, 40, 20, -40, -40, -20])
    assert story(run) == [("X", 1, 7, "signal")]


def test_impact_follows_the_square_root_law(engine):
    bars = flat_bars(10, 11, 10, 10)
    run = trade(bars, [0, 0, 1, 1], engine, FREE | {"impact": 0.5})
    (fill,) = run.account.fills
    volatility = np.std([0.1, 10 / 11 - 1], ddof=1)
    assert fill["price"] == approx(10 * (1 + 0.5 * volatility * (fill["shares"] / 1000) ** 0.5))
    assert fill["price"] * fill["shares"] == approx(1000, rel=1e-10)


def test_a_baskets_legs_wait_for_each_other_and_leave_together(engine):
    a, b = flat_bars(10, 10, 10, 5, 5, 5, 5), flat_bars(10, 10, 10, 5, 5.5, 5.5, 5.5)
    market = Market.from_bars({"A": a, "B": b.drop(b.index[1])})
    run = trade(market, [[0.5, -0.5]] * 7, engine, basket=True, stop_loss=0.02)
    assert story(run) == [("A", 2, 5, "stop_loss"), ("B", 2, 5, "stop_loss")]
    assert run.account.profits == approx([-25])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"risk_per_trade": 0.01}, "needs a stop"),
        ({"session": "night"}, "needs opening prices"),
        ({"session": "day", "fill": "close"}, "Leave out one"),
        ({"size": 2}, "raise leverage"),
        ({"leverage": 5}, "margin call"),
        ({"max_bars": 2, "hold_bars": 5}, "Raise max_bars"),
        ({"rebalance": "month", "rebalance_bars": 5}, "Keep one"),
    ],
)
def test_contradictory_settings_get_a_short_message(engine, rules, message):
    with pytest.raises(InputError, match=message) as error:
        trade(flat_bars(10, 11, 12).assign(true_open=False), [1] * 3, engine, **rules)
    assert len(str(error.value)) < 170


def test_a_baskets_gain_counts_what_a_rebalance_realised(engine):
    market = market_of(A=[10, 10, 12, 12, 13.2, 13.2, 13.2], B=[10] * 7)
    rules = {"basket": True, "rebalance_bars": 2}
    for aim, exit_bar in ((0.154, 5), (0.156, 6)):  # 100 at first, and then 10% of 550
        run = trade(market, [[0.5, -0.5]] * 7, engine, take_profit=aim, **rules)
        assert story(run)[0][2] == exit_bar


def test_a_target_that_waits_for_a_slot_does_not_rescale_the_book(engine):
    market, rules = simulate_market(60, 3), {"max_positions": 2, "portfolio_volatility": 0.05}
    waiting, without = (
        trade(market, [row] * 60, engine, **rules) for row in ([1, 1, 1], [1, 1, 0])
    )
    assert waiting.account.equity == approx(without.account.equity)


def test_risk_sizes_a_trade_whatever_its_weight(engine):
    run = trade(flat_bars(10, 10), [0.5, 0.5], engine, risk_per_trade=0.01, stop_loss=0.05)
    assert run.account.weights[1] == approx(0.2)


def test_an_entry_that_waits_for_the_close_lapses_with_its_session_or_at_an_exit(engine):
    bars = flat_bars(*[10] * 16).set_axis(pd.date_range("2024-01-01 09:00", periods=16, freq="bh"))
    late, exits = GivenSetup(rows=np.arange(16) == 6), {"exit": np.arange(16) == 4}
    assert not story(trade(bars, late, engine, session="day", fill="close"))
    assert not story(
        trade(bars, GivenSetup(rows=np.arange(16) == 2, parts=exits), engine, session="night")
    )
    assert story(trade(bars, late, engine, session="night")) == [("X", 7, 8, "session_end")]
