import itertools
import warnings
from dataclasses import replace

import calibration
import calibration_cases as cases
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests.core.progress import Progress
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Terms
from backtests.evidence import luck as luck_module
from backtests.evidence.gain import gains_of, own_timing_of
from backtests.evidence.luck import LuckTest, too_little
from backtests.workers import Workers
from feeds.market import Market
from feeds.simulator import simulate_market, simulate_stocks
from signals import Signal
from signals.targets import Targets
from strategies.core.plugins.discovery import load_plugin
from strategies.core.trading.costs import Costs

pytestmark = pytest.mark.usefixtures("few_random_purchases")

FREE = Terms(costs=Costs(commission_bps=0, slippage_bps=0))


class Follow(Signal):
    """Long after a rise over `bars` bars; with `side` -1, after a fall."""

    bars: int = 1
    side: int = 1

    def generate(self, bars):
        close = bars.close.to_numpy()
        return np.r_[
            np.zeros(self.bars), self.side * (close[self.bars :] - close[: -self.bars]) > 0
        ]


def pipeline_of(strategy, **params):
    return Pipeline(load_plugin(strategy).with_params(params), Terms())


def traded(market, targets, terms=FREE):
    values = np.array(targets, float).reshape(len(market), -1)
    pipeline = replace(pipeline_of(Follow(), allow_short=True), terms=terms)
    return pipeline.trade(market, Targets(values, 1.0))


def market_of(opens, closes):
    bars = pd.DataFrame(
        {"open": opens, "close": closes}, pd.bdate_range("2020", periods=len(opens))
    )
    bars = bars.assign(high=bars.max(axis=1), low=bars.min(axis=1), volume=1.0)
    return Market.from_bars({"A": bars})


def luck_test(run, pipeline, *settings, **options):
    return LuckTest(pipeline, *settings, **options)(run.account)


def test_the_statistic_by_hand():
    # Returns are +10%, -10%, +20% and 0%: a mean of 5%. The first and third bars are held.
    market = market_of([100, 100, 110, 99, 118.8], [100, 110, 99, 118.8, 118.8])
    gains = gains_of(traded(market, [1, 0, 1, 0, 0]).account)
    earned = np.array([0.1, 0, 0.2, 0])
    usual = 0.05 * np.array([0, 1, 0, 1])  # by the weight at the close before
    average_position = 0.5 * np.array([0.05, -0.15, 0.15, -0.05])
    assert gains.timing == approx(earned - usual - average_position)
    assert gains.timing == approx([0.075, 0.025, 0.125, -0.025])
    assert not gains.selection.any()
    # The variance starts at the mean square, and moves 6% of the way to each square in turn.
    variances = np.array([0.015, 0.0147, 0.014418, 0.01595292])
    scaled = gains.timing / variances**0.5
    assert gains.score.statistic == approx(scaled.sum() / np.linalg.norm(scaled))


@pytest.mark.parametrize("cash_rate", [0.0, 0.08])
def test_a_portfolio_s_gain_equals_the_formula_in_pandas(cash_rate):
    market = simulate_stocks(3000, 4)
    market = replace(market, open=np.vstack([market.open[:1], market.close[:-1]]))
    targets = np.random.default_rng(0).choice([-0.2, 0, 0.25], (600, 4)).repeat(5, axis=0)
    account = traded(market, targets, replace(FREE, cash_rate=cash_rate)).account
    r = pd.DataFrame(market.close).pct_change().sub(account.window.cash_return, axis=0)[1:]
    m = r.mean(axis=1)
    b = r.apply(m.cov) / m.var()
    # Each open is the last close, so the shares at a close were held through that whole bar.
    held = account.weights * account.equity[:, None] / market.close
    w = pd.DataFrame(held[1:] * market.close[:-1] / account.equity[:-1, None], r.index)
    selection = (w * (r - np.outer(m, b))).sum(axis=1).to_numpy()
    whole = ((w * (r - b * m.mean())).sum(axis=1) - (w @ b).mean() * (m - m.mean())).to_numpy()
    gains, traded_then = gains_of(account), np.arange(2999) % 5 == 0
    assert gains.selection == approx(selection, abs=2e-4)
    assert (gains.selection + gains.timing)[~traded_then] == approx(whole[~traded_then], abs=1e-4)
    assert (gains.selection + gains.timing).mean() == approx(whole.mean(), abs=4e-5)
    assert np.abs(whole).mean() > 3e-3


