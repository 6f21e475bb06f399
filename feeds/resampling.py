"""Longer bars made from shorter ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from feeds.calendars import Exchange, exchange_in, exchange_named, exchange_of
from feeds.errors import InputError
from feeds.intervals import DAY, WEEK, Interval
from feeds.market import Market
from feeds.sessions import RECENT_DAYS


def resample(market: Market, wanted: Interval, calendar: str | None = None) -> Market:
    """Join bars. An intraday bar is stamped at its start, and a longer one on its last day."""
    index, own = market.index, Interval.of(market.index)
    if wanted == own:
        return market
    if wanted < own:
        raise InputError(f"{market.source} has {own} bars, which cannot give {wanted} ones.")
    starts = wanted.starts(index)
    notes = [f"Joined {own} bars into {wanted} ones."]
    count = len(index)
    exchange = _exchange(market, calendar) if wanted.length > DAY >= own.length else None
    if _is_unfinished(index, own, wanted, exchange):
        count = int(starts.searchsorted(starts[-1]))
        notes.append(f"Dropped the last {wanted} bar, which is unfinished.")
    if not count:
        raise InputError(f"{market.source} is too short for one {wanted} bar.")
    groups = starts.asi8[:count]

    def joined(values: np.ndarray, how: str) -> np.ndarray:
        present = np.where(market.has_bar, values, np.nan)[:count]
        return pd.DataFrame(present).groupby(groups).agg(how).to_numpy(copy=True).copy(order="C")

    is_last = np.append(groups[1:] != groups[:-1], True)
    stamps = starts if wanted.is_intraday else index.normalize()
    close = joined(market.close, "last")
    return replace(
        market,
        index=stamps[:count][is_last].rename("date"),
        open=joined(market.open, "first"),
        high=joined(market.high, "max"),
        low=joined(market.low, "min"),
        close=close,
        volume=np.where(np.isnan(close), np.nan, joined(market.volume, "sum")),
        true_open=joined(market.true_open, "first") != 0,
        unadjusted=np.nan_to_num(joined(market.unadjusted, "last"), nan=1.0),
        notes=(*market.notes, *notes),
        members=None if market.members is None else market.members[:count][is_last],
        halted=None if market.halted is None else joined(market.halted, "min") == 1,
        timezone=market.timezone if wanted.is_intraday else None,
        calendar=exchange.rules.name if exchange else market.calendar,
    )


def _exchange(market: Market, calendar: str | None) -> Exchange | None:
    """Weeks and months no longer show the holidays that tell it."""
    if calendar:
        return exchange_named(calendar)
    zone = market.timezone or market.zones.get(market.tickers[0])
    return exchange_of(market.index.normalize().unique()[-RECENT_DAYS:], exchange_in(zone))


def _is_unfinished(
    index: pd.DatetimeIndex, own: Interval, wanted: Interval, exchange: Exchange | None
) -> bool:
    """Whether more bars were still to come in the last period."""
    last = index[-1]
    following = last + own.length
    if own.is_intraday:
        earlier = index[index < last.normalize()][-5000:]
        if len(earlier) and last - last.normalize() >= (earlier - earlier.normalize()).max():
            following = last.normalize() + DAY
    day = following.normalize()
    if exchange and len(sessions := exchange.sessions(day, day + 2 * WEEK)):
        following = sessions[0]
    elif following.day_of_week > 4 and not (index[-60:].day_of_week > 4).any():
        following += pd.offsets.BDay()
    return wanted.starts(pd.DatetimeIndex([last, following])).nunique() == 1
