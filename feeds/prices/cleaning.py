"""Rows that are dropped, repaired or refused."""

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import DAY
from feeds.options import Span
from feeds.prices.quotes import PRICES, Quotes, RepairLog, is_heavily_traded, steps

_STRAY_OPEN, _STRAY_EXTREME = 2, 4  # times beyond the other prices, whatever the volatility
_SMALLEST_STRAY = 1.05
_STRAY_MOVES, _USUAL_BARS = 15, 50  # an open so many usual moves away is stray; a wick, twice that
_ROUNDING, _ODD_LOT = 1e-3, 0.05


def usable_rows(quotes: Quotes, span: Span, repairs: RepairLog) -> Quotes:
    """One row for each bar that has a close. Faults after `--end` are left out in silence."""
    in_span = np.zeros(len(quotes), bool)
    in_span[: span.count(quotes.stamps)] = True
    quotes, faults = _without_impossible_prices(quotes, in_span, repairs)
    kept = has_close = ~np.isnan(quotes.values["close"])
    repairs.add("Dropped {} with no close", quotes, ~has_close & in_span, "row")
    if (quotes.stamps[1:] == quotes.stamps[:-1]).any():
        repeated = _repeats(quotes, np.flatnonzero(has_close), faults)
        repairs.add("Dropped {} that only repeated another", quotes, repeated & in_span, "row")
        kept = has_close & ~repeated
    if rows := sorted(row for row in faults if in_span[row]):
        if span.first is None or quotes.stamps[rows[-1]] >= span.first:
            row = next(r for r in rows if span.first is None or quotes.stamps[r] >= span.first)
            after = (pd.Timestamp(quotes.stamps[rows[-1]]) + DAY).date()
            raise InputError(f"{faults[row]} Or begin after it, with --start {after}.")
        too_early = quotes.stamps <= quotes.stamps[rows[-1]]
        repairs.add("Left out {} up to an unusable one before --start", quotes, too_early, "row")
        kept = kept & ~too_early
    return quotes if kept.all() else quotes.take(kept).having(**_moved_events(quotes, kept))


def _without_impossible_prices(
    quotes: Quotes, in_span: np.ndarray, repairs: RepairLog
) -> tuple[Quotes, dict[int, str]]:
    """And what to say of each row that cannot be used. A zero stands for no trade."""
    faults = {}
    if quotes.faults and quotes.lines is not None:
        for row in np.flatnonzero(np.isin(quotes.lines, list(quotes.faults))).tolist():
            faults[row] = quotes.faults[quotes.lines[row]]
    for role in ("close", "open", "high", "low", "adj_close"):
        if role in quotes.values and (bad := (prices := quotes.values[role]) <= 0).any():
            untraded = quotes.values.get("volume", 1) == 0 if "close" in role else True
            unusable = bad & ~((prices == 0) & untraded) & (not quotes.is_download)
            for row in np.flatnonzero(unusable).tolist():
                faults.setdefault(
                    row,
                    f"{quotes.where(row)} has {prices[row]:g} for its "
                    f"{role.replace('adj_', 'adjusted ')}. A price must be above zero: mend the "
                    "cell or empty it.",
                )
            sentence = "Took a price of zero or less as missing on {}"
            repairs.add(sentence, quotes, bad & in_span & ~unusable & (role in ("close", "open")))
            blanked = (role, "close") if role == "adj_close" else (role,)
            quotes = quotes.having(**{r: np.where(bad, np.nan, quotes.values[r]) for r in blanked})
    return quotes, faults


