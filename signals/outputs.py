"""Checks what a plugin returns, and turns it into arrays on the bars' dates."""

from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.market import Market
from feeds.sessions import next_stamp
from feeds.wording import some
from signals.compiled import compiled_in_place

_TO_ITS_END = pd.Timedelta(days=1, microseconds=-1)
_LONG_HOLIDAY = pd.Timedelta(days=10)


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


def as_targets(
    output: Any, index: pd.DatetimeIndex, what: str, following: pd.Timestamp | None = None
) -> np.ndarray:
    """Like `as_numbers`, for dated rows too. A NaN after the warm-up keeps the previous target."""
    weights = as_numbers(on_bars(output, index, what, following), index, what)
    if _has_no_hole(weights if weights.flags.carray else weights.copy()):
        return weights
    return carry_forward(weights)


def on_bars(
    output: Any, index: pd.DatetimeIndex, what: str, following: pd.Timestamp | None = None
) -> Any:
    """Move each dated row to the last bar that has closed by the end of its date.

    `following` is the stamp of the bar after the last, if that is known.
    """
    if not isinstance(output, pd.Series | pd.DataFrame) or output.index.equals(index):
        return output
    if (dates := _dates_of(output.index)) is None:
        return output
    if not dates.is_unique:
        twice = str(dates[dates.duplicated()][0]).removesuffix(" 00:00:00")
        raise InputError(f"{what} returned two rows for {twice}. Keep one for each date.")
    output, dates = output.set_axis(dates).sort_index(), dates.sort_values()
    is_coarse = dates.freq is not None and not isinstance(dates.freq, pd.offsets.Tick)
    if dates.is_normalized and (is_coarse or not dates.isin(index).all()):
        dates = dates + _TO_ITS_END
    rows = np.maximum(index.searchsorted(dates, side="right") - 1, 0)
    is_due = np.asarray(dates <= index[-1])
    if (dates[~is_due] < index[-1] + 2 * (index[-1] - index[-2:][0]) + _LONG_HOLIDAY).any():
        is_due = np.asarray(dates < (following or next_stamp(index)))
    placed = output[is_due].groupby(rows[is_due]).last()
    return placed.set_axis(index[placed.index])


def _dates_of(rows: pd.Index) -> pd.DatetimeIndex | None:
    if isinstance(rows, pd.PeriodIndex):
        return rows.end_time.normalize()
    if rows.inferred_type not in ("datetime64", "datetime", "date") or rows.hasnans:
        return None
    dates = pd.DatetimeIndex(rows)
    return dates if dates.tz is None else dates.tz_localize(None)


@compiled_in_place
def _has_no_hole(weights: np.ndarray) -> bool:
    """One pass for the usual case, since a sweep asks thousands of times."""
    start = 0
    while start < len(weights) and np.isnan(weights[start]):
        start += 1
    rest, known = weights[start:], 0
    for row in range(len(rest)):
        known += rest[row] == rest[row]
    return known == len(rest)


def as_table(output: Any, market: Market, what: str) -> np.ndarray:
    """Dates x tickers, NaN where the output has no row or column."""
    if isinstance(output, np.ndarray) and output.shape == market.close.shape:
        output = pd.DataFrame(output, market.index, list(market.tickers))
    output = on_bars(output, market.index, what, market.next_stamp)
    if not (isinstance(output, pd.DataFrame) and output.index.isin(market.index).all()):
        raise InputError(f"{what} must return a DataFrame of dates x the panel's tickers.")
    if len(unknown := output.columns.difference(market.tickers, sort=False)):
        raise InputError(
            f"{what} returned the column {unknown[0]!r}, which is not among this run's tickers: "
            f"{some(market.tickers)}. Add it to --ticker, or leave it out."
        )
    if not output.columns.is_unique:
        twice = output.columns[output.columns.duplicated()][0]
        raise InputError(f"{what} returned two columns for {twice}. Keep one.")
    aligned = output.reindex(index=market.index, columns=list(market.tickers))
    try:
        return np.ascontiguousarray(aligned.to_numpy(float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must return numbers or bools: {error}.") from None


def carry_forward(values: np.ndarray) -> np.ndarray:
    """Fill each NaN from the row above. Leading NaN stays."""
    missing = np.isnan(values)
    if not np.count_nonzero(missing[1:] > missing[:-1]):
        return values
    return pd.DataFrame(values).ffill().to_numpy().reshape(values.shape)
