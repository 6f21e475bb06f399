import numpy as np
import pandas as pd
import pytest
from arch import arch_model

from feeds import simulate_bars
from signals.mining.volatility import forecast_volatility, score_forecasts

TRAIN, HORIZON = 1200, 5


@pytest.fixture(scope="module")
def returns():
    variance, values = 1.0, []
    for shock in np.random.default_rng(0).standard_normal(1800):
        values.append(variance**0.5 * shock)
        variance = 0.03 + 0.15 * values[-1] ** 2 + 0.82 * variance
    return pd.Series(values)


@pytest.fixture(scope="module")
def forecasts(returns):
    return forecast_volatility(returns, TRAIN, HORIZON)


def test_garch_recovers_its_parameters_and_igarch_is_integrated(forecasts):
    garch, igarch = (forecasts.parameters[name] for name in ("GARCH", "IGARCH"))
    assert (garch["alpha"], garch["beta"]) == pytest.approx((0.15, 0.82), abs=0.05)
    assert igarch["alpha"] + igarch["beta"] == pytest.approx(1, abs=1e-5)


def test_ewma_and_the_target_match_pandas(returns, forecasts):
    squares = (returns - returns[:TRAIN].mean()) ** 2
    ewma = squares.ewm(alpha=0.06, adjust=False).mean() ** 0.5
    assert forecasts.models["EWMA"].to_numpy() == pytest.approx(ewma[TRAIN - 1 :].to_numpy())
    assert forecasts.realised[1300] == pytest.approx(squares[1301:1306].mean() ** 0.5)


def test_no_forecast_changes_when_later_returns_do(returns, forecasts):
    changed = forecast_volatility(returns.where(returns.index < TRAIN + 2, 3.0), TRAIN, HORIZON)
    pd.testing.assert_frame_equal(changed.models.iloc[:3], forecasts.models.iloc[:3])
    assert len(changed.models.columns) == 10


def test_every_fitted_model_beats_a_constant_on_clustered_volatility(forecasts):
    scores = score_forecasts(forecasts, HORIZON).set_index("model")
    assert (scores.qlike.drop(["constant", "trailing"]) < scores.qlike["constant"]).all()


def test_egarch_forecasts_equal_archs_simulation_from_every_bar():
    returns = 100 * np.log(simulate_bars(600, seed=1).close).diff().dropna()
    made = forecast_volatility(returns, 500, 5)
    shocks, fitted = returns - returns[:500].mean(), list(made.parameters["EGARCH"].values())
    run = arch_model(shocks.to_numpy(), mean="Zero", vol="EGARCH", o=1, rescale=False).fix(fitted)
    draws = np.random.default_rng(0).standard_normal((200, 5))
    how = {"method": "simulation", "simulations": 200, "rng": lambda _: draws}
    variance = run.forecast(horizon=5, start=499, reindex=False, **how).variance
    np.testing.assert_allclose(made.models["EGARCH"], np.sqrt(variance.mean(axis=1)), 1e-9)
