"""The simplest learner, as a yardstick for the mined ones."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from signals import indicators
from signals.models.labels import ForwardModel, forward_return
from signals.models.network import Scaler

_WINDOWS = (1, 5, 10, 20, 60)


class Logistic(ForwardModel):
    """Long while a logistic regression on past returns finds a rise likelier than usual.

    Example:
        from feeds import load_market
        from signals import Logistic
        targets = Logistic().generate(load_market("MSFT", end="2002").bars())
    """

    train_bars: int | None = Field(1500, ge=2, description="the training window grows to this")
    horizon: int = Field(5, ge=1, description="bars over which a rise is measured")

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        returns = (indicators.past_return(bars["close"], window) for window in _WINDOWS)
        return indicators.table(*map(indicators.in_percent, returns))

    def label(self, bars: pd.DataFrame) -> pd.Series:
        return forward_return(bars["close"], self.horizon)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> tuple[Scaler, pd.Series]:
        from sklearn.linear_model import LogisticRegression

        scaler, rose = Scaler.of(X.to_numpy(float)), y.to_numpy() > 0
        weights = np.zeros(X.shape[1])
        if 0 < rose.mean() < 1:
            regression = LogisticRegression(solver="newton-cholesky")
            (weights,) = regression.fit(scaler.standardise(X.to_numpy(float)), rose).coef_
        return scaler, pd.Series(weights, X.columns)

    def decide(self, fitted: tuple[Scaler, pd.Series], X: pd.DataFrame) -> Any:
        scaler, weights = fitted
        return scaler.standardise(X.to_numpy(float)) @ weights.to_numpy() > 0

    def explain(self, fitted: tuple[Scaler, pd.Series]) -> str:
        lines = [f"Buy while a rise over the next {self.horizon} bars is likelier than usual."]
        for name, weight in fitted[1].sort_values(key=np.abs, ascending=False).items():
            lines.append(
                f"a standard deviation more of {indicators.name_and_unit(name)[0]} -> the odds of "
                f"a rise change by {np.expm1(weight):+.1%}"
            )
        return "\n".join(lines)
