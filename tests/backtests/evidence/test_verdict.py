import numpy as np
import pytest

from backtests import backtest
from backtests.evidence.verdict import verdict_of
from backtests.records import Luck, Metrics
from feeds.simulator import simulate_market
from signals import Signal

GAINS = {"timing_gain": 0.08, "cost_drag": 0.02, "latest_third_gain": 0.05, "detectable_gain": 0.1}


def metrics(cagr, years=5, trades=40):
    return Metrics.model_construct(total_return=(1 + cagr) ** years - 1, cagr=cagr, trades=trades)


def judged(trades=40, **luck):
    return verdict_of(Luck(**GAINS | luck), metrics(0.12, trades=trades), metrics(0.09))


@pytest.mark.parametrize(
    ("luck", "verdict", "sentence"),
    [
        (
            {"p_value": 0.05},
            "edge",
            "Probably skill: its timing earned 8.0% a year, which luck rarely matches (p = 0.05), "
            "against costs of 2.0%",
        ),
        (
            {"p_value": 0.005, "cost_drag": 0.09},
            "eaten_by_costs",
            "Not worth trading at these costs: its timing earned 8.0% a year, which luck rarely "
            "matches (p = 0.005), but costs took 9.0%",
        ),
        (
            {"p_value": 10 / 199},
            "no_evidence",
            "Do not count on it: its timing cannot be told from luck (p = 0.0503), though an edge "
            "under 10.0% a year could hide in this much data",
        ),
        (
            {"p_value": 0.01, "timing_gain": -0.01},
            "no_evidence",
            "Do not count on it: its timing beat luck (p = 0.01) but earned nothing",
        ),
        (
            {"trades": 1},
            "too_few_trades",
            "Too little to judge: it made 1 trade, and telling skill from luck takes 10 or more",
        ),
        (
            {"trades": 25},
            "too_few_trades",
            "Too little to judge: it was seldom in the market, and telling skill from luck takes "
            "60 or more bars there",
        ),
    ],
)
def test_each_sentence(luck, verdict, sentence):
    gap = "after costs it beat buy-and-hold by 3.0% a year"
    assert judged(**luck) == (verdict, f"{sentence}; {gap}.")


def test_a_corrected_p_value_decides():
    verdict, text = judged(p_value=0.02, p_adjusted=0.1)
    assert verdict == "no_evidence"
    assert "(p = 0.1, allowing for all that were compared)" in text


def test_a_gain_that_has_gone_is_named():
    verdict, text = judged(p_value=0.01, latest_third_gain=-0.01)
    assert verdict == "edge"
    assert text.endswith("a year, and its gain is gone in the latest third of the period.")


@pytest.mark.parametrize(
    ("own", "held", "gap"),
    [
        (metrics(0.05), metrics(0.09), "trailed buy-and-hold by 4.0% a year"),
        (metrics(0.0901), metrics(0.09), "matched buy-and-hold"),
        (metrics(1.1**12 - 1, 1 / 12), metrics(0, 1 / 12), "beat buy-and-hold by 10.0% in all"),
    ],
)
def test_the_gap_to_buy_and_hold(own, held, gap):
    sentence = f"Not tested for luck, so do not rely on it yet: after costs it {gap}."
    assert verdict_of(None, own, held) == ("not_tested", sentence)


class Reversal(Signal):
    def generate(self, bars):
        return -np.sign(bars.close.diff())


@pytest.mark.parametrize(
    ("strategy", "strength", "options", "verdict"),
    [
        (Reversal, 0.4, {}, "edge"),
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
