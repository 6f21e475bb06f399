"""Where sessions and calendar periods begin and end, and when the bar after the last is due."""

from functools import lru_cache
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from feeds.calendars import SAMPLED_BARS, Hours, exchange_in, exchange_of, usual_days
from feeds.frequency import ticks_a_day
from feeds.intervals import DAY, MONTH, Interval
from feeds.market import Market

Period = Literal["week", "month", "quarter", "year"]

RECENT_DAYS = 250  # by whose holidays an exchange is recognised
LONGEST_CLOSURE = 12 * DAY


def period_starts(index: pd.DatetimeIndex, period: Period) -> np.ndarray:
    """The rows that are the first of their period, except for row 0."""
    if period == "week":
        numbers = (index.asi8 // ticks_a_day(index) + 3) // 7  # day 0 was a Thursday
    else:
        months = index.to_numpy().astype("datetime64[M]").astype(np.int64)
        numbers = months // {"month": 1, "quarter": 3, "year": 12}[period]
    return np.flatnonzero(np.diff(numbers)) + 1


def session_numbers(index: pd.DatetimeIndex) -> np.ndarray:
    """The same for the bars of one session. One that runs past midnight starts after its break."""
    return (index - _day_begins(index)).asi8 // ticks_a_day(index)


def session_ends(market: Market) -> np.ndarray:
    """Dates x tickers: whether a bar is its ticker's last of the session, or its last trade."""
    if not Interval.of(market.index).is_intraday:
        return market.has_bar
    ends = np.zeros(market.close.shape, bool)
    halts = [] if market.halted is None else [market.has_bar & ~market.halted]
    for column, rows in chain(*(enumerate(bars.T) for bars in (market.has_bar, *halts))):
        if len(own := market.index[rows]):
            following = market.next_stamp
            if not (following and rows[-1]):
                following = max(next_stamp(own, market.timezone), following or market.index[-1])
            ends[rows, column] |= np.diff(session_numbers(own.insert(len(own), following))) != 0
    return ends


def next_stamp(
    index: pd.DatetimeIndex, zone: str | None = None, by_calendar: bool = True
) -> pd.Timestamp:
    """By the bars' own habits, and by the holidays of the exchange that they keep to."""
    last, bar = index[-1], Interval.of(index[-SAMPLED_BARS:])
    if not by_calendar:
        return last + bar.length
    if bar.length >= MONTH:
        return last + pd.DateOffset(months=round(bar.length / MONTH))
    if bar.length > DAY:
        return last + bar.length
    begins = _day_begins(index)
    days = (shifted := index[-SAMPLED_BARS:] - begins).normalize()
    hours = Hours.of(shifted[days < days[-1]] if days[0] < days[-1] else shifted)
    if bar.is_intraday and shifted[-1] - days[-1] < hours.last:
        closes = (exchange := exchange_in(zone)) and exchange.early_close(last.normalize())
        if not (closes and last + bar.length >= closes):
            return last + bar.length
    return _next_day(tuple(days.unique()[-RECENT_DAYS:]), zone) + begins + hours.first


def _day_begins(index: pd.DatetimeIndex) -> pd.Timedelta:
    times = np.unique(index.asi8[:SAMPLED_BARS] % (day := ticks_a_day(index)))
    breaks = np.diff(times, prepend=times[-1] - day)  # the first is the one over midnight
    middle = times[breaks.argmax()] - breaks.max() // 2
    return pd.Timedelta(middle if breaks.max() > 1.5 * breaks[0] else 0, index.unit)


@lru_cache(maxsize=64)
def _next_day(recent: tuple[pd.Timestamp, ...], zone: str | None) -> pd.Timestamp:
    days = pd.DatetimeIndex(recent)
    first, last = days[-1] + DAY, days[-1] + LONGEST_CLOSURE
    usual = usual_days(days, first, last)
    if exchange := exchange_of(days, exchange_in(zone)):
        hours, until = exchange.hours(first, last)
        usual = hours.index.append(usual[usual > until])
    return next(iter(usual), first)
