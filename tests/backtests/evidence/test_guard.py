"""A gallery of cheats, all of which the guard of an ordinary run must catch, and honest plugins."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
import ta
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from backtests import InputError, LookAheadError, backtest
from backtests.core.settings import Settings
from backtests.running.measuring import guarded_run
from backtests.running.preparation import prepare
from feeds import simulate_market
from signals import Model, Signal, UniverseSignal
from strategies import SignalStrategy

pytestmark = pytest.mark.usefixtures("few_random_purchases")


def run_guarded(strategy, tickers=1):
    market = simulate_market(700, tickers, seed=5)
    return guarded_run(*prepare(strategy, market, Settings()), Settings(jobs=1))


class Rule(Signal):
    rule: object

    def generate(self, bars):
        return self.rule(bars)


def trend(bars):
    return bars.close > bars.close.rolling(10).mean()


def tomorrow(bars):
    return bars.close.shift(-1) / bars.close - 1


def fitted_on_everything(bars):
    past = bars.close.pct_change(3).fillna(0)
    return (past - past.mean()) * past.corr(tomorrow(bars)) > 0.0001


CHEATING_RULES = {
    "shift(-1)": lambda b: tomorrow(b) > 0,
    "tomorrow's open": lambda b: b.open.shift(-1) > b.close,
    "tomorrow's volume": lambda b: b.volume.diff().shift(-1) > 0,
    "far ahead": lambda b: b.close.shift(-60) > b.close,
    "centred window": lambda b: b.close < b.close.rolling(11, center=True).mean(),
    "whole-series z-score": lambda b: (b.close - b.close.mean()) / b.close.std() < -0.5,
    "whole-series rank": lambda b: b.close.rank(pct=True) < 0.3,
    "whole-series maximum": lambda b: 1 - b.close / b.close.max(),
    "whole-series quantile": lambda b: b.close.pct_change() < b.close.pct_change().quantile(0.1),
    "bfill": lambda b: b.close.where(b.index.day == 15).bfill() > b.close,
    "bfill in the warm-up": lambda b: b.close > b.close.rolling(50).mean().bfill(),
    "interpolation": lambda b: b.close.where(b.index.day_of_week == 0).interpolate().diff() > 0,
    "a week's close": lambda b: b.close.groupby(b.index.to_period("W")).transform("last") > b.close,
    "a rare peek": lambda b: tomorrow(b) > 0.03,
    "a rare peek in a busy rule": lambda b: trend(b) & ~(tomorrow(b) < -0.03),
    "a peek on one day": lambda b: trend(b) | (tomorrow(b) > 0.005) & (b.index.day_of_year < 6),
    "the last close": lambda b: b.close < b.close.iloc[-1],
    "np.roll": lambda b: np.roll(b.close, -1) > b.close,
    "np.gradient": lambda b: np.gradient(b.close) > 0,
    "a fit on everything": fitted_on_everything,
    "ta's KST": lambda b: np.tanh(ta.trend.kst(b.close) / 100),
}


@pytest.mark.parametrize("cheat", CHEATING_RULES)
def test_a_cheating_rule_is_caught(cheat):
    with pytest.raises(LookAheadError, match=r"target for SIM0 on \d{4}-\d\d-\d\d"):
        run_guarded(Rule(rule=CHEATING_RULES[cheat]))


class Logit(Model):
    def features(self, bars):
        return pd.DataFrame({f"return_{n}": bars.close.pct_change(n) for n in (5, 20)})

    def label(self, bars):
        return np.sign(bars.close.shift(-5) / bars.close - 1)

    def fit(self, X, y):
        return make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)

    def decide(self, fitted, X):
        return fitted.predict(X) > 0


class LeakyFeature(Logit):
    def features(self, bars):
        return super().features(bars).assign(leak=tomorrow(bars))


class ScaledFeature(Logit):
    def features(self, bars):
        return super().features(bars).assign(leak=bars.volume / bars.volume.mean())


class KstFeature(Logit):
    def features(self, bars):
        return super().features(bars).assign(leak=ta.trend.kst(bars.close))


class NormalisesInDecide(Logit):
    def decide(self, fitted, X):
        return super().decide(fitted, X - X.mean())


SMUGGLED = {}


class SmugglesTheFuture(Logit):
    def features(self, bars):
        SMUGGLED["tomorrow"] = tomorrow(bars)
        return super().features(bars)

    def fit(self, X, y):
        return SMUGGLED["tomorrow"]

    def decide(self, fitted, X):
        return fitted[X.index] > 0


class RanksTomorrow(UniverseSignal):
    def generate(self, panel):
        return panel.close.pct_change().shift(-1).rank(axis=1, ascending=False) == 1


class ReadsAhead(bt.Strategy):
    def next(self):
        self.order_target_size(target=int(self.data.close[1] > self.data.close[0]))


class ReadsAheadCarefully(ReadsAhead):
    def next(self):
        if len(self.data) < self.data.buflen():
            super().next()


class ReadsAheadOnMondays(ReadsAhead):
    def next(self):
        if self.data.datetime.date().weekday() == 0:
            super().next()


class ReadsTheArray(bt.Strategy):
    def next(self):
        self.order_target_size(target=int(self.data.close.array[-1] > self.data.close[0]))


class FitsOnce(Signal):
    _mean: float | None = None

    def generate(self, bars):
        self._mean = self._mean or bars.close.mean()
        return bars.close < self._mean


def peeks_on_mondays(bars):
    close = bars.close.to_numpy()
    return [day == 0 and close[i + 1] > close[i] for i, day in enumerate(bars.index.day_of_week)]


class SeesTheCloseAtTheOpen(SignalStrategy):
    signal = Rule(rule=trend)

    def next_open(self):
        if self.data.close[0] > self.data.open[0]:
            super().next_open()


class CancelsOnTodaysClose(bt.Strategy):
    order = None

    def start(self):
        self.broker.set_checksubmit(False)

    def next(self):
        self.order = self.order_target_size(target=int(not self.position))

    def next_open(self):
        if self.order and self.order.isbuy() != (self.data > self.data.open):
            self.cancel(self.order)


class ReadsTodaysVolume(bt.Strategy):
    def next_open(self):
        self.order_target_size(target=int(self.data.volume.get()[0] < self.data.volume[-1]))


class ReadsTheRangeOnATimer(bt.Strategy):
    def start(self):
        self.broker.set_coo(True)
        self.add_timer(bt.timer.SESSION_START, cheat=True)

    def notify_timer(self, *_):
        self.order_target_size(target=int(self.data.high[0] > 1.01 * self.data.low[0]))


class DividesByTodaysRange(bt.Strategy):
    def next_open(self):
        self.order_target_size(target=1 / (self.data.high[0] - self.data.low[0]))


class ReadsAnIndicatorAhead(bt.Strategy):
    def __init__(self):
        self.size = bt.ind.TrueRange()

    def next_open(self):
        self.order_target_size(target=int(self.size[1] > self.size[0]))


class ShiftsALine(bt.Strategy):
    def __init__(self):
        self.is_wild = abs(self.data.close(1) / self.data.close - 1) > 0.01

    def next(self):
        self.order_target_size(target=int(self.is_wild[0]))


@pytest.mark.parametrize(
    ("cheat", "message"),
    [
        (LeakyFeature, "feature 'leak' on"),
        (ScaledFeature, "feature 'leak' on"),
        (KstFeature, "feature 'leak' on"),
        (NormalisesInDecide, "each row alone"),
        (SmugglesTheFuture, "its target"),
        (RanksTomorrow, "its target"),
        (ReadsAhead, r"line \d+ of .*test_guard.py reads index \[1\]"),
        (ReadsAheadCarefully, r"reads index \[1\]"),
        (ReadsAheadOnMondays, r"reads index \[1\]"),
        (ReadsTheArray, "its orders on"),
        (FitsOnce, "its target"),
        (Rule(rule=peeks_on_mondays), "reads past the last bar"),
        (SeesTheCloseAtTheOpen, "its orders on"),
        (CancelsOnTodaysClose, "reads at the open"),
        (ReadsTodaysVolume, "reads at the open"),
        (ReadsTheRangeOnATimer, "reads at the open"),
        (DividesByTodaysRange, "at its open"),
        (ReadsAnIndicatorAhead, "its orders on"),
        (ShiftsALine, "its orders on"),
    ],
)
def test_a_cheating_class_is_caught(cheat, message):
    with pytest.raises(LookAheadError, match=message):
        run_guarded(cheat, tickers=3 if cheat is RanksTomorrow else 1)


def test_a_cheat_is_caught_in_a_portfolio():
    with pytest.raises(LookAheadError):
        run_guarded(Rule(rule=CHEATING_RULES["a rare peek"]), tickers=6)


HONEST_RULES = {
    "long exponential average": lambda b: b.close > b.close.ewm(span=1000).mean(),
    "expanding z-score": lambda b: np.tanh(b.close.expanding(20).mean() / b.close - 1),
    "rolling rank": lambda b: b.close.rolling(50).rank(pct=True),
    "seeded randomness": lambda b: np.random.default_rng(1).random(len(b)) > 0.5,
    "last week's close": lambda b: (
        b.close > b.close.resample("W").last().reindex(b.index, method="ffill")
    ),
    "ta's ADX, which fails on a short history": lambda b: ta.trend.adx(b.high, b.low, b.close) > 25,
    "dropped warm-up": lambda b: b.close.pct_change(30).dropna() > 0,
    "sparse targets": lambda b: np.sign(b.close.pct_change(5)).where(b.index.day_of_week == 4),
}


class AboveTheMedian(Logit):
    """Its labels change with history, which is fair: they are made anew at each refit."""

    def label(self, bars):
        ahead = bars.close.shift(-5) / bars.close
        return (ahead > ahead.median()).where(ahead.notna())


class Categorical(Logit):
    def features(self, bars):
        return pd.DataFrame({"day": bars.index.day_name()}, bars.index)

    def fit(self, X, y):
        return y.groupby(X.day).mean()

    def decide(self, fitted, X):
        return X.day.map(fitted) > fitted.median()


class Brackets(bt.Strategy):
    def __init__(self):
        self.average = bt.ind.EMA(period=60)

    def next(self):
        price = self.data.close[0]
        if not self.position and not self.broker.pending and price > self.average[0]:
            self.buy_bracket(price=price, stopprice=price * 0.97, limitprice=price * 1.03)


class TwoDownDays(bt.Strategy):
    """On its first bars, backtrader alone would show it the last ones as `close[-1]`."""

    def next(self):
        close = self.data.close
        self.order_target_size(target=int(close[0] < close[-1] < close[-2] or close[-1] > 200))


class LeavesAtTheEnd(TwoDownDays):
    def next(self):
        is_last = len(self) >= self.data.buflen() - 1
        if is_last or self.data.datetime.date(1).month != self.data.datetime.date(0).month:
            self.close()
        else:
            super().next()

    def stop(self):
        self.buy()


class SizesAtTheOpen(bt.Strategy):
    """backtrader would size it from the coming close, which it also logs."""

    def next_open(self):
        print(self.data.close[0])
        self.order_target_percent(target=0.5 * (self.data.open[0] < self.data.close[-1]))


class Float32(Logit):
    def decide(self, fitted, X):
        return fitted.predict_proba(X)[:, -1] + len(X) % 2 * 1e-7 - 0.5


class SkipsGaps(SignalStrategy):
    signal = Rule(rule=trend)

    def next_open(self):
        if abs(self.data.open[0] / self.data.close[-1] - 1) < 0.005:
            super().next_open()


@pytest.mark.parametrize(
    "honest",
    [
        *(pytest.param(Rule(rule=rule), id=name) for name, rule in HONEST_RULES.items()),
        *(Logit, AboveTheMedian, Categorical, Brackets, SkipsGaps, TwoDownDays, Float32),
        *(LeavesAtTheEnd, SizesAtTheOpen),
    ],
)
def test_an_honest_plugin_passes(honest):
    assert len(run_guarded(honest).account.trades)


def test_leaving_just_before_one_tickers_end_is_foresight():
    class Escapes(bt.Strategy):
        def next(self):
            for feed in self.datas:
                self.order_target_size(feed, target=int(len(feed) < feed.buflen() - 1))

    bars = simulate_market(300).bars()
    with pytest.raises(LookAheadError, match="the end of one ticker's bars"):
        backtest(Escapes, {"A": bars, "B": bars[:200]}, quick=True)


def test_a_label_that_turns_the_unknown_into_false_gets_the_fix():
    class FalseFuture(Logit):
        def label(self, bars):
            return bars.close.shift(-5) > bars.close

    with pytest.raises(InputError, match=r"where\(future.notna\(\)\)"):
        run_guarded(FalseFuture)


def test_unseeded_randomness_is_called_that_and_not_look_ahead():
    with pytest.raises(InputError, match="Seed its randomness"):
        run_guarded(Rule(rule=lambda bars: np.random.default_rng().random(len(bars))))


def test_a_slow_machine_makes_the_same_cuts():
    def cuts_seen(pause):
        lengths = []

        class Watched(Signal):
            def generate(self, bars):
                lengths.append(len(bars))
                sum(range(pause))  # time spent in one call of C, as a slower processor would
                return bars.close.diff(5) > 0

        guarded_run(*prepare(Watched, simulate_market(500), Settings()), Settings(jobs=1))
        return lengths

    quick = cuts_seen(0)
    assert len(quick) > 20 and cuts_seen(500_000) == quick
