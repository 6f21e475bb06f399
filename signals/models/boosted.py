"""Gradient-boosted trees on the whole library of features."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from signals.ranking_model import RankingModel

_BINS = 16


class BoostedRank(RankingModel):
    """Ranks the tickers by boosted trees' forecast of next month's return, learned from them all.

    Example:
        from feeds import simulate_market
        from signals import BoostedRank
        scores = BoostedRank(min_train_bars=250).score(simulate_market(300, 20).panel())
    """

    min_train_bars: int = Field(252, ge=2, description="bars before the first fit")
    max_rows: int | None = Field(40_000, ge=20, description="a fit samples this many rows at most")
    trees: int = Field(40, ge=1, le=10_000, description="rounds of boosting")
    max_depth: int = Field(3, ge=1, le=30, description="most conditions in a tree's rule")
    learning_rate: float = Field(0.1, gt=0, le=1, description="the part of each tree that is kept")
    min_leaf: float = Field(0.02, gt=0, lt=0.5, description="least part of the rows behind a rule")

    takes_missing: ClassVar[bool] = True
    label_lookback: ClassVar[int | None] = 0

    def fit(self, X: pd.DataFrame, y: pd.Series) -> tuple[np.ndarray, Any]:
        from sklearn.ensemble import HistGradientBoostingRegressor
        from threadpoolctl import threadpool_limits

        values = X.to_numpy()
        columns = np.flatnonzero(np.isfinite(values).mean(axis=0) > self.min_leaf)
        trees = HistGradientBoostingRegressor(
            max_iter=self.trees,
            max_depth=self.max_depth,
            learning_rate=self.learning_rate,
            min_samples_leaf=max(1, round(self.min_leaf * len(y))),
            max_bins=_BINS,
            max_features=0.5,
            early_stopping=False,  # it would validate on shuffled rows, whose labels overlap
            random_state=self.seed,
        )
        with threadpool_limits(1, "openmp"):  # the reruns fill the cores
            return columns, trees.fit(values[:, columns], y.to_numpy())

    def predict(self, fitted: tuple[np.ndarray, Any], X: pd.DataFrame) -> np.ndarray:
        columns, trees = fitted
        return trees.predict(X.to_numpy()[:, columns])

    def explain(self, fitted: tuple[np.ndarray, Any]) -> str:
        columns, trees = fitted
        return (
            f"{trees.n_iter_} small trees, on {len(columns)} features of price, range, volume and "
            f"the market, forecast each ticker's rank by return over the next {self.horizon} bars."
        )
