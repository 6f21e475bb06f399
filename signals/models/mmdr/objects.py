"""Objects are runs of five bars. Terms describe them; only those of one pattern are compared."""

import calendar
from itertools import combinations

import numpy as np
import pandas as pd

DAYS = 5
_WEEK = 7
_ABOUT_A_DAY_IN_HOURS = (20, 28)


def week_terms(series: pd.Series, name: str = "change") -> pd.DataFrame:
    """The 20 terms of the five values of `series` that end at each row. Day 5 is that row.

    `change(i,j)` is the relative change from day i to day j, and `change(i,j,k)` is
    `change(j,k) - change(i,j)`. A change from 0 counts as none. `name` replaces "change".

    Example:
        from feeds import load_market
        from signals import week_terms
        terms = week_terms(load_market("MSFT").bars().volume, "volume")
    """
    days = range(1, DAYS + 1)
    value = {day: series.shift(DAYS - day).to_numpy(float) for day in days}
    changes = {
        (i, j): (value[j] - value[i]) / np.where(value[i] == 0, np.inf, np.abs(value[i]))
        for i, j in combinations(days, 2)
    }
    turns = {(i, j, k): changes[j, k] - changes[i, j] for i, j, k in combinations(days, 3)}
    terms = [*changes.items(), *turns.items()]
    return pd.DataFrame(
        {f"{name}({','.join(map(str, span))})": term for span, term in terms}, series.index
    )


def patterns_of(index: pd.DatetimeIndex) -> np.ndarray:
    """A number for the pattern of the object that ends at each row, from its own five dates.

    For daily bars it spells the five weekdays, so any trading week will do, and a week broken by a
    holiday is a pattern of its own. Other bars are dealt in turn into five patterns, below 0.
    """
    patterns = np.full(len(index), np.nan)
    if len(index) >= DAYS:
        windows = np.lib.stride_tricks.sliding_window_view
        hours = np.diff(index.to_numpy()) / np.timedelta64(1, "h")
        shortest = windows(hours, DAYS - 1).min(axis=1)
        daily = (shortest >= _ABOUT_A_DAY_IN_HOURS[0]) & (shortest <= _ABOUT_A_DAY_IN_HOURS[1])
        weekdays = windows(index.day_of_week.to_numpy(), DAYS) @ _WEEK ** np.arange(DAYS)
        patterns[DAYS - 1 :] = np.where(daily, weekdays, -1 - np.arange(len(daily)) % DAYS)
    return patterns


def pattern_name(pattern: int) -> str:
    if pattern < 0:
        return f"bar {-pattern} of every {DAYS}"
    return " ".join(calendar.day_abbr[pattern // _WEEK**day % _WEEK] for day in range(DAYS))


def spaced(bar_numbers: np.ndarray, gap: int) -> np.ndarray:
    """Positions of the objects to keep, so that no two are under `gap` bars apart.

    Objects whose targets overlap would count the same move twice in the significance test.
    """
    if (np.diff(bar_numbers) >= gap).all():
        return np.arange(len(bar_numbers))
    kept = [len(bar_numbers) - 1]
    for position in range(len(bar_numbers) - 2, -1, -1):
        if bar_numbers[kept[-1]] - bar_numbers[position] >= gap:
            kept.append(position)
    return np.array(kept[::-1])
