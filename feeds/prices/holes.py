"""Long stretches without any bar, which would count as one bar's move."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from feeds.calendars import exchange_in
from feeds.errors import InputError
from feeds.intervals import DAY, Interval
from feeds.market import Market
from feeds.wording import when

_LONGEST_CLOSURE = 45 * DAY
_LONG_WEEKEND, _LONGEST_HOLIDAY = 5 * DAY, 14 * DAY
_MISSED_SESSIONS = 3


def without_holes(
    market: Market, start: pd.Timestamp | None, vouched: Collection[date], action: str
) -> Market:
    """A hole before `start` shortens the history. For others, `action` is cut, note or stop."""
    index, bar = market.index, Interval.of(market.index)
    longest = _LONG_WEEKEND if bar.is_intraday else max(_LONGEST_CLOSURE, 6 * bar.length)
    rows = np.flatnonzero(np.diff(index.to_numpy()) > longest.to_timedelta64()) + 1
    for row in rows[::-1].tolist():
        before, after = index[row - 1], index[row]
        if after.date() in vouched or (bar.is_intraday and _was_shut(market, before, after)):
            continue
        hole = f"{market.source} has no bars between {when(before)} and {when(after)}"
        if action == "note":
            market = replace(market, notes=(*market.notes, f"{hole}."))
        elif (action == "cut" and start is None) or (start is not None and start > before):
            note = f"{hole}, so the history begins after that."
            return replace(market.tail(row), notes=(*market.notes, note))
        else:
            ticker = market.tickers[market.has_bar[row].argmax()]
            flag = f"{ticker}:" * (len(market.tickers) > 1) + f"{after.date()}=1"
            raise InputError(
                f"{hole}, and that would count as one bar. Use one side, with --start "
                f"{after.date()} or --end {before.date()}. If nothing was traded then, vouch for "
                f"the gap with --split {flag}"
            )
    return market


def _was_shut(market: Market, before: pd.Timestamp, after: pd.Timestamp) -> bool:
    exchange = exchange_in(market.timezone)
    missed = exchange.sessions_between(before, after) if exchange else None
    return after - before <= _LONGEST_HOLIDAY if missed is None else missed < _MISSED_SESSIONS
