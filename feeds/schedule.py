"""When a ticker's next bar begins and ends, as instants."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from feeds.calendars import (
    SAMPLED_BARS,
    Exchange,
    exchange_in,
    exchange_named,
    exchange_of,
    usual_days,
)
from feeds.intervals import DAY, HOUR, WEEK, Interval
from feeds.market import Market
from feeds.periods import period_ends
from feeds.sessions import next_stamp
from feeds.zones import Clock

_RECENT_DAYS = 500
_LONGEST_CLOSURE = 21 * DAY
_LAST_ZONE = 12 * HOUR  # behind UTC: what a clock shows has by then passed everywhere


class NextBar(NamedTuple):
    stamp: pd.Timestamp
    session: pd.Timestamp  # the date on which it opens
    opens: pd.Timestamp
    is_due: pd.Timestamp  # from then on, prices without it are stale
    last_close: pd.Timestamp | None  # of the bar before it, if the exchange is known


@dataclass(frozen=True, eq=False)
class Schedule:
    """Without an exchange, a session is a whole day in UTC, on the weekdays that have bars."""

    index: pd.DatetimeIndex  # the ticker's latest bars
    exchange: Exchange | None
    zone: str | None  # of intraday stamps

    @property
    def name(self) -> str | None:
        return self.exchange and self.exchange.rules.name

    def sessions(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        """Each date's `open` and `close`. Beyond the years of its calendar, no holiday is known."""
        dates = self.index.normalize().unique()
        if Interval.of(self.index).length > DAY:  # whose dates show only if it trades at weekends
            dates = pd.date_range(first, periods=14 * ((dates.day_of_week > 4).any()))
        days = usual_days(dates, first, last)
        if self.exchange is None:
            opens = days.tz_localize("UTC")
            return pd.DataFrame({"open": opens, "close": opens + DAY}, days)
        known, until = self.exchange.hours(first, last)
        days, zone = days[days > until], self.exchange.zone
        guessed = {
            event: (days + self.exchange.time_of(event, last)).tz_localize(zone).tz_convert("UTC")
            for event in known
        }
        return pd.concat([known, pd.DataFrame(guessed, days)])

    def after(self, last: pd.Timestamp) -> NextBar:
        """The bar that follows the one stamped `last`."""
        bar, index = Interval.of(self.index), self.index[self.index <= last]
        if bar.is_intraday:
            return self._intraday(index if len(index) > 1 else self.index[:2], bar)
        ended = last.normalize() if bar.length == DAY else _period_end(index, bar)
        sessions = self.sessions(last.normalize(), ended + bar.length + _LONGEST_CLOSURE)
        before, later = sessions[sessions.index <= ended], sessions[sessions.index > ended]
        stamp, inside = later.index[0], later[:1]
        if bar.length > DAY:
            ends = _period_end(index.insert(len(index), next_stamp(index)), bar)
            inside = later[later.index <= max(ends, stamp)]
            stamp = inside.index[-1] if ended - last < 4 * DAY else ended + DAY
        closed = before["close"].iloc[-1] if self.exchange and len(before) else None
        return NextBar(
            stamp, later.index[0], later["open"].iloc[0], inside["close"].iloc[-1], closed
        )

    def _intraday(self, index: pd.DatetimeIndex, bar: Interval) -> NextBar:
        """A stamp may be a bar's start or its end, so one more bar's time is allowed."""
        stamp = next_stamp(index, self.zone)
        if self.exchange and (rest := self.exchange.time_of("break_start", stamp)):
            resumes = stamp.normalize() + self.exchange.time_of("break_end", stamp)
            stamp = resumes if stamp.normalize() + rest <= stamp < resumes else stamp
        opens = stamp.tz_localize(self.zone or "UTC", True, "shift_forward").tz_convert("UTC")
        due = opens + 2 * bar.length + _LAST_ZONE * int(self.zone is None)
        return NextBar(stamp, stamp.normalize(), opens, due, None)


def schedules(market: Market, calendar: str | None = None) -> list[Schedule]:
    """One for each ticker. Those that trade only in the first one's sessions share its exchange."""
    found: dict[tuple[bytes, str | None], Schedule] = {}
    code = calendar or market.calendar
    shared, keys, named = None, [], code and exchange_named(code)
    for column, ticker in enumerate(market.tickers):
        rows = np.flatnonzero(market.has_bar[:, column])[-SAMPLED_BARS:]
        index, zone = market.index[rows if len(rows) > 1 else slice(-2, None)], market.timezone
        keys.append(key := (rows[-_RECENT_DAYS:].tobytes(), market.zones.get(ticker)))
        if key in found:
            continue
        own = exchange_in(key[1] or zone)
        if Interval.of(index).is_intraday:
            zone = zone or Clock(ticker, index).guessed().zone
            exchange = named or exchange_in(zone)
        else:
            days = _days_of(market, index)
            is_like_first = not own and shared and shared.has_sessions_on(days)
            exchange = named or (shared if is_like_first else _recognised(tuple(days), own))
        shared, found[key] = shared or exchange, Schedule(index, exchange or None, zone)
    return [found[key] for key in keys]


def _days_of(market: Market, index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Slower bars show no holidays, so their dates tell nothing of the exchange."""
    return index[-_RECENT_DAYS:] if Interval.of(market.index).length == DAY else index[:0]


@lru_cache(maxsize=256)
def _recognised(days: tuple[pd.Timestamp, ...], own: Exchange | None) -> Exchange | None:
    return exchange_of(pd.DatetimeIndex(days), own, everywhere=True) if days else own


def _period_end(index: pd.DatetimeIndex, bar: Interval) -> pd.Timestamp:
    """Weeks that are dated on Mondays start there. A holiday moves a stamp, but not the end."""
    if bar.length != WEEK:
        return period_ends(index[-50:], bar)[-1]
    usual = int(np.bincount(index[-50:].day_of_week).argmax())
    return pd.offsets.Week(weekday=usual or 6).rollforward(index[-1].normalize())
