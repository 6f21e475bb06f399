"""Plain backtrader strategies here, and our strategy in someone else's Cerebro."""

from pathlib import Path

import backtrader as bt
import pandas as pd
import pytest
from pytest import approx

from backtests import InputError, backtest
from feeds import BarsFeed, Market, load_market, simulate_bars
from signals import Signal
from strategies import SignalStrategy, Trading
from strategies.core.plugins.discovery import load_plugin
from strategies.sma_cross import SmaCross
from tests.helpers import FREE, bars_of, flat_bars

RSI_DIP = Path(__file__).parents[3] / "examples" / "rsi_dip.py"
BARS = simulate_bars(500, seed=3)


def own_cerebro(strategy, feed=bt.feeds.PandasData, **settings):
    cerebro = bt.Cerebro(**settings)
    cerebro.adddata(feed(dataname=BARS))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=0.001)
    cerebro.addstrategy(strategy)
    return cerebro


def ours(strategy, data=BARS, **options):
    return backtest(strategy, data, **{"quick": True, "adjusted": True} | FREE | options)


class EveryOrderType(bt.Strategy):
    def next(self):
        price, turn = self.data.close[0], len(self) % 40
        if turn == 0:
            for order in self.broker.get_orders_open():
                self.cancel(order)
            self.close()
        elif turn == 2:
            self.buy_bracket(size=50, price=price, stopprice=price * 0.95, limitprice=price * 1.05)
        elif turn == 20:
            self.sell(size=120, exectype=bt.Order.Close)
        elif turn == 25:
            self.buy(size=200, exectype=bt.Order.StopTrail, trailpercent=0.01)


def test_a_plain_strategy_gives_what_backtrader_alone_gives():
    cerebro = own_cerebro(EveryOrderType)
    cerebro.run()
    result = ours(EveryOrderType, commission_bps=10)
    assert result.metrics.final_equity == approx(cerebro.broker.getvalue(), rel=1e-12)
    assert result.trades.pnl.sum() == approx(result.metrics.final_equity - 100_000)
    assert set(result.trades.side) == {"long", "short"}


def test_the_sizer_and_params_stand_in_for_cerebros():
    cerebro = own_cerebro(load_plugin(RSI_DIP).strategy)
    cerebro.strats[0][0][2]["low"] = 40
    cerebro.addsizer(bt.sizers.PercentSizer, percents=90)
    cerebro.run()
    result = ours(RSI_DIP, commission_bps=10, sizer="percent:90", params=["low=40"])
    assert result.metrics.final_equity == approx(cerebro.broker.getvalue(), rel=1e-12)
    assert result.window.start == str(BARS.index[14].date())
    assert result.signals.max().item() == approx(0.9, abs=0.02)
    assert not any("barely" in note for note in result.notes)
    assert any("barely invested" in note for note in ours(RSI_DIP).notes)


def test_earlier_bars_warm_up_a_plain_strategy():
    whole, late = (ours(RSI_DIP, start=start).trades for start in (None, "2001-01-02"))
    assert late.entry_date.min() > pd.Timestamp("2001-01-02")
    assert list(late.entry_date[1:]) == list(whole.entry_date[-len(late) + 1 :])


def test_too_few_bars_for_an_indicator():
    with pytest.raises(InputError, match="10 bars; rsi_dip needs at least 16"):
        ours(RSI_DIP, BARS[:10])


def test_rejected_orders_are_counted_and_explained():
    class AllIn(bt.Strategy):
        def next(self):
            self.order_target_percent(target=1.0)

    result = ours(AllIn, flat_bars(10, 11, 12, 13))
    assert result.rejected_orders == 3 and result.metrics.trades == 0
    assert "3 orders that cost more than the cash" in result.notes[0]


def test_shorts_are_limited_and_ruin_is_final():
    class Shorts(bt.Strategy):
        def next(self):
            self.sell(size={1: 100_000, 2: 15_000}.get(len(self), 1))

    result = ours(Shorts, flat_bars(10, 10, 10, 19, 19, 12, 12))
    assert result.metrics.final_equity == approx(100_000 - 15_000 * 9)
    assert list(result.trades.exit_reason) == ["ruin"]
    assert any("2 times the account's equity" in note for note in result.notes)


def test_slippage_ignores_the_bars_range_but_never_passes_a_limit():
    class Buys(bt.Strategy):
        def nextstart(self):
            self.buy(size=1)
            self.buy(size=1, exectype=bt.Order.Limit, price=100.5)

    result = ours(Buys, bars_of((100,) * 4, (100, 101, 99, 100)), slippage_bps=200)
    assert result.trades.entry_price[0] == approx((102 + 100.5) / 2)


