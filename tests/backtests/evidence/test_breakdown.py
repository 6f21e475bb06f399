import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import backtest
from backtests.engine.account import Account
from backtests.engine.engine import buy_and_hold
from backtests.engine.pipeline import Pipeline
from backtests.engine.simulation import NO_FILLS
from backtests.engine.window import Terms, Window
from backtests.evidence import breakdown
from feeds import Market
from feeds.simulator import simulate_market
from strategies.core.plugins.discovery import load_plugin
from strategies.core.trading.book import Book
from strategies.core.trading.costs import Costs
from tests.helpers import bars_of

TRENDING = {"pattern": "trend", "strength": 0.004, "drift": 0.001}


def account_of(market, cost_bps=5, strategy="sma_cross", **params):
    params = {"fast": 2, "slow": 15} | params if strategy == "sma_cross" else params
    costs = Costs(commission_bps=0.4 * cost_bps, slippage_bps=0.6 * cost_bps)
    return Pipeline(load_plugin(strategy).with_params(params), Terms(costs=costs))(market).account


def total(account):
    return account.equity[-1] / account.equity[0] - 1


@pytest.mark.parametrize(
    ("tickers", "params"), [(1, {}), (1, {"allow_short": True}), (3, {"size": 0.5})]
)
def test_break_even_costs_hold_in_real_reruns(tickers, params):
    market = simulate_market(1500, tickers, **TRENDING)
    account = account_of(market, **params)
    found = breakdown.break_even(account, account_of(market, 0, size=0.1))
    assert found.paid_bps == approx(5, abs=0.01)
    assert len(found.curve) == 6
    for point in found.curve:
        rerun = account_of(market, point.cost_bps, **params)
        assert 1 + point.total_return == approx(1 + total(rerun), rel=0.02)
    goals = {
        found.to_zero_bps: 0,
        found.to_buy_and_hold_bps: total(account_of(market, 0, size=0.1)),
    }
    for cost, goal in goals.items():
        above, below = (total(account_of(market, cost * by, **params)) for by in (0.95, 1.05))
        assert above > goal > below


def test_there_is_no_break_even_for_a_loser_or_without_trades():
    market = simulate_market(500, pattern="reversal", strength=0.5, drift=0)
    loser = account_of(market, fast=1, slow=2)
    held = buy_and_hold(loser.window)
    found = breakdown.break_even(loser, held)
    assert (found.to_zero_bps, found.to_buy_and_hold_bps) == (None, None)
    assert breakdown.break_even(account_of(market, fast=2, slow=2), held).curve == []


def test_years_run_between_year_ends_and_every_split_compounds_to_the_total():
    account = account_of(simulate_market(1500, volatility=0.025))
    held = buy_and_hold(account.window)
    years, regimes = breakdown.by_year(account, held), breakdown.by_regime(account, held)
    equity = pd.Series(account.equity, account.window.index)
    assert [year.label for year in years] == [str(year) for year in range(2000, 2006)]
    assert years[2].strategy == approx(equity["2002-12-31"] / equity["2001-12-31"] - 1)
    assert [regime.label for regime in regimes] == ["bull", "bear"]
    for parts in (years, regimes):
        assert sum(part.bars for part in parts) == len(equity) - 1
        assert np.prod([1 + part.strategy for part in parts]) - 1 == approx(total(account))
        assert np.prod([1 + part.buy_and_hold for part in parts]) - 1 == approx(total(held))


@pytest.mark.parametrize(
    ("equity", "bear"),
    [
        ([100, 110, 89, 120], "...."),  # 19% down
        ([100, 110, 100, 88, 120], "..##."),
        ([100, 75, 85, 70, 90, 95], ".###.."),  # a rally of 13% does not end it
        ([100, 75, 95, 70, 90], ".#.#."),  # one of 27% does
        ([100, 70, 60, 65], ".##."),
        ([100, 90, 70], ".##"),
    ],
)
def test_bear_markets_by_hand(equity, bear):
    assert "".join(np.where(breakdown.bear_bars(np.array(equity, float)), "#", ".")) == bear


def test_bull_and_bear_returns_by_hand():
    window = Window(simulate_market(5), 0, Terms())
    own, held = (
        Account(window, np.array(equity, float), NO_FILLS, Book.flat(window.tape))
        for equity in ([100, 105, 105, 84, 126], [100, 110, 99, 77, 154])
    )
    bull, bear = breakdown.by_regime(own, held)
    assert (bull.bars, bull.strategy, bull.buy_and_hold) == approx((2, 0.575, 1.2))
    assert (bear.bars, bear.strategy, bear.buy_and_hold) == approx((2, -0.2, -0.3))


def test_tickers_profits_add_up_and_the_best_is_first():
    account = account_of(simulate_market(300, 4))
    profits = breakdown.by_ticker(account)
    table = account.trade_table().groupby("ticker").pnl.sum().sort_values(ascending=False)
    assert [one.ticker for one in profits] == list(table.index)
    assert sum(one.pnl for one in profits) == approx(account.equity[-1] - account.equity[0])


@pytest.mark.parametrize("seed", range(3))
def test_purchases_against_brute_force(seed):
    market = simulate_market(250, 2, seed=seed)
    account = account_of(market, allow_short=True)
    own, chance = [], []
    for trade in account.trade_table().query("side == 'long'").itertuples():
        bars = market.bars(trade.ticker).loc[account.window.index[1] :]
        prices = [*bars.open, bars.close.iloc[-1]]
        start, end = bars.index.get_indexer([trade.entry_date, trade.exit_date])
        length = end - start + (trade.exit_reason == "open")
        gains = np.array(
            [prices[day + length] / prices[day] - 1 for day in range(len(prices) - length)]
        )
        own.append(gains[start])
        chance.append(((gains > 0).mean(), gains.mean()))
    found = breakdown.purchases(account)
    assert (found.accuracy, found.mean_return) == approx((np.mean(np.array(own) > 0), np.mean(own)))
    assert (found.random_accuracy, found.random_mean_return) == approx(np.mean(chance, axis=0))


def test_no_purchases_no_accuracy():
    assert breakdown.purchases(account_of(simulate_market(50), fast=2, slow=2)).accuracy is None


def test_purchases_are_measured_at_their_fills():
    class Breakout(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.buy(size=1, exectype=bt.Order.Stop, price=110)
            elif self.position:
                self.close()

    bars = bars_of((100, 100, 100, 100), (100, 112, 100, 105), (104.5, 105, 104, 105), (99,) * 4)
    bought = backtest(Breakout, Market.from_bars({"X": bars}), quick=True).purchases
    assert (bought.mean_return, bought.accuracy) == (approx(104.5 / 110 - 1), 0)
