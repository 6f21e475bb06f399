"""Checks what a plugin returns, and turns it into arrays on the bars' dates."""

from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from signals.compiled import compiled_in_place

_ROUNDING = 1e-9


def as_numbers(output: Any, index: pd.Index, what: str) -> np.ndarray:
    """One float for each date. Dates that a Series leaves out become NaN."""
    if isinstance(output, pd.DataFrame) and output.shape[1] == 1:
        output = output.iloc[:, 0]
    if isinstance(output, pd.Series) and not output.index.equals(index):
        if output.index.is_unique and output.index.isin(index).all():
            output = output.reindex(index)
        elif not output.index.equals(pd.RangeIndex(len(index))):
            raise InputError(f"{what} returned rows that are not the bars' dates. Keep the index.")
    if output is None:
        raise InputError(f"{what} returned None. End it with `return` and one value for each row.")
    try:
        if isinstance(output, pd.Series):
            numbers = output.to_numpy(float, na_value=np.nan)
        else:
            numbers = np.asarray(output, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must return numbers or bools: {error}.") from None
    if numbers.shape != (len(index),):
        raise InputError(
            f"{what} returned shape {numbers.shape} for {len(index)} rows. "
            "Return one value for each row."
        )
    return numbers


def as_weights(output: Any, index: pd.Index, what: str) -> np.ndarray:
    """Like `as_numbers`, for weights in [-1, 1]."""
    weights = as_numbers(output, index, what)
    check_range(weights, index, what)
    return weights


def as_targets(output: Any, index: pd.Index, what: str) -> np.ndarray:
    """Like `as_weights`, with each NaN after the warm-up filled by the previous target."""
    weights = as_numbers(output, index, what)
    if _needs_nothing(weights if weights.flags.carray else weights.copy()):
        return weights
    check_range(weights, index, what)
    return carry_forward(weights)


@compiled_in_place
def _needs_nothing(weights: np.ndarray) -> bool:
    """One pass for the usual case, since a sweep asks thousands of times."""
    start = 0
    while start < len(weights) and np.isnan(weights[start]):
        start += 1
    rest, within = weights[start:], 0
    for row in range(len(rest)):
        within += abs(rest[row]) <= 1
    return within == len(rest)


def check_range(weights: np.ndarray, index: pd.Index, what: str) -> None:
    extremes = (pick.reduce(weights, None, initial=0.0) for pick in (np.fmax, np.fmin))
    if max(map(abs, extremes)) > 1 + _ROUNDING:
        cell = tuple(np.argwhere(np.abs(weights) > 1 + _ROUNDING)[0])
        date = str(index[cell[0]]).removesuffix(" 00:00:00")
        raise InputError(
            f"{what} returned {weights[cell]:g} on {date}, but a target is a weight from -1 to 1. "
            "Scale it, or use `.clip(-1, 1)`."
        )


def carry_forward(values: np.ndarray) -> np.ndarray:
    """Fill each NaN from the row above. Leading NaN stays."""
    missing = np.isnan(values)
    if not np.count_nonzero(missing[1:] > missing[:-1]):
        return values
    return pd.DataFrame(values).ffill().to_numpy().reshape(values.shape)
