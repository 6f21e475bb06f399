"""How many bars make a year."""

import numpy as np
import pandas as pd

DAYS_A_YEAR = 365.25
_DAY = np.timedelta64(1, "D")
_BARS_SAMPLED = 50_000


def usual_bars_per_year(index: pd.DatetimeIndex) -> float:
    """The convention for this spacing: 252 weekdays, 365 days, 52 weeks, or so many bars a day."""
    if len(index) < 2:
        return 252.0
    ticks, day = index.asi8[:_BARS_SAMPLED], ticks_a_day(index)
    step_days = float(np.median(ticks[1:] - ticks[:-1])) / day
    if step_days >= 4:
        return float(max(1, round(DAYS_A_YEAR / step_days)))
    days = ticks // day
    weekend = (days + 3) % 7 >= 5  # day 0 was a Thursday
    every_day = weekend.mean() > 0.2
    bars_a_day = 1.0
    if step_days < 0.8:  # the median, since the first and last days are often partial
        bars_a_day = float(np.median(np.unique(days[every_day | ~weekend], return_counts=True)[1]))
    return float(bars_a_day * (365 if every_day else 252))


def ticks_a_day(index: pd.DatetimeIndex) -> int:
    """In the unit of `index.asi8`."""
    return int(_DAY // np.timedelta64(1, index.unit))


def bars_per_year(index: pd.DatetimeIndex) -> float:
    """The convention, unless a year or more of bars shows that this market keeps another."""
    usual = usual_bars_per_year(index)
    years = (index.asi8[-1] - index.asi8[0]) / ticks_a_day(index) / DAYS_A_YEAR
    if years < 1:
        return usual
    measured = (len(index) - 1) / years
    return usual if abs(measured / usual - 1) < 0.01 else float(measured)
