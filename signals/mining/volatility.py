"""Volatility forecasts, after Roh (2007) and Bentes and others (2008).

Returns are in percent, as arch's optimiser wants them. Row t of a forecast is the root mean
square return expected over the `horizon` bars after t.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from arch.univariate import EGARCH, FIGARCH, GARCH, EWMAVariance, ZeroMean

from signals.mining.regression import chance_of_mean
from signals.models.network import fit_network

CONSTANT, TRAILING = "constant", "trailing"
_EWMA_DECAY = 0.94
_EGARCH_PATHS = 200
_LEAST_GAIN = 0.05  # a model that has fitted a slightly different constant gains less
_SMALLEST = 1e-4  # keeps the log of a still stretch finite


class IGARCH(GARCH):
    """GARCH(1,1) with alpha + beta = 1, so that a shock never fades."""

    def constraints(self) -> tuple[Any, Any]:
        loadings, floors = super().constraints()  # these already hold alpha + beta <= 1
        return np.vstack([loadings, [0, 1, 1]]), np.append(floors, 1 - 1e-8)

    def starting_values(self, resids: Any) -> Any:
        return np.array([0.01 * np.mean(resids**2), 1 - _EWMA_DECAY, _EWMA_DECAY])


@dataclass(frozen=True)
class Forecasts:
    """The tables begin at the last training bar."""

    models: pd.DataFrame
    realised: pd.Series  # NaN for the last `horizon` rows
    parameters: dict[str, dict[str, float]]
    failed: list[str]  # the models whose estimation did not converge


def forecast_volatility(
    returns: pd.Series, train_bars: int, horizon: int, seed: int = 0
) -> Forecasts:
    """Estimate every model on the first `train_bars`, then run it on with its parameters fixed."""
    shocks = returns.to_numpy() - returns.iloc[:train_bars].mean()
    trailing = np.sqrt(pd.Series(shocks**2).rolling(horizon).mean().clip(_SMALLEST**2))
    realised = trailing.shift(-horizon).to_numpy()
    first = train_bars - 1
    models = {CONSTANT: shocks[:train_bars].std(), TRAILING: trailing.to_numpy()[first:]}
    parameters, failed = {}, []
    processes = {
        "EWMA": EWMAVariance(_EWMA_DECAY),
        "GARCH": GARCH(),
        "IGARCH": IGARCH(),
        "EGARCH": EGARCH(o=1),
        "FIGARCH": FIGARCH(),
    }
    for name, process in processes.items():
        with warnings.catch_warnings(action="ignore"):
            past = ZeroMean(shocks[:train_bars], volatility=process, rescale=False)
            fit = past.fit(disp="off", show_warning=False)
            if not np.isfinite(fit.params).all() or (len(fit.params) and fit.convergence_flag):
                failed.append(name)
                continue
            run = ZeroMean(shocks, volatility=process, rescale=False).fix(fit.params)
            forecast = _mean_volatility(run, name, first, horizon, seed)
        if not np.isfinite(forecast).all():
            failed.append(name)
            continue
        models[name] = forecast
        parameters[name] = {term.removesuffix("[1]"): value for term, value in fit.params.items()}
        terms = _recursion_terms(name, fit.params, shocks, run.conditional_volatility)
        if terms is not None:
            models[f"NN-{name}"] = _hybrid(terms, realised[: train_bars - horizon], first, seed)
    dates = returns.index[first:]
    table = pd.DataFrame(models, dates).clip(_SMALLEST)
    return Forecasts(table, pd.Series(realised[first:], dates), parameters, failed)


def score_forecasts(forecasts: Forecasts, horizon: int) -> pd.DataFrame:
    """Size (MAE, RMSE, QLIKE) and direction (will it be above the trailing volatility?).

    Even the constant gets most directions right, because trailing volatility is noisy.

    `p` is 1 unless the QLIKE is 5% below the constant's. It then tests that gain, and whether log
    forecast and log outcome rise together, since one crash leaves the first test little power.
    It is the smaller of the two, times the number of tests.
    """
    actual = forecasts.realised.dropna()
    models = forecasts.models.loc[actual.index]
    errors = models.sub(actual, axis=0)
    ratio = models.rdiv(actual, axis=0) ** 2
    losses = ratio - np.log(ratio) - 1
    hits = models.gt(models[TRAILING], axis=0).eq(actual > models[TRAILING], axis=0)
    logs, outcome = np.log(models), np.log(actual)
    together = (logs - logs.mean()).mul(outcome - outcome.mean(), axis=0)
    gains = losses.rsub(losses[CONSTANT], axis=0)
    tests = [each.apply(chance_of_mean, raw=True, lags=2 * horizon) for each in (gains, together)]
    chance = 2 * np.minimum(*tests)
    chance = chance.where(gains.mean() > _LEAST_GAIN * losses[CONSTANT].mean(), 1.0)
    scores = {
        "mae": errors.abs().mean(),
        "rmse": (errors**2).mean() ** 0.5,
        "qlike": losses.mean(),
        "hit_rate": hits.mean().drop(TRAILING),
        "p": (chance * (len(chance) - 1)).clip(upper=1).drop(CONSTANT),
    }
    return pd.DataFrame(scores).sort_values("qlike").rename_axis("model").reset_index()


def _mean_volatility(run: Any, name: str, first: int, horizon: int, seed: int) -> np.ndarray:
    if name != "EGARCH":
        variance = run.forecast(horizon=horizon, start=first, reindex=False).variance
        return np.sqrt(variance.to_numpy().mean(axis=1))
    # It has no formula beyond one step. But a bar's start only scales its paths, so one will do.
    draws = np.random.default_rng(seed).standard_normal((_EGARCH_PATHS, horizon))
    how = {"method": "simulation", "simulations": _EGARCH_PATHS, "rng": lambda _: draws}
    last = run.forecast(horizon=horizon, reindex=False, **how).variance.to_numpy()[-1]
    starts = np.r_[run.conditional_volatility[first + 1 :] ** 2, last[0]] / last[0]
    powers = run.params["beta[1]"] ** np.arange(horizon)
    return np.sqrt(
        sum(end * starts**power for end, power in zip(last, powers, strict=True)) / horizon
    )


def _recursion_terms(
    name: str, fitted: pd.Series, shocks: np.ndarray, sigma: np.ndarray
) -> np.ndarray | None:
    """The parts that add up to the next bar's variance, which are the inputs of Roh's networks.

    Variances go in as their roots, or a crash would lie far outside all that was trained on.
    """
    if name == "EGARCH":
        z = shocks / sigma
        size = fitted["alpha[1]"] * (np.abs(z) - (2 / np.pi) ** 0.5)
        return np.column_stack([fitted["beta[1]"] * np.log(sigma**2), size, fitted["gamma[1]"] * z])
    if name == "GARCH":
        weights = fitted[["beta[1]", "alpha[1]"]].clip(0).to_numpy()
    elif name == "EWMA":
        weights = np.array([_EWMA_DECAY, 1 - _EWMA_DECAY])
    else:
        return None
    return np.sqrt(np.column_stack([sigma**2, shocks**2]) * weights)


def _hybrid(terms: np.ndarray, known: np.ndarray, first: int, seed: int) -> np.ndarray:
    """The network learns log volatility. Its mean squared miss turns that back into a level."""
    past, target = terms[: len(known)], np.log(known)
    network = fit_network(past, target, classify=False, decay=1.0, hidden=5, seed=seed)
    correction = np.sqrt(np.mean(np.exp(2 * (target - network.predict(past)))))
    return np.exp(network.predict(terms[first:])) * correction
