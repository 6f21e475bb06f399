from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from feeds.simulator import simulate_bars
from signals import BiasTree
from signals.models.bias_tree import GaussianNode
from signals.models.labels import bar_numbers, purged_folds
from signals.walk import walk_forward

NODES = ["tree", "gaussian"]


def planted(seed, count=1500):
    """`a` gives the direction; `b` whether a rise is large."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.standard_normal((count, 3)), columns=list("abc"))
    returns = np.where(X.a > 0, np.where(X.b > 0, 0.05, 0.008), -0.02)
    return X, pd.Series(returns + random.normal(0, 0.005, count))


def latest_fit(model):
    walk = walk_forward(model, simulate_bars(1000, seed=2, pattern="trend", strength=0.005))
    return walk.fits[-1].fitted, walk.features.dropna()


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize("seed", range(3))
def test_layer_2_keeps_the_large_rises_among_those_that_layer_1_passes(node, seed):
    model = BiasTree(node=node, min_gain=0.02, up_threshold=0.55, buy_threshold=0.55)
    fitted, (X, _) = model.fit(*planted(seed)), planted(seed + 10)
    assert np.mean((fitted.chances(X.to_numpy())[0] >= 0.55) == (X.a > 0)) > 0.9
    assert np.mean(model.decide(fitted, X) == ((X.a > 0) & (X.b > 0))) > 0.9


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize("threshold", ["up_threshold", "buy_threshold"])
def test_raising_a_threshold_never_adds_a_buy(node, threshold):
    model = BiasTree(node=node)
    fitted, X = latest_fit(model)
    buys = [model.decide(replace(fitted, **{threshold: t}), X) for t in np.linspace(0, 1, 21)]
    assert (np.diff(np.array(buys, int), axis=0) <= 0).all()
    assert buys[0].sum() > buys[-1].sum()


@pytest.mark.parametrize("node", NODES)
def test_a_second_threshold_of_0_is_layer_1_alone(node):
    model = BiasTree(node=node, up_threshold=0.55, buy_threshold=0)
    fitted, X = latest_fit(model)
    assert (model.decide(fitted, X) == (fitted.up.probability(X.to_numpy()) >= 0.55)).all()


@pytest.mark.parametrize("tickers", [1, 3])
def test_folds_cover_every_row_and_train_on_no_overlapping_label(tickers):
    dates = pd.bdate_range("2020", periods=100).repeat(tickers)
    bars, folds = np.arange(100).repeat(tickers), list(purged_folds(bar_numbers(dates), 3, 7))
    assert np.concatenate([bars[block] for _, block in folds]).tolist() == bars.tolist()
    for training, block in folds:
        distance = np.abs(bars[:, None] - bars[block]).min(axis=1)
        assert training.tolist() == np.flatnonzero(distance > 7).tolist()


def test_by_default_each_layer_asks_for_more_than_any_bar_gives():
    X, y = planted(0)
    fitted = BiasTree(min_gain=0.02).fit(X, y)
    assert (fitted.up_threshold, fitted.buy_threshold) == ((y > 0).mean(), (y > 0.02).mean())


def test_layer_2_learns_from_what_layer_1_passes_out_of_fold():
    X, y = planted(0, 300)
    X["c"] = np.arange(300)
    seen = []

    class Memoriser:
        """Sure of the rows that it was trained on, and guesses by `b` elsewhere."""

        def __init__(self, rows):
            self.rows = rows

        def probability(self, X):
            return np.where(np.isin(X[:, 2], self.rows), 1.0, 0.6 * (X[:, 1] > 0))

    class Spied(BiasTree):
        def learner(self, X, y, names):
            seen.append(X)
            return Memoriser

    Spied().fit(X, y)
    assert seen[1][:, 2].tolist() == X.c[X.b > 0].tolist()
    assert seen[1][:, 3] == pytest.approx(60)


def test_the_gaussian_node_is_bayes_rule():
    X, returns = planted(1, 4000)
    X, y = X.to_numpy(), returns.to_numpy() > 0.02
    joint = [
        np.mean(y == label) * multivariate_normal(rows.mean(axis=0), np.cov(rows.T)).pdf(X)
        for label, rows in ((False, X[~y]), (True, X[y]))
    ]
    node = GaussianNode.fit(X, y, "abc", shrinkage=1e-9)
    assert node.probability(X) == pytest.approx(joint[1] / sum(joint), abs=2e-3)


def test_tuning_raises_the_thresholds_when_that_buys_more_accurately():
    def graded(seed):
        random = np.random.default_rng(seed)
        X = pd.DataFrame({"a": random.standard_normal(3000)})
        return X, 0.02 * (X.a + random.standard_normal(3000))

    def accuracy(model):
        X, y = graded(1)
        return np.mean(y[model.decide(model.fit(*graded(0)), X)] > 0)

    plain = BiasTree(node="gaussian", up_threshold=0.5, buy_threshold=0.5)
    assert accuracy(plain.model_copy(update={"tune": True})) > accuracy(plain) + 0.05


def test_tuning_keeps_the_given_thresholds_without_30_buys_to_judge_by():
    fitted = BiasTree(tune=True, up_threshold=0.57, buy_threshold=0.55, horizon=1).fit(
        *planted(0, 90)
    )
    assert (fitted.up_threshold, fitted.buy_threshold) == (0.57, 0.55)


def test_a_window_of_rises_alone_teaches_nothing():
    X, y = planted(0)
    model = BiasTree(up_threshold=0, buy_threshold=0)
    assert not model.decide(model.fit(X, y.abs()), X).any()


def test_the_assessment_counts_the_later_bars():
    model, (X, y) = BiasTree(min_gain=0.02), planted(1)
    fitted = model.fit(*planted(0))
    table, bought = model.assess(fitted, X, y), model.decide(fitted, X)
    assert table.loc[0, ["later_cases", "later_hit_rate", "later_mean_return"]].tolist() == (
        pytest.approx([bought.sum(), np.mean(y[bought] > 0), y[bought].mean()])
    )
    cases = table.groupby("says")["later_cases"].sum()
    assert cases["layer 1: pass"] + cases["layer 1: stay out"] == len(y)
    assert cases["layer 2: buy"] == bought.sum()
    assert f"of {bought.sum()} buy signals" in model.summarise(table)
    assert "-> buy" in model.reason(fitted, X[bought].head(1))
    assert "-> stay out" in model.reason(fitted, X[~bought].head(1))
