"""Moving averages on arrays, quick enough to be asked for thousands of times in a sweep."""

import numpy as np

from signals.compiled import compiled, compiled_in_place

_ROUNDING = 1e-12


def moving_average(prices: np.ndarray, window: int) -> np.ndarray:
    """The mean of the last `window` of the `prices`, which must have no NaN. NaN before that.

    Example:
        from signals.averages import moving_average
        moving_average([10, 12, 11, 13], 2)  # nan, 11, 11.5, 12
    """
    if window < 1:
        raise ValueError(f"A moving average needs a window of 1 or more, not {window}.")
    values = np.array(prices, float)
    means = np.empty(len(values))
    _average(values, min(window, len(values) + 1), means)
    return means


@compiled
def side_of(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """1 where `one` is above `other`, -1 below, 0 if only rounding parts them; NaN stays NaN.

    Example:
        import numpy as np
        from signals.averages import side_of
        side_of(np.array([1.0, 2.0, 3.0]), np.full(3, 2.0))  # -1, 0, 1
    """
    if len(one) != len(other):
        raise ValueError("side_of needs two arrays of the same length.")
    sides = np.empty(len(one))
    for row in range(len(one)):
        gap, level = one[row] - other[row], _ROUNDING * abs(other[row])
        side = 1.0 if gap > level else 0.0
        side = -1.0 if gap < -level else side
        sides[row] = gap if np.isnan(gap) else side
    return sides


@compiled_in_place
def _average(values: np.ndarray, window: int, means: np.ndarray) -> None:
    for row in range(window - 1):
        means[row] = np.nan
    # The running total starts afresh now and then, so that rounding errors cannot pile up.
    step, share = 4 * window + 64, 1 / window
    for first in range(window - 1, len(values), step):
        total = 0.0
        for value in values[first - window + 1 : first + 1]:
            total += value
        means[first] = total * share
        entering, leaving = values[first + 1 : first + step], values[first + 1 - window :]
        written = means[first + 1 :]
        for row in range(len(entering)):
            total += entering[row] - leaving[row]
            written[row] = total * share
