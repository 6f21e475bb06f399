"""The exhaustive search of rules, and its walk-forward form."""

from itertools import combinations, product

import numpy as np
import pytest
from patterns import planted_rule
from pytest import approx

from backtests import backtest
from signals.mining.rules.conditions import stepped
from signals.mining.rules.screen import SteppedRows, feature_sets, rule_count, screen

COMPARE = {"<=": np.less_equal, ">": np.greater, "==": np.equal}


def brute_force(values, conditions, gains, horizons, cost):
    """Every rule's score, from the raw values."""
    holds = {
        one: COMPARE[one.sign](values[one.feature], one.level) for own in conditions for one in own
    }
    lasts = {one: (held[1:] & held[:-1]).sum() / held[:-1].sum() for one, held in holds.items()}
    scores = {}
    for length in (1, 2, 3):
        for rule in (one for some in combinations(conditions, length) for one in product(*some)):
            held = np.all([holds[one] for one in rule], axis=0)
            stays, count = np.prod([lasts[one] for one in rule]), held.sum()
            near = int(stays * 64 + 0.5) / 64
            for (at, bars), side in product(enumerate(horizons), (1, -1)):
                variance = sum(near ** abs(a - b) for a in range(bars) for b in range(bars))
                gain = side * gains[held, at].sum() - cost * count * (1 - stays)
                is_enough = count * (1 - stays) >= 30
                scores[rule, side, bars] = (
                    gain / (count * variance) ** 0.5 if is_enough else -np.inf
                )
    return scores


@pytest.mark.parametrize("seed", range(3))
def test_the_search_equals_brute_force(seed):
    random, rows, horizons = np.random.default_rng(seed), 900, (1, 5)
    values = {
        "plain": random.normal(size=rows),
        "slow": np.convolve(random.normal(size=rows), np.ones(4), "same"),
        "holed": np.where(random.random(rows) < 0.2, np.nan, random.integers(4, size=rows)),
        "weekday": np.arange(rows) % 5.0,
    }
    gains = random.normal(size=(rows, 2)).astype(np.float32)
    every = np.ones(rows, bool)
    steps, conditions = zip(*(stepped(*one, every)[0] for one in values.items()), strict=True)
    cells, sets = (
        SteppedRows(np.array(steps), conditions, gains, horizons, 0.05),
        feature_sets(4, 3, 4),
    )
    scores, best = brute_force(values, conditions, gains, horizons, 0.05), {}
    for (rule, _, bars), score in scores.items():
        key = tuple(one.feature for one in rule), bars
        best[key] = max(best.get(key, -np.inf), score)
    found = screen(cells, sets, keep=100)
    assert rule_count(cells, sets) == len(scores)
    assert len(found) == np.isfinite(list(best.values())).sum() > 20
    for rule in found:
        key = tuple(one.feature for one in rule.conditions), rule.horizon
        assert [scores[rule[:3]], best[key]] == approx([rule.score] * 2, abs=1e-5)


def test_thresholds_are_round_and_near_the_quantiles():
    values = np.random.default_rng(0).normal(0, 0.03, 5000)
    conditions = stepped("return_5", values, np.ones(5000, bool))[0].conditions
    assert [one.level for one in conditions] == approx(
        [-0.038, -0.02, 0, 0, 0.02, 0.038], abs=0.002
    )
    assert str(conditions[1]) == "5-bar return <= -2.1%"


def test_the_walk_forward_form_trades_a_planted_rule_and_writes_it_down(tmp_path):
    market, sides = planted_rule(16, 1500, 1500)
    params = {"horizon": 1, "hold_bars": 1}
    result = backtest("rule_miner", market, params=params, quick=True, engine="compiled")
    held = result.weights.SIM0.to_numpy()[1:]
    assert np.corrcoef(held, sides[-len(held) - 1 : -1])[0, 1] > 0.5
    result.save(tmp_path / "out")
    assert "for 1 bar when" in (tmp_path / "out/rules.md").read_text()
