"""Opens that only repeat the last close would turn a next-open fill into a same-close fill."""

import re

import numpy as np

from feeds.intervals import Interval
from feeds.prices.quotes import Quotes, Tally

_TRAILING_BARS = 50
_FEWEST_BARS = 10
_STALE_SHARE = 0.8
_CURRENCY = "(?:USD[TC]?|EUR|GBP|JPY|CHF|CAD|AUD|NZD|XAU|BTC|ETH)"
_ROUND_THE_CLOCK = rf".+=X|[A-Z0-9]+-{_CURRENCY}|{_CURRENCY}[/_]?{_CURRENCY}\d*"


def without_stale_opens(quotes: Quotes, tally: Tally) -> Quotes:
    """Clear `true_open` where most of the trailing bars are flat or open at the last close.

    A market that never shuts really does open at its last close. It has no breaks, or it gaps
    over them, so a stretch is stale only if its opens repeat after weekends too.
    """
    if Interval.of(quotes.stamps).is_intraday or not quotes.values["true_open"].any():
        return quotes
    high, low, close = (quotes.values[role] for role in ("high", "low", "close"))
    repeats = np.zeros(len(quotes), bool)
    if not re.fullmatch(_ROUND_THE_CLOCK, quotes.ticker.upper()):
        repeats[1:] = np.abs(quotes.values["open"][1:] / close[:-1] - 1) < 1e-6
    after_break = np.diff(quotes.stamps, prepend=quotes.stamps[0]) > np.timedelta64(1, "D")
    bars = np.minimum(np.arange(len(quotes)), _TRAILING_BARS)
    is_flat = high == low
    stale = _trailing(repeats | is_flat) >= _STALE_SHARE * np.maximum(bars, _FEWEST_BARS)
    stale &= _trailing((repeats | is_flat) & after_break) * 2 > _trailing(after_break)
    stale &= quotes.values["true_open"]
    tally.add("Opens only repeat a close on {}, so orders fill at the close", quotes, stale)
    return quotes.having(true_open=quotes.values["true_open"] & ~stale)


def _trailing(marks: np.ndarray) -> np.ndarray:
    """How many of the bars up to each one are marked. Later bars never count."""
    counts = np.cumsum(marks)
    counts[_TRAILING_BARS:] -= counts[:-_TRAILING_BARS].copy()
    return counts
