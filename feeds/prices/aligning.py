"""The tickers of one run must have one clock, and one length of bar."""

from dataclasses import replace

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.prices.quotes import Prices, Quotes
from feeds.settings import DataOptions
from feeds.tables.clock import session_days
from feeds.wording import some
from feeds.zones import Clock, exchange_time, stamps_on


def on_one_clock(prices: Prices, options: DataOptions) -> str | None:
    """Puts longer bars on their dates, and intraday ones in the first ticker's exchange time."""
    main = None
    for at, quotes in enumerate(prices.quotes):
        if not len(quotes):
            continue
        clock = _clock_of(quotes).told(options)
        if not Interval.of(quotes.stamps).is_intraday:
            stamps = clock.stamps.normalize()
            if clock.offsets is not None and len(quotes) > 1:
                stamps = session_days(pd.Series(clock.instants()).dt.tz_convert(None))
        elif main is None:
            stamps = (main := exchange_time(clock, options)).stamps
            if not stamps.equals(clock.stamps):
                prices.notes.append(
                    f"Times are shown in {main.zone}; --calendar picks an exchange."
                )
        else:
            stamps = stamps_on(clock, main)
        quotes = replace(quotes, stamps=stamps.to_numpy())
        is_sorted = stamps.is_monotonic_increasing
        prices.quotes[at] = (
            quotes if is_sorted else quotes.take(quotes.stamps.argsort(kind="stable"))
        )
    return main.zone if main else None


def check_bar_lengths(prices: Prices) -> None:
    """A longer bar is dated before its close, and would show the shorter ones their future."""
    lengths = {}
    for quotes in prices.quotes if len(prices.quotes) > 1 else ():
        length, gaps = Interval.of(quotes.stamps), np.diff(quotes.stamps[:200])
        usual = length.length.to_timedelta64()
        if len(gaps) > 10 and np.mean(np.abs(gaps / usual - 1) < 0.1) > 0.7:  # not just thin trade
            lengths[length] = quotes.ticker
    if len(lengths) > 1:
        found = some(f"{ticker} has {length} bars" for length, ticker in sorted(lengths.items()))
        raise InputError(
            f"In {prices.source}, {found}. Keep one kind with --ticker or --exclude, and give any "
            "other as --extra."
        )


def _clock_of(quotes: Quotes) -> Clock:
    stamps = pd.DatetimeIndex(quotes.stamps, copy=False)
    return Clock(
        quotes.ticker, stamps, quotes.zone, quotes.values.get("offset"), quotes.is_download
    )
