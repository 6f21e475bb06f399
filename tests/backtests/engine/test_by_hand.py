"""Each case is worked out by hand, and both engines must give it."""

import statistics
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import backtest
from backtests.engine.engine import buy_and_hold
from backtests.engine.metrics import metrics_of
from feeds import Market, load_market, simulate_bars
from tests.helpers import FREE, bars_of, flat_bars, trade

pytestmark = pytest.mark.parametrize("engine", ["backtrader", "compiled"])
NAN = np.nan


def exits(run):
    table = run.account.trade_table()
    return list(zip(table.exit_reason, table.exit_price.round(9), strict=True))


def test_five_bars_pin_fills_costs_and_every_metric(engine):
    bars = bars_of(
        (100, 101, 99, 100),
        (102, 106, 101, 105),
        (104, 105, 94, 95),
        (98, 100, 97, 99),
        (99, 111, 99, 110),
    )
    run = trade(bars, [1, 1, 0, 1, 1], engine, {"commission_bps": 10, "slippage_bps": 50}, 10_000)
    first = 10_000 / (102.51 * 1.001)  # 102 plus 0.5%, and 0.1% on that
    cash = first * 97.51 * 0.999
    second = cash / (99.495 * 1.001)
    equity = [10_000, first * 105, first * 95, cash, second * 110]
    assert run.account.equity == approx(equity, rel=1e-9)

    table = run.account.trade_table()
    assert list(table.entry_date.dt.day) == [2, 5] and list(table.exit_date.dt.day) == [4, 5]
    assert list(table.entry_price) == approx([102.51, 99.495])
    assert exits(run) == [("signal", 97.51), ("open", 110)]
    assert list(table.shares) == approx([first, second])
    assert list(table.pnl) == approx([cash - 10_000, equity[4] - cash])
    assert list(table["return"]) == approx([cash / 10_000 - 1, equity[4] / cash - 1])

    returns = [after / before - 1 for before, after in pairwise(equity)]
    assert metrics_of(run.account).model_dump(exclude_none=True) == approx(
        {
            "total_return": equity[4] / 10_000 - 1,
            "cagr": (equity[4] / 10_000) ** (252 / 4) - 1,
            "sharpe": statistics.mean(returns) / statistics.stdev(returns) * 252**0.5,
            "max_drawdown": 95 / 105 - 1,
            "final_equity": equity[4],
            "trades": 2,
            "exposure": 3 / 4,
            "volatility": statistics.stdev(returns) * 252**0.5,
            "win_rate": 0.5,
            "costs_paid": first * (0.51 + 0.10251 + 0.49 + 0.09751) + second * (0.495 + 0.099495),
            "contributed": 0,
        },
        rel=1e-9,
    )


def test_buy_and_hold_on_the_sample(engine):
    bars = load_market("MSFT").bars()
    expected = 100_000 / (bars.open.iloc[1] * 1.0003 * 1.0002) * bars.close.iloc[-1]
    result = backtest("buy_and_hold", "MSFT", quick=True, engine=engine)
    assert result.metrics.final_equity == approx(expected, rel=1e-9)
    assert result.buy_and_hold.final_equity == approx(expected, rel=1e-9)


def test_no_all_in_order_is_lost_when_the_open_gaps_up(engine):
    run = trade(flat_bars(*100 * 1.07 ** np.arange(41)), [1, 0] * 20 + [0], engine, {})
    assert len(run.account.trades) == 20
    assert run.account.weights[1::2, 0] == approx(1, abs=1e-9)
    assert not (run.log and run.log.rejected)


def test_warm_up_is_outside_the_window_and_a_later_nan_keeps_the_target(engine):
    run = trade(flat_bars(5, 10, 10, 20, 40, 80), [NAN, 0.5, NAN, NAN, 0, 0], engine)
    assert run.account.equity == approx([1000, 1000, 1500, 2500, 4500])


def test_a_bar_without_a_true_open_fills_at_its_close(engine):
    bars = bars_of((10,) * 4, (10, 20, 10, 20), (20, 30, 20, 30))
    run = trade(bars.assign(true_open=[True, False, True]), [1, 1, 1], engine)
    assert run.account.equity == approx([1000, 1000, 1500])


def test_a_short_pays_borrow_for_each_night_and_can_be_turned_off(engine):
    bars, costs = flat_bars(100, 100, 100, 100, 90, 80), FREE | {"borrow_rate": 0.36525}
    run = trade(bars, [-1, -1, -1, -1, 0, 0], engine, costs)
    borrow = 3 * 1000 * 0.001 + 900 * 0.003  # three week nights, then a weekend
    assert run.account.equity[-1] == approx(1200 - borrow)
    assert run.account.trades["pnl"] == approx([200 - borrow])
    assert not len(trade(bars, [-1] * 6, engine, allow_short=False).account.trades)


def test_a_flip_is_two_trades(engine):
    run = trade(flat_bars(10, 10, 20, 10), [1, -1, -1, -1], engine)
    table = run.account.trade_table()
    assert list(table.side) == ["long", "short"]
    assert list(table.pnl) == approx([1000, 1000])


def test_ruin_ends_the_trading(engine):
    run = trade(flat_bars(10, 10, 25, 5, 5, 9), [-1, -1, -1, 1, 1, 1], engine)
    assert exits(run) == [("ruin", 25)]
    assert run.account.equity == approx([1000, 1000, -500, -500, -500, -500])
    assert metrics_of(run.account).cagr == -1


