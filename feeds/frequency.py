"""How many bars make a year."""

import numpy as np
import pandas as pd

DAYS_A_YEAR = 365.25
_DAY = np.timedelta64(1, "D")
_BARS_SAMPLED = 50_000


def usual_bars_per_year(index: pd.DatetimeIndex) -> float:
    """The convention for this spacing: 252 weekdays, 365 days, 52 weeks, or so many bars a day."""
    stamps = index[:_BARS_SAMPLED]
    if len(stamps) < 2:
        return 252.0
    step_days = float(np.median(np.diff(stamps.to_numpy()) / _DAY))
    if step_days >= 4:
        return float(max(1, round(DAYS_A_YEAR / step_days)))
    weekend = np.asarray(stamps.day_of_week >= 5)
    every_day = weekend.mean() > 0.2
    counted = stamps if every_day else stamps[~weekend]
    bars_a_day = len(stamps) / counted.normalize().nunique() if step_days < 0.8 else 1.0
    return bars_a_day * (365 if every_day else 252)


def bars_per_year(index: pd.DatetimeIndex) -> float:
    """The convention, unless a year or more of bars shows that this market keeps another."""
    usual = usual_bars_per_year(index)
    years = (index[-1] - index[0]) / _DAY / DAYS_A_YEAR
    if years < 1:
        return usual
    measured = (len(index) - 1) / years
    return usual if abs(measured / usual - 1) < 0.01 else float(measured)
