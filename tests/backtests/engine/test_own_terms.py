"""What a backtrader class sets and expects, held equal to a plain Cerebro on a CSV feed."""

import json
import logging
import random
import tempfile
from datetime import timedelta
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import InputError, LookAheadError, backtest, compare, next_order, sweep
from backtests.core.sparing import files_spared
from feeds import load_market, simulate_bars
from signals import Signal
from strategies import SignalStrategy
from strategies.sma_cross import SmaCross
from tests.helpers import FREE, bars_of

pytestmark = pytest.mark.usefixtures("few_random_purchases")

BARS = simulate_bars(300, seed=5).round(4)


def plain(strategy, weekly=False):
    BARS.assign(openinterest=0).to_csv("plain.csv")
    cerebro = bt.Cerebro()
    feed = cerebro.adddata(bt.feeds.BacktraderCSVData(dataname="plain.csv"))
    if weekly:
        cerebro.resampledata(feed, timeframe=bt.TimeFrame.Weeks)
    cerebro.broker.setcash(100_000)
    cerebro.addstrategy(strategy)
    cerebro.run()
    return cerebro.broker.getvalue()


def ours(strategy, data=BARS, own=(), **options):
    free = {name: 0 for name in FREE if name not in own}
    return backtest(strategy, data, **{"quick": True, "adjusted": True} | free | options)


class Cross(bt.Strategy):
    params = (("slow", 20),)

    def __init__(self):
        self.cross = bt.ind.CrossOver(bt.ind.SMA(period=5), bt.ind.SMA(period=self.p.slow))

    def next(self):
        if self.cross:
            self.close()
            self.order_target_value(
                target=self.cross[0] * 40_000 + self.broker.getvalue([self.data])
            )


class Flips(Cross):
    def next(self):
        if self.cross:
            self.order_target_size(target=self.cross[0] * 50)


def setting(base, change):
    return type("Own", (base,), {"start": lambda self: change(self.broker)})


class Fractions(bt.CommissionInfo):
    def getsize(self, price, cash):
        return self.p.leverage * cash / price


class Flat(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED))

    def _getcommission(self, size, price, pseudoexec):
        return 7.0


FUTURES = setting(Flips, lambda broker: broker.setcommission(commission=2, mult=50, margin=1000))
FEES, ALL = ("commission_bps",), tuple(FREE)


@pytest.mark.parametrize(
    ("strategy", "own", "costs"),
    [
        (setting(Cross, lambda b: b.setcommission(0.002)), FEES, {"commission_bps": 20}),
        (setting(Cross, lambda b: b.addcommissioninfo(Fractions())), FEES, {"commission_bps": 0}),
        (setting(Cross, lambda b: b.addcommissioninfo(Flat())), FEES, {"min_fee": 7}),
        (setting(Cross, lambda b: b.setcommission(leverage=5)), FEES, {"margin_rate": 0}),
        (setting(Cross, lambda b: b.setcash(70_000)), (), {"cash": 70_000}),
        (setting(Cross, lambda b: b.set_filler(bt.broker.fillers.FixedSize(size=90))), (), {}),
        (setting(Cross, lambda b: b.set_slippage_perc(0.01)), ("slippage_bps",), {}),
        (
            setting(Cross, lambda b: b.set_slippage_perc(0.01, slip_out=True)),
            ("slippage_bps",),
            {"slippage_bps": approx(100, abs=0.5)},
        ),
        (
            setting(Flips, lambda b: (b.setcommission(interest=0.05), b.set_slippage_fixed(0))),
            ALL,
            {"borrow_rate": 0.05, "slippage_bps": 0},
        ),
        (FUTURES, (*FEES, "borrow_rate"), {"borrow_rate": 0}),
    ],
)
def test_its_own_terms_are_honoured_and_given_to_the_baselines(strategy, own, costs):
    result = ours(strategy, own=own)
    assert result.metrics.trades > 5
    assert result.metrics.final_equity == approx(plain(strategy), rel=1e-12)
    assert {name: result.costs[name] for name in costs} == costs
    gain = result.metrics.final_equity - result.costs.cash
    assert result.trades.pnl.sum() == approx(gain, abs=5 if own == ALL else 1e-6)
    assert result.equity.buy_and_hold.iloc[0] == result.costs.cash


def test_futures_are_levered_in_the_baseline_and_ordered_in_contracts():
    result = ours(FUTURES, own=FEES)
    assert result.weights.abs().max().item() > 2 and "50 units a contract" in result.own_terms[0]
    spread = result.random_purchase.high_return - result.random_purchase.low_return
    unlevered = ours(Flips).random_purchase
    assert spread > 20 * (unlevered.high_return - unlevered.low_return)
    assert abs(next_order(FUTURES, BARS, end=BARS.index[-1]).orders[0].position_after) == 50
    swept = sweep(FUTURES, BARS, params={"slow": [15, 20]}, quick=True)
    assert swept.costs.commission_bps == approx(result.costs.commission_bps, rel=0.2)


