"""Exchanges' zones, hours and sessions, from `exchange_calendars`."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feeds.errors import InputError, did_you_mean
from feeds.intervals import DAY, HOUR, MINUTE, Interval

# Only these are recognised by their hours, which smaller exchanges share with them.
_LARGEST = (
    *("XNYS", "XLON", "XETR", "XTKS", "XHKG", "XSHG", "XKRX"),
    *("XBOM", "XASX", "XTAI", "XSES", "BVMF", "XIST", "XSAU"),
)
SAMPLED_BARS = 20_000
_HABIT_DAYS = 60
_AUCTION = 5 * MINUTE


class Hours(NamedTuple):
    """The times of day of the first and the last bar on a usual day."""

    first: pd.Timedelta
    last: pd.Timedelta

    @classmethod
    def of(cls, stamps: pd.DatetimeIndex) -> "Hours":
        days = (recent := stamps[-SAMPLED_BARS:]).normalize()
        times = pd.Series(recent - days).groupby(days).agg(["min", "max"])
        return cls(times["min"].quantile(0.4, "lower"), times["max"].quantile(0.6, "higher"))


class Exchange(NamedTuple):
    """`rules` is a calendar's class: its hours are there at once, while its holidays take time."""

    rules: Any

    @property
    def zone(self) -> str:
        return str(self.rules.tz)

    def time_of(self, event: str, day: pd.Timestamp) -> pd.Timedelta | None:
        """When `event` (open, close, break_start or break_end) usually was, as of that day."""
        changes = getattr(self.rules, f"{event}_times")
        changes = changes if isinstance(changes, tuple) else ()
        times = [time for since, time in changes if since is None or since <= day]
        return pd.Timedelta(str(times[-1])) if times and times[-1] else None

    def keeps_its_hours(self, local: pd.DatetimeIndex) -> bool:
        """Whether bars on its own clock fill its regular session, stamped at either end."""
        local = local[-SAMPLED_BARS:]
        day, hours, bar = local[len(local) // 2], Hours.of(local), Interval.of(local).length
        opens, closes, slack = self.time_of("open", day), self.time_of("close", day), bar + _AUCTION
        if bar > HOUR or max(abs(hours.first - opens), abs(hours.last - closes)) > slack:
            return False
        times, rest = local - local.normalize(), self.time_of("break_start", day)
        return rest is None or not (
            ((times > rest) & (times <= self.time_of("break_end", day) - bar)).any()
        )

    def sessions(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        """Both ends count. There are none in years that the calendar does not know."""
        calendar = self._calendar(first, last)
        days = pd.DatetimeIndex([]) if calendar is None else calendar.sessions
        return days[(days >= first) & (days <= last)]

    def hours(self, first: pd.Timestamp, last: pd.Timestamp) -> tuple[pd.DataFrame, pd.Timestamp]:
        """Each session's `open` and `close` as instants, and the last day that is known."""
        until = min(last, self.rules.bound_max() or last)
        if first > until or (calendar := self._calendar(first, until)) is None:
            empty = pd.DatetimeIndex([], tz="UTC")
            return pd.DataFrame(
                {"open": empty, "close": empty}, empty.tz_convert(None)
            ), first - DAY
        return calendar.schedule.loc[first:until, ["open", "close"]], until

    def misfit(self, days: pd.DatetimeIndex) -> tuple[int, int]:
        """How many of these days were no sessions, and how many sessions they lack."""
        hours, until = self.hours(days[0], days[-1])
        days = days[days <= until] if len(hours) else days
        return len(days.difference(hours.index)), len(hours.index.difference(days))

    def has_sessions_on(self, days: pd.DatetimeIndex) -> bool:
        return not (len(days) and self.misfit(days)[0])

    def sessions_between(self, first: pd.Timestamp, last: pd.Timestamp) -> int | None:
        """Both ends are left out. None for years that the calendar does not know."""
        if (calendar := self._calendar(first, last)) is None:
            return None
        days = calendar.sessions
        return int(np.count_nonzero((days > first) & (days < last.normalize())))

    def early_close(self, day: pd.Timestamp) -> pd.Timestamp | None:
        """On its own clock, if that day is a short one."""
        calendar = self._calendar(day, day)
        if calendar is None or day not in calendar.early_closes:
            return None
        return calendar.session_close(day).tz_convert(self.zone).tz_localize(None)

    def _calendar(self, first: pd.Timestamp, last: pd.Timestamp) -> Any:
        return _calendar_of(self.rules, first.year, last.year)


@cache
def _calendar_of(rules: Any, first_year: int, last_year: int) -> Any:
    try:
        return rules(start=f"{first_year}-01-01", end=f"{last_year}-12-31")
    except ValueError:
        return None


@cache
def exchanges() -> dict[str, Exchange]:
    """By code, the largest first."""
    from exchange_calendars import ExchangeCalendar

    def kinds_of(kind: Any) -> Iterator[Any]:
        for own in kind.__subclasses__():
            yield from (own, *kinds_of(own))

    found: dict[str, Any] = {}
    for kind in (one for one in kinds_of(ExchangeCalendar) if isinstance(one.name, str)):
        found.setdefault(kind.name, kind)  # a later class for Seoul is obsolete, and ends in 2024
    return {name: Exchange(found[name]) for name in (*_LARGEST, *found)}


def exchange_named(code: str) -> Exchange:
    from exchange_calendars import get_calendar_names, resolve_alias

    if code.upper() not in (names := {name.upper(): name for name in get_calendar_names()}):
        hint = did_you_mean(code, names) or " Give an exchange's code, such as XNYS or XLON."
        raise InputError(f"--calendar {code[:20]!r} is not known.{hint}")
    return exchanges()[resolve_alias(names[code.upper()])]


def exchange_in(zone: str | None) -> Exchange | None:
    """The main exchange of a zone. A market on UTC has none."""
    if zone is None or zone.startswith("UTC"):
        return None
    return next((one for one in exchanges().values() if one.zone == zone), None)


def largest_exchanges() -> list[Exchange]:
    return [exchanges()[name] for name in _LARGEST]


def usual_days(days: pd.DatetimeIndex, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
    """From `first` to `last`, on the weekdays that the latest of these days keep to."""
    counts = np.bincount(days[-_HABIT_DAYS:].day_of_week, minlength=7)
    weekdays = np.flatnonzero(3 * counts > counts.max()) if len(days) >= 10 else range(5)
    span = pd.date_range(first, last)
    return span[span.day_of_week.isin(weekdays)]


def exchange_of(
    days: pd.DatetimeIndex, likely: Exchange | None = None, everywhere: bool = False
) -> Exchange | None:
    """The one whose holidays these days keep. Only the largest are tried, unless `everywhere`."""
    holidays = len(usual_days(days, days[0], days[-1]).symmetric_difference(days))
    if likely and likely.misfit(days)[0] <= len(days) // 100:
        return likely
    tried = [one for name, one in exchanges().items() if name.isupper()] if everywhere else []
    if not holidays:  # a few weeks of any exchange; or else a market that has none
        tried = tried[:1]
    best, least = None, holidays // 3 + 1
    for exchange in tried or largest_exchanges() * bool(holidays):
        if (misfit := sum(exchange.misfit(days))) < least:
            best, least = exchange, misfit
        if least <= holidays // 10:
            break
    return best
