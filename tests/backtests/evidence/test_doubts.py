"""Each way to beat luck without skill gets its doubt, and each remedy settles it."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import backtrader as bt
import calibration_cases as cases
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.tree import DecisionTreeClassifier

from backtests import InputError, backtest, compare, next_order, sweep
from backtests.evidence.doubts import impact_drag, one_bar_late
from feeds import load_market
from feeds.simulator import simulate_market, simulate_stocks
from signals import Model, Signal
from tests.helpers import bars_of, trade

pytestmark = pytest.mark.usefixtures("few_random_purchases")

FAST = {"reruns": 39, "jobs": 1}
NOISE = simulate_market(700, seed=3)
TRENDING = simulate_market(1200, pattern="trend", strength=0.005)
STRONG = simulate_market(2500, pattern="trend", strength=0.008)


def judged(strategy, data, **options):
    result = backtest(strategy, data, **FAST | options)
    assert (result.verdict == "unproven") == bool(result.doubts)
    return result


def test_survivors_are_doubted_until_the_list_is_vouched_for():
    market, ranker = simulate_stocks(700, 20, seed=1, alpha=0.6), cases.Ranker()
    result = judged(ranker, market, engine="compiled")
    assert result.doubts == ["survivors"] and "--members all" in result.verdict_text
    assert judged(ranker, market, engine="compiled", members="all").verdict == "edge"
    bars = {ticker: market.bars(ticker) for ticker in market.tickers}
    ended = bars | {"SIM0": bars["SIM0"][:400]}

    class Gappy(cases.Ranker):
        def generate(self, panel):
            return super().generate(replace(panel, close=panel.close.ffill()))

    assert judged(Gappy(), ended, engine="compiled").verdict == "edge"
    members = pd.DataFrame(
        {"ticker": [*bars, *"ABCDE"], "start": "1990-01-01", "end": "2030-01-01"}
    )
    lacking = judged(ranker, market, engine="compiled", members=members)
    assert lacking.doubts == ["survivors"] and "members that are missing" in lacking.verdict_text


def test_timing_on_survivors_passes_the_held_mirror():
    market = simulate_market(1000, 3, pattern="trend", strength=0.004)
    assert judged(cases.Trend(), market, engine="compiled").verdict == "edge"


class AfterFall(Signal):
    side: int = -1

    def generate(self, bars):
        return np.sign(self.side * bars.close.diff())


class AfterFallInBacktrader(bt.Strategy):
    def next(self):
        fell = self.data.close[0] < self.data.close[-1]
        if fell != bool(self.position):
            self.order_target_percent(target=0.9 * fell)


@pytest.mark.parametrize("freq", ["B", "h"])
def test_the_bounce_between_bid_and_ask_is_no_edge(freq):
    markets = (cases.bouncing_bars(1000, seed, freq) for seed in range(12))
    results = [backtest(AfterFall, bars, engine="compiled", reruns=19, jobs=1) for bars in markets]
    assert sum(result.verdict == "edge" for result in results) <= 1
    assert np.median([result.luck.gain / result.luck.detectable_gain for result in results]) < 0.4


@pytest.mark.parametrize("strategy", [AfterFall, AfterFallInBacktrader])
def test_a_gain_that_needs_the_very_next_price(strategy):
    result = judged(strategy, simulate_market(500, pattern="reversal", strength=0.4), reruns=19)
    assert result.doubts == ["next_price"] and "backtests next" in result.verdict_text


def test_a_day_of_the_week_does_not_depend_on_prices():
    class Friday(Signal):
        def generate(self, bars):
            return pd.Series(bars.index.day_of_week == 3, bars.index)

    assert judged(Friday, simulate_market(800, pattern="weekday", strength=0.006)).verdict == "edge"


def test_stale_index_prices_are_no_edge(real_data):
    dates = {"start": "1985-01-01", "end": "1999-12-31"}
    result = backtest(AfterFall(side=1), real_data / "daily/IXIC.csv", **dates, **FAST)
    assert result.verdict != "edge"


def test_fills_one_bar_late_by_hand():
    bars = bars_of((10, 10, 10, 10), (11, 12, 11, 12), (13, 13, 8, 9), (7, 7, 6, 6), (5, 5, 5, 5))
    account = trade(bars, [1] * 5, "compiled", stop_loss=0.1).account
    assert account.fills[["bar", "quote"]].tolist() == [(1, 11), (2, approx(9.9))]
    assert one_bar_late(account).fills[["bar", "quote"]].tolist() == [(2, 13), (3, 6)]


def lags(bars):
    return pd.concat([bars.close.pct_change(n) for n in (1, 2, 5, 9)], axis=1).fillna(0).to_numpy()


def rises(bars):
    return bars.close.shift(-5) > bars.close


TREE = DecisionTreeClassifier(random_state=0).fit(lags(NOISE.bars()), rises(NOISE.bars()))
SHELF = {"models": [TREE]}
SCORES = rises(NOISE.bars()).astype(float).rename("score")
SCORE_LIST = SCORES.tolist()
close = NOISE.bars().close  # as a notebook would have it; `bars.close` is not this


def ask_the_tree(bars):
    return SHELF["models"][0].predict(lags(bars))


@cache
def stored_scores():
    return pd.read_csv("scores.csv", index_col=0, parse_dates=True).score


class Global(Signal):
    def generate(self, bars):
        return TREE.predict(lags(bars))


class ThroughAFunction(Signal):
    def generate(self, bars):
        return ask_the_tree(bars)


class Field(Signal):
    tree: object = TREE

    def generate(self, bars):
        return self.tree.predict(lags(bars))


class InFit(Model):
    min_train_bars: int = 50

    def features(self, bars):
        return pd.DataFrame(lags(bars), bars.index)

    def label(self, bars):
        return np.sign(bars.close.shift(-1) - bars.close)

    def fit(self, X, y):
        return TREE

    def decide(self, fitted, X):
        return fitted.predict(X.to_numpy())


class GivenScores(Signal):
    def generate(self, bars):
        return SCORES.reindex(bars.index)


class ByPosition(Signal):
    def generate(self, bars):
        return SCORE_LIST[: len(bars)]


class Cached(Signal):
    def generate(self, bars):
        return stored_scores().reindex(bars.index)


class ByArrow(Signal):
    def generate(self, bars):
        import pyarrow.csv  # which opens files without telling Python

        table = pyarrow.csv.read_csv("scores.csv").to_pandas()
        return table.score.set_axis(pd.to_datetime(table.date)).reindex(bars.index).fillna(0)


class InBacktrader(bt.Strategy):
    def next(self):
        wanted = SCORES.iloc[len(self) - 1]
        if wanted != bool(self.position):
            self.order_target_percent(target=0.9 * wanted)


def in_a_closure():
    tree = TREE

    class Closure(Signal):
        def generate(self, bars):
            return tree.predict(lags(bars))

    return Closure


def in_a_cell():
    names = {"Signal": Signal, "tree": TREE, "lags": lags, "__name__": "__main__"}
    exec("class Cell(Signal):\n def generate(self, b): return tree.predict(lags(b))", names)
    return names["Cell"]


@pytest.mark.parametrize(
    ("strategy", "said"),
    [
        (Global, "fitted estimator from before the run (`TREE`)"),
        (ThroughAFunction, "`SHELF`"),
        (Field, "`tree`"),
        (InFit, "`TREE`"),
        (in_a_closure(), "`tree`"),
        (in_a_cell(), "`tree`"),
        (GivenScores, "table of figures"),
        (ByPosition, "`SCORE_LIST`"),
        (Cached, "`stored_scores`"),
        (ByArrow, "only on these very dates"),
        (InBacktrader, "`SCORES`"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_work_that_was_done_beforehand(strategy, said):
    SCORES.to_csv("scores.csv")
    result = judged(strategy, NOISE, reruns=19)
    assert "not_rerun" in result.doubts
    assert said in result.verdict_text and "known_from" in result.verdict_text


READER = """
import pandas as pd
from signals import Signal
{top}
class Reader(Signal):
    def generate(self, bars):
        close = {read}.close
        return (close.shift(-5) > close).reindex(bars.index)
