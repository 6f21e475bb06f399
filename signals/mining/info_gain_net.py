"""Networks on variables chosen by information gain, after Enke and Thawornwong (2005)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.market import BAR_COLUMNS
from signals import indicators
from signals.mining.information import quantile_gains
from signals.mining.regression import linear_forecast
from signals.model import Model
from signals.models.labels import forward_return
from signals.models.network import Scaler, fit_network
from signals.models.scorecard import HitCount, mean_return, pooled, score

Learner = Literal["classification", "level", "probabilistic", "generalised_regression", "linear"]
Rises = Callable[[np.ndarray], np.ndarray]

_ANY_BAR = "any bar"
_CHANGE_BARS = 21
_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class GainFit:
    gains: dict[str, float]  # the chosen variables' information gain, in bits
    columns: np.ndarray
    scaler: Scaler
    inputs: np.ndarray  # kept so that a report can train the other learners on them
    returns: np.ndarray
    rises: Rises

    def standardised(self, X: pd.DataFrame) -> np.ndarray:
        return self.scaler.standardise(X.to_numpy(float)[:, self.columns])


class InfoGainNet(Model):
    """Holds the ticker when a network expects a rise, and cash otherwise.

    Each fit ranks the candidate variables by information gain on its own training rows.
    The candidates are technical indicators, and every series given with `--extra`.

    Example:
        from feeds import load_market
        from signals import InfoGainNet
        targets = InfoGainNet(variables=4).generate(load_market("MSFT", end="2002").bars())
    """

    learner: Learner = Field("classification", description="the network, or the linear baseline")
    horizon: int = Field(21, ge=1, description="bars over which a rise is measured")
    variables: int = Field(6, ge=1, description="how many candidates each fit keeps")
    hidden: int = Field(5, ge=1, le=200, description="hidden units in a network")
    decay: float = Field(1.0, ge=0, description="weight decay, against fitting noise")
    train_bars: int | None = Field(1250, ge=2, description="the training window grows to this")
    refit_bars: int = Field(250, ge=1, description="bars between fits")

    label_lookback: ClassVar[int | None] = 0

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        close = bars["close"]
        return indicators.table(
            *(indicators.past_return(close, window) for window in (1, 5, 21, 63, 126)),
            *(indicators.average_gap(close, window) for window in (10, 50, 100)),
            *(indicators.volatility(close, window) for window in (21, 63)),
            indicators.rsi(close),
            indicators.stochastic(bars, 21),
            indicators.volume_ratio(bars["volume"]),
            *_outside_variables(bars),
        )

    def label(self, bars: pd.DataFrame) -> pd.Series:
        return forward_return(bars["close"], self.horizon)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> GainFit:
        values, returns = X.to_numpy(float), y.to_numpy(float)
        gains = quantile_gains(values, (returns > 0).astype(int))
        columns = np.argsort(-gains, kind="stable")[: self.variables]
        scaler = Scaler.of(values[:, columns])
        inputs = scaler.standardise(values[:, columns])
        chosen = dict(zip(X.columns[columns], gains[columns], strict=True))
        rises = self._train(self.learner, inputs, returns)
        return GainFit(chosen, columns, scaler, inputs, returns, rises)

    def decide(self, fitted: GainFit, X: pd.DataFrame) -> np.ndarray:
        return fitted.rises(fitted.standardised(X))

    def explain(self, fitted: GainFit) -> str:
        heading = (
            f"Hold when the {_in_words(self.learner)} expects a rise over {self.horizon} bars. "
            "Its variables, by information gain:"
        )
        return "\n".join([heading, *(f"{n}: {gain:.3f} bits" for n, gain in fitted.gains.items())])

    def assess(self, fitted: GainFit, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
        """The bars that each learner would hold, on the same variables. A hit is a rise."""
        learners: dict[str, Rises] = {
            _in_words(learner): fitted.rises
            if learner == self.learner
            else self._train(learner, fitted.inputs, fitted.returns)
            for learner in get_args(Learner)
        }
        learners[_ANY_BAR] = lambda rows: np.ones(len(rows), bool)
        later, returns = fitted.standardised(X), y.to_numpy(float)
        rows = []
        for name, rises in learners.items():
            training = HitCount.of(fitted.returns[rises(fitted.inputs)] > 0)
            says = "traded" if name == _in_words(self.learner) else "baseline"
            rows.append(score(name, says, training, returns[rises(later)]))
        return pd.DataFrame(rows)

    def summarise(self, assessments: pd.DataFrame) -> str:
        records = (
            f"{name}, {pooled(rows, 'later')} bars, mean return {mean_return(rows):+.2%}"
            if pooled(rows, "later").cases
            else f"{name}, no bar held"
            for name, rows in assessments.groupby("rule", sort=False)
        )
        return (
            f"Of the bars that each learner would have held after a fit, the share with a higher "
            f"close {self.horizon} bars later, before costs: {'; '.join(records)}. Neighbouring "
            "bars share most of their outcome, so small differences mean little."
        )

    def _train(self, learner: Learner, inputs: np.ndarray, returns: np.ndarray) -> Rises:
        rose = returns > 0
        if rose.all() or not rose.any():
            return lambda rows: np.full(len(rows), rose[0])
        if learner == "linear":
            return lambda rows: linear_forecast(inputs, returns, rows) > 0
        classify = learner in ("classification", "probabilistic")
        if learner in ("probabilistic", "generalised_regression"):
            votes = np.where(rose, 1.0, -1.0) if classify else returns
            return lambda rows: _nearness(rows, inputs) @ votes > 0
        network = fit_network(
            inputs,
            rose if classify else returns / returns.std(),
            classify=classify,
            decay=self.decay,
            hidden=self.hidden,
            iterations=_ITERATIONS,
            seed=self.seed,
        )
        return lambda rows: network.predict(rows) > 0


def _outside_variables(bars: pd.DataFrame) -> list[pd.Series]:
    """A price's return; any other series' level and change. Price levels only encode the date."""
    outside = bars.drop(columns=list(BAR_COLUMNS)).select_dtypes("number")
    prices = [name.removesuffix("close") for name in outside if name.endswith(".close")]
    variables = []
    for name, values in outside.items():
        if name.endswith(".close"):
            change = values / values.shift(_CHANGE_BARS) - 1
            variables.append(change.rename(f"{name}, {_CHANGE_BARS}-bar return"))
        elif not name.startswith(tuple(prices)):
            change = values.diff(_CHANGE_BARS)
            variables += [values, change.rename(f"{name}, {_CHANGE_BARS}-bar change")]
    return variables


def _nearness(rows: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The Gaussian kernel of Specht's two networks, one standard deviation wide."""
    exponents = rows @ inputs.T
    exponents -= 0.5 * np.square(rows).sum(axis=1, keepdims=True)
    exponents -= 0.5 * np.square(inputs).sum(axis=1)
    return np.exp(exponents, out=exponents)


def _in_words(learner: str) -> str:
    return "linear regression" if learner == "linear" else f"{learner.replace('_', ' ')} network"
