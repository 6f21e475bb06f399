"""Signals written on numpy arrays, which a sweep runs without pandas and with shared indicators."""

from collections.abc import Callable, Hashable
from functools import lru_cache

import numpy as np
import pandas as pd

from feeds.errors import InputError
from signals.base import Signal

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
    """Write `targets` in place of `generate`. The timing and the meaning of NaN are the same."""

    def targets(self, bars: Arrays) -> np.ndarray:
        raise InputError(f"{type(self).__name__} needs a method `targets(self, bars)`.")

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return pd.Series(self.targets(Arrays(bars)), bars.index)

    def is_only_arrays(self) -> bool:
        """Whether `targets` can stand in for `generate`."""
        return type(self).generate is ArraySignal.generate


def _read_only(values: np.ndarray) -> np.ndarray:
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view
