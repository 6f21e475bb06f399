from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPRegressor

from feeds.simulator import simulate_bars
from signals import BPNet
from signals.models import network


def curved(seed, count=750, strength=0.01):
    """Returns depend on the size of `a` and not on its sign, so no straight line can tell them."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.standard_normal((count, 4)), columns=list("abcd"))
    return X, strength * (X.a.abs() - 0.8) + random.normal(0, 0.005, count)


def test_the_label_is_the_return_to_the_mean_of_the_next_closes():
    labels = BPNet(horizon=2).label(pd.DataFrame({"close": [100.0, 102.0, 108.0, 96.0]}))
    assert labels.tolist() == pytest.approx([0.05, 0, np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize("holdout", [0, 0.2])
@pytest.mark.parametrize("seed", range(3))
def test_it_learns_a_curve_and_names_the_input_that_matters(seed, holdout):
    model = BPNet(seed=seed, holdout=holdout)
    table = model.assess(model.fit(*curved(seed)), *curved(seed + 10))
    later = table.set_index("measure")["later"]
    assert later["error saved over the training mean"] > 0.3
    assert later["importance of a"] > 10 * later[[f"importance of {n}" for n in "bcd"]].abs().max()
    assert "most error there: a (" in model.summarise(table)


def test_a_holdout_stops_a_network_from_learning_noise():
    def later_error(**options):
        model = BPNet(weight_decay=0, epochs=150, hidden_units=20, networks=1, **options)
        X, y = curved(1, strength=0)
        return np.mean((model.forecast(model.fit(*curved(0, 80, strength=0)), X) - y) ** 2)

    assert later_error(holdout=0.3) < 0.9 * later_error()


def test_signs_need_a_forecast_beyond_the_threshold():
    model, (X, y) = BPNet(threshold=0.002), curved(0)
    fitted = model.fit(X, y)
    forecast, signs = model.forecast(fitted, X), model.decide(fitted, X)
    np.testing.assert_equal(
        signs, np.select([forecast > 0.002, forecast < -0.002], [1, -1], np.nan)
    )
    for rows, words in (
        (signs == 1, "-> buy"),
        (signs == -1, "-> sell"),
        (np.isnan(signs), "stands"),
    ):
        assert words in model.reason(fitted, X[rows].head(1))


def test_the_forecast_is_the_mean_of_different_networks_and_the_seed_changes_them():
    model, (X, y) = BPNet(), curved(0)
    fitted = model.fit(X, y)
    each = [model.forecast(replace(fitted, networks=(one,)), X) for one in fitted.networks]
    assert model.forecast(fitted, X) == pytest.approx(np.mean(each, axis=0))
    assert not np.allclose(each[0], each[1])
    assert not np.allclose(model.forecast(BPNet(seed=1).fit(X, y), X), np.mean(each, axis=0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_predicts_as_sklearn_does():
    X, y = (part.to_numpy() for part in curved(0))
    regressor = MLPRegressor(activation="tanh", max_iter=3, random_state=0).fit(X, y)
    assert network.Network.from_sklearn(regressor).predict(X) == pytest.approx(regressor.predict(X))


@pytest.mark.parametrize("options", [{"learning_rate": 10}, {"hidden_units": 60}])
def test_a_step_that_overshoots_is_halved_until_the_network_learns(options):
    model = BPNet(networks=1, **options)
    bars = simulate_bars(700, pattern="trend", strength=0.01, volatility=0.005)
    X, y = model.features(bars)[60:-5], model.label(bars)[60:-5]
    assert np.mean((model.forecast(model.fit(X, y), X) - y) ** 2) < 0.7 * y.var()


@pytest.mark.parametrize("holdout", [0, 0.2])
def test_ctrl_c_during_training_is_not_swallowed(monkeypatch, holdout):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        BPNet(holdout=holdout).fit(*curved(0))
