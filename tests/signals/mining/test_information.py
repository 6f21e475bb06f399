import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from signals.mining import information
from signals.mining.classification import Learning, cross_validate, error_rates, fit_classifier
from signals.mining.induction import generalise


def test_the_gain_of_outlook_in_the_tennis_table():
    outlook = np.repeat([0, 1, 2], [5, 4, 5])
    play = np.array([1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0])
    assert information.information_gain(outlook, play) == pytest.approx(0.247, abs=5e-4)


def test_the_three_entropies():
    shares, even = np.array([0.5, 0.3, 0.2, 0]), np.full(8, 1 / 8)
    assert information.shannon(shares) == pytest.approx(entropy(shares))
    for general in (information.renyi, information.tsallis):
        assert general(shares, 1.00001) == pytest.approx(entropy(shares), abs=1e-4)
    assert information.renyi(even, 1.45) == pytest.approx(np.log(8))
    assert information.tsallis(even, 2) == pytest.approx(7 / 8)


def test_entropy_cuts_find_planted_edges_and_none_in_noise():
    random = np.random.default_rng(0)
    values = random.random(2000)
    classes = (random.random(2000) < np.where((values > 0.3) & (values < 0.7), 0.9, 0.1)).astype(
        int
    )
    values[:50] = np.nan
    assert information.entropy_cuts(values, classes) == pytest.approx([0.3, 0.7], abs=0.01)
    assert information.entropy_cuts(random.random(2000), classes) == []


def test_the_ranking_puts_the_telling_column_first_and_passes_no_other():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((400, 30))).add_prefix("x")
    ranking = information.rank_by_gain(X, (X.x7.abs() > 0.8).to_numpy(int))
    assert ranking.series[ranking.p < 0.05].tolist() == ["x7"]


def test_many_valued_text_climbs_its_hierarchy_or_is_removed():
    table = pd.DataFrame({"name": list("abcd"), "city": ["Lyon", "Nice", "Bonn", "Ulm"], "n": 1})
    parents = {"Lyon": "France", "Nice": "France", "Bonn": "Germany", "Ulm": "Germany"}
    general, climbed, removed = generalise(table, 2, parents)
    assert (climbed, removed) == (["city"], ["name"])
    assert general.city.tolist() == ["France", "France", "Germany", "Germany"]


def test_rules_name_the_planted_cut_category_and_missing_value():
    random = np.random.default_rng(0)
    debt = random.integers(0, 10, 900).astype(float)
    table = pd.DataFrame({"debt": debt, "audit": random.choice(["clean", "qualified"], 900)})
    table["sales"] = np.where(random.random(900) < 0.1, np.nan, random.random(900))
    classes = (((debt > 6) & (table.audit == "qualified")) | table.sales.isna()).to_numpy(int)
    classifier = fit_classifier(table, classes, Learning())
    words = " | ".join(classifier.rules().values())
    assert all(part in words for part in ("debt > 6", "audit is", "sales is not missing"))
    assert "0.5" not in words
    assert classifier.predict(table).eq(classes == 1, axis=0).all(axis=None)


def test_keeping_a_firm_in_one_fold_stops_it_being_recognised():
    random = np.random.default_rng(0)
    firms = np.repeat(np.arange(30), 20)
    table, classes = pd.DataFrame({"size": random.random(30)[firms]}), firms % 2

    def accuracy(groups):
        flags = cross_validate(table, classes, groups, 3, Learning(max_depth=12))
        return (flags["tree"] == classes).mean()

    assert accuracy(None) > 0.8 > 0.7 > accuracy(firms)


def test_error_rates_by_hand():
    classes = np.repeat([1, 0], [4, 10])
    flagged = np.array([1, 1, 1, 0, 1, *[0] * 9], bool)
    rates = error_rates(flagged, classes, base_rate=0.1)
    assert (rates["type_1_error"], rates["type_2_error"]) == pytest.approx((0.25, 0.1))
    assert rates["precision"] == pytest.approx(0.075 / (0.075 + 0.09))
    assert rates["p"] == pytest.approx(41 / 1001)
