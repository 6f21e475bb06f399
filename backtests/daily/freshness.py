"""Whether every input is up to date, and which session the orders are for."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import feeds
from backtests.core.text import stamp
from feeds.errors import InputError
from feeds.extra import OWN_COLUMNS
from feeds.intervals import DAY, Interval
from feeds.market import Market
from feeds.schedule import NextBar, Schedule, schedules
from feeds.sessions import LONGEST_CLOSURE
from feeds.settings import DataOptions
from feeds.wording import some

_GONE_AFTER = pd.Timedelta(days=365)
_DELISTED_AFTER = pd.Timedelta(days=30)  # where --members vouches that the list has such tickers
_RECENT_VALUES, _LATE = 260, 1.5


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


class Freshness:
    """As of now; or of the end of `--end`, if that is earlier."""

    def __init__(self, market: Market, options: DataOptions) -> None:
        self.market, self._now = market, now()
        self._end = None if options.end is None else feeds.parse_date(options.end, "--end")
        self._schedules = schedules(market, options.calendar)
        bars = {one: one.after(one.index[-1]) for one in set(self._schedules)}
        self._next = [bars[one] for one in self._schedules]
        latest = np.flatnonzero(market.last_rows == len(market) - 1)
        self._first = min(latest, key=lambda column: self._next[column].opens)
        self._is_stale = np.array(list(map(self._has_missed, self._next)))
        self._is_stale |= (market.last_rows < len(market) - 1) & np.array(
            [one.session < market.index[-1].normalize() for one in self._next]
        )

    @property
    def next_bar(self) -> NextBar:
        """The first to open, of the tickers that are up to date."""
        fresh = [
            one for one, is_stale in zip(self._next, self._is_stale, strict=True) if not is_stale
        ]
        later = [one for one in fresh if one.stamp > self.market.index[-1]]
        return min(later, key=lambda one: one.opens, default=self._next[self._first])

    @property
    def schedule(self) -> Schedule:
        return self._schedules[self._next.index(self.next_bar)]

    def _has_missed(self, bar: NextBar) -> bool:
        if self._end is None or bar.is_due > self._now:
            return bar.is_due <= self._now
        if Interval.of(self.market.index).is_intraday:
            return bar.session <= self._end.normalize() > self.market.index[-1].normalize()
        zone = self._schedules[self._next.index(bar)].exchange
        closes = (bar.is_due - pd.Timedelta(minutes=1)).tz_convert(zone.zone if zone else "UTC")
        return closes.tz_localize(None).normalize() <= self._end

    def require_fresh(self) -> None:
        market, following = self.market, self.market.next_stamp
        is_cut_short = following is not None and self._end is not None and following > self._end
        if self._is_stale.all() and not is_cut_short:
            last, bar, name = market.index[-1], self.next_bar, self.schedule.name
            raise InputError(
                f"The prices end on {stamp(last)} and lack {stamp(bar.stamp)}"
                f"{f' at {name}' * bool(name)}, so orders from them are stale. They come from: "
                f"{market.source}. Update them, or ask for that day with --end {last:%Y-%m-%d}. If "
                "their exchange was closed, name it with --calendar."
            )
        for name, last in _overdue_extras(market):
            raise InputError(
                f"--extra {name} ends on {stamp(last)}, and its next value is overdue, so orders "
                "from it are stale. Update it, or leave it out."
            )

    def notes(self, is_wanted: np.ndarray, is_owned: np.ndarray) -> list[str]:
        """A ticker that lags is stale, unless it has plainly ended and is not owned."""
        market, bar = self.market, self.next_bar
        ended = market.index[market.last_rows]
        lags = self._is_stale & ((ended < market.index[-1]) | ~self._is_stale.all())
        is_recent = ended > market.index[-1] - _GONE_AFTER
        if market.members is not None:
            is_recent = ended > market.index[-1] - _DELISTED_AFTER
            is_recent &= is_wanted | market.members[-1] & market.has_outsiders

        def named(which: np.ndarray) -> str:
            return some(
                f"{market.tickers[at]} ({stamp(ended[at])})" for at in np.flatnonzero(which)
            )

        if (stale := lags & (is_recent | is_owned)).any():
            raise InputError(
                "Some prices end before the others, so orders from them are stale: "
                f"{named(stale)}. "
                "Update them, leave them out with --exclude, or say with --members which tickers "
                "are still listed."
            )
        notes = [f"Not traded, as their prices have ended: {named(lags)}."] * bool(lags.any())
        if self.is_early:
            has = "may not have" if bar.last_close is None else "has not"
            notes.append(f"The last bar's session {has} closed. Ask again when it has.")
        elif self._end is None and self._now > deadline(bar, market.index):
            notes.append("That open has passed. An order sent now will fill at another price.")
        resting = some(
            f"{ticker} ({stamp(own.session)})"
            for ticker, own, is_stale in zip(
                market.tickers, self._next, self._is_stale, strict=True
            )
            if own.session > bar.session and not is_stale
        )
        return notes + [f"These trade next on a later day: {resting}."] * bool(resting)

    @property
    def is_early(self) -> bool:
        """Whether the last bar may still change."""
        index, closes = self.market.index, self.next_bar.last_close
        if closes is None and not Interval.of(index).is_intraday:
            closes = index[-1].normalize().tz_localize("UTC") + DAY
        return closes is not None and closes > self._now


def deadline(bar: NextBar, index: pd.DatetimeIndex) -> pd.Timestamp:
    """For a forecast. Where a bar opens as the last one closes, a tenth of it is allowed."""
    if bar.last_close is not None and bar.last_close < bar.opens:
        return bar.opens
    return bar.opens + min(Interval.of(index).length, DAY) / 10


def _overdue_extras(market: Market) -> Iterator[tuple[str, pd.Timestamp]]:
    """Each is held to its own habits, since nothing says when an outside series is published."""
    for extra in (one for one in market.extras if one.name != OWN_COLUMNS):
        given = extra.table.notna().T.groupby(level=0, sort=False).any().T
        for column, has_value in given.items():
            known = extra.known_at[has_value.to_numpy()].unique()[-_RECENT_VALUES:]
            gaps = pd.Series(known).diff().dropna()
            if not len(gaps):
                continue
            # One long hole is no habit, unless a holiday could have made it.
            longest = min(gaps.max(), max(2 * gaps.nlargest(2).iloc[-1], LONGEST_CLOSURE))
            if market.index[-1] - known[-1] > max(longest, _LATE * gaps.median()):
                name = extra.name if extra.is_price else f"{extra.name}.{column}"
                yield name, has_value.index[has_value][-1]
