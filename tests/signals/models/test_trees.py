import re

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from signals.models.trees import BinnedFeatures, Tree, error_bound


def noisy_rows(seed, count=400):
    random = np.random.default_rng(seed)
    X = random.standard_normal((count, 3)) * [1, 30, 0.002]
    return X, (X[:, 0] > 0.3) & (X[:, 1] < 10) ^ (random.random(count) < 0.2)


def stump(cases, hits):
    children = np.array([[1, -1, -1], [2, -1, -1]])
    counts = (np.array([sum(pair), *pair]) for pair in (cases, hits))
    return Tree(("20-bar return (%)",), np.zeros(3, int), np.full(3, -4.0), *children, *counts)


@pytest.mark.parametrize(("cases", "bound"), [(6, 0.206), (9, 0.143), (1, 0.750)])
def test_error_bound_gives_the_figures_of_c45(cases, bound):
    assert error_bound(0, cases) == pytest.approx(bound, abs=5e-4)


def test_pruning_drops_a_split_only_when_estimated_errors_do_not_rise():
    # 6 * 0.206 + 9 * 0.143 = 2.52 estimated errors when split; 15 * 0.088 = 1.32 as one leaf.
    assert stump((6, 9), (6, 9)).pruned().rules() == {0: "always"}
    assert len(stump((6, 9), (6, 0)).pruned().rules()) == 2


def test_pruning_noise_leaves_fewer_rules_that_still_cover_every_case():
    X, y = noisy_rows(0)
    tree = BinnedFeatures.of(X, "abc").grow(y, max_depth=None, min_leaf=2)
    sizes = [len(each.rules()) for each in (tree, tree.pruned(0.25), tree.pruned(0.01))]
    assert sizes[0] > sizes[1] > sizes[2] > 1
    assert tree.cases[list(tree.pruned().rules())].sum() == len(y)


def test_a_tree_read_from_sklearn_sorts_rows_as_sklearn_does():
    X, y = noisy_rows(1)
    classifier = DecisionTreeClassifier(max_depth=5, random_state=0).fit(X, y)
    tree, later = Tree.from_sklearn(classifier, "abc"), noisy_rows(2)[0]
    leaves = tree.leaves_of(later)
    assert (leaves == classifier.apply(later)).all()
    assert (tree.hits / tree.cases)[leaves] == pytest.approx(classifier.predict_proba(later)[:, 1])


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("seed", range(3))
def test_the_printed_rules_select_exactly_the_cases_that_they_count(seed, criterion):
    X, y = noisy_rows(seed)
    tree = BinnedFeatures.of(X, "abc").grow(y, max_depth=4, min_leaf=5, criterion=criterion)
    leaves = tree.leaves_of(X)
    for leaf, rule in tree.rules().items():
        chosen = np.ones(len(X), bool)
        for condition in rule.split(" and "):
            low, name, sign, limit = re.fullmatch(
                r"(?:(\S+) < )?(\w) (\S+) (\S+)", condition
            ).groups()
            values = X[:, "abc".index(name)]
            chosen &= values <= float(limit) if sign == "<=" else values > float(limit)
            chosen &= values > float(low or "-inf")
        assert (chosen == (leaves == leaf)).all()
        assert (chosen.sum(), y[chosen].sum()) == (tree.cases[leaf], tree.hits[leaf])


def test_rules_read_as_sentences_with_the_likeliest_first():
    sentences = stump((15, 85), (3, 54)).sentences(0.5, "buy", "rose")
    assert list(sentences.values()) == [
        "20-bar return > -4% -> buy: 64% of 85 cases rose",
        "20-bar return <= -4% -> stay out: 20% of 15 cases rose",
    ]


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize(("label", "chance"), [(True, 0.9), (False, 0.1)])
def test_one_class_gives_one_leaf_with_laplaces_estimate(label, chance, criterion):
    X = np.ones((8, 1))
    tree = BinnedFeatures.of(X, "a").grow(
        np.full(8, label), max_depth=3, min_leaf=1, criterion=criterion
    )
    assert tree.probability(X) == pytest.approx(chance)
