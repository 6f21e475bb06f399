"""Opens that only repeat the last close would turn a next-open fill into a same-close fill."""

import re

import numpy as np

from feeds.intervals import DAY, Interval
from feeds.prices.quotes import Quotes, RepairLog, steps

_TRAILING_BARS, _TRAILING_BREAKS, _BOUNCE_BARS = 50, 10, 1000
_STALE_SHARE, _FEWEST_REPEATS = 0.3, 8
_BOUNCE_ERRORS = 4
_CURRENCY = "(?:USD[TC]?|EUR|GBP|JPY|CHF|CAD|AUD|NZD|XAU|BTC|ETH)"
ROUND_THE_CLOCK = rf".+=X|[A-Z0-9]+-{_CURRENCY}|{_CURRENCY}[/_]?{_CURRENCY}\d*"


def without_stale_opens(quotes: Quotes, repairs: RepairLog) -> Quotes:
    """Clear `true_open` where many of the trailing bars are flat or open at the last close.

    The whole stretch goes: its other opens are the trades on the far side of the spread, and
    filling at those alone would pay a trend follower for nothing.

    A market that is still trading really does open at its last close. So repeats count only if
    they come after nights and weekends too, or if the closes bounce between bid and ask.
    """
    values = quotes.values
    if not values["true_open"].any():
        return quotes
    is_flat = repeats = values["high"] == values["low"]
    repeats = repeats | np.r_[False, np.abs(values["open"][1:] / values["close"][:-1] - 1) < 1e-6]
    if "halted" in values:
        is_flat, repeats = is_flat & ~values["halted"], repeats & ~values["halted"]
    stale = _common(repeats, _TRAILING_BARS, _FEWEST_REPEATS) & values["true_open"]
    if not stale.any():
        return quotes
    never_shuts = re.fullmatch(ROUND_THE_CLOCK, quotes.ticker.upper())
    after_breaks = _common_after_breaks(is_flat if never_shuts else repeats, quotes.stamps)
    stale &= after_breaks | _bounces(values["close"])
    repairs.add("Opens often only repeat a close, so orders fill at the close on {}", quotes, stale)
    return quotes.having(true_open=values["true_open"] & ~stale)


def _common(marks: np.ndarray, rows: int, fewest: int) -> np.ndarray:
    seen = np.minimum(np.arange(1, len(marks) + 1), rows)
    return _trailing(marks, rows) >= np.maximum(_STALE_SHARE * seen, fewest)


def _common_after_breaks(marks: np.ndarray, stamps: np.ndarray) -> np.ndarray:
    bar = Interval.of(stamps)
    usual = min(3 * bar.length, DAY).to_timedelta64()
    follows_break = np.diff(stamps, prepend=stamps[0]) > usual
    return np.r_[False, _common(marks[follows_break], _TRAILING_BREAKS, 1)][follows_break.cumsum()]


def _bounces(close: np.ndarray) -> np.ndarray:
    """Whether the moves up to each bar undo one another far more than chance allows.

    That takes some hundred bars to show, so the first ones are judged together.
    """
    moves = np.log(steps(close))
    undone = np.r_[0.0, -moves[1:] * moves[:-1]]
    error = np.sqrt(np.maximum(_trailing(undone**2, _BOUNCE_BARS), 0))
    bounces = _trailing(undone, _BOUNCE_BARS) > _BOUNCE_ERRORS * error + 1e-12
    bounces[:_BOUNCE_BARS] = bounces[:_BOUNCE_BARS][-1]
    return bounces


def _trailing(marks: np.ndarray, rows: int) -> np.ndarray:
    """The sum over the rows up to each one. Later rows never count."""
    counts = np.cumsum(marks)
    counts[rows:] -= counts[:-rows].copy()
    return counts