@pytest.mark.parametrize(
    ("bar", "side", "expected"),
    [
        ((99, 101, 94, 100), 1, ("stop_loss", 95)),
        ((90, 99, 88, 99), 1, ("stop_loss", 90)),  # a gap fills at the open
        ((101, 112, 100, 104), 1, ("take_profit", 110)),
        ((100, 112, 94, 111), 1, ("stop_loss", 95)),  # both touched
        ((115, 116, 94, 95), 1, ("take_profit", 115)),  # the open is already past the target
        ((100, 106, 89, 90), -1, ("stop_loss", 105)),
        ((100, 101, 89, 95), -1, ("take_profit", 90)),
        ((85, 106, 85, 100), -1, ("take_profit", 85)),
    ],
)
def test_stops_and_targets(engine, bar, side, expected):
    bars = bars_of((100,) * 4, (100,) * 4, bar, (100,) * 4)
    run = trade(bars, [side] * 4, engine, stop_loss=0.05, take_profit=0.1)
    assert exits(run) == [expected]


def test_a_stop_is_live_on_the_entry_bar_and_waits_for_the_target_to_return(engine):
    bars = bars_of((100,) * 4, (100, 100, 80, 99), *[(100,) * 4] * 4)
    table = trade(bars, [1, 1, 0.5, 0, 1, 1], engine, stop_loss=0.05).account.trade_table()
    assert list(table.entry_date) == [bars.index[1], bars.index[5]]
    assert (table.exit_date[0], table.exit_price[0]) == (bars.index[1], approx(95))


def test_a_trailing_stop_moves_only_on_completed_bars(engine):
    bars = bars_of((100,) * 4, (100, 120, 100, 115), (115, 150, 109, 140), (140, 141, 130, 131))
    assert exits(trade(bars, [1] * 4, engine, trailing_stop=0.1)) == [("trailing_stop", 135)]


def test_a_holding_period_ignores_targets_and_then_follows_them(engine):
    bars = flat_bars(*range(10, 18))
    assert exits(trade(bars, [1, 0, 0, 0, 0, 0, 0, 0], engine, hold_bars=3)) == [
        ("holding_period", 14)
    ]
    kept = trade(bars, [1, 0, 0, 1, 1, 0, 0, 0], engine, hold_bars=3)
    assert exits(kept) == [("signal", 16)] and len(kept.account.fills) == 2


def test_lots_minimum_fee_and_tax(engine):
    costs = FREE | {"commission_bps": 1, "min_fee": 5, "sell_tax_bps": 30, "lot": 10}
    bars = flat_bars(10, 10, 12).assign(unadjusted=2.0)  # quoted at 20: 49 shares, so 4 lots
    run = trade(bars, [1, 0, 0], engine, costs)
    assert run.account.equity == approx([1000, 995, 1000 + 40 * 4 - 5 - 5 - 960 * 0.003])


def test_idle_cash_earns_the_cash_rate(engine):
    account = trade(flat_bars(*[10] * 11), [0] * 11, engine, cash_rate=0.05).account
    assert account.equity[-1] == approx(1000 * 1.05 ** (14 / 365.25))
    assert metrics_of(account).sharpe is None


def test_size_follows_the_volatility_known_at_the_deciding_close(engine):
    bars = simulate_bars(120, volatility=0.03)
    run = trade(bars, [0] * 99 + [1] * 21, engine, target_volatility=0.1)
    yearly = bars.close.pct_change().iloc[40:100].std() * 252**0.5
    assert run.account.trades["entry_value"] == approx([1000 * 0.1 / yearly])


def test_sales_pay_for_purchases_and_too_much_is_scaled_down(engine):
    market = Market.from_bars({name: flat_bars(10, 10, 10) for name in "ABC"})
    run = trade(market, [[0, 0, 1], [0.9, 0.3, 0], [0.9, 0.3, 0]], engine)
    assert run.account.weights[-1] == approx([0.75, 0.25, 0])


def test_rebalancing(engine):
    run = trade(flat_bars(10, 10, 20, 20, 10), [0.5] * 5, engine, rebalance_bars=2)
    assert run.account.equity == approx([1000, 1000, 1500, 1500, 1125])


def test_an_order_waits_out_a_holiday_and_a_delisting_is_closed(engine):
    short = flat_bars(10, 99, 20, 30).drop(pd.Timestamp("2024-01-02"))
    market = Market.from_bars({"A": flat_bars(*[1] * 12), "B": short})
    run = trade(market, [[0, 1]] * 12, engine)
    assert exits(run) == [("delisted", 30)]
    assert run.account.equity == approx([1000] * 3 + [1500] * 9)


def test_buy_and_hold_keeps_a_share_of_the_cash_for_a_late_listing(engine):
    bars = {"A": flat_bars(10, 10, 40, 40, 40), "B": flat_bars(0, 0, 5, 5, 10).iloc[2:]}
    window = trade(Market.from_bars(bars), [[0, 0]] * 5, engine).account.window
    assert buy_and_hold(window).equity[-1] == approx(500 * 4 + 500 * 2)


def test_a_purchase_waits_for_the_sale_that_a_holiday_delays(engine):
    closed = flat_bars(*[10] * 6).drop(pd.Timestamp("2024-01-03"))
    market = Market.from_bars({"A": closed, "B": flat_bars(5, 5, 5, 8, 10, 16)})
    run = trade(market, [[1, 0], *[[0, 1]] * 5], engine)
    assert run.account.equity == approx([1000, 1000, 1000, 1000, 1250, 2000])


def test_weights_over_one_are_shared_and_not_first_come_first_served(engine):
    market = Market.from_bars({name: flat_bars(10, 10, 10) for name in "AB"})
    assert trade(market, [[1, 0], [1, 1], [1, 1]], engine).account.weights[-1] == approx([0.5, 0.5])