def _repeats(quotes: Quotes, rows: np.ndarray, faults: dict[int, str]) -> np.ndarray:
    """All but the busiest row of each stamp. The others must agree with it, or be odd lots."""
    volume = np.nan_to_num(quotes.values.get("volume", np.zeros(len(quotes))))
    rows = rows[np.lexsort((-volume[rows], quotes.stamps[rows]))]
    is_main = np.r_[True, quotes.stamps[rows[1:]] != quotes.stamps[rows[:-1]]]
    others, mains = rows[~is_main], rows[is_main][is_main.cumsum() - 1][~is_main]
    is_odd_lot = volume[others] < _ODD_LOT * volume[mains]
    for role in ("close", "open", "high", "low"):
        if role in quotes.values and quotes.lines is not None:
            main, other = quotes.values[role][mains], quotes.values[role][others]
            differs = np.abs(other / main - 1) > np.where(is_odd_lot, 0.2, _ROUNDING)
            for pair in np.flatnonzero(differs).tolist():
                faults.setdefault(
                    int(others[pair]),
                    f"{quotes.where(others[pair])} has {other[pair]:g} for its {role}, but "
                    f"{quotes.place.split()[-1]} {quotes.lines[mains[pair]]} has {main[pair]:g} "
                    "for the same bar. Delete the wrong one; or, if a column tells them apart, "
                    "add --columns ticker=NAME or time=NAME.",
                )
    repeated = np.zeros(len(quotes), bool)
    repeated[others] = True
    return repeated


def _moved_events(quotes: Quotes, kept: np.ndarray) -> dict[str, np.ndarray]:
    """A dividend or split on a dropped row belongs to the next bar."""
    stamps, moved = quotes.stamps[kept], {}
    for role in quotes.values.keys() & {"dividend", "gain", "split"}:
        column = quotes.values[role]
        rows = np.flatnonzero((column > 0) & ((column != 1) | (role != "split")))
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
    if is_sound.all() and (high <= _SMALLEST_STRAY * low).all():
        return quotes.having(volume=volume, true_open=is_sound)

    previous = np.concatenate((close[:1], close[:-1]))
    top, bottom = np.maximum(close, previous), np.minimum(close, previous)
    if len(close) >= 5 and np.mean((high < low) | (high < close) | (low > close)) > 0.5:
        raise InputError(
            f"Most closes of {quotes.ticker} lie outside their bar's high and low, so the columns "
            "are mixed up or on different scales. Name the right ones with --columns."
        )

    reach = _reach(close)
    away = np.fmax(open_ / top, bottom / open_)
    stray = _on_little_trading(away > np.minimum(reach, _STRAY_OPEN), volume)
    repairs.add("Ignored an open far from both closes around it, on {}", quotes, stray)
    no_open = np.isnan(open_) | stray
    if no_open.any():
        missing = np.isnan(open_)
        repairs.add("No open is given for {}, so orders fill at the close", quotes, missing)
        high, low = (np.where(stray & (end == open_), np.nan, end) for end in (high, low))
        open_ = np.where(no_open, close, open_)

    wild_high, wild_low = (
        (wick > _STRAY_EXTREME) | _on_little_trading(wick > reach**2, volume)
        for wick in (high / np.maximum(top, open_), np.minimum(bottom, open_) / low)
    )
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


def _reach(close: np.ndarray) -> np.ndarray:
    """How many times beyond its closes a bar's real prices may lie, by the moves up to it."""
    moves = pd.Series(np.abs(np.log(steps(close))))
    usual = moves.rolling(_USUAL_BARS, 10).mean().fillna(max(moves.mean(), 0.02))
    wildest = moves.rolling(5, 1).max()
    return np.maximum(
        np.exp(np.maximum(_STRAY_MOVES * usual, 4 * wildest)), _SMALLEST_STRAY
    ).to_numpy()


def _on_little_trading(marks: np.ndarray, volume: np.ndarray) -> np.ndarray:
    for row in np.flatnonzero(marks).tolist():
        marks[row] = not is_heavily_traded(volume, row)
    return marks


def with_halts(given: Quotes, quotes: Quotes, repairs: RepairLog) -> Quotes:
    """Marks the flat bars on which nothing was traded, of a ticker that does report its volume."""
    volume, values = given.values.get("volume"), quotes.values
    halted = values.get("untraded", np.zeros(1)) > 0
    if volume is not None and (idle := volume == 0).any():
        was_traded = np.r_[False, volume[:-1] > 0]
        stands = (np.abs(steps(values["close"]) - 1) < 1e-6) | was_traded
        halted = halted & idle | (
            idle & stands & (values["high"] == values["low"]) & np.maximum.accumulate(was_traded)
        )
    if not halted.any():
        return quotes
    repairs.add("Nothing was traded on {}, so orders wait", quotes, halted)
    return quotes.having(halted=halted)
