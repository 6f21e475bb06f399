"""Factors of a large panel and the risk-return relation, after Ludvigson and Ng (2007)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signals.mining.regression import linear_forecast, robust_fit, with_constant
from signals.mining.representations import principal_components, unit_rows
from signals.mining.selection import best_subset, information_criterion

_WANDERS = 0.95  # a lag-one autocorrelation above this is taken for a unit root
_HAC_LAGS = 4


@dataclass(frozen=True)
class Factors:
    scores: np.ndarray  # dates x factors, each with variance 1
    variance_shares: np.ndarray  # of every component, chosen or not


def make_stationary(series: pd.Series, code: int) -> pd.Series:
    """FRED-MD's codes: 1 level, 2 and 3 differences, 4 log, 5 and 6 its differences.

    7 is the difference of the growth rate.
    """
    if code == 7:
        return (series / series.where(series != 0).shift() - 1).diff()
    if code >= 4:
        series = np.log(series.where(series > 0))
    for _ in range((code - 1) % 3):
        series = series.diff()
    return series


def guess_code(series: pd.Series) -> int:
    """A series that wanders is differenced, in logs if it is positive."""
    values = series.dropna().to_numpy()
    if len(values) < 3:
        return 1
    before, after = unit_rows(np.array([values[:-1], values[1:]]))
    if before @ after <= _WANDERS:
        return 1
    return 5 if values.min() > 0 else 2


def most_factors(shape: tuple[int, ...], asked: int) -> int:
    """Bai and Ng's criterion always favours a count near the panel's width, so none is tried."""
    return min(asked, min(shape) // 3)


def extract_factors(panel: np.ndarray, most: int) -> Factors:
    """Principal components of the standardised columns, as many as Bai and Ng's ICp2 keeps."""
    dates, series = panel.shape
    smaller = min(dates, series)
    most = most_factors(panel.shape, most)
    standard = unit_rows(panel.T).T
    scores, squares = principal_components(standard, most)
    unexplained = (squares.sum() - np.append(0, squares[:most].cumsum())).clip(1e-12)
    penalty = (dates + series) / (dates * series) * np.log(smaller)
    count = int(np.argmin(np.log(unexplained) + penalty * np.arange(most + 1)))
    scores = scores[:, :count] / scores[:, :count].std(axis=0)
    loadings = standard.T @ scores
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(count)])
    return Factors(scores * signs, squares / squares.sum())


def regress(X: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """The terms that the BIC keeps, with Newey-West t-values, and the fitted values."""
    return _terms(X.iloc[:, _kept(X.to_numpy(), y)], y)


def forecast_recursively(
    panel: np.ndarray, rows: np.ndarray, targets: np.ndarray, first: int, most: int
) -> np.ndarray:
    """Forecast `targets[i]` from row `rows[i]` of the panel, for each i from `first`.

    The factors, their number and the regression are all estimated afresh from the rows up to
    that one. Each earlier target must be known by then. `targets` has a column for each thing
    to forecast.
    """
    forecasts = np.full(targets.shape, np.nan)
    for now in range(first, len(rows)):
        scores = extract_factors(panel[: rows[now] + 1], most).scores[rows[: now + 1]]
        for column, y in enumerate(targets[:now].T):
            X = scores[:, _kept(scores[:now], y)]
            forecasts[now, column] = linear_forecast(X[:now], y, X[now:])[0]
    return forecasts


def risk_return(mean: np.ndarray, volatility: np.ndarray) -> pd.DataFrame | None:
    """Regress the fitted mean on the fitted volatility and both lags. None if either is level."""
    if min(np.ptp(mean), np.ptp(volatility)) < 1e-12:
        return None
    X = {
        "volatility": volatility[1:],
        "last volatility": volatility[:-1],
        "last mean": mean[:-1],
    }
    if abs(np.corrcoef(mean, volatility)[0, 1]) > 1 - 1e-9:  # both follow the same one factor
        X = {"volatility": volatility[1:]}
    terms = _terms(pd.DataFrame(X), mean[1:])[0]
    return terms if len(X) > 1 else terms.assign(t=np.nan)


def _kept(X: np.ndarray, y: np.ndarray) -> list[int]:
    return best_subset(information_criterion(X, y), X.shape[1])


def _terms(X: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    fit = robust_fit(y, with_constant(X.to_numpy(float)), _HAC_LAGS)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = {"term": ["constant", *X.columns], "coefficient": fit.params, "t": fit.tvalues}
    return pd.DataFrame(terms), fit.fittedvalues
