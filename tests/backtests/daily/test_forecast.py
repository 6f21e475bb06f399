import json
from pathlib import Path

import backtrader as bt
import pandas as pd
import pytest
from mornings import CASES, replay
from pytest import approx

from backtests import backtest, next_order
from backtests.store import journal
from feeds import load_market, simulate_market
from signals import Setup
from strategies import SignalStrategy, Trading
from strategies.sma_cross import SmaCross
from tests.helpers import FREE, flat_bars

pytestmark = pytest.mark.usefixtures("few_random_purchases")

RSI_DIP = Path(__file__).parents[3] / "examples" / "rsi_dip.py"


def test_shares_and_prices_are_as_quoted():
    (order,) = next_order(
        "buy_and_hold", "MSFT", end="2013-03-01", lot=1, holdings={"CASH": 1000}
    ).orders
    assert (order.action, order.shares, order.price) == ("buy", approx(35), approx(27.95))


def test_stale_prices_are_refused_unless_their_date_is_asked_for(cli):
    arguments = ("next", "--strategy", "bias_tree", "--ticker", "MSFT")
    stale = cli(*arguments)
    assert stale.status == 2 and "--end 2013-03-01" in stale.err
    assert cli(*arguments, "--end", "2013-06-03").status == 2
    said = cli(*arguments, "--end", "2013-03-01").out
    assert "orders for Monday 2013-03-04 at XNYS" in said and "bundled sample serves" in said


def test_a_plain_strategys_waiting_order():
    trade = backtest(RSI_DIP, "MSFT", end="2001-01-01", quick=True).trades.iloc[0]
    eve = load_market("MSFT").bars()[: trade.entry_date].index[-2]
    (order,) = next_order(RSI_DIP, "MSFT", end=eve).orders
    assert (order.action, order.kind) == ("buy", "market")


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


def test_orders_for_later_in_the_bar_are_scaled_to_real_holdings():
    class Bid(Setup):
        def entries(self, bars):
            return bars.close > 0

        def entry_price(self, bars):
            return bars.close * 0.8

    bars, rules = flat_bars(*[50] * 5), {"session": "day", "stop_loss": 0.1}
    options = FREE | {"end": bars.index[-1], "holdings": {"CASH": 1001}, "params": rules}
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


@pytest.mark.parametrize("case", CASES)
def test_replaying_each_day_gives_the_backtests_own_fills(case):
    assert replay(case, days=8) > 0


def test_tiny_prices_keep_their_digits_and_shares_are_whole_unless_told(cli):
    bars = flat_bars(*[0.000010635] * 9)
    bars.to_csv("A.csv")
    Path("mine.csv").write_text("ticker,shares\nCASH,100")
    arguments = ("next", "--strategy", "buy_and_hold", "--data", "A.csv", "--end", bars.index[-1])
    said = cli(*arguments, "--holdings", "mine.csv", "--param", "stop_loss=0.05").out
    assert "0.000010635" in said and "0.00001010" in said

    bars = flat_bars(*[30] * 20)
    coins = bars.set_axis(pd.date_range("2024-01-01", periods=20))
    for data, lot, shares in ((bars, None, 3), (bars, 0.001, 3.333), (coins, None, 10 / 3)):
        options = FREE | {"end": data.index[-1], "lot": lot}
        for account in ({"holdings": {"CASH": 100}}, {"cash": 100}):
            [order] = next_order("buy_and_hold", data, **options, **account).orders
            assert order.position_after == approx(shares)


def test_the_reason_is_what_caused_the_order():
    bars = flat_bars(10, 10, 11, 12, 11, 10)
    options = {"end": bars.index[-1], "params": {"fast": 1, "slow": 2, "hold_bars": 9}}
    [held] = next_order("sma_cross", bars, **options).orders
    [bought] = next_order("sma_cross", bars, holdings={"CASH": 1000}, **options).orders
    assert held.rule.startswith("the holding period runs")
    assert (bought.action, bought.rule[:21]) == ("buy", "to match the backtest")

    options["params"] = {"size": 0.5, "rebalance_bars": 1}
    [topped] = next_order("buy_and_hold", bars, lot=0.001, **options).orders
    assert (topped.action, topped.rule) == ("buy", "rebalance")


def test_from_a_sweep_and_from_a_discovered_rule(cli):
    prices, day = ("--ticker", "MSFT", "--end", "2004-12-31"), ("--end", "2004-12-31", "--json")
    grid = ("--param", "fast=5,20", "--param", "slow=60", "--quick")
    cli("sweep", "--strategy", "sma_cross", *prices, *grid, "--out", "swept")
    pick = json.loads(Path("swept/result.json").read_text())["search"]["picks"][-1]["params"]
    made = json.loads(cli("next", "--from", "swept", *day).out)
    assert made["params"]["signal"] == pick | {"slow": 60}

    cli("discover", *prices, "--depth", 1, "--reruns", 19, "--jobs", 1, "--out", "found")
    for source, name in (("found", "rule_1"), ("found/rules/rule_2.py", "rule_2")):
        made = json.loads(cli("next", "--from", source, *day).out)
        assert made["strategy"] == name and "was no evidence" in made["notes"][-1]


def test_a_basket_has_the_entry_and_its_exits(cli):
    flat_bars(*[50] * 5).to_csv("BRK-B.csv")
    Path("mine.csv").write_text("ticker,shares\nCASH,1010")
    arguments = (
        *("next", "--strategy", "buy_and_hold", "--data", "BRK-B.csv", "--end", "2024-01-05"),
        *("--param", "stop_loss=0.1", "--param", "take_profit=0.2", "--slippage-bps", 0),
        *("--holdings", "mine.csv", "--csv"),
    )
    assert cli(*arguments, "mine.csv").status == 2 and "CASH" in Path("mine.csv").read_text()
    assert cli(*arguments, "out.csv").status == cli(*arguments, "out.csv").status == 0
    assert Path("out.csv").read_text().splitlines()[1:] == [
        "BUY,20,BRK B,STK,SMART,,OPG,MKT,,,,1,,buy_and_hold",
        "SELL,20,BRK B,STK,SMART,,DAY,STP,,45.00,exit2,2,1,buy_and_hold",
        "SELL,20,BRK B,STK,SMART,,DAY,LMT,60.00,,exit2,3,1,buy_and_hold",
    ]


def test_prices_are_in_the_listings_own_currency_and_only_shares_go_in_a_basket(cli):
    for name, close in (("VOD.L", 200), ("rates", 1.25), ("BTC-USD", 5)):
        flat_bars(*[close] * 5).to_csv(f"{name}.csv")
    Path("mine.csv").write_text("ticker,shares\nCASH,1001")
    arguments = (
        *("next", "--strategy", "buy_and_hold", "--end", "2024-01-05", "--holdings", "mine.csv"),
        *("--param", "stop_loss=0.1", "--slippage-bps", 0, "--csv", "out.csv", "--data"),
    )
    said = cli(*arguments, "VOD.L.csv", "--currency", "USD", "--fx", "GBPUSD=rates.csv").out
    assert "GBp" in said and Path("out.csv").read_text().splitlines()[1:] == [
        "BUY,400,VOD,STK,SMART,GBP,OPG,MKT,,,,1,,buy_and_hold",
        "SELL,400,VOD,STK,SMART,GBP,DAY,STP,,180.00,exit2,2,1,buy_and_hold",
    ]
    assert "by hand" in cli(*arguments, "BTC-USD.csv").err
    assert "BUY" not in Path("out.csv").read_text()
