"""Outside series that move with the prices, such as a dividend yield or an implied volatility.

Such a series is high after the prices fell, and that alone makes it look like a forecast. The
reruns share this illusion only if the series follows the mirrored prices as it did the real ones.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feeds.extra import Extra
from feeds.market import Market

_FEWEST_VALUES, _FEWEST_DIFFERENT = 20, 10  # a flag or a rating must stay one of its few values
_EVIDENCE = 25  # the chi-square of three slopes, which chance reaches once in 60,000 times


def index_level(market: Market) -> np.ndarray:
    """The logarithm of an equal-weight index of the tickers."""
    moves = pd.DataFrame(np.log(market.close)).ffill().diff().where(market.has_bar)
    return moves.mean(axis=1).fillna(0.0).cumsum().to_numpy()


class _Tie(NamedTuple):
    """A value is `memory` * the one before + `slopes` @ the index's moves + its own news."""

    given: np.ndarray  # the rows that have a value
    bars: np.ndarray  # values x 4: the bars between which the index's three moves are taken
    memory: float
    slopes: np.ndarray
    in_logs: bool


class Ties:
    def __init__(self, extra: Extra, index: pd.DatetimeIndex, level: Any) -> None:
        self._table, ties = extra.table, {}
        for name, cells in extra.table.items():
            if extra.is_price and name != "volume":  # a bar's prices move together
                cells = extra.table["close"]
            if tie := _tie(cells, extra.known_at, index, level):
                ties[name] = tie
        self._ties = ties

    def shifted(self, shift: Any) -> pd.DataFrame:
        """The table as it would be, had `index_level` been higher by `shift`."""
        table = self._table.copy(deep=False)
        for name, tie in self._ties.items():
            from scipy.signal import lfilter

            change = np.zeros(len(table))
            change[tie.given] = lfilter(
                [1], [1, -tie.memory], np.diff(shift[tie.bars]) @ tie.slopes
            )
            table[name] = table[name] * np.exp(change) if tie.in_logs else table[name] + change
        return table


def _tie(
    cells: pd.Series, known_at: pd.DatetimeIndex, index: pd.DatetimeIndex, level: np.ndarray
) -> _Tie | None:
    """A value may be dated at either end of its period, so three periods' moves are tried.

    None reaches past the bar on which the value is known, or the mirror would foresee itself.
    """
    given = np.flatnonzero(cells.notna())
    values = cells.to_numpy(float)[given]
    if len(np.unique(values)) < _FEWEST_DIFFERENT:
        return None
    dated, known = (
        np.maximum(index.searchsorted(stamps[given], side="right") - 1, 0)
        for stamps in (cells.index, known_at)
    )
    around = np.lib.stride_tricks.sliding_window_view(np.r_[dated[[0, 0]], dated, known[-1]], 4)
    bars = np.minimum(around, known[:, None])
    rows = np.flatnonzero(dated[1:] > 0) + 1
    if len(rows) < _FEWEST_VALUES:
        return None
    best, evidence = None, float(_EVIDENCE)
    for in_logs in (False, True) if values.min() > 0 else (False,):
        series = np.log(values) if in_logs else (values - values.mean()) / values.std()
        terms = np.c_[np.ones(len(rows)), series[rows - 1], np.diff(level[bars[rows]])]
        (_, alone), (weights, left) = (_fit(terms[:, :count], series[rows]) for count in (2, 5))
        if (found := (len(rows) - 5) * (alone - left) / max(left, 1e-12)) > evidence:
            slopes = weights[2:] * (1 if in_logs else values.std())
            best, evidence = _Tie(given, bars, np.clip(weights[1], -1, 1), slopes, in_logs), found
    return best


def _fit(terms: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    weights = np.linalg.lstsq(terms, values)[0]
    return weights, float(np.square(values - terms @ weights).sum())
