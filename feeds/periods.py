"""How often an outside series has news, and when each value's period ends."""

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import DAY, MONTH, WEEK, Interval

_FRIDAY, _SATURDAY = 4, 5
_MONTH_END_DAY, _MONTH_START_DAY = 25, 4  # a date from the first on closes its month
_MEAN_MONTH_DAYS, _RELEASE_SLACK_DAYS = 365.25 / 12, 5
_FEWEST_CHANGES, _REGULAR_SHARE = 3, 0.8


def at_own_period(cells: pd.Series, rows: Interval) -> tuple[pd.Series, Interval]:
    """A column's values, each once, and their period, which may be longer than the table's rows.

    A slower figure shows as empty cells between its values, or as a value repeated to the next.
    """
    given = cells.dropna()
    interval = Interval.of(given.index) if 1 < len(given) < len(cells) else rows
    if interval <= max(rows, Interval(DAY)):
        interval = rows
    steps = np.diff(given.to_numpy())
    if period := _period_of_changes(given.index, steps != 0, interval):
        return _dated_as_first_given(given[np.r_[True, steps != 0]], period), period
    bends = np.abs(np.diff(steps)) > 0.01 * np.abs(steps[1:]) + 1e-12 * np.abs(given).max()
    if np.count_nonzero(steps) > 0.9 * len(steps) and (
        period := _period_of_changes(given.index[:-1], bends, interval)
    ):
        raise InputError(
            f"column {cells.name!r} runs in straight lines between {period} values, so each row "
            "holds part of a value that came later. Give those values alone, with a lag."
        )
    return (cells if interval == rows else given), interval


def _period_of_changes(
    stamps: pd.DatetimeIndex, changed: np.ndarray, rows: Interval
) -> Interval | None:
    """The longer period that the changes keep to, if any. `changed` starts at the second stamp.

    A rate that is set now and then, or a flag for a kind of day, keeps to none.
    """
    if not _FEWEST_CHANGES <= changed.sum() <= 0.6 * len(changed):
        return None
    changes = stamps[1:][changed]
    months = np.asarray(stamps.year * 12 + stamps.month)
    turns = np.diff(months) != 0
    period = None
    if turns[changed].all() or np.r_[turns[1:], True][changed].all():
        apart = np.diff(months[1:][changed])
        period = Interval(MONTH * next(n for n in (12, 6, 3, 1) if not (apart % n).any()))
    elif rows.is_intraday and (np.diff(stamps.normalize().asi8) != 0)[changed].all():
        period = max(Interval(DAY), _regular_period(changes) or rows)
    else:
        period = _regular_period(changes)
    return period if period and period > rows else None


def _regular_period(changes: pd.DatetimeIndex) -> Interval | None:
    period, days = Interval.of(changes), np.asarray(changes.diff()[1:] / DAY)
    length, slack = period.length / DAY, 1e-6
    if not period.length % MONTH:
        length, slack = period.length / MONTH * _MEAN_MONTH_DAYS, _RELEASE_SLACK_DAYS
    elif not period.is_intraday and period.length != DAY:
        # A holiday moves a weekly release by a day, which spoils two gaps but only one weekday.
        on_one_day = np.bincount(changes.day_of_week).max() >= _REGULAR_SHARE * len(changes)
        return period if on_one_day and not period.length % WEEK else None
    elif period.is_intraday:
        days = days[days < 0.5]  # nights are of any length
    misses = np.abs(days - np.maximum(np.round(days / length), 1) * length)
    return period if len(days) and (misses <= slack).mean() >= _REGULAR_SHARE else None


def _dated_as_first_given(values: pd.Series, period: Interval) -> pd.Series:
    """A value dated at a month's end on a weekend first shows in the next month's rows."""
    days = values.index
    if period.length < MONTH or (days.day >= _MONTH_END_DAY).mean() < 0.4:
        return values
    late = (days.day <= _MONTH_START_DAY) & (np.arange(len(days)) > 0)
    return values.set_axis(days.where(~late, days - pd.to_timedelta(days.day, "D"))).sort_index()


def period_ends(stamps: pd.DatetimeIndex, own: Interval) -> pd.DatetimeIndex:
    """The last day of each value's period, whether it is dated at the start or at the end."""
    days = stamps.normalize()
    if own.length == WEEK:
        dated_at_end = np.bincount(days.day_of_week).argmax() in (_FRIDAY, _SATURDAY)
        return days if dated_at_end else days + 6 * DAY
    if own.length >= MONTH and ((days.day == 1).all() or not own.length % MONTH):
        further = np.where(days.day >= _MONTH_END_DAY, 0, round(own.length / MONTH) - 1)
        ends = (days.to_period("M") + further).end_time.normalize().as_unit("us")
        return pd.DatetimeIndex(np.maximum.accumulate(ends.to_numpy()))
    if own.length > WEEK and (abs(days.diff()[1:] - own.length) <= 4 * DAY).all():
        return days.where(days.is_month_end, days + own.length - DAY)  # fortnights, half-years
    return days
