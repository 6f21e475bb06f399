import json
from dataclasses import replace
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import InputError, backtest, next_order
from backtests.core.settings import Settings
from backtests.running.preparation import prepare
from backtests.store import journal
from feeds import load_market, simulate_market
from signals import Setup
from strategies import SignalStrategy, Trading
from strategies.core.trading.book import HOLDING_PERIOD
from strategies.sma_cross import SmaCross
from tests.helpers import FREE, flat_bars

RULES = {"fast": 2, "slow": 6, "stop_loss": 0.03, "trailing_stop": 0.04, "hold_bars": 3}
RSI_DIP = Path(__file__).parents[3] / "examples" / "rsi_dip.py"


def test_it_matches_what_a_later_backtest_does_at_that_open():
    market = simulate_market(60, 2, seed=2, volatility=0.02)
    opens = np.vstack([market.open[:1], market.close[:-1]])  # no gaps, so shares match exactly
    market = replace(
        market, open=opens, high=np.maximum(market.high, opens), low=np.minimum(market.low, opens)
    )
    options = {"params": RULES | {"allow_short": True}, "lot": 1}
    pipeline, _ = prepare("sma_cross", market, Settings.checked(options))
    account = pipeline(market).account
    at_open = account.fills[account.fills["reason"] <= HOLDING_PERIOD]
    stopped = account.fills[account.fills["reason"] > HOLDING_PERIOD]
    stops_seen = 0
    for row in range(10, 59):
        orders = next_order("sma_cross", market, end=market.index[row], **options).orders
        bar = row + 1 - account.window.start
        later = [(market.tickers[f["ticker"]], f["shares"]) for f in at_open[at_open["bar"] == bar]]
        signed = [
            (o.ticker, o.shares * (1 if o.action in ("buy", "cover") else -1)) for o in orders
        ]
        assert sorted(order for order in signed if order[1]) == sorted(later)
        for fill in stopped[stopped["bar"] == bar]:
            levels = [o.stop_price for o in orders if o.ticker == market.tickers[fill["ticker"]]]
            assert approx(fill["quote"]) in levels
            stops_seen += 1
    assert len(at_open) > 10 and stops_seen


def test_shares_and_prices_are_as_quoted():
    (order,) = next_order(
        "buy_and_hold", "MSFT", end="2013-03-01", lot=1, holdings={"CASH": 1000}
    ).orders
    assert (order.action, order.shares, order.price) == ("buy", approx(35), approx(27.95))


def test_holdings_from_a_file(cli):
    flat_bars(20, 20, 20).to_csv("A.csv")
    Path("mine.csv").write_text("Symbol;Quantity\na;100\nCash;1000\n")
    arguments = (
        "next",
        "--strategy",
        "buy_and_hold",
        "--data",
        "A.csv",
        "--adjusted",
        "--end",
        "2024-01-03",
    )
    forecast = json.loads(
        cli(*arguments, "--param", "size=0.5", "--holdings", "mine.csv", "--json").out
    )
    (order,) = forecast["orders"]
    assert (forecast["equity"], order["action"], order["shares"]) == (
        3000,
        "sell",
        approx(25, 1e-3),
    )

    Path("mine.csv").write_text("ticker,shares\nA,100\nCASH,5\n")
    assert (
        json.loads(cli(*arguments, "--holdings", "mine.csv", "--json").out)["orders"][0]["shares"]
        == 0
    )


@pytest.mark.parametrize(
    ("holdings", "message"),
    [({"MSFT": 1}, "CASH,0"), ({"MSFY": 1}, "Did you mean 'MSFT'"), ({"MSFT": "ten"}, "a number")],
)
def test_bad_holdings(holdings, message):
    with pytest.raises(InputError, match=message):
        next_order("sma_cross", "MSFT", end="2013-03-01", holdings=holdings)


def test_stale_prices_are_refused_unless_their_date_is_asked_for(cli):
    arguments = ("next", "--strategy", "bias_tree", "--ticker", "MSFT")
    stale = cli(*arguments)
    assert stale.status == 2 and "--end 2013-03-01" in stale.err
    assert cli(*arguments, "--end", "2013-06-03").status == 2
    assert "Layer" in cli(*arguments, "--end", "2013-03-01").out

    bars = flat_bars(*[10] * 9)
    fresh = bars.set_axis(pd.bdate_range(end=pd.Timestamp.now().normalize(), periods=10)[:-1])
    assert next_order("buy_and_hold", fresh).orders[0].action == "hold"


