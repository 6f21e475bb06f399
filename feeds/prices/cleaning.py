"""Rows that are dropped, repaired or refused."""

from dataclasses import replace

import numpy as np

from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.options import Span
from feeds.prices.quotes import PRICES, Quotes, RepairLog
from feeds.prices.suspects import is_heavily_traded

_STRAY_OPEN = 2  # times above or below both the last close and this one
_STRAY_EXTREME = 4


def usable_rows(quotes: Quotes, span: Span, repairs: RepairLog) -> Quotes:
    """One row for each bar that has a close. Faults after `--end` are left out in silence."""
    if not Interval.of(quotes.stamps).is_intraday:
        days = quotes.stamps.astype("datetime64[D]").astype(quotes.stamps.dtype)
        quotes = replace(quotes, stamps=days)
    in_span = np.zeros(len(quotes), bool)
    in_span[: span.count(quotes.stamps)] = True
    quotes = _without_impossible_prices(quotes, in_span, repairs)
    has_close = ~np.isnan(quotes.values["close"])
    repairs.add("Dropped {} with no close", quotes, ~has_close & in_span, "row")
    kept = has_close
    if (quotes.stamps[1:] == quotes.stamps[:-1]).any():
        repeated = _repeats(quotes, np.flatnonzero(has_close), in_span)
        repairs.add("Dropped {} that only repeated another", quotes, repeated & in_span, "row")
        kept = has_close & ~repeated
    return quotes if kept.all() else quotes.take(kept).having(**_moved_events(quotes, kept))


def _without_impossible_prices(quotes: Quotes, in_span: np.ndarray, repairs: RepairLog) -> Quotes:
    for role in ("close", "open", "high", "low", "adj_close"):
        if role in quotes.values and (bad := quotes.values[role] <= 0).any():
            if quotes.lines is not None and (bad & in_span).any():
                row = int(np.argmax(bad))
                others = f", as have {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
                raise InputError(
                    f"{quotes.where(row)} has {quotes.values[role][row]:g} for its "
                    f"{role.replace('adj_', 'adjusted ')}{others}. A price must be above zero: "
                    "mend the cell or empty it."
                )
            repairs.add("Took a price of zero or less as missing on {}", quotes, bad & in_span)
            blanked = (role, "close") if role == "adj_close" else (role,)
            quotes = quotes.having(**{r: np.where(bad, np.nan, quotes.values[r]) for r in blanked})
    return quotes


def _repeats(quotes: Quotes, rows: np.ndarray, in_span: np.ndarray) -> np.ndarray:
    """All but the last row of each stamp. Their prices must agree."""
    is_pair = quotes.stamps[rows[1:]] == quotes.stamps[rows[:-1]]
    earlier, later = rows[:-1][is_pair], rows[1:][is_pair]
    for role in ("close", "open", "high", "low"):
        if role in quotes.values and quotes.lines is not None:
            first, second = quotes.values[role][earlier], quotes.values[role][later]
            if (differs := (np.abs(first / second - 1) > 1e-6) & in_span[later]).any():
                pair = int(np.argmax(differs))
                raise InputError(
                    f"{quotes.where(later[pair])} has {second[pair]:g} for its {role}, but "
                    f"{quotes.place.split()[-1]} {quotes.lines[earlier[pair]]} has {first[pair]:g} "
                    "for the same bar. Delete the wrong one; or, if a column tells them apart, "
                    "add --columns ticker=NAME or time=NAME."
                )
    repeated = np.zeros(len(quotes), bool)
    repeated[earlier] = True
    return repeated


def _moved_events(quotes: Quotes, kept: np.ndarray) -> dict[str, np.ndarray]:
    """A dividend or split on a dropped row belongs to the next bar."""
    stamps, moved = quotes.stamps[kept], {}
    for role in quotes.values.keys() & {"dividend", "split"}:
        column = quotes.values[role]
        rows = np.flatnonzero((column > 0) & ((column != 1) | (role == "dividend")))
        bars = np.searchsorted(stamps, quotes.stamps[rows])
        moved[role] = np.zeros(len(stamps))
        moved[role][bars[bars < len(stamps)]] = column[rows[bars < len(stamps)]]
    return moved


def repaired(quotes: Quotes, repairs: RepairLog) -> Quotes:
    """Whole bars whose high and low enclose the open and close. `true_open` marks real opens."""
    volume = quotes.values.get("volume", np.zeros(len(quotes)))
    if (no_volume := ~(volume >= 0)).any():
        repairs.add("Set a missing or negative volume to 0 on {}", quotes, no_volume)
        volume = np.where(no_volume, 0.0, volume)
    absent = np.broadcast_to(np.nan, len(quotes))
    open_, high, low, close = (quotes.values.get(role, absent) for role in PRICES)
    is_sound = (low <= open_) & (open_ <= high) & (low <= close) & (close <= high)
    if is_sound.all() and (high <= _STRAY_OPEN * low).all():
        return quotes.having(volume=volume, true_open=is_sound)

    previous = np.concatenate((close[:1], close[:-1]))
    top, bottom = np.maximum(close, previous), np.minimum(close, previous)
    if len(close) >= 5 and np.mean((high < low) | (high < close) | (low > close)) > 0.5:
        raise InputError(
            f"Most closes of {quotes.ticker} lie outside their bar's high and low, so the columns "
            "are mixed up or on different scales. Name the right ones with --columns."
        )

    stray = (open_ > _STRAY_OPEN * top) | (open_ < bottom / _STRAY_OPEN)
    for row in np.flatnonzero(stray).tolist():
        stray[row] = not is_heavily_traded(volume, row)
    repairs.add("Ignored an open far from both closes around it, on {}", quotes, stray)
    no_open = np.isnan(open_) | stray
    if no_open.any():
        missing = np.isnan(open_)
        repairs.add("No open is given for {}, so orders fill at the close", quotes, missing)
        high, low = (np.where(stray & (end == open_), np.nan, end) for end in (high, low))
        open_ = np.where(no_open, close, open_)

    wild_high = high > _STRAY_EXTREME * np.maximum(top, open_)
    wild_low = low < np.minimum(bottom, open_) / _STRAY_EXTREME
    if (wild := wild_high | wild_low).any():
        repairs.add("Ignored a high or low far from the other prices, on {}", quotes, wild & ~stray)
        high, low = np.where(wild_high, np.nan, high), np.where(wild_low, np.nan, low)
    highest = np.fmax(np.fmax(high, low), np.maximum(open_, close))
    lowest = np.fmin(np.fmin(high, low), np.minimum(open_, close))
    widened = (highest > high * (1 + 1e-6)) | (lowest < low * (1 - 1e-6))
    repairs.add("Widened the high and low to hold the open and close on {}", quotes, widened)
    if "high" in quotes.values and "low" in quotes.values:
        blank = np.isnan(quotes.values["high"]) | np.isnan(quotes.values["low"])
        repairs.add("Took a missing high or low from the open and close on {}", quotes, blank)
    return quotes.having(open=open_, high=highest, low=lowest, volume=volume, true_open=~no_open)
