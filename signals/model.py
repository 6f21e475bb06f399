"""A signal that is trained walk-forward, on each ticker or on all of them."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.errors import InputError
from feeds.market import Market
from signals.base import Signal
from signals.cases import Cases, PooledCases, TickerCases
from signals.outputs import carry_forward
from signals.targets import Spread, Targets
from signals.walk import ALL_TICKERS, Trained, Walk, walk_forward


class Model(Trained, Signal):
    """Write `features`, `label`, `fit` and `decide`; the framework withholds the future.

    Example:
        from signals import Model

        class Drift(Model):
            def features(self, bars):
                return bars.close.pct_change(5).to_frame("rise")

            def label(self, bars):
                return bars.close.shift(-5) / bars.close - 1

            def fit(self, X, y):
                return X.rise.corr(y)

            def decide(self, fitted, X):
                return fitted * X.rise > 0
    """

    pooled: bool = Field(False, description="one fit on all the tickers' rows, not one for each")
    max_rows: int | None = Field(
        200_000, ge=20, description="a pooled fit samples this many at most"
    )

    is_quick: ClassVar[bool] = False

    @property
    def sees_all_tickers(self) -> bool:  # type: ignore[override]
        return self.pooled

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        """Row t may use bars up to t. Rows with a NaN are neither trained on nor decided."""
        raise self._missing("features(self, bars)")

    def label(self, bars: pd.DataFrame) -> pd.Series:
        """What is to be learned. It may look ahead, and must be NaN until it is known."""
        raise self._missing("label(self, bars)")

    def decide(self, fitted: Any, X: pd.DataFrame) -> Any:
        """One target for each row, from that row alone. NaN keeps the previous target."""
        raise self._missing("decide(self, fitted, X)")

    def pool_labels(self, labels: pd.Series) -> pd.Series:
        """Optional: the labels of all tickers, on their dates, as a pooled fit should see them."""
        return labels

    def most_rows(self) -> int | None:
        return self.max_rows if self.pooled else None

    def cases(self, prices: Any) -> Cases:
        return (
            PooledCases(self, prices) if isinstance(prices, Market) else TickerCases(self, prices)
        )

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return pd.Series(self.targets_of(walk_forward(self, bars))[:, 0], bars.index)

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        is_plain, width = type(self).generate is Model.generate, len(market.tickers)
        if self.pooled:
            if not is_plain:
                raise InputError(
                    f"{type(self).__name__} has a `generate` of its own, which sees one ticker. "
                    "Remove it, or leave out pooled."
                )
            walk = walk_forward(self, market)
            walks = {ALL_TICKERS: walk} if keep_walks else {}
            return Targets(self.targets_of(walk, width), 1 / width, walks)
        task = partial(self._on_ticker, market, keep_walks and is_plain)
        is_spread = width > 1 and spread is not map  # which hides a StopIteration
        parts = list(
            spread(task, market.tickers) if is_spread else (task(t) for t in market.tickers)
        )
        walks = {name: walk for name, (_, walk) in zip(market.tickers, parts, strict=True) if walk}
        return Targets.joined(market, (values for values, _ in parts), walks=walks)

    def _on_ticker(self, market: Market, keep_walk: bool, ticker: str) -> tuple[np.ndarray, Any]:
        bars = market.bars(ticker)
        if keep_walk and len(bars):
            walk = walk_forward(self, bars)
            return self.targets_of(walk)[:, 0], walk
        return self.ticker_targets(bars, market.next_stamp), None

    def targets_of(self, walk: Walk, tickers: int = 1) -> np.ndarray:
        """The warm-up ends at the first fit, even if that decides nothing."""
        table, first = walk.table(tickers), self.min_train_bars - 1
        table[first : first + 1] = np.nan_to_num(table[first : first + 1], posinf=np.inf)
        return carry_forward(table)

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        return [(self.features, market.bars), (self.label, market.bars)]