def test_holding_a_winner_throughout_is_selection_and_not_its_own_timing():
    market = simulate_market(1000, 2)
    rise = np.array([1.002, 1]) ** np.arange(1000)[:, None]
    market = replace(market, open=market.open * rise, close=market.close * rise)
    account = traded(market, [[1, 0]] * 1000).account
    assert gains_of(account).score.selection > 0.1
    assert abs(own_timing_of(account).score.timing) < 0.01


def test_prices_that_never_move_score_zero():
    account = traded(market_of([5.0] * 6, [5.0] * 6), [0, 1] * 3).account
    assert gains_of(account).score.statistic == 0


@pytest.mark.parametrize(
    ("targets", "enough"),
    [
        (([1] * 6 + [0]) * 10 + [0, 0], True),
        (([1] * 10 + [0]) * 9 + [0, 0], False),
        ([1, 0] * 59 + [0, 0], False),
        (([1] * 5 + [0.5] * 5) * 11, True),  # never flat
        (([1] * 5 + [0.5] * 5) * 9, False),
        ([0.01] * 5 + [0.005, 0.01] * 40, True),  # material for so small a book
        (0.6 + 0.3 * np.sin(np.arange(600) / 20), True),  # by many small steps
        ([1, 0.999] * 100, False),
        ([[0.05] * 20] * 200, False),  # twenty trades, but one decision
    ],
)
def test_it_takes_ten_trades_or_twenty_changes_and_sixty_bars(targets, enough):
    tickers = np.size(targets[0])
    run = traded(simulate_market(len(targets), tickers, volatility=0.002), targets)
    assert (too_little(run.account) is None) == enough
    luck = luck_test(run, pipeline_of(Follow()), reruns=19)
    assert (luck.p_value is not None, luck.reruns > 0) == (enough, enough)


def scripted(outcomes, **options):
    """A luck test whose reruns, in turn, tie (=), do worse (-) or fail (!), and then do worse."""
    market = simulate_market(300, pattern="momentum", strength=0.5)
    real, worse = pipeline_of(Follow())(market), pipeline_of(Follow(side=-1))(market)
    script = itertools.chain(outcomes, itertools.repeat("-"))

    def pipeline(_):
        print("noise")
        warnings.warn("noise", stacklevel=1)
        return {"=": real, "-": worse}[next(script)]

    return luck_test(real, pipeline, **options)


@pytest.mark.parametrize(
    ("outcomes", "cap", "reruns", "p_value"),
    [
        ("=" * 50, 199, 10, 1.0),
        ("---=" * 50, 199, 40, 10 / 40),
        ("", 199, 199, 1 / 200),
        ("=" * 9, 199, 199, 10 / 200),
        ("=" * 9 + "-" * 189 + "=", 199, 199, 10 / 199),
        ("=-=", 19, 19, 3 / 20),
    ],
)
def test_besag_and_clifford_s_rule(outcomes, cap, reruns, p_value):
    luck = scripted(outcomes, reruns=cap)
    assert (luck.reruns, len(luck.rerun_statistics)) == (reruns, reruns)
    assert luck.p_value == approx(p_value)


def test_failed_reruns_count_against_it_and_are_reported(capsys, recwarn):
    luck = scripted("-!=!", reruns=19)
    assert (luck.matches, luck.failures, luck.p_value) == (3, 2, 4 / 20)
    assert luck.first_failure == "KeyError: '!'"
    assert luck.rerun_statistics[1:3] == [None, luck.statistic]
    assert not capsys.readouterr().out
    assert not recwarn


def test_a_long_test_says_so_once(monkeypatch):
    said = []
    progress = type("Listener", (Progress,), {"say": staticmethod(said.append)})()
    monkeypatch.setattr(luck_module, "perf_counter", itertools.count(0, 6).__next__)
    scripted("=" * 10, progress=progress)
    assert len(said) == 1
    assert "20 minutes" in said[0]
    assert "--quick" in said[0]


class EagerWorkers(Workers):
    """Uses other processes even for quick work."""

    def map(self, task, items):
        return super().map(task, items, slow=True)


