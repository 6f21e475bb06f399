"""Indicators of a higher time frame, which never see a period before it has ended."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import DAY, Interval

_JOINED = {"open": "first", "high": "max", "low": "min", "volume": "sum"}  # or else the last
_FRIDAY = 4


def on_slower_bars(
    bars: pd.DataFrame, interval: str, compute: Callable[[pd.DataFrame], Any] = lambda slow: slow
) -> Any:
    """`compute` of the `bars` joined into a slower `interval`, back on their own dates.

    A period counts from its last bar if the calendar says that it is the last, as for a week on
    Friday, and otherwise from the first bar after it. `bars` may be a panel's table of closes.

    Example:
        from feeds import load_market
        from signals import on_slower_bars
        bars = load_market("MSFT").bars()
        weekly_trend = on_slower_bars(bars, "1wk", lambda weeks: weeks.close.rolling(10).mean())
    """
    index, wanted = bars.index, Interval.parse(interval)
    if len(index) > 1 and wanted <= (own := Interval.of(index)):
        raise InputError(f"on_slower_bars needs bars slower than {own} ones, but got {interval}.")
    starts = wanted.starts(index)
    lasts = np.flatnonzero(np.r_[starts[1:] != starts[:-1], True])
    slow = bars.groupby(starts).agg({name: _JOINED.get(name, "last") for name in bars})
    values = compute(slow.set_axis(index[lasts]))
    rows = lasts + (wanted.starts(_expected_next(index)[lasts]) == starts[lasts])
    latest = np.searchsorted(rows, np.arange(len(index)), side="right") - 1
    by_period = values.reindex(index[lasts]).reset_index(drop=True).astype(float)
    return by_period.reindex(latest).set_axis(index)


def _expected_next(index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """After each stamp, going only by the bars, hours and weekdays that have been seen by then."""
    days = index.normalize()
    steps = pd.Series(index).diff().cummin().fillna(pd.Timedelta(0))
    times = pd.Series(index - days)
    latest = times.groupby(days).max().cummax().shift().reindex(days).to_numpy()
    following = (index + steps.to_numpy()).where(
        ~(times.to_numpy() >= latest) | (steps > DAY), days + DAY
    )
    rests = ~np.logical_or.accumulate(index.day_of_week > _FRIDAY) & (
        following.day_of_week > _FRIDAY
    )
    return following.where(~rests, following + pd.to_timedelta(7 - following.day_of_week, "D"))