"""
READ = "pd.read_csv('prices.csv', index_col=0, parse_dates=True)"


@pytest.mark.parametrize(
    "parts", [{"top": "", "read": READ}, {"top": f"ALL = {READ}", "read": "ALL"}]
)
@pytest.mark.parametrize("more", [(), ("--param", "known_from=2000-06-01")])
def test_a_plugin_that_reads_the_prices_is_doubted_whatever_it_claims(cli, parts, more):
    NOISE.bars().to_csv("prices.csv")
    Path("reader.py").write_text(READER.format(**parts) + f"# {Path.cwd()}")
    out = cli(
        "run", "--strategy", "reader.py", "--data", "prices.csv", "--reruns", 19, "--json", *more
    )
    result = json.loads(out.out)
    assert (result["verdict"], result["doubts"]) == ("unproven", ["not_rerun"])
    assert "could not hide the real prices" in result["verdict_text"]


SCRATCH = DecisionTreeClassifier(max_depth=2, random_state=0)


class RefitsAGlobal(Model):
    def features(self, bars):
        return bars.close.pct_change(15).to_frame("rise")

    def label(self, bars):
        return np.sign(bars.close.shift(-5) - bars.close)

    def fit(self, X, y):
        return SCRATCH.fit(X, y).predict(pd.DataFrame({"rise": [-0.05, 0.05]}))

    def decide(self, fitted, X):
        return fitted[(X.rise > 0).astype(int)]


def test_an_estimator_that_the_plugin_fits_itself_and_a_small_file_raise_no_doubt():
    Path("settings.json").write_text('{"bars": 15}')

    class Configured(Signal):
        def generate(self, bars):
            return bars.close.pct_change(json.loads(Path("settings.json").read_text())["bars"]) > 0

    assert judged(RefitsAGlobal, STRONG).verdict == "edge"
    assert judged(Configured, TRENDING).verdict == "edge"


def test_known_from_starts_the_window_and_settles_an_earlier_fit():
    early = STRONG.bars()[:"2001-06-29"]
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(lags(early), rises(early))
    assert judged(Field(tree=tree), STRONG).doubts == ["not_rerun"]
    fixed = Field(tree=tree, known_from="2001-06-29")
    result = judged(fixed, STRONG)
    assert (result.verdict, result.window.start) == ("edge", "2001-07-02")
    assert result.params["signal"]["known_from"] == "2001-06-29"
    sooner = judged(fixed, STRONG, start="2001-01-02", reruns=99)
    assert (sooner.doubts, sooner.window.start) == (["not_rerun"], "2001-01-02")
    assert "leave out --start" in sooner.verdict_text


def test_a_rule_fixed_today_has_no_backtest_but_has_orders():
    today, rule = NOISE.index[-1], cases.Tilt()
    with pytest.raises(InputError, match=r"known_from=.* leaves nothing to trade"):
        backtest(rule, NOISE, params={"known_from": today})
    first = next_order(rule, NOISE, params={"known_from": today}, end=today)
    assert ([order.action for order in first.orders], first.equity) == (["buy"], 100_000)
    with pytest.raises(InputError, match="not a date"):
        backtest(rule, NOISE, params={"known_from": "03/04/2001"})


def test_tries_in_one_process_are_a_search_and_a_sweep_settles_them():
    fixed, slows = {"fast": 2}, [20, 25, 30, 35]
    for slow in slows[:2]:
        assert judged("sma_cross", TRENDING, params=fixed | {"slow": slow}).verdict == "edge"
    assert judged(cases.Trend(), TRENDING).verdict == "edge"  # another strategy
    backtest("sma_cross", TRENDING, params=fixed | {"slow": 35}, quick=True)
    result = judged("sma_cross", TRENDING, params=fixed | {"slow": 30})
    assert result.doubts == ["searched"] and result.tuning.configurations == 5
    assert "3 other settings, and allowing for that p = 0.1:" in result.verdict_text
    assert sweep("sma_cross", TRENDING, params=fixed | {"slow": slows}, **FAST).verdict == "edge"
    (cell,) = compare(["sma_cross"], TRENDING, params=fixed | {"slow": 30}, **FAST).cells
    assert cell.doubts == ["searched"]


def test_editing_a_class_is_another_try_and_running_it_again_is_not():
    def version(bars):
        class Mine(Signal):
            def generate(self, prices):
                return prices.close.pct_change(bars) > 0

        return Mine

    counts = [judged(version(n), TRENDING, reruns=19).tuning.configurations for n in (9, 9, 12)]
    assert counts == [1, 1, 2]


def test_tries_on_disk_count(cli):
    TRENDING.bars().to_csv("prices.csv")
    run = ("run", "--strategy", "sma_cross", "--data", "prices.csv", "--param", "fast=2", "--json")
    cli(*run, "--param", "slow=20", "--quick")
    assert json.loads(cli(*run, "--param", "slow=30", "--reruns", 19).out)["doubts"] == ["searched"]


def test_an_account_too_large_for_its_market():
    assert judged(cases.Trend(), TRENDING).verdict == "edge"
    result = judged(cases.Trend(), TRENDING, cash=5e9)
    assert result.doubts == ["too_large"] and "less --cash" in result.verdict_text
    unknown = load_market(TRENDING.bars().drop(columns="volume"))
    assert judged(cases.Trend(), unknown, cash=5e9).verdict == "edge"


def test_impact_by_hand():
    closes = [100, 102, 100, 102, 100]
    bars = bars_of(*[(100, 102, 100, close) for close in closes])
    account = trade(bars, [0, 0, 0, 1, 1], "compiled", cash=25_250).account
    volatility = pd.Series(closes[:4]).pct_change().std()
    # The order is 252.5 of the 1,000 shares that a bar trades, and 4 bars are 4/252 of a year.
    assert impact_drag(account) == approx(volatility * 0.2525**0.5 * 252 / 4)


def test_industry_momentum_is_an_edge(real_data):
    path = real_data / "french/49_Industry_Portfolios.CSV.gz"
    params = {"lookback": 12, "skip": 0, "top": 10, "every": 1}
    options = {"returns": "percent", "members": "all", "start": "1970", "engine": "compiled"}
    result = backtest("momentum_rank", path, params=params, **options)
    assert (result.verdict, len(result.data.tickers)) == ("edge", 49)
    assert result.luck.selection_gain > 0.03


WEIGHTS = np.linspace(1, 2, 60)


def test_a_filters_weights_and_a_run_that_is_repeated_raise_no_doubt():
    class Weighted(Signal):
        def generate(self, bars):
            average = np.convolve(bars.close, WEIGHTS / WEIGHTS.sum())[: len(bars)]
            return (bars.close > average).iloc[60:]

    (cell,) = compare([Weighted], STRONG, reruns=19, jobs=1).results.values()
    again = judged(Weighted, STRONG, reruns=19, start=cell.window.start, engine="compiled")
    assert (cell.verdict, again.verdict) == ("edge", "edge")


def test_at_its_capacity_impact_takes_half_of_the_gain():
    market = simulate_market(600, seed=3, pattern="trend", strength=0.003)
    options = {"params": {"fast": 3, "slow": 15, "size": 0.05}, "quick": True}
    free = backtest("sma_cross", market, **options)
    full = backtest("sma_cross", market, cash=free.capacity.account_size, impact=1, **options)
    gains = [run.equity.strategy.pct_change().sum() for run in (full, free)]
    assert gains[0] / gains[1] == approx(0.5, abs=0.02)
    trades, volume = free.trades, market.bars().volume
    shares = [
        (trades.shares / volume[trades[day]].to_numpy()).max()
        for day in ("entry_date", "exit_date")
    ]
    assert free.capacity.largest_volume_share == approx(max(shares))
