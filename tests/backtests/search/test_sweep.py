from dataclasses import replace
from functools import partial
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from backtests import InputError, LookAheadError, backtest, score_signals, sweep, trade_signal
from backtests.core.records import RunRecord
from backtests.engine.engine import Engine
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Terms, Window
from backtests.search import walk
from backtests.search.grid import select
from backtests.search.switching import Leg, copy_in_turn, trade_in_turn
from feeds import simulate_market
from signals import Signal
from signals.targets import Targets
from strategies import SignalStrategy, Trading
from strategies.core.plugins.discovery import load_plugin
from strategies.core.trading.costs import Costs
from strategies.sma_cross import SmaCross

pytestmark = pytest.mark.usefixtures("few_random_purchases")

MARKET = simulate_market(900, seed=4)
GRID = {"fast": "2,5,12", "slow": [20, 45], "stop_loss": [None, 0.02], "allow_short": "false,true"}
FIGURES = ["total_return", "cagr", "sharpe", "max_drawdown", "trades"]


def quick(strategy="sma_cross", market=MARKET, params=GRID, **options):
    return sweep(strategy, market, params=params, quick=True, jobs=1, **options)


def alone(params, market=MARKET, start=44, strategy="sma_cross"):
    plugin = load_plugin(strategy).with_params(params)
    return Pipeline(plugin, Terms(), market.index[start]).fastest()(market)


class Above(Signal):
    window: int = 10

    def generate(self, bars):
        average = bars.close.rolling(self.window).mean()
        return (bars.close > average).where(average.notna())


class PlainAbove(bt.Strategy):
    params = (("window", 10),)

    def __init__(self):
        self.average = bt.ind.SMA(period=self.p.window)

    def next(self):
        self.order_target_size(target=500 * (self.data.close[0] > self.average[0]))


@pytest.mark.parametrize("tickers", [1, 3])
def test_each_row_is_the_run_that_backtrader_makes_on_the_shared_window(tickers):
    market = simulate_market(400, tickers, seed=1)
    params = {"fast": "3,8", "slow": "15,45", "target_volatility": "none,0.1", "size": 0.9}
    result = quick(market=market, params=params, cash_rate=0.02, min_fee=1)
    assert len(result.table) == 8
    assert result.table["sharpe"].is_monotonic_decreasing
    assert result.search.window.start == str(market.index[44].date())
    for row in result.table.iloc[[0, 3, 7]].to_dict("records"):
        own = {name: row[name] for name in result.search.axes} | {"size": 0.9}
        run = backtest(
            "sma_cross", market, params=own, start=result.search.window.start, quick=True,
            cash_rate=0.02, min_fee=1,
        )  # fmt: skip
        assert [row[name] for name in FIGURES] == pytest.approx(
            [run.metrics[name] for name in FIGURES]
        )


@pytest.mark.parametrize("objective", ["sharpe", "sortino", "calmar", "cagr", "max_drawdown"])
def test_each_pick_is_the_best_on_the_bars_before_it(objective):
    result = quick(objective=objective)
    rows = result.table[list(GRID)].to_dict("records")
    equity = pd.DataFrame(
        np.column_stack([alone(row).account.equity for row in rows]), MARKET.index[44:]
    )
    in_force = {pd.Timestamp(pick.date): pick.params for pick in result.search.picks}
    assert len(in_force) > 1
    for bar in range(126, len(equity), 126):
        past = equity.iloc[: bar + 1]
        returns, fall = past.pct_change().iloc[1:], (past / past.cummax()).min() - 1
        growth = (past.iloc[-1] / past.iloc[0]) ** (260.9 / bar) - 1
        scores = {
            "sharpe": returns.mean() / returns.std(),
            "sortino": returns.mean() / (returns.clip(upper=0) ** 2).mean() ** 0.5,
            "calmar": growth / -fall,
            "cagr": growth,
            "max_drawdown": fall,
        }[objective]
        pick = in_force[max(date for date in in_force if date <= past.index[-1])]
        assert scores[rows.index(pick)] == pytest.approx(scores.max())


@pytest.mark.parametrize("bars", [44 + 252 + 1, 555, 801])
def test_later_bars_change_nothing_that_came_before(bars):
    whole, short = quick(), quick(market=MARKET.head(bars))
    pd.testing.assert_frame_equal(short.equity, whole.equity.iloc[: len(short.equity)])
    pd.testing.assert_frame_equal(short.signals, whole.signals.iloc[:bars])