def test_a_typed_flag_wins_even_at_its_default_and_when_repeated(cli):
    Path("own.py").write_text(
        "import backtrader as bt\nclass Own(bt.Strategy):\n"
        "    def start(self):\n        self.broker.setcommission(0.01, mult=1)\n"
        "    def nextstart(self):\n        self.buy(size=100)\n"
    )
    run = "run", "--strategy", "own.py", "--ticker", "MSFT", "--end", "2000-12-31", "--quick"
    assert "commission 1%" in cli(*run).out and "100 bps commission" in cli(*run).out
    assert "--commission-bps wins" in cli(*run, "--commission-bps", 2, "--out", "o").out
    again = json.loads(cli("run", "--from", "o", "--json").out)
    assert again["costs"]["commission_bps"] == 2 and again["metrics"]["costs_paid"] < 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda broker: setattr(broker.p, "coc", True), "cheat-on-close"),
        (lambda broker: broker.set_slippage_perc(-0.01), "in its favour"),
        (lambda broker: broker.setcommission(-0.01), "paid for trading"),
        (lambda broker: broker.add_cash(1), "changes the account's cash"),
        (lambda broker: broker.setcash(1e6), "changes the account's cash"),
        (lambda broker: setattr(broker, "cash", 1e6), "changes the account's cash"),
    ],
)
def test_what_would_make_money_from_nothing_is_refused(change, message):
    class Cheats(Flips):
        def nextstart(self):
            change(self.broker)

    with pytest.raises(InputError, match=message):
        ours(Cheats)


def test_a_signal_strategy_cannot_set_terms_that_its_sizing_would_not_know():
    class Sets(SignalStrategy):
        signal = SmaCross()

        def start(self):
            self.broker.setcommission(0.01)

    with pytest.raises(InputError, match="use --commission-bps"):
        ours(Sets)


class Timed(bt.Strategy):
    def __init__(self):
        self.add_timer(when=bt.timer.SESSION_END, monthdays=[1, 15], monthcarry=True)

    def notify_timer(self, *_):
        self.close() if self.position else self.buy(size=100)


class Expires(bt.Strategy):
    def next(self):
        bid = {"exectype": bt.Order.Limit, "price": self.data[0] * 0.985}
        self.buy(valid=self.data.datetime.date() + timedelta(3), **bid)


class Watches(Flips):
    def next(self):
        if self.stats.broker.value[0] > 99_900:
            super().next()


@pytest.mark.parametrize("strategy", [Timed, Expires, Watches])
def test_timers_expiry_and_observers(strategy):
    assert ours(strategy).metrics.final_equity == approx(plain(strategy), rel=1e-12) != 100_000


def test_an_intraday_sessions_end_is_its_last_bar():
    days = pd.bdate_range("2024-01-02", periods=20)
    index = pd.DatetimeIndex([day + pd.Timedelta(hours=h) for day in days for h in range(10, 16)])
    trades = ours(Timed, BARS[:120].set_axis(index)).trades
    assert str(trades.entry_date[0]) == "2024-01-03 10:00:00"


def test_a_slower_feed_is_backtraders_own_and_stands_for_its_ticker():
    class Weekly(bt.Strategy):
        params = (("on", 0),)

        def __init__(self):
            self.trend = self.data1.close > bt.ind.SMA(self.data1, period=4)

        def next(self):
            self.order_target_size(self.datas[self.p.on], 100 * self.trend[0])

    for on in (0, 1):
        result = ours(Weekly, also_interval="1wk", params={"on": on})
        assert result.metrics.final_equity == approx(plain(Weekly, weekly=True), rel=1e-12)
    with pytest.raises(InputError, match="--also-interval 1wk"):
        ours(Weekly)
    with pytest.raises(InputError, match="must be slower"):
        ours(Weekly, also_interval="1d")


@pytest.mark.parametrize(
    ("entry", "bar", "exit_price"),
    [
        ({"exectype": bt.Order.Market}, (100, 101, 94, 99), 97),
        ({"exectype": bt.Order.Market}, (100, 111, 94, 99), 97),
        ({"exectype": bt.Order.Market}, (100, 111, 98, 99), 110),
        ({"exectype": bt.Order.Market}, (95, 101, 94, 99), 95),
        ({"price": 99}, (100, 111, 98, 100), 120),  # the high may have come before the entry
        ({"price": 99}, (100, 112, 98, 111), 110),
        ({"price": 102, "exectype": bt.Order.Stop}, (96, 103, 96, 103), 97),
    ],
)
def test_a_brackets_exits_are_live_on_its_entry_bar(entry, bar, exit_price):
    class Bracket(bt.Strategy):
        def nextstart(self):
            self.buy_bracket(size=900, stopprice=97, limitprice=110, **entry)

    [trade] = ours(Bracket, bars_of((100,) * 4, bar, (120,) * 4)).trades.itertuples()
    assert (trade.exit_price, trade.shares) == (exit_price, 900)


def test_a_brackets_stop_comes_first_on_its_entry_bar_in_whichever_order_it_was_sent():
    class Bracket(bt.Strategy):
        def nextstart(self):
            entry = self.buy(size=900, transmit=False)
            self.sell(size=900, exectype=bt.Order.Limit, price=110, parent=entry, transmit=False)
            self.sell(size=900, exectype=bt.Order.Stop, price=97, parent=entry)

    bars = bars_of((100,) * 4, (100, 111, 94, 99), (120,) * 4)
    assert ours(Bracket, bars).trades.exit_price.tolist() == [97]