def test_no_order_fills_against_a_stale_bar():
    class BuysB(bt.Strategy):
        def nextstart(self):
            self.buy(self.getdatabyname("B"), size=1, exectype=bt.Order.Limit, price=50)

    holiday = flat_bars(10, 0, 12, 12).drop(pd.Timestamp("2024-01-02"))
    trades = ours(BuysB, Market.from_bars({"A": flat_bars(1, 1, 1, 1), "B": holiday})).trades
    assert (trades.entry_date[0].day, trades.entry_price[0]) == (3, 12)


def test_cheat_on_close_is_refused():
    class Cheats(bt.Strategy):
        def start(self):
            self.broker.set_coc(True)

    with pytest.raises(InputError, match="cheat-on-close"):
        ours(Cheats)


class Cross(SignalStrategy):
    signal = SmaCross(fast=3, slow=10)
    trading = Trading(stop_loss=0.02, take_profit=0.04, allow_short=True)


@pytest.mark.parametrize("feed", [bt.feeds.PandasData, BarsFeed])
@pytest.mark.parametrize("runonce", [True, False])
def test_our_strategy_runs_in_anyones_cerebro(feed, runonce):
    cerebro = own_cerebro(Cross, feed, runonce=runonce)
    cerebro.run()
    expected = ours(Cross, commission_bps=10, engine="compiled").metrics
    assert expected.trades > 30
    assert cerebro.broker.getvalue() == approx(expected.final_equity, rel=1e-9)


def test_it_says_that_it_needs_preloaded_data():
    with pytest.raises(InputError, match="preloaded"):
        own_cerebro(Cross, preload=False).run()


def test_one_that_overrides_a_method_always_runs_in_backtrader():
    class Logs(Cross):
        def __init__(self):
            self.seen = []

        def notify_trade(self, trade):
            self.seen.append(trade)

    assert ours(Logs).metrics == ours(Cross).metrics
    with pytest.raises(InputError, match="compiled engine cannot"):
        ours(Logs, engine="compiled")


def test_an_order_cannot_name_its_own_price():
    class BuysTheLow(bt.Strategy):
        def next(self):
            self.buy(exectype=bt.Order.Historical, price=self.data.low[0])

    with pytest.raises(InputError, match="own fill price"):
        ours(BuysTheLow)


def test_extras_are_lines_for_a_plain_strategy_and_columns_in_ones_own_cerebro():
    market = load_market(BARS, extra={"other": simulate_bars(500, seed=4)})
    other = market.bars()["other.close"]

    class Follows(bt.Strategy):
        def next(self):
            self.order_target_size(target=int(self.data.other_close[0] > 100))

    class Above(Signal):
        def generate(self, bars):
            return bars["other.close"] > 100

    class Ours(SignalStrategy):
        signal = Above()

    held = ours(Follows, market).signals.iloc[:, 0] > 0
    assert held.any() and held.equals((other > 100).shift(fill_value=False))
    cerebro = own_cerebro(Ours, lambda dataname: BarsFeed(dataname=market.bars()))
    cerebro.run()
    assert cerebro.broker.getvalue() == approx(
        ours(Ours, market, commission_bps=10).metrics.final_equity
    )


def test_a_withdrawal_sells_a_plain_strategys_shares_and_borrows_nothing():
    class Holds(bt.Strategy):
        def nextstart(self):
            self.order_target_percent(target=0.95)

    options = {"start": "2005-01-01", "end": "2006-12-31", "contribute": "-4000/month"}
    result = backtest(Holds, "MSFT", quick=True, **options)
    assert result.metrics.contributed == -92_000 and 0.99 < result.weights.max().max() <= 1
    assert result.metrics.total_return == approx(result.buy_and_hold.total_return, abs=0.02)


def test_a_plain_strategys_orders_keep_to_the_volume_and_leave_no_dust():
    class Bracket(bt.Strategy):
        def next(self):
            if len(self) == 30:
                close = self.data.close[0]
                exits = {"limitprice": close * 1.03, "stopprice": close * 0.97}
                self.buy_bracket(size=3000, exectype=bt.Order.Market, **exits)

    bars = load_market("MSFT", end="2006-12-31").bars()["2005":]
    result = backtest(Bracket, bars, max_volume_share=1e-5, quick=True)
    assert list(result.trades.shares) == approx([3000])
    assert result.capacity.largest_volume_share < 2e-5


def test_a_levered_strategy_is_refused_by_a_broker_that_cannot_lend():
    class Levered(SignalStrategy):
        signal, trading = SmaCross(), Trading(leverage=2, size=2)

    cerebro = bt.Cerebro()
    cerebro.adddata(BarsFeed(dataname=load_market("MSFT").bars()))
    cerebro.addstrategy(Levered)
    with pytest.raises(InputError, match="lends nothing"):
        cerebro.run()