def test_next_orders_are_what_the_account_does_on_the_next_bar():
    whole = quick()
    for entry in whole.trades.iloc[-4:].itertuples():
        orders = quick(market=MARKET.head(MARKET.index.get_loc(entry.entry_date))).next_orders
        assert orders[-1].action == {"long": "buy", "short": "short"}[entry.side]


def test_the_choice_is_a_backtrader_run_of_the_picks_signals():
    result = quick(params={"fast": "2,5,12", "slow": "20,45", "trailing_stop": 0.04})
    targets = pd.Series(np.nan, MARKET.index)
    for pick in result.search.picks:
        targets[pick.date :] = SmaCross(**pick.params).generate(MARKET.bars())[pick.date :]

    class Replay(Signal):
        def generate(self, bars):
            return targets.iloc[: len(bars)]

    run = backtest(Replay, MARKET, params={"trailing_stop": 0.04, "allow_short": False}, quick=True)
    assert len(result.search.picks) > 1
    pd.testing.assert_frame_equal(result.equity, run.equity, rtol=1e-9)
    assert result.metrics.costs_paid == pytest.approx(run.metrics.costs_paid)


def flat_bars(prices):
    close = np.array(prices, float)[:, None]
    return replace(simulate_market(len(prices)), open=close, high=close, low=close, close=close)


def test_new_trading_rules_take_over_the_position_worked_by_hand():
    market = flat_bars([100, 100, 80, 80, 76, 70, 70])
    window = Window(market, 0, Terms(1000.0, Costs(commission_bps=0, slippage_bps=0)))
    rules = [(0, Trading()), (2, Trading(size=0.5, stop_loss=0.1))]
    account = trade_in_turn(window, Targets(np.ones((7, 1)), 1.0), rules).account
    # Ten shares fall 20% with no stop. Half are sold at the switch, and the stop lies at 72.
    assert account.fills[["bar"]]["bar"].tolist() == [1, 3, 5]
    assert account.fills["shares"] == pytest.approx([10, -5, -5])
    assert account.equity == pytest.approx([1000, 1000, 800, 800, 780, 750, 750])


def test_a_change_while_flat_to_rules_that_never_bind_changes_nothing():
    market = simulate_market(300, seed=3)
    window = Window(market, 5, Terms(cash_rate=0.05))
    values = np.repeat(np.tile([-1.0, 0.0, 1.0, 0.0], 5), 15)[:, None]
    free, loose = Trading(allow_short=True), Trading(allow_short=True, take_profit=50)
    turns = [(5, free), (20, loose), (50, free), (110, loose)]
    expected = Engine(window).follow(Targets(values, 1.0), free).advance().account()
    account = trade_in_turn(window, Targets(values, 1.0), turns).account
    assert account.equity == pytest.approx(expected.equity, rel=1e-9)


def test_copied_fills_give_the_compiled_account():
    market = simulate_market(500, seed=6)
    runs = [alone({"fast": fast, "slow": 20, "allow_short": False}, market) for fast in (2, 15, 30)]
    legs = [Leg(60 + 40 * turn, turn % 3) for turn in range(11)]
    window, values = Window(market, 60, Terms()), np.full((500, 1), np.nan)
    for leg in legs:
        values[leg.first :] = runs[leg.number].targets.values[leg.first :]
    expected = (
        Engine(window).follow(Targets(values, 1.0), Trading(allow_short=False)).advance().account()
    )
    account = copy_in_turn(window, legs, runs.__getitem__).account
    assert account.equity == pytest.approx(expected.equity, rel=1e-3)
    assert len(account.trades) == len(expected.trades)


def test_copying_one_run_from_its_start_gives_that_run():
    market = simulate_market(300, 3, seed=7)
    for name in ("open", "high", "low", "close"):
        getattr(market, name)[200:, 1] = getattr(market, name)[:80, 2] = np.nan
    run = alone({"fast": 3, "slow": 20, "allow_short": True, "stop_loss": 0.02}, market)
    copy = copy_in_turn(run.account.window, [Leg(44, 0)], lambda number: run).account
    assert copy.equity == pytest.approx(run.account.equity, rel=1e-9)
    assert copy.trades["pnl"] == pytest.approx(run.account.trades["pnl"])


def test_a_plain_backtrader_class_is_swept_in_backtrader():
    market, params = MARKET.head(260), {"window": "25,5,12"}
    result = quick(PlainAbove, market, params, stretch_bars=40)
    assert result.engine == "backtrader"
    for row in result.table.to_dict("records"):
        equity = alone({"window": row["window"]}, market, 24, PlainAbove).account.equity
        assert row["total_return"] == pytest.approx(equity[-1] / equity[0] - 1)
    assert result.trades["pnl"].sum() == pytest.approx(result.metrics.final_equity - 100_000)
    short = quick(PlainAbove, market.head(200), params, stretch_bars=40)
    pd.testing.assert_frame_equal(short.equity, result.equity.iloc[: len(short.equity)])


