"""Moving sums, extremes and averages down every column at once.

A window that holds a NaN is NaN. Nothing is ever subtracted from a running total, so a value
depends on its own window alone and flat prices give exact answers.
"""

import numpy as np

from signals.compiled import compiled, inlined

_SUM, _HIGHEST, _LOWEST = range(3)
_ROUNDING = 1e-13  # of a mean square, below which a variance is none


def total(table: np.ndarray, bars: int) -> np.ndarray:
    return _moving(_plain(table), bars, _SUM)


def mean(table: np.ndarray, bars: int) -> np.ndarray:
    sums = total(table, bars)
    sums /= bars
    return sums


def highest(table: np.ndarray, bars: int) -> np.ndarray:
    return _moving(_plain(table), bars, _HIGHEST)


def lowest(table: np.ndarray, bars: int) -> np.ndarray:
    return _moving(_plain(table), bars, _LOWEST)


def covariance(one: np.ndarray, other: np.ndarray, bars: int) -> np.ndarray:
    """Of the sample."""
    products, sums = total(one * other, bars), total(one, bars)
    spread = products - sums * (sums if other is one else total(other, bars)) / bars
    return spread * (np.abs(spread) > _ROUNDING * np.abs(products)) / (bars - 1)


def deviation(table: np.ndarray, bars: int) -> np.ndarray:
    return np.sqrt(np.abs(covariance(table, table, bars)))


def smoothed(table: np.ndarray, weight: float, warm_up: int = 0) -> np.ndarray:
    """An exponential average, from the mean of each column's first `warm_up` + 1 numbers."""
    return _smoothed(_plain(table), weight, warm_up)


def earlier(table: np.ndarray, bars: int = 1) -> np.ndarray:
    shifted = np.empty(table.shape)
    shifted[:bars], shifted[bars:] = np.nan, table[: max(len(table) - bars, 0)]
    return shifted


def ratio(above: np.ndarray, below: np.ndarray, neutral: float = 0.0) -> np.ndarray:
    """`neutral` where there is nothing to divide by."""
    return _ratio(_plain(above), _plain(below), neutral)


def _plain(table: np.ndarray) -> np.ndarray:
    """numba compiles again for each layout of array."""
    return np.require(table, float, ["C", "W"])


@inlined
def _joined(one: float, other: float, how: int) -> float:
    if how == _SUM:
        return one + other
    is_kept = one >= other if how == _HIGHEST else one <= other
    return one if is_kept | (one != one) else other


@compiled
def _moving(table: np.ndarray, bars: int, how: int) -> np.ndarray:
    """van Herk's way: a window is the tail of one block of rows and the head of the next."""
    rows, width = table.shape
    out = np.empty((rows, width))
    head, tails = np.empty(width), np.empty((min(bars, rows), width))
    for row in range(rows):
        place = row % bars
        if place == 0 and row:
            for column in range(width):
                tails[bars - 1, column] = table[row - 1, column]
            for back in range(bars - 2, 0, -1):
                for column in range(width):
                    value = table[row - bars + back, column]
                    tails[back, column] = _joined(value, tails[back + 1, column], how)
        for column in range(width):
            value = table[row, column]
            head[column] = _joined(head[column], value, how) if place else value
        for column in range(width):
            if place == bars - 1:
                out[row, column] = head[column]
            elif row < bars:
                out[row, column] = np.nan
            else:
                out[row, column] = _joined(tails[place + 1, column], head[column], how)
    return out


@compiled
def _smoothed(table: np.ndarray, weight: float, warm_up: int) -> np.ndarray:
    out, level = np.empty(table.shape), np.zeros(table.shape[1])
    seen = np.zeros(table.shape[1], np.int64)
    for row in range(len(table)):
        for column in range(table.shape[1]):
            value, is_ready = table[row, column], False
            if value == value:
                seen[column] += 1
                is_ready = seen[column] > warm_up
                step = weight if seen[column] > warm_up + 1 else 1 / seen[column]
                level[column] += step * (value - level[column])
            out[row, column] = level[column] if is_ready else np.nan
    return out


@compiled
def _ratio(above: np.ndarray, below: np.ndarray, neutral: float) -> np.ndarray:
    out = np.empty(above.shape)
    tops, bottoms, cells = above.ravel(), below.ravel(), out.ravel()
    for cell in range(len(cells)):
        top, bottom = tops[cell], bottoms[cell]
        cells[cell] = top / bottom if bottom != 0 else neutral + 0 * top
    return out
