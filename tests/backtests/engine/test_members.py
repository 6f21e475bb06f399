"""A ticker that is no member cannot be held: by a strategy of any kind, or by a baseline."""

from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import backtest, next_order
from feeds import Market, load_market
from feeds.simulator import simulate_market
from tests.helpers import FREE, flat_bars, ragged, trade


def spells(*rows):
    return pd.DataFrame(rows, columns=["ticker", "start_date", "end_date"])


@pytest.mark.parametrize("engine", ["backtrader", "compiled"])
@pytest.mark.parametrize("hold_bars", [None, 50])
def test_it_is_sold_at_the_open_after_it_leaves_and_bought_after_it_joins(engine, hold_bars):
    table = spells(("X", "2024-01-02", "2024-01-04"), ("X", "2024-01-08", None))
    market = load_market(Market.from_bars({"X": flat_bars(*range(10, 18))}), members=table)
    account = trade(market, [1] * 8, engine, hold_bars=hold_bars).account
    trades = account.trade_table()
    assert trades.entry_date.dt.day.tolist() == [3, 9]
    assert trades.exit_date.dt.day.tolist() == [5, 10]
    assert trades.exit_reason.tolist() == ["not_member", "open"]
    assert account.equity[-1] == approx(1000 * 14 / 12 * 17 / 16)


@pytest.mark.parametrize("seed", range(8))
def test_both_engines_agree_and_hold_no_outsider(seed):
    random = np.random.default_rng(seed)
    market = ragged(simulate_market(120, 4, seed=seed), random)
    market = replace(market, members=random.random((12, 4)).repeat(10, axis=0) < 0.7)
    targets = random.choice([-0.25, 0, 0.25], (24, 4)).repeat(5, axis=0)
    rules = {"hold_bars": 8, "stop_loss": 0.05, "rebalance_bars": 7, "allow_short": True}
    one, other = (trade(market, targets, e, **rules).account for e in ("backtrader", "compiled"))
    assert one.equity == approx(other.equity, rel=1e-9)
    outside = (~market.members[:-1] & market.has_bar[1:])[one.window.start :]
    assert outside.any() and one.weights.any() and not one.weights[1:][outside].any()


class BuysEverything(bt.Strategy):
    def next(self):
        for feed in self.datas:
            if not self.getposition(feed):
                self.order_target_percent(feed, 0.3)


@pytest.mark.parametrize("strategy", ["random_purchase", BuysEverything])
def test_nobody_earns_what_a_ticker_made_outside_the_index(strategy):
    rocket = np.r_[[100.0] * 101, 100 * 1.02 ** np.arange(99)]
    closes = {"A": [100.0] * 200, "B": [100.0] * 200, "ROCKET": rocket}
    market = Market.from_bars({name: flat_bars(*prices) for name, prices in closes.items()})
    table = spells(*[(name, "2020-01-01", None) for name in "AB"])
    table.loc[2] = "ROCKET", "2020-01-01", str(market.index[90].date())
    result = backtest(strategy, market, members=table, quick=True, **FREE)
    assert result.metrics.trades > 2
    figures = result.metrics.total_return, result.buy_and_hold.total_return
    assert (*figures, result.random_purchase.high_return) == approx((0, 0, 0), abs=1e-9)
    assert backtest(strategy, market, quick=True, **FREE).buy_and_hold.total_return > 1


def test_a_plain_signal_shares_the_account_among_the_members_of_the_day():
    market = Market.from_bars({name: flat_bars(10, 10, 20) for name in "ABCD"})
    table = spells(("A", "2020-01-01", None), ("B", "2020-01-01", None))
    result = backtest("buy_and_hold", market, members=table, quick=True, **FREE)
    assert (result.metrics.total_return, result.buy_and_hold.total_return) == approx((1, 1))


def test_momentum_among_the_real_members_equals_pandas(real_data):
    prices, path = (
        real_data / f"panel/sp500_{name}" for name in ("2012_2017.csv.gz", "members.csv")
    )
    market = load_market(prices, exclude="BHF,DHR,DXC,UA")
    params = {"lookback": 252, "skip": 0, "top": 20, "rebalance_bars": 21}
    blind, result = (
        backtest("momentum_rank", market, params=params, members=given, quick=True, **FREE)
        for given in (None, path)
    )
    close = market.panel().close.ffill()
    inside = pd.DataFrame(False, close.index, close.columns)
    for row in pd.read_csv(path).fillna("2100").itertuples():
        if (ticker := row.ticker.replace(".", "-")) in inside:
            inside.loc[(close.index >= row.start_date) & (close.index < row.end_date), ticker] = (
                True
            )
    top = close.pct_change(252).where(inside).rank(axis=1, ascending=False).iloc[252::21] <= 20
    opens = market.panel().open.fillna(close).shift(-1).fillna(close).iloc[252::21]
    later = opens.shift(-1).fillna(close.iloc[-1]) / opens
    wanted = later.where(top).mean(axis=1).prod() ** (252 / (len(close) - 253)) - 1
    assert result.metrics.cagr == approx(wanted, abs=0.004)
    assert result.metrics.cagr < blind.metrics.cagr - 0.05
    assert result.buy_and_hold.cagr == approx(0.122, abs=0.002)


@pytest.mark.parametrize("engine", ["backtrader", "compiled"])
def test_a_joiners_part_comes_from_the_others(engine):
    prices = {"OLD": flat_bars(10, 10, 20, 20, 20, 20), "NEW": flat_bars(5, 5, 5, 5, 5, 15)}
    table = spells(("OLD", "2020-01-01", None), ("NEW", "2024-01-03", None))
    options = {"members": table, "quick": True, "engine": engine, **FREE}
    result = backtest("buy_and_hold", Market.from_bars(prices), **options)
    # The account doubles in OLD, and the half that then goes to NEW trebles.
    assert (result.metrics.total_return, result.buy_and_hold.total_return) == approx((3, 3))


def test_next_sells_on_friday_what_leaves_on_saturday():
    market = Market.from_bars({name: flat_bars(*[10] * 5) for name in "AB"})
    table = spells(("A", "2020-01-01", None), ("B", "2020-01-01", "2024-01-06"))
    orders = next_order("buy_and_hold", market, members=table, end="2024-01-05").orders
    assert {order.ticker: order.action for order in orders} == {"A": "buy", "B": "sell"}