def test_the_seed_decides_and_the_number_of_workers_does_not():
    pipeline = pipeline_of("sma_cross", fast=2, slow=10)
    run = pipeline(simulate_market(500))
    alone = luck_test(run, pipeline, seed=3)
    assert luck_test(run, pipeline, seed=4).rerun_statistics != alone.rerun_statistics
    assert luck_test(run, pipeline, seed=3, workers=EagerWorkers(3)) == alone


def test_a_late_rally_does_not_hide_that_the_gain_is_gone():
    market = simulate_market(1500, volatility=0.004)
    rises = np.r_[np.diff(market.close[:, 0]) > 0, False]
    late = np.arange(1500) >= 1000
    rally = np.cumprod(np.where(late, 1.002, 1))[:, None]
    market = replace(market, open=market.open * rally, close=market.close * rally)
    # It foresees every bar at first, and then holds as often, blindly.
    blind = np.arange(1500) // 10 % 2 == 0
    luck = luck_test(traded(market, np.where(late, blind, rises)), pipeline_of(Follow()), reruns=19)
    assert luck.timing_gain > 0.15
    assert abs(luck.latest_third_gain) < 0.06  # holding half of the rally would be 0.17


def results(signal, markets, **market):
    pipeline = pipeline_of(signal)
    runs = (pipeline(simulate_market(500, seed=seed, **market)) for seed in range(markets))
    return [luck_test(run, pipeline, seed, reruns=19) for seed, run in enumerate(runs)]


@pytest.mark.parametrize("signal", [Follow(bars=20), Follow(bars=5, side=-1)], ids=["trend", "dip"])
def test_false_alarms_are_rare_on_skewed_markets_with_drift(signal):
    tests = results(signal, 100, drift=0.001, skew=-0.8, leverage=0.8)
    p_values = np.array([luck.p_value for luck in tests])
    assert (p_values <= 0.05).sum() <= 11  # a true rate of 5% exceeds this once in 200 tries
    assert 0.35 <= (p_values <= 0.5).mean() <= 0.65
    # The gain said to be detectable is 2.49 standard errors of the gain.
    stated = np.mean([luck.detectable_gain for luck in tests]) / 2.49
    assert stated == approx(np.std([luck.timing_gain for luck in tests]), rel=0.25)


def test_a_planted_pattern_is_found():
    tests = results(Follow(side=-1), 30, pattern="reversal", strength=0.3, skew=-0.8, leverage=0.8)
    assert np.mean([luck.p_value <= 0.05 for luck in tests]) >= 0.8


def trials(name, count):
    """The first markets of a row of the calibration, with few reruns."""
    every = (case for section in calibration.SECTIONS.values() for case in section())
    case = replace(next(case for case in every if case.name == name), reruns=19)
    if case.bars > cases.MODEL_BARS:
        case = replace(case, bars=cases.RULE_BARS)
    return pd.DataFrame(calibration.trial(case, number) for number in range(count))


@pytest.mark.parametrize(
    "name",
    [
        "pooled ridge, long/short, 50",
        "pooled ridge, long, 50",
        "hindsight, survivors",
        "high dividend yield",
        "dip buying, crash-prone",
        "50%/100% dip tilt",
    ],
)
def test_no_edge_is_found_where_there_is_none(name):
    p_values = trials(name, 60).p_value
    assert p_values.notna().all()
    assert (p_values <= 0.05).sum() <= 8  # a true rate of 5% exceeds this once in 350 tries


@pytest.mark.parametrize("side", [1, -1], ids=["momentum", "contrarian"])
def test_noise_reads_as_no_gain(side):
    pipeline = pipeline_of(cases.Ranker(short=True, side=side), allow_short=True)
    runs = (pipeline(simulate_stocks(500, 30, seed=seed)) for seed in range(40))
    tests = [luck_test(run, pipeline, seed, reruns=19) for seed, run in enumerate(runs)]
    assert abs(np.mean([luck.gain for luck in tests])) < 0.03
    assert all(luck.gain == approx(luck.selection_gain + luck.timing_gain) for luck in tests)


def test_persistent_alpha_is_found_and_called_selection():
    found = trials("alpha 0.3", 15)
    assert (found.p_value <= 0.05).sum() >= 14
    assert found.selection_gain.mean() > 0.15 > 0.03 > abs(found.timing_gain.mean())
