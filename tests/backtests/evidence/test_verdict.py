from dataclasses import replace

import numpy as np
import pytest

from backtests import backtest
from backtests.core.records import Luck
from backtests.engine.engine import buy_and_hold
from backtests.evidence.verdict import verdict_of
from feeds.simulator import simulate_market
from signals import Signal
from tests.helpers import trade

GAINS = {"gain": 0.08, "cost_drag": 0.02, "latest_third_gain": 0.05, "detectable_gain": 0.1}
RISK = "Only return was tested; lower risk was not."


def accounts(own=0.12, held=0.09, bars=1261, weights=(1,), **terms):
    """With these yearly returns."""
    market = simulate_market(bars, len(weights))
    account = trade(market, [weights] * bars, "compiled", allow_short=True, **terms).account
    years = np.linspace(0, account.window.years, bars)
    pairs = (account, own), (buy_and_hold(account.window), held)
    return [replace(one, equity=1000 * (1 + rate) ** years) for one, rate in pairs]


def judged(doubts=None, **luck):
    return verdict_of(*accounts(), Luck(**GAINS | {"matches": 3} | luck), doubts)


@pytest.mark.parametrize(
    ("luck", "verdict", "sentence"),
    [
        (
            {"p_value": 0.05},
            "edge",
            "Probably skill: its timing earned 8.0% a year more than luck does (p = 0.05), "
            "against costs of 2.0%.",
        ),
        (
            {"p_value": 0.005, "matches": 0, "reruns": 199, "cost_drag": 0.09},
            "eaten_by_costs",
            "Not worth trading at these costs: its timing earned 8.0% a year more than luck does "
            "(p = 0.005, the least that --reruns 199 allows), but costs took 9.0%.",
        ),
        (
            {"p_value": 0.02, "doubts": {"too_large": "Try less."}},
            "unproven",
            "Not proven: its timing earned 8.0% a year more than luck does (p = 0.02), but that "
            "may not be skill. Try less.",
        ),
        (
            {"p_value": 10 / 199},
            "no_evidence",
            "Do not count on it: its timing cannot be told from luck (p = 0.0503), though an edge "
            "under 10.0% a year could hide in this much data.",
        ),
        (
            {"p_value": 0.01, "gain": -0.01},
            "no_evidence",
            "Do not count on it: its timing beat luck in calm spells (p = 0.01), but gave all of "
            "that back in wild ones.",
        ),
    ],
)
def test_each_sentence(luck, verdict, sentence):
    gap = "After costs it beat buy-and-hold by 3.0% a year."
    assert judged(**luck) == (verdict, f"{sentence} {gap} {RISK}")


def test_too_little_says_what_it_takes():
    verdict, text = judged()
    assert verdict == "too_few_trades"
    assert "it made 1 trade and 1 material change of weight" in text


def test_a_corrected_p_value_decides():
    verdict, text = judged(p_value=0.02, p_adjusted=0.1)
    assert verdict == "no_evidence"
    assert "(p = 0.1, allowing for all that were compared)" in text


def test_a_gain_that_has_gone_is_named():
    verdict, text = judged(p_value=0.01, latest_third_gain=-0.01)
    assert verdict == "edge"
    assert "The gain from timing is gone in the latest third of the period, whatever the" in text


@pytest.mark.parametrize(
    ("settings", "gap"),
    [
        ({"own": 0.05}, "trailed buy-and-hold by 4.0% a year"),
        ({"own": 0.0901}, "matched buy-and-hold"),
        ({"own": 1.1**12 - 1, "held": 0, "bars": 22}, "beat buy-and-hold by 10.0% in all"),
        (
            {"own": -0.05, "held": -0.1, "bars": 262},
            "beat buy-and-hold by 5.0% a year, yet it lost 5.2% in all",
        ),
        (
            {"weights": (0.5, -0.5), "cash_rate": 0.02, "rebalance_bars": 5},
            "beat cash by 10.0% a year (it is market-neutral)",
        ),
    ],
)
def test_the_gap_to_buy_and_hold_or_to_cash(settings, gap):
    sentence = f"Not tested for luck, so do not rely on it yet. After costs it {gap}."
    assert verdict_of(*accounts(**settings), None) == ("not_tested", sentence)


class Reversal(Signal):
    def generate(self, bars):
        return -np.sign(bars.close.diff())


@pytest.mark.parametrize(
    ("strategy", "strength", "options", "verdict"),
    [
        (Reversal, 0.4, {}, "unproven"),
        (Reversal, 0.4, {"commission_bps": 100}, "eaten_by_costs"),
        (Reversal, -0.4, {}, "no_evidence"),
        ("buy_and_hold", 0.4, {}, "too_few_trades"),
        (Reversal, 0.4, {"quick": True}, "not_tested"),
    ],
)
def test_a_backtest_reaches_every_verdict(strategy, strength, options, verdict):
    market = simulate_market(400, pattern="reversal", strength=strength)
    result = backtest(strategy, market, engine="compiled", reruns=39, jobs=1, **options)
    assert result.verdict == verdict
    assert (result.luck.p_value is None) == (verdict in ("too_few_trades", "not_tested"))


def test_a_trend_is_an_edge():
    market = simulate_market(1500, pattern="trend", strength=0.004)
    result = backtest("sma_cross", market, params={"fast": 3, "slow": 30}, reruns=39, jobs=1)
    assert (result.verdict, result.doubts) == ("edge", [])
