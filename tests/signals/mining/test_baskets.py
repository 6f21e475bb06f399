import numpy as np
import pandas as pd
import pytest
from mlxtend.frequent_patterns import apriori, association_rules
from scipy.stats import chi2_contingency

from feeds.errors import InputError
from signals.mining.baskets import check_size, mine_rules, score, to_baskets

LIMITS = {"min_support": 0.1, "min_confidence": 0.5, "most_items": 2, "keep": 10_000}


def test_wittmans_top_rule():
    software = np.arange(155) < 67
    internet = (np.arange(155) >= 5) & (np.arange(155) < 80)
    scores = score(software[:, None], np.column_stack([~internet, internet]))
    assert scores.support[0, 1] == pytest.approx(0.4)
    assert scores.confidence[0, 1] == pytest.approx(0.9254, abs=5e-5)
    assert scores.lift[0, 1] == pytest.approx(62 / 67 / (75 / 155))
    yates = chi2_contingency([[62, 5], [13, 75]]).statistic
    assert scores.direction_z[0, 1] == pytest.approx((yates * 154 / 155) ** 0.5)


def test_rules_are_those_of_mlxtend(grouped_returns):
    baskets = to_baskets(grouped_returns(2, 3)[0].T, 0.005)
    ours, count = mine_rules(baskets, baskets, lag=0, **LIMITS)
    theirs = association_rules(apriori(pd.DataFrame(baskets), 0.1, max_len=3), min_threshold=0.5)
    expected = {
        (tuple(sorted(rule.antecedents)), *rule.consequents): pytest.approx(
            (rule.support, rule.confidence, rule.lift)
        )
        for rule in theirs.itertuples()
        if len(rule.consequents) == 1 and rule.lift > 1
    }
    assert count == len(expected) > 50
    assert {(r.premise, r.conclusion): r[3:6] for r in ours.itertuples()} == expected


def test_a_planted_lagged_rule_holds_on_later_data():
    changes = np.random.default_rng(0).normal(0, 0.02, (600, 4))
    changes[1:, 2] -= changes[:-1, 0]
    baskets = to_baskets(changes, 0.01)
    rules, _ = mine_rules(baskets[:400], baskets[400:], lag=1, **LIMITS | {"most_items": 1})
    held = rules[rules.later_p < 0.05]
    assert set(zip(held.premise, held.conclusion, strict=True)) == {((0,), 6), ((4,), 2)}


def test_clustered_volatility_gives_lift_but_no_direction():
    calm_or_wild = np.tile(np.repeat([0.002, 0.05], 50), 10)[:, None]
    baskets = to_baskets(np.random.default_rng(0).normal(0, calm_or_wild, (1000, 4)), 0.01)
    rules, _ = mine_rules(baskets[:600], baskets[600:], lag=1, **LIMITS | {"min_confidence": 0.3})
    assert len(rules) > 5
    assert rules.later_lift.median() > 1.7
    assert rules.later_p.min() > 0.05


def test_a_search_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="Lower max_premises"):
        check_size(500, 2)
