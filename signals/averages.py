"""A moving average that is quick enough to be asked for thousands of times in a sweep."""

import numpy as np
import pandas as pd

from signals.compiled import compiled_in_place


def moving_average(prices: pd.Series | np.ndarray, window: int) -> np.ndarray:
    """The mean of the last `window` prices, which must have no gaps. NaN until there are so many."""
    if window < 1:
        raise ValueError(f"A moving average needs a window of 1 or more, not {window}.")
    values = prices.to_numpy() if isinstance(prices, pd.Series) else prices
    means = np.empty(len(values))
    _average(np.array(values, float), min(window, len(values) + 1), means)
    return means


@compiled_in_place
def _average(values: np.ndarray, window: int, means: np.ndarray) -> None:
    for row in range(window - 1):
        means[row] = np.nan
    # The running total starts afresh now and then, so that rounding errors cannot pile up.
    step, share = 4 * window + 64, 1 / window
    for first in range(window - 1, len(values), step):
        total = 0.0
        for row in range(first - window + 1, first + 1):
            total += values[row]
        means[first] = total * share
        for row in range(first + 1, min(first + step, len(values))):
            total += values[row] - values[row - window]
            means[row] = total * share
