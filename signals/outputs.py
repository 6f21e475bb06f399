"""Checks what a plugin returns, and turns it into arrays on the bars' dates."""

from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.market import Panel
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
    output: Any,
    index: pd.DatetimeIndex,
    what: str,
    following: pd.Timestamp | None = None,
    latest: bool = False,
) -> Any:
    """Move each dated row to the last bar that has closed by the end of its date.

    `following` is the stamp of the bar after the last, if that is known. Of several rows for one
    bar the first counts, as the others are of periods without bars; or else the `latest`.
    """
    if not isinstance(output, pd.Series | pd.DataFrame) or output.index.equals(index):
        return output
    if (dates := _dates_of(output.index)) is None:
        return output
    if not dates.is_unique:
        twice = str(dates[dates.duplicated()][0]).removesuffix(" 00:00:00")
        raise InputError(f"{what} returned two rows for {twice}. Keep one for each date.")
    is_of_days = dates.is_normalized and is_dated(output.index, index)
    output, dates = output.set_axis(dates).sort_index(), dates.sort_values()
    dates = dates + _TO_ITS_END if is_of_days else dates
    rows, is_due = index.searchsorted(dates, side="right") - 1, np.asarray(dates <= index[-1])
    soon = index[-1] + 2 * (index[-1] - index[-2:][0]) + _LONG_HOLIDAY
    if following or (dates[~is_due] < soon).any():
        is_due = np.asarray(dates < (following or next_stamp(index)))
    is_outdated = np.r_[is_due[1:] & (rows[1:] <= 0), False] & (rows < 0)
    is_due = is_due & ~is_outdated  # of those before the bars, only the last counts
    together = output[is_due].groupby(np.maximum(rows[is_due], 0))
    placed = together.last(skipna=False) if latest else together.first()
    return placed.set_axis(index[placed.index])


def held_on_bars(
    output: Any, index: pd.DatetimeIndex, what: str, following: pd.Timestamp | None = None
) -> Any:
    """For a feature: like `on_bars`, and each row stands until the next."""
    placed = on_bars(output, index, what, following)
    return output if placed is output else placed.reindex(index, method="ffill")


def blank_rows(table: pd.DataFrame, index: pd.DatetimeIndex) -> np.ndarray:
    """The rows without a value that mean "nothing", and do not only pad occasional rows out."""
    is_given = table.notna().any(axis=1).to_numpy()
    so_far, running = is_given.cumsum(), (is_given & np.r_[False, is_given[:-1]]).cumsum()
    is_slower = Interval.of(table.index.tz_localize(None)) > Interval.of(index)
    return ~is_given & (so_far > 0) & (is_slower | (2 * running >= so_far))


def is_dated(rows: pd.Index, index: pd.DatetimeIndex) -> bool:
    """Whether the rows stand for dates or periods of the calendar, and not for some of the bars."""
    if not isinstance(rows, pd.DatetimeIndex):
        return _dates_of(rows) is not None
    is_coarse = rows.freq not in (None, index.freq) and not isinstance(rows.freq, pd.offsets.Tick)
    return is_coarse or not (rows.equals(index) or rows.isin(index).all())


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


def as_table(output: Any, panel: Panel, what: str) -> np.ndarray:
    """Dates x tickers, NaN where the output has no row or column."""
    index, tickers = panel.close.index, panel.close.columns
    if isinstance(output, np.ndarray) and output.shape == panel.close.shape:
        output = pd.DataFrame(output, index, tickers)
    output = on_bars(output, index, what, panel.next_stamp)
    if not (isinstance(output, pd.DataFrame) and isinstance(output.index, pd.DatetimeIndex)):
        raise InputError(f"{what} must return a DataFrame of dates x the panel's tickers.")
    if len(unknown := output.columns.difference(tickers, sort=False)):
        raise InputError(
            f"{what} returned the column {unknown[0]!r}, which is not among this run's tickers: "
            f"{some(tickers)}. Add it to --ticker, or leave it out."
        )
    if not output.columns.is_unique:
        twice = output.columns[output.columns.duplicated()][0]
        raise InputError(f"{what} returned two columns for {twice}. Keep one.")
    aligned = output.reindex(index=index, columns=tickers)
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