def test_an_order_that_is_edited_where_it_lies_is_guarded_too():
    class Edits(bt.Strategy):
        params, order = (("ahead", 0),), None

        def next(self):
            if self.position:
                self.close()
            elif not (self.order and self.order.alive()):
                self.order = self.buy(size=100, exectype=bt.Order.Limit, price=1.0)
            row = min(len(self) - 1 + self.p.ahead, len(BARS) - 1)
            self.order.created.price = self.data.low.array[row]

    assert ours(Edits).metrics.trades > 10
    with pytest.raises(LookAheadError):
        ours(Edits, params={"ahead": 1})


def test_honest_orders_at_the_open_with_a_slower_feed_or_other_holidays():
    class AtTheOpen(bt.Strategy):
        def next_open(self):
            for feed in self.datas[:2]:
                self.order_target_size(feed, 50 * (feed.open[0] > feed.close[-1]))

    assert ours(AtTheOpen, also_interval="1wk").metrics.trades > 10
    other = simulate_bars(300, seed=6)
    assert ours(AtTheOpen, {"A": BARS, "B": other.drop(other.index[5::7])}).metrics.trades > 10


def test_a_comparison_says_whose_terms_differ():
    Path("dear.py").write_text(
        "import backtrader as bt\nclass Dear(bt.Strategy):\n"
        "    def start(self): self.broker.setcommission(commission=0.01)\n"
        "    def nextstart(self): self.buy(size=10)\n"
    )
    result = compare(["dear.py", "buy_and_hold"], BARS, quick=True)
    assert result.costs.commission_bps == 2
    result.save("compared", report=True)
    page = next(Path("compared").glob("*.html")).read_text()
    assert "100 bps commission" in page and "some set their own terms" in page


def test_what_stop_sends_is_no_order_for_tomorrow():
    class Tidies(bt.Strategy):
        def nextstart(self):
            self.buy()

        def stop(self):
            self.close()

    assert [order.action for order in ours(Tidies).next_orders] == ["hold"]


def test_reruns_leave_the_real_runs_files_and_logs():
    log = logging.getLogger("a strategy's own")
    log.addHandler(handler := logging.FileHandler("own.log"))

    class Writes(Flips):
        def start(self):
            Path("closes.txt").write_text("")

        def next(self):
            super().next()
            log.warning("bar")
            if self.cross:
                with open("closes.txt", "a") as file:  # noqa: PTH123
                    print(self.data[0], file=file)

    ours(Writes, quick=False, reruns=19)
    log.removeHandler(handler)
    closes = np.loadtxt("closes.txt")
    assert len(closes) == len(set(closes)) > 5 and np.isin(closes, BARS.close).all()
    assert Path("own.log").read_text().count("bar") == len(BARS) - 20


def test_unseeded_randomness_follows_the_runs_seed_and_is_put_back():
    class Tosses(bt.Strategy):
        def next(self):
            self.order_target_size(target=random.randint(0, 9) + np.random.randint(9))

    before = random.getstate()
    first, again, other = (ours(Tosses, seed=seed).metrics.final_equity for seed in (0, 0, 1))
    assert first == again != other and random.getstate() == before


def test_a_files_other_columns_are_lines_and_columns_and_a_cause_for_doubt():
    tomorrow = (BARS.open.shift(-2) > BARS.open.shift(-1)) * 1.0
    BARS.assign(PE=tomorrow, **{"Open Interest": 7}).to_csv("more.csv")

    class Reads(bt.Strategy):
        def next(self):
            self.order_target_size(target=self.data.pe[0] * self.data.openinterest[0])

    class Column(Signal):
        def generate(self, bars):
            return bars["PE"]

    for strategy in (Reads, Column()):
        held = ours(strategy, "more.csv").weights.iloc[:, 0] > 0
        assert held.equals(tomorrow.shift() > 0)
    assert ours(Reads, "more.csv").trades.shares.max() == 7
    assert "not_rerun" in ours(Column(), "more.csv", quick=False, reruns=19).doubts
    assert load_market("more.csv").sha256 == load_market(BARS).sha256
    with pytest.raises(InputError, match="no column 'pe'"):
        ours(Reads)


def test_a_known_failure_has_its_remedy():
    class Rsi(bt.Strategy):
        def __init__(self):
            bt.ind.RSI(period=2)

    class Talib(bt.Strategy):
        def __init__(self):
            bt.talib.NO_SUCH_THING()

    with pytest.raises(InputError, match="safediv=True"):
        ours(Rsi, bars_of(*[(price,) * 4 for price in range(50, 60)]))
    with pytest.raises(InputError, match="pip install TA-Lib"):
        ours(Talib)


def test_a_rerun_may_be_the_first_to_remove_a_file(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", None)
    with files_spared():
        assert tempfile.tempdir  # finding it later would wait for its own lock
