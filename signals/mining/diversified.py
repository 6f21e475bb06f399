"""A portfolio of stocks that do not move together."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.errors import InputError
from feeds.market import Panel
from signals.base import UniverseSignal
from signals.mining.cliques import largest_independent_set
from signals.mining.market_graph import market_graph
from signals.mining.representations import unit_rows
from signals.walk import refit_rows

_MAX_MISSING = 0.05
_EFFORT = 2_000


class ClusterPicks(UniverseSignal):
    """Equal weights in one stock from each cluster, or in an independent set of the market graph.

    A stock can be picked if it has traded and moved through the whole training window, lacking
    at most 5% of its bars. A missing bar counts as no change.

    Example:
        from feeds import load_market
        from signals import ClusterPicks
        weights = ClusterPicks(clusters=2).generate(load_market(["MSFT", "IBM", "AAPL"]).panel())
    """

    method: Literal["ward", "complete", "average", "kmeans", "chaotic", "independent_set"] = Field(
        "ward", description="how to find stocks that differ"
    )
    clusters: int | None = Field(
        None, ge=1, description="stocks held; by default the square root of their number"
    )
    pick: Literal["sharpe", "calmest", "central"] = Field(
        "sharpe", description="a cluster's best return for its risk, least volatile or most typical"
    )
    threshold: float = Field(
        0.5, gt=0, lt=1, description="no two stocks of an independent set are this correlated"
    )
    train_bars: int = Field(250, ge=20, description="bars of prices behind each choice")
    refit_bars: int = Field(63, ge=1, description="bars between choices")
    seed: int = Field(0, ge=0, description="seed for k-means and chaotic maps")

    def generate(self, panel: Panel) -> pd.DataFrame:
        if panel.close.shape[1] < 2:
            raise InputError(
                "A cluster portfolio needs at least 2 tickers to choose from, and works best with "
                "dozens. Give more with --ticker A,B,C or --data FOLDER."
            )
        missing, prices = panel.close.isna().to_numpy(), np.log(panel.close.ffill().to_numpy())
        weights = np.full(prices.shape, np.nan)
        for refit in refit_rows(len(prices), self.train_bars, self.refit_bars):
            window = slice(refit + 1 - self.train_bars, refit + 1)
            returns = np.diff(prices[window], axis=0).T
            traded = ~missing[refit] & (missing[window].mean(axis=0) <= _MAX_MISSING)
            candidates = np.flatnonzero(traded & (returns.std(axis=1) > 1e-12))
            weights[refit] = 0.0
            if len(candidates):
                chosen = candidates[self._choose(returns[candidates])]
                weights[refit, chosen] = 1 / len(chosen)
        return pd.DataFrame(weights, panel.close.index, panel.close.columns).ffill()

    def bars_needed(self) -> int:
        return self.train_bars - 1

    def _choose(self, returns: np.ndarray) -> list[int]:
        from signals.mining.clustering import cluster

        if len(returns) == 1:
            return [0]
        if self.method == "independent_set":
            return largest_independent_set(market_graph(returns, self.threshold), _EFFORT).members
        count = self.clusters or round(len(returns) ** 0.5)
        clusters = cluster(unit_rows(returns), self.method, count, self.seed)
        members = (np.flatnonzero(clusters == number) for number in range(clusters.max() + 1))
        return [int(rows[self._merit(returns[rows]).argmax()]) for rows in members]

    def _merit(self, returns: np.ndarray) -> np.ndarray:
        if self.pick == "sharpe":
            return returns.mean(axis=1) / returns.std(axis=1)
        if self.pick == "calmest":
            return -returns.std(axis=1)
        unit = unit_rows(returns)
        return (unit @ unit.sum(axis=0)).round(9)  # a pair ties: rounding must not decide it
