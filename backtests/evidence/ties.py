"""Outside series that move with the prices, such as a dividend yield or an implied volatility.

Such a series is high after the prices fell, and that alone makes it look like a forecast. The
reruns share this illusion only if the series follows the mirrored prices as it did the real ones.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feeds.extra import Extra
from feeds.market import Market

_FEWEST_VALUES, _FEWEST_DIFFERENT = 20, 10  # a flag or a rating must stay one of its few values
_EVIDENCE = 25  # the chi-square of three slopes, which chance reaches once in 60,000 times


def log_levels(market: Market) -> dict[str, np.ndarray]:
    """The logarithm of an equal-weight index, under "", and of each price that has extras."""
    moves = pd.DataFrame(np.log(market.close)).ffill().diff().where(market.has_bar)
    levels = {"": moves.mean(axis=1).fillna(0.0).cumsum().to_numpy()}
    if market.extra_tables:
        levels |= zip(market.tickers, np.nancumsum(moves.to_numpy(), axis=0).T, strict=True)
    return levels


class _Tie(NamedTuple):
    """A value is `memory` * the one before + `slopes` @ its price's moves + its own news."""

    column: int
    owner: str  # the ticker whose price it follows, or "" for the index
    given: np.ndarray  # the rows that have a value
    bars: np.ndarray  # values x 4: the bars between which the three moves are taken
    memory: float = 0.0
    slopes: np.ndarray = np.zeros(3)
    in_logs: bool = False


class Ties:
    """A figure that is given by ticker follows each ticker's own price, by one rule for all."""

    def __init__(self, extra: Extra, index: pd.DatetimeIndex, levels: Any) -> None:
        self._table, self._ties = extra.table, list[_Tie]()
        figures, values = defaultdict(list), extra.table.to_numpy(float, copy=True)
        stamps = extra.table.index, extra.known_at
        rows = [np.maximum(index.searchsorted(each, side="right") - 1, 0) for each in stamps]
        for column, name in enumerate(extra.table.columns):
            if extra.is_price and name != "volume":  # a bar's prices move together
                values[:, column] = extra.table["close"]
            figure, owner = name if extra.is_by_ticker else (name, "")
            if owner in levels and len(given := np.flatnonzero(~np.isnan(values[:, column]))) > 1:
                figures[figure].append(_Tie(column, owner, given, _bars_around(given, *rows)))
        for alike in figures.values():
            self._ties += _fitted(alike, values, levels)

    def shifted(self, shifts: Any) -> pd.DataFrame:
        """The table as it would be, had `log_levels` been higher by `shifts`."""
        if not self._ties:
            return self._table
        from scipy.signal import lfilter

        values = self._table.to_numpy(float, copy=True)
        for tie in self._ties:
            change = lfilter(
                [1], [1, -tie.memory], np.diff(shifts[tie.owner][tie.bars]) @ tie.slopes
            )
            own = values[tie.given, tie.column]
            values[tie.given, tie.column] = own * np.exp(change) if tie.in_logs else own + change
        return pd.DataFrame(values, self._table.index, self._table.columns)


def _bars_around(given: np.ndarray, dated: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A value may be dated at either end of its period, so three periods' moves are tried.

    None reaches past the bar on which the value is known, or the mirror would foresee itself.
    """
    dated, known = dated[given], known[given]
    around = np.lib.stride_tricks.sliding_window_view(np.r_[dated[[0, 0]], dated, known[-1]], 4)
    return np.minimum(around, known[:, None])


def _fitted(ties: list[_Tie], table: np.ndarray, levels: Any) -> list[_Tie]:
    """Each series has a mean of its own, and they share the rest."""
    series = [table[tie.given, tie.column] for tie in ties]
    rows = [np.flatnonzero(tie.bars[1:, 2] > 0) + 1 for tie in ties]
    everything, count = np.concatenate(series), sum(map(len, rows))
    if len(np.unique(everything)) < _FEWEST_DIFFERENT or count < _FEWEST_VALUES + len(ties) - 1:
        return []
    best, evidence = [], float(_EVIDENCE)
    for in_logs in (False, True) if everything.min() > 0 else (False,):
        parts, scales = [], [1.0 if in_logs else values.std() or 1.0 for values in series]
        for tie, values, kept, scale in zip(ties, series, rows, scales, strict=True):
            values = np.log(values) if in_logs else values / scale
            part = np.c_[values[kept], values[kept - 1], np.diff(levels[tie.owner][tie.bars[kept]])]
            parts += [part - part.mean(axis=0)] if len(part) else []
        later, terms = (stacked := np.vstack(parts))[:, 0], stacked[:, 1:]
        (_, alone), (weights, left) = (_fit(terms[:, :width], later) for width in (1, 4))
        if (found := (count - 4 - len(ties)) * (alone - left) / max(left, 1e-12)) > evidence:
            rule = {"memory": np.clip(weights[0], -1, 1), "in_logs": in_logs}
            best = [
                tie._replace(slopes=weights[1:] * scale, **rule)
                for tie, scale in zip(ties, scales, strict=True)
            ]
            evidence = found
    return best


def _fit(terms: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    weights = np.linalg.lstsq(terms, values)[0]
    return weights, float(np.square(values - terms @ weights).sum())
