"""Least squares and forecast comparisons whose errors allow for dependent rows."""

from typing import Any

import numpy as np
from scipy.special import stdtr


def robust_fit(y: Any, X: Any, lags: int) -> Any:
    """statsmodels' OLS with Newey-West errors. `X` holds its own constant."""
    from statsmodels.regression.linear_model import OLS

    return OLS(y, X).fit(cov_type="HAC", cov_kwds={"maxlags": lags})


def chance_of_mean(gains: np.ndarray, lags: int) -> float:
    """The one-sided p-value that the mean gain is above 0 (Diebold and Mariano's test).

    An error estimated over many lags is itself uncertain, hence Student's t and not the normal.
    """
    if np.ptp(gains) == 0:
        return 1.0
    t = robust_fit(gains, np.ones(len(gains)), lags).tvalues[0]
    return float(stdtr(len(gains) / (lags + 1), -t))


def against_the_mean(
    actual: np.ndarray, forecast: np.ndarray, mean: np.ndarray | float, lags: int = 4
) -> tuple[float, float]:
    """Out-of-sample R squared against forecasting the past `mean`, and Clark and West's p-value.

    The p-value is 1 unless the forecasts did beat the mean.
    """
    r_squared = 1 - np.sum((actual - forecast) ** 2) / np.sum((actual - mean) ** 2)
    if not r_squared > 1e-9:
        return float(r_squared), 1.0
    return float(r_squared), chance_of_mean((actual - mean) * (forecast - mean), lags)


def with_constant(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def linear_forecast(X: np.ndarray, y: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Fit `y` on `X` and a constant, and apply the fit to the rows `ahead`."""
    return with_constant(ahead) @ np.linalg.lstsq(with_constant(X), y)[0]