def test_held_out_bars_inform_nothing():
    day, other = MARKET.index[600], simulate_market(900, seed=9)
    prices = {
        name: np.vstack([getattr(MARKET, name)[:600], getattr(other, name)[600:]])
        for name in ("open", "high", "low", "close")
    }
    one, two = (quick(market=market, holdout=day) for market in (MARKET, replace(MARKET, **prices)))
    pd.testing.assert_frame_equal(one.table, two.table)
    pd.testing.assert_frame_equal(one.table, quick(market=MARKET.head(600)).table)
    assert [(p.date, p.params) for p in one.search.picks] == [
        (p.date, p.params) for p in two.search.picks
    ]
    assert one.search.picks[-1].params == one.search.best.params == one.search.holdout.params
    assert pd.Timestamp(one.search.picks[-1].date) < day
    equity = alone(one.search.best.params, start=599).account.equity
    assert one.search.holdout.metrics.final_equity == pytest.approx(equity[-1])
    assert two.search.holdout.metrics.final_equity != pytest.approx(equity[-1])


def test_a_slow_starter_in_mid_grid_moves_the_window_for_all(monkeypatch):
    params = {"window": [5, 80, 9], "size": [0.5, 1]}
    kept = quick(Above, params=params)
    monkeypatch.setattr(walk, "_KEPT_CELLS", 0)
    guessed = quick(Above, params=params)
    assert guessed.search.window.start == str(MARKET.index[79].date())
    pd.testing.assert_frame_equal(guessed.table, kept.table)
    pd.testing.assert_frame_equal(guessed.equity, kept.equity)


def test_each_distinct_signal_is_computed_once():
    calls = []

    class Counted(Above):
        def generate(self, bars):
            calls.append(self.window)
            return super().generate(bars)

    params = {"stop_loss": "0.01:0.5:0.005", "window": "5,10,20"}
    grid = select(load_plugin(Counted), params, None, None, 0).grid
    walk.Search(Pipeline(grid.plugin, Terms()), grid)(MARKET)
    assert calls == [5, 10, 20]


def test_the_luck_test_repeats_the_search_and_finds_a_planted_pattern(monkeypatch):
    searched, scan = [], walk.scan

    def noted(stage, grid, *rest):
        searched.append((stage.window.market.sha256, len(grid)))
        return scan(stage, grid, *rest)

    monkeypatch.setattr(walk, "scan", noted)
    market = simulate_market(1200, pattern="momentum", strength=0.3)
    result = sweep("sma_cross", market, params={"fast": "1,5", "slow": "2,40"}, reruns=19, jobs=1)
    assert (result.verdict, result.luck.p_value) == ("edge", 0.05)
    assert result.search.best.params == {"fast": 1, "slow": 2}
    assert len(set(searched)) == 20
    assert {count for _, count in searched} == {4}
    assert set(RunRecord.model_fields) < set(result.model_dump())


def test_look_ahead_in_one_combination_stops_a_quick_sweep():
    class Lagged(Signal):
        lag: int = 1

        def generate(self, bars):
            return bars.close.shift(self.lag) > bars.close

    with pytest.raises(LookAheadError):
        quick(Lagged, params={"lag": [1, -30, 2, 3]})


