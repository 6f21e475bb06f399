"""The bitset search and the interval forecast, against plain loops over pairs."""

from functools import cache
from itertools import combinations, permutations, product
from statistics import NormalDist

import numpy as np
import pytest
from pytest import approx

from feeds.simulator import simulate_bars
from signals import week_terms
from signals.models.mmdr.forecast import Bounds, RuleSet
from signals.models.mmdr.search import Rule, find_rules, most_specific


def holds(comparison, first, second):
    term, lower = divmod(comparison, 2)
    return first[term] < second[term] if lower else first[term] > second[term]


def brute_force(terms, targets, max_depth, significance, min_objects, min_probability):
    """Every rule there is, judged pair by pair."""
    objects = len(targets)
    pairs = np.array(
        [(a, b) for a, b in permutations(range(objects), 2) if targets[a] != targets[b]]
    )
    concluded = targets[pairs[:, 0]] > targets[pairs[:, 1]]

    @cache
    def meets(rule):
        met = [holds(comparison, terms[pairs[:, 0]].T, terms[pairs[:, 1]].T) for comparison in rule]
        return np.all([np.ones(len(pairs), bool), *met], axis=0)

    def p_value(rule, sub_rule):
        base, share = concluded[meets(sub_rule)].mean(), meets(rule)[meets(sub_rule)].mean()
        products = (meets(rule) - share) * (concluded - base) * meets(sub_rule)
        by_object = np.bincount(pairs.ravel(), products.repeat(2), objects)
        independent = meets(rule).sum() * base * (1 - base) * (1 - share)
        return NormalDist().cdf(
            -products.sum() / max(objects * by_object.var(), independent) ** 0.5
        )

    found = {}
    for depth in range(1, max_depth + 1):
        for chosen in combinations(range(terms.shape[1]), depth):
            for rule in product(*((2 * term, 2 * term + 1) for term in chosen)):
                parents = list(combinations(rule, depth - 1))
                if len(np.unique(pairs[meets(rule)])) < min_objects:
                    continue
                if depth > 2 and not found.keys() & parents:
                    continue
                probability = concluded[meets(rule)].mean()
                sub_rules = (sub for size in range(depth) for sub in combinations(rule, size))
                if all(probability > concluded[meets(sub)].mean() for sub in sub_rules):
                    weakest = max(p_value(rule, parent) for parent in parents)
                    if weakest < significance:
                        found[rule] = Rule(rule, probability, meets(rule).sum(), weakest)
    return {key: rule for key, rule in found.items() if rule.probability >= min_probability}


def sample(seed, objects):
    """Odd seeds are rounded, to make ties."""
    random = np.random.default_rng(seed)
    terms = random.standard_normal((objects, 5))
    targets = terms @ [1, -1, 0.8, 0.7, 0] + random.standard_normal(objects)
    return (terms.round(), targets.round()) if seed % 2 else (terms, targets)


def search(terms, targets, **changes):
    settings = {"max_depth": 4, "significance": 0.05, "min_objects": 10, "min_probability": 0.5}
    return find_rules(terms, targets, **settings | changes)


def test_the_search_equals_brute_force():
    families = set()
    for seed, objects in enumerate([12, 25, 40, 63, 64, 65, 70, 130]):
        settings = {
            "max_depth": 5 - seed % 3,
            "significance": [0.05, 0.2, 0.4][seed % 3],
            "min_objects": objects - seed,
            "min_probability": [0.5, 0.7][seed // 4],
        }
        rules = find_rules(*sample(seed, objects), **settings)
        expected = brute_force(*sample(seed, objects), **settings)
        assert sorted(rule.comparisons for rule in rules) == sorted(expected)
        for rule in rules:
            assert rule[1:] == approx(expected[rule.comparisons][1:])
        families |= {rule.family for rule in rules}
    assert families == {"H1", "H2", "H3", "H4"}


def test_only_the_most_significant_parents_grow_when_they_are_limited():
    every, few = (search(*sample(0, 130), max_depth=3, max_parents=limit) for limit in (None, 1))
    best = min((rule for rule in every if rule.family == "H2"), key=lambda rule: rule.p_value)
    grown = [r for r in every if r.family != "H3" or set(best.comparisons) < set(r.comparisons)]
    assert few == grown != every


def test_a_single_comparison_has_kendalls_probability():
    from scipy.stats import kendalltau

    terms, targets = sample(0, 100)
    (rule,) = search(terms[:, :1], targets)
    assert rule.pairs == 100 * 99 / 2
    assert 2 * rule.probability - 1 == approx(kendalltau(terms[:, 0], targets).statistic)


def test_the_test_keeps_its_level_on_random_walks():
    """Fisher's test on pairs, which are not independent, would pass most of these."""
    passed = tried = 0
    for seed in range(12):
        close = simulate_bars(7600, seed=seed).close
        terms = week_terms(close).to_numpy()[5:7505:5].reshape(10, 150, 20)
        targets = (close.shift(-5) / close - 1).to_numpy()[5:7505:5].reshape(10, 150)
        for objects in zip(terms, targets, strict=True):
            passed += len(search(*objects, max_depth=1))
            tried += 40
    assert 0.03 < passed / tried < 0.07


def test_one_lucky_object_makes_no_rule_however_many_pairs_it_is_in():
    targets = np.arange(200.0)
    assert search((targets == 199)[:, None], targets) == []
    assert search((targets >= 180)[:, None], targets)[0].probability == 1


def test_a_premise_that_adds_nothing_is_left_out():
    terms, targets = sample(0, 100)
    twice = np.column_stack([terms[:, 0], 2 * terms[:, 0], np.ones(100)])
    assert [rule.comparisons for rule in search(twice, targets)] == [(0,), (2,)]


def test_the_most_specific_rules_end_their_chains():
    rules = [Rule(comparisons, 0.7, 99, 0.01) for comparisons in [(0,), (3,), (0, 4), (0, 4, 7)]]
    assert most_specific(rules) == {rules[1], rules[3]}


def test_an_interval_by_hand():
    past, targets = np.arange(1.0, 7)[:, None], np.array([-3.0, -1, 2, 4, 5, 9])
    rule_set = RuleSet(past, targets, [Rule((0,), 1.0, 15, 0.01)])
    bounds = Bounds(*rule_set.bounds(np.array([[3.5], [7], [0]]), 0.6))
    assert bounds.lower.tolist() == [-1, 2, -np.inf]
    assert bounds.upper.tolist() == [5, np.inf, 4]
    assert (bounds.for_rise.tolist(), bounds.for_fall.tolist()) == ([1, 4, 0], [0, 0, 2])


@pytest.mark.parametrize("seed", [0, 1])
def test_intervals_equal_quantiles_of_the_listed_bounds(seed):
    terms, targets = sample(seed, 70)
    order = np.argsort(targets[:60])
    rules = search(terms[:60], targets[:60], significance=0.2)
    found = RuleSet(terms[order], targets[order], rules).bounds(terms[60:], 0.75)
    for new, bounds in zip(terms[60:], found.T, strict=True):
        lower, upper = [], []
        for rule, past in product(rules, range(60)):
            if all(holds(comparison, new, terms[past]) for comparison in rule.comparisons):
                lower.append(targets[past])
            if all(holds(comparison, terms[past], new) for comparison in rule.comparisons):
                upper.append(targets[past])
        sides = [-np.array(lower), np.array(upper)]
        ends = [np.quantile(x, 0.75, method="inverted_cdf") if len(x) else np.inf for x in sides]
        assert bounds.tolist() == [-ends[0], ends[1], *((side < 0).sum() for side in sides)]
