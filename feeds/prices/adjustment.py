"""Adjusting for splits and dividends, once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import DAY, Interval
from feeds.options import Split
from feeds.prices.events import PLAIN_SPLIT, dividend_corrections, missed_splits
from feeds.prices.quotes import PRICES, Quotes, RepairLog, product_after, steps
from feeds.wording import when

# What prices are, as a report's first line says it.
WHOLE, SPLITS_ALONE = "with dividends", "without dividends"
NONE_SHOWN = "without dividends (the adjusted close shows none)"
AS_GIVEN = "as given, so without dividends unless the source added them"
_DECISIVE_LOG_ODDS = 5


def adjusted(quotes: Quotes, splits: Sequence[Split], repairs: RepairLog) -> tuple[Quotes, str]:
    """Scale by the adjusted close, or else by the split and dividend columns; then by `--split`.

    Adds "factor" (adjusted / source's price) and "unadjusted" to the values, and says how.
    """
    listed = ones = _ones(len(quotes))
    if "split" in quotes.values:
        listed = np.where(quotes.values["split"] > 0, quotes.values["split"], 1.0)
    factor = _vendor_factor(quotes, repairs)
    if factor is not None and np.ptp(factor) > 1e-6 * factor[0]:
        how, shown = "by the adjusted close", _splits_in(factor)
        rows = np.flatnonzero(listed[1:] != 1) + 1
        misses = np.log(factor[rows] / factor[rows - 1] / listed[rows])
        are_raw = (np.abs(misses) < np.abs(np.log(listed[rows])) / 2).any()
        hidden = ones if are_raw else listed
        paid = quotes.values.get("dividend", quotes.values.get("gain"))
        # Inside a longer bar, no move shows what a dividend did.
        if paid is not None and Interval.of(quotes.stamps).length == DAY:
            is_large = paid > 0.1 * quotes.values["close"]  # its step may look like a split's
            shown = np.where(is_large & (listed == 1), 1.0, shown)
            quoted = listed if are_raw else shown
            factor = factor / product_after(
                dividend_corrections(quotes, factor, quoted, _log_gaps(quotes), repairs)
            )
    else:
        how, factor, shown, hidden = _from_events(quotes, listed, factor)
    told = _told_ratios(quotes, factor, splits, repairs)
    if (told != 1).any():
        factor, shown = factor / product_after(told), shown * told
    unadjusted = product_after(hidden) / factor
    if (hidden != 1).any():
        real = [int(quotes.stamps.searchsorted(one.date.to_datetime64())) for one in splits]
        missed = missed_splits(quotes, factor, hidden, real, repairs)
        factor, shown = factor / product_after(missed), shown * missed

    values = {"factor": factor, "unadjusted": unadjusted}
    if (factor != 1).any():
        values |= {role: quotes.values[role] * factor for role in PRICES if role in quotes.values}
    if "adj_volume" in quotes.values:
        values["volume"] = quotes.values["adj_volume"] * product_after(told)
    elif "volume" in quotes.values and (shown != 1).any():
        values["volume"] = _split_volume(quotes.values["volume"], shown)
    return quotes.having(**values), how


def basis_of(quotes: Quotes, how: str) -> str:
    """Whether adjusted quotes earn their dividends."""
    if quotes.kind == "returns":
        return "compounded from returns"
    if how == "by the adjusted close":
        factor = quotes.values["factor"]
        has_dividends = (np.abs(np.log(steps(factor) / _splits_in(factor))) > 2e-4).any()
        return WHOLE if has_dividends else NONE_SHOWN
    if quotes.kind == "adjusted":
        return "as adjusted by the source"
    if "dividend" in quotes.values:
        return WHOLE if not quotes.is_download or quotes.values["dividend"][0] >= 0 else AS_GIVEN
    if how == "none given":
        return AS_GIVEN
    return NONE_SHOWN if "adj_close" in quotes.values else SPLITS_ALONE


def basis_in_words(bases: Counter[str]) -> str:
    """Beside tickers that pay, one whose adjusted close shows no dividend has paid none."""
    if WHOLE in bases:
        bases = bases + Counter({WHOLE: bases[NONE_SHOWN], NONE_SHOWN: -bases[NONE_SHOWN]})
    return "; ".join(f"{n:,} {one}" if len(bases) > 1 else one for one, n in bases.most_common())


def _vendor_factor(quotes: Quotes, repairs: RepairLog) -> np.ndarray | None:
    if "ret" in quotes.values and not np.isnan(returns := quotes.values["ret"]).all():
        growth = np.where(np.isnan(returns), 1, (1 + returns) / steps(quotes.values["close"]))
        return 1 / product_after(
            np.where(np.abs(growth - 1) < 2e-4, 1, growth)
        )  # the rest is rounding
    if "adj_close" not in quotes.values:
        return None
    factor = quotes.values["adj_close"] / quotes.values["close"]
    if (missing := np.isnan(factor)).all():
        return None
    repairs.add("Took a missing adjusted close from the bars beside it on {}", quotes, missing)
    return pd.Series(factor).ffill().bfill().to_numpy() if missing.any() else factor


def _from_events(
    quotes: Quotes, listed: np.ndarray, flat_factor: np.ndarray | None
) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
    """How, the factor, the splits that the prices still show, and those that they do not.

    Some vendors list events beside prices that are adjusted already, so the gaps have their say.
    """
    close = quotes.values["close"]
    ones = _ones(len(close))
    base = ones if flat_factor is None else flat_factor
    dividends = quotes.values.get("dividend", np.zeros(len(close)))
    if (listed == 1).all() and not (dividends > 0).any():
        is_given = flat_factor is not None or "split" in quotes.values
        return "nothing to adjust for" if is_given else "none given", base, ones, ones

    dividends = np.nan_to_num(dividends).clip(0)
    gaps, sizes = _log_gaps(quotes), np.log(listed)
    is_plain = np.abs(sizes) >= PLAIN_SPLIT
    if (gaps * sizes)[is_plain].sum() > (sizes**2)[is_plain].sum() / 2 > 0:
        listed, sizes = 1 / listed, -sizes  # the column holds old shares for each new one
    is_shown = np.abs(gaps + sizes) < np.abs(gaps)
    is_raw = not quotes.events_applied and flat_factor is None
    if is_plain.any():
        splits_raw = bool(is_shown[is_plain].any())
        is_raw = is_raw or splits_raw
    else:
        splits_raw = is_raw
    shown = np.where(np.where(is_plain, is_shown, splits_raw), listed, 1.0)

    before = np.concatenate(([np.inf], close[:-1])) / shown
    if (too_large := dividends >= before).any():
        raise InputError(
            f"{quotes.where(int(np.argmax(too_large)))} has a dividend above the price. Mend it."
        )
    drops = -np.log1p(-dividends / before)
    if Interval.of(quotes.stamps).is_intraday:  # yfinance adjusts those for splits alone
        is_raw = True
    elif drops.any() and (spread := np.mean(np.abs(gaps[listed == 1])) * 2) > 0:
        log_odds = (np.abs(gaps + np.log(shown)) - np.abs(gaps + np.log(shown) + drops)).sum()
        if abs(log_odds / spread) > _DECISIVE_LOG_ODDS:
            is_raw = bool(log_odds > 0)
    steps = shown * np.exp(drops) if is_raw else shown
    parts = [
        name
        for name, used in (("split", (shown != 1).any()), ("dividend", is_raw and drops.any()))
        if used
    ]
    how = f"by the {' and '.join(parts)} figures" if parts else "already done by the vendor"
    return how, base / product_after(steps), shown, listed / shown


def _told_ratios(
    quotes: Quotes, factor: np.ndarray, splits: Sequence[Split], repairs: RepairLog
) -> np.ndarray:
    if not splits:
        return _ones(len(quotes))
    ratios = np.ones(len(quotes))
    gaps = _log_gaps(quotes) + np.log(steps(factor))
    moves = np.log(steps(quotes.values["close"] * factor))
    for split in splits:
        row = int(np.searchsorted(quotes.stamps, split.date.to_datetime64()))
        flag = f"--split {when(split.date)}={split.ratio:g}"
        if not (split.ratio != 1) <= row < len(quotes):
            dates = f"{when(quotes.stamps[0])} to {when(quotes.stamps[-1])}"
            raise InputError(f"{flag} is outside the bars of {quotes.ticker}, {dates}.")
        size = np.log(split.ratio)
        seen = np.array([gaps[row], moves[row]]) + np.log(ratios[row])
        if abs(size) >= PLAIN_SPLIT and (np.abs(seen + size) > np.abs(seen)).all():
            raise InputError(
                f"{flag} would make a jump, not mend one: {quotes.ticker} moves "
                f"{np.expm1(seen[1]):+.0%} on {when(quotes.stamps[row])}. Give the first day at "
                "the new price, and new shares for each old one; or leave it out."
            )
        ratios[row] *= split.ratio
    repairs.add("Adjusted for {} given by --split", quotes, ratios != 1, "split")
    return ratios


def _log_gaps(quotes: Quotes) -> np.ndarray:
    """Each bar's move from the last close to its open, or to its close if it has no real open."""
    close = quotes.values["close"]
    open_ = quotes.values.get("open", close)
    previous = np.concatenate((close[:1], close[:-1]))
    gaps = np.log(np.where(np.isnan(open_) | (open_ == previous), close, open_) / previous)
    gaps[:1] = 0
    return gaps


def _ones(count: int) -> np.ndarray:
    """Takes no memory."""
    return np.broadcast_to(1.0, count)


def _splits_in(factor: np.ndarray) -> np.ndarray:
    """The steps of an adjustment factor that are simple ratios, unlike a dividend's."""
    if np.log(factor.max() / factor.min()) < PLAIN_SPLIT:
        return _ones(len(factor))
    jumps, ratios = steps(factor), np.ones(len(factor))
    for row in np.flatnonzero(np.abs(np.log(jumps)) >= PLAIN_SPLIT):
        ratio = round(jumps[row]) if jumps[row] > 10 else nearest_ratio(jumps[row])
        if abs(ratio / jumps[row] - 1) < 0.02:
            ratios[row] = ratio
    return ratios


def nearest_ratio(ratio: float) -> float:
    """The usual split ratio that is nearest."""
    size = max(ratio, 1 / ratio)
    step = 1 if size < 17 else 5 if size < 55 else 25
    choices = (5 / 4, 4 / 3, 3 / 2, 5 / 3, 5 / 2, max(2, step * round(size / step)))
    usual = min(choices, key=lambda n: abs(np.log(n / size)))
    return usual if ratio >= 1 else 1 / usual


def _split_volume(volume: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Volume in the latest shares, unless it shows no step at the splits and so is that already."""
    evidence = 0.0
    for row in np.flatnonzero(ratios != 1):
        sides = (volume[max(0, row - 60) : row], volume[row : row + 60])
        before, after = (np.median(np.nan_to_num(side)) for side in sides)
        if before > 0 and after > 0:
            size = np.log(ratios[row])
            evidence += size * (np.log(after / before) - size / 3)
    return volume * product_after(ratios) if evidence >= 0 else volume