def test_a_full_sweep_checks_each_value_though_it_is_never_picked():
    class Spoiled(Above):
        def generate(self, bars):
            if self.window == 20:  # it uses the future to lose
                return bars.close.shift(-1) < bars.open.shift(-1)
            return super().generate(bars)

    with pytest.raises(LookAheadError):
        sweep(Spoiled, MARKET, params={"window": "2:40"}, jobs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": "1990-01-01"}, "inside the run"),
        ({"holdout": "2090-01-01"}, "inside the run"),
        ({"holdout": MARKET.index[10]}, "leaves 10 bars to search"),
        ({"objective": "profit"}, "--objective"),
        ({"params": {"slow": [20, 2000]}}, "With slow=2000"),
        ({"params": {"slow": [20, 850]}}, "share only 50 bars"),
        ({"sample": 5}, "Did you mean 'samples'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        quick(**options)


def test_given_signals_score_as_their_runs_do():
    bars = MARKET.bars()
    table = pd.DataFrame({fast: SmaCross(fast=fast, slow=45).generate(bars) for fast in (2, 9)})
    scores = score_signals(table, bars, params={"stop_loss": 0.03}, commission_bps=9)
    for fast, row in scores.iterrows():
        params = {"fast": fast, "slow": 45, "stop_loss": 0.03, "allow_short": True}
        run = backtest("sma_cross", bars, params=params, commission_bps=9, quick=True)
        assert row.tolist() == pytest.approx([run.metrics[name] for name in row.index])
    as_bools = score_signals(table.clip(0).to_numpy() > 0, bars, start=bars.index[44])
    assert as_bools.to_numpy() == pytest.approx(
        score_signals(table.iloc[44:].clip(0), bars).to_numpy()
    )
    for wrong in (table * 2, table.to_numpy()[1:], pd.concat([table, table])):
        with pytest.raises(InputError):
            score_signals(wrong, bars)


def test_sma_cross_is_the_difference_of_rolling_means_and_level_on_flat_prices():
    bars = MARKET.bars()
    bars.iloc[300:400] = bars.close.iloc[300]
    gap = bars.close.rolling(7).mean() - bars.close.rolling(30).mean()
    targets = SmaCross(fast=7, slow=30).generate(bars)
    pd.testing.assert_series_equal(targets, np.sign(gap), check_names=False)
    assert (targets.iloc[330:400] == 0).all()
    assert SmaCross(slow=10**30).generate(bars).isna().all()


def test_one_given_signal_equals_its_backtest():
    result = backtest("sma_cross", "MSFT", params={"stop_loss": 0.05}, quick=True)
    traded = trade_signal(result.signals.MSFT.clip(0), "MSFT", params={"stop_loss": 0.05})
    pd.testing.assert_series_equal(traded.equity, result.equity.strategy, check_names=False)
    pd.testing.assert_frame_equal(traded.trades, result.trades.drop(columns="entry_reason"))


class Notified(SignalStrategy):
    signal = load_plugin("sma_cross").signals[0]
    trading = Trading(allow_short=False)

    def notify_order(self, order):
        pass


@pytest.mark.parametrize("options", [{}, {"lot": 100}])
def test_a_sweep_in_backtrader_plans_the_orders_of_a_compiled_one(options):
    actions, options = set(), options | {"params": {"fast": [2, 3], "slow": 6}, "quick": True}
    for bars in range(286, 300):
        swept = partial(sweep, data=MARKET.head(bars), jobs=1, **options)
        planned = swept("sma_cross").next_orders
        if {order.action for order in planned} <= actions:
            continue
        for result in swept(Notified), swept("sma_cross", engine="backtrader"):
            assert result.engine == "backtrader"
            for order, expected in zip(result.next_orders, planned, strict=True):
                assert order.action == expected.action
                assert order.shares == pytest.approx(expected.shares, 0.01, options.get("lot"))
            assert "lot" not in options or (result.trades.shares.round(6) % 100 == 0).all()
        actions |= {order.action for order in planned}
    assert actions == {"buy", "sell", "hold"}


def test_lots_leave_a_backtrader_classs_own_sizes_alone():
    path = Path(__file__).parents[3] / "examples" / "rsi_dip.py"
    options = {"params": {"low": [29, 30]}, "sizer": "percent:95", "quick": True, "end": "2005"}
    free, in_lots = (sweep(path, "MSFT", lot=lot, **options).metrics for lot in (None, 1000))
    assert free.trades and free == in_lots


def test_known_from_is_not_swept():
    with pytest.raises(InputError, match="Give one date"):
        sweep("sma_cross", MARKET, params={"known_from": "2001-01-01,2002-01-01"})


@pytest.mark.parametrize(
    ("recipe", "axes", "options"),
    [
        ("turtle_breakout", {"stop_atr": [1, 3], "max_positions": [1, 2]}, {"impact": 1}),
        ("pair", {"stop_loss": [0.01, 0.05], "fill": ["open", "close"]}, {}),
        ("overnight", {"session": ["day", "night"], "leverage": [0.5, 2]}, {}),
        ("dual_momentum", {"months": [1, 2]}, {"contribute": "-900/week"}),
    ],
)
def test_each_row_of_a_sweep_is_that_run_alone(recipe, axes, options):
    path = Path(__file__).parents[3] / "examples" / "recipes" / f"{recipe}.py"
    options = options | {"quick": True, "data": simulate_market(420, 2, seed=4)}
    swept = sweep(path, params=axes, **options)
    for row in swept.table.to_dict("records"):
        params, start = {name: row[name] for name in axes}, swept.search.window.start
        run = backtest(path, params=params, start=start, engine="compiled", **options).metrics
        assert (row["total_return"], row["trades"]) == pytest.approx((run.total_return, run.trades))
    assert swept.metrics.trades > 0
