"""Signals written on numpy arrays, which a sweep runs without pandas and with shared indicators."""

from collections.abc import Callable, Hashable
from functools import lru_cache

import numpy as np
import pandas as pd

from feeds.market import Market
from signals.base import Signal
from signals.outputs import as_targets
from signals.targets import Spread, Targets

_KEPT_CELLS, _LEAST_KEPT = 4_000_000, 8


class Arrays:
    """One ticker's bars, as read-only arrays: `bars["close"]`."""

    def __init__(self, bars: pd.DataFrame) -> None:
        columns: dict[str, np.ndarray] = {}

        def column(name: str) -> np.ndarray:
            if name not in columns:
                columns[name] = _read_only(bars[name].to_numpy())
            return columns[name]

        @lru_cache(max(_LEAST_KEPT, _KEPT_CELLS // max(1, len(bars))))
        def indicator(
            function: Callable[..., np.ndarray], name: str, *settings: Hashable
        ) -> np.ndarray:
            return _read_only(function(column(name), *settings))

        self._column, self._indicator = column, indicator

    def __getitem__(self, name: str) -> np.ndarray:
        return self._column(name)

    def indicator(
        self, function: Callable[..., np.ndarray], name: str, *settings: Hashable
    ) -> np.ndarray:
        """`function(bars[name], *settings)`, kept for other combinations that ask for the same."""
        return self._indicator(function, name, *settings)


class ArraySignal(Signal):
    """Write `targets` in place of `generate`. The timing and the meaning of NaN are the same.

    Example:
        from signals import ArraySignal
        from signals.averages import moving_average, side_of

        class AboveAverage(ArraySignal):
            def targets(self, bars):
                return side_of(bars["close"], bars.indicator(moving_average, "close", 200))
    """

    def targets(self, bars: Arrays) -> np.ndarray:
        raise self._missing("targets(self, bars)")

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return pd.Series(self.targets(Arrays(bars)), bars.index)

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        is_whole = len(market.tickers) == 1 and market.is_complete
        if not is_whole or type(self).generate is not ArraySignal.generate:
            return super().targets_on(market)
        arrays, what = market.derived(_arrays_of), f"{type(self).__name__}.targets"
        return Targets(as_targets(self.fresh().targets(arrays), market.index, what)[:, None], 1.0)


def _arrays_of(market: Market) -> Arrays:
    return Arrays(market.bars())


def _read_only(values: np.ndarray) -> np.ndarray:
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view