def test_a_plain_strategys_waiting_order():
    trade = backtest(RSI_DIP, "MSFT", end="2001-01-01", quick=True).trades.iloc[0]
    eve = load_market("MSFT").bars()[: trade.entry_date].index[-2]
    (order,) = next_order(RSI_DIP, "MSFT", end=eve).orders
    assert (order.action, order.kind) == ("buy", "market")


def test_the_journal_is_scored_against_what_happened(cli):
    flat_bars(10, 10, 10, 12, 9).to_csv("A.csv")
    cli(
        "run",
        "--strategy",
        "buy_and_hold",
        "--data",
        "A.csv",
        "--adjusted",
        "--quick",
        "--out",
        "past",
    )
    for day in (2, 2, 3, 5):
        assert cli("next", "--from", "past", "--end", f"2024-01-0{day}").status == 0
    with journal.journal_path().open("a") as file:
        file.write('\n{"cut short')
    outcome = cli("next", "--score", "--json")
    scores = [(s["strategy_return"], s["right"]) for s in json.loads(outcome.out)]
    assert scores == [(approx(0.2), True), (approx(-0.25), False), (None, None)]
    assert "1 damaged" in outcome.err
    assert "1 of 2 right" in cli("next", "--score").out


def test_python_writes_no_journal_unless_asked():
    next_order("buy_and_hold", "MSFT", end="2013-03-01", **FREE)
    assert not journal.journal_path().exists()
    next_order("buy_and_hold", "MSFT", end="2013-03-01", record=True)
    assert len(journal.read()[0]) == 1


def test_a_strategy_with_methods_of_its_own_gets_the_same_orders():
    class Plain(SignalStrategy):
        signal = SmaCross(fast=2, slow=6)
        trading = Trading(stop_loss=0.03)

    class Logged(Plain):
        def notify_trade(self, trade):
            print(trade.pnl)

    market, actions = simulate_market(40, seed=2), set()
    for end in market.index[25:33]:
        plain, logged = (next_order(kind, market, end=end).orders for kind in (Plain, Logged))
        assert [dict(order) for order in logged] == [approx(dict(order)) for order in plain]
        actions |= {order.action for order in plain}
    assert len(actions) > 1


def test_a_brackets_exits_follow_its_entry():
    class Bracket(bt.Strategy):
        def next(self):
            if len(self) == 3:
                self.buy_bracket(size=5, price=10, stopprice=9, limitprice=12)

    orders = next_order(Bracket, flat_bars(10, 10, 10), end="2024-01-03").orders
    assert [(order.action, order.position_after) for order in orders] == [
        ("buy", 5),
        ("sell", 0),
        ("sell", 0),
    ]


def test_one_stale_ticker_is_named():
    bars = {"A": flat_bars(*[10] * 12), "B": flat_bars(*[10] * 5)}
    with pytest.raises(InputError, match=r"B \(2024-01-05\)"):
        next_order("buy_and_hold", bars, end="2024-01-16")


def test_orders_for_later_in_the_bar_are_scaled_to_real_holdings():
    class Bid(Setup):
        def entries(self, bars):
            return bars.close > 0

        def entry_price(self, bars):
            return bars.close * 0.8

    bars, rules = flat_bars(*[50] * 5), {"session": "day", "stop_loss": 0.1}
    options = FREE | {"end": bars.index[-1], "holdings": {"CASH": 1000}, "params": rules}
    for strategy, kind, shares, stop in (
        ("buy_and_hold", "market", 20, 45),
        (Bid, "limit", 25, 36),
    ):
        buy, sell = next_order(strategy, bars, **options).orders
        assert (buy.action, buy.kind, sell.action, sell.kind) == ("buy", kind, "sell", "close")
        assert (buy.shares, sell.shares, buy.stop_price) == approx((shares, shares, stop))


def test_a_sale_at_the_close_buys_nothing_for_one_who_is_flat_and_a_day_keeps_its_target():
    bars = flat_bars(10, 11, 12, 13, 14, 12)
    options = {"end": bars.index[-1], "holdings": {"CASH": 1000}} | FREE
    assert not next_order(
        "sma_cross", bars, params={"fast": 1, "slow": 2, "fill": "close"}, **options
    ).orders
    buy, _ = next_order(
        "buy_and_hold", bars, params={"session": "day", "take_profit": 0.5}, **options
    ).orders
    assert buy.take_profit_price == approx(18)
