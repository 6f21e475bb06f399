"""Moves that are more likely a fault in the data than news: splits, spikes and wild jumps.

Real news brings trading. So a large move passes if far more money than usual changed hands,
which a bad print cannot arrange. A split's first day may be busy, so an exact ratio needs more.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np

from feeds.errors import InputError
from feeds.intervals import DAY, Interval
from feeds.market import Suspicion
from feeds.prices.adjustment import nearest_ratio
from feeds.prices.events import SPLIT_REACH_BARS
from feeds.prices.opens import ROUND_THE_CLOCK
from feeds.prices.quotes import HEAVY_TRADING, Quotes, is_heavily_traded, steps, volume_multiple
from feeds.wording import counted, when

_SMALLEST = 1.23  # just under a 5-for-4 split
_OVER_4_FOR_3 = 1.4
_HALVED = 1.8
_LARGEST_SPLIT = 110
_FEWEST_BARS = 20
_SPIKE, _SLOW_SPIKE = 1.3, 1.5  # a week has room for a real rise and fall
_WILD = 4
_IMPOSSIBLE = 25
_FALSE_ADJUSTMENT = 1.3
_UNUSUAL = 12  # times the median move
_FRENZY = 8  # times the usual money, on a fall that is exactly a split's
_BUYING_FRENZY = 1.8  # times the usual shares, of which a reverse split leaves half or fewer
_SHOWN_FOR_A_TICKER = 4
_NO_SHARES = rf"[\^$.].+|.+=F|.+[ _]?(IDX|INDEX)|VIX(CLS)?|X(AU|AG)\w*|{ROUND_THE_CLOCK}"


@dataclass(frozen=True)
class Suspect:
    ticker: str
    stamp: np.datetime64
    move: float  # close / last close
    reason: str
    ratio: float | None = None  # of the split that it looks like

    def __str__(self) -> str:
        size = f"{self.move - 1:+.0%}" if self.move < 10 else f"{self.move:,.0f}-fold"
        return f"{when(self.stamp)} {size} ({self.reason})"


def find_suspects(quotes: Quotes, *, vouched: bool) -> list[Suspect]:
    """Search adjusted bars. `vouched` says that the user rules out splits."""
    if quotes.kind == "returns":
        return []
    close, volume = quotes.values["close"], quotes.values["volume"]
    moves, gaps = steps(close), steps(quotes.values["open"], close)
    rows = np.flatnonzero(
        (moves > _SMALLEST) | (moves < 1 / _SMALLEST) | (gaps > _SMALLEST) | (gaps < 1 / _SMALLEST)
    )
    if not len(rows):
        return []
    usual = np.exp(_UNUSUAL * np.median(np.abs(np.log(moves[1:]))))
    is_slow = Interval.of(quotes.stamps).length > DAY
    is_short = len(close) < _FEWEST_BARS or usual == 1  # too little to know an ordinary move by
    suspects: list[Suspect] = []
    undoing, vouched = -1, vouched or _never_splits(quotes)
    listed = np.flatnonzero(np.abs(np.nan_to_num(quotes.values.get("split", 0)) - 0.5) != 0.5)
    spike = max(_SLOW_SPIKE if is_slow else _SPIKE, min(usual, 2))
    for row in rows.tolist():
        move, size, ratio = moves[row], _size(moves[row]), None
        quoted_move = move * quotes.values["factor"][row - 1] / quotes.values["factor"][row]
        undone = row + 1 < len(moves) and _size(move * moves[row + 1]) < size**0.25
        if undone and size < 2 and quotes.values["true_open"][row + 1]:
            undone = _size(gaps[row + 1]) > size**0.7  # a real rebound is traded through the day
        is_news = is_heavily_traded(volume, row, move)
        has_gap = quotes.values["true_open"][row] and gaps[row] != 1 and not is_slow
        if row == undoing:
            continue
        if undone and size > spike and (size > _WILD or not is_news):
            reason, undoing = "undone on the next bar", row + 1
        elif size > _FALSE_ADJUSTMENT and _size(quoted_move) < size**0.4:
            reason = "in the adjusted close only"
        elif not (vouched or (np.abs(listed - row) < SPLIT_REACH_BARS).any()) and (
            ratio := _split_ratio(
                gaps[row] if has_gap else move,
                move,
                volume_multiple(volume, row),
                max(usual, _HALVED if is_slow else _OVER_4_FOR_3 if is_short else 1),
                is_doubted=not quotes.values.keys() & {"adj_close", "split"},
                has_gap=has_gap,
            )
        ):
            reason = f"like a {_in_words(ratio)} split"
        elif size > _IMPOSSIBLE or (size > _WILD and not is_news):
            reason = "too large to be real"
        else:
            continue
        suspects.append(Suspect(quotes.ticker, quotes.stamps[row], move, reason, ratio))
    return suspects


def _never_splits(quotes: Quotes) -> bool:
    """An index, a currency or a metal by its name, or a coin by its trading on every day."""
    days = quotes.stamps[-1000:].astype("datetime64[D]")
    every_day = len(days) > _FEWEST_BARS and len(np.unique(days.astype(int) % 7)) == 7
    is_named = re.fullmatch(_NO_SHARES, quotes.ticker.upper())
    is_coin = every_day and Interval.of(days).length == DAY and np.mean(~np.is_busday(days)) > 0.2
    return bool(quotes.kind == "unsplit" or is_named or is_coin)


def _split_ratio(
    gap: float, move: float, volume: float, usual: float, *, is_doubted: bool, has_gap: bool
) -> float | None:
    """The split that would explain an overnight gap.

    `volume` is a multiple of the usual one, or NaN. `usual` is the largest ordinary move.
    """
    size, ratio = _size(gap), nearest_ratio(1 / gap)
    if size > _HALVED and _size(ratio) < 2:
        ratio = 2 if gap < 1 else 1 / 2  # far commoner than 5-for-3
    miss, trading = _size(gap * ratio), volume * min(move, 1)
    if _size(move / gap) > 1.25 or size > _LARGEST_SPLIT:
        return None
    if is_doubted and size > _HALVED and miss < 1.03 and size**3 > usual:
        return None if trading >= (_FRENZY if gap < 1 else _BUYING_FRENZY) else ratio
    if trading >= HEAVY_TRADING or (gap > 1 and volume > 1.2):  # a reverse split leaves fewer
        return None
    if not is_doubted:  # the vendor may have missed one, if the volume agrees
        is_whole = size > _HALVED and float(max(ratio, round(1 / ratio, 6))).is_integer()
        is_exact = ratio == 3 / 2 and miss < 1.01 and size > usual and 1 < volume < 2.5
        return ratio if is_exact or (is_whole and miss < 1.03 and not np.isnan(volume)) else None
    if gap > 1 and size < _WILD and not has_gap and np.isnan(volume) and miss > 1.02:
        return None  # a bare series that leaps is seldom a share
    if size > _HALVED:
        return ratio if gap < 1 or (miss < 1.1 and size**3 > usual) else None
    if size <= usual:
        return None
    if ratio >= 3 / 2 or (ratio == 2 / 3 and volume < 0.9):
        return ratio if miss < (1.04 if ratio == 3 / 2 else 1.03) else None
    # Falls of 20% and 25% are common, so a close alone is too little to go on.
    is_quiet = has_gap if np.isnan(volume) else volume * gap < 1.5
    return ratio if gap < 1 and miss < 1.015 and is_quiet else None


def _size(ratio: Any) -> Any:
    """How many times larger or smaller, for a number or an array."""
    return np.maximum(ratio, 1 / ratio)


def _in_words(ratio: float, joint: str = "-for-") -> str:
    fraction = Fraction(ratio).limit_denominator(1000)
    return f"{fraction.numerator}{joint}{fraction.denominator}"


def suspicions(suspects: Sequence[Suspect]) -> tuple[Suspicion, ...]:
    """One for each ticker."""
    return tuple(
        Suspicion(
            ticker,
            tuple(suspect.stamp for suspect in found),
            f"Suspect prices in {ticker}: {'; '.join(map(str, found))}.",
        )
        for ticker, found in _by_ticker(suspects).items()
    )


def _by_ticker(suspects: Sequence[Suspect]) -> dict[str, list[Suspect]]:
    return {name: list(found) for name, found in groupby(suspects, lambda one: one.ticker)}


def refusal(suspects: Sequence[Suspect], source: str, tickers: int) -> InputError:
    """Every suspect at once, and the flags that settle them."""
    lines = [
        f"{source} has {counted(len(suspects), 'suspect move')}, which would falsify a result:"
    ]
    by_ticker, splits = _by_ticker(suspects), []
    for ticker, found in by_ticker.items():
        rest = []
        if all(suspect.ratio for suspect in found):
            splits += found
        elif len(found) > _SHOWN_FOR_A_TICKER:
            found.sort(key=lambda suspect: -_size(suspect.move))
            found, rest = found[:_SHOWN_FOR_A_TICKER], found[_SHOWN_FOR_A_TICKER:]
        lines += [f"  {ticker} {suspect}" for suspect in found]
        if rest:
            lines.append(f"  {ticker} also on {' '.join(sorted(when(one.stamp) for one in rest))}")

    def flag(suspect: Suspect, ratio: str) -> str:
        prefix = f"{suspect.ticker}:" if tickers > 1 else ""
        return f"--split {prefix}{suspect.stamp.astype('datetime64[D]')}={ratio}"

    if tickers > 1:
        lines.append(f"To leave these tickers out, add --exclude {','.join(by_ticker)}")
    if splits:
        flags = (flag(one, _in_words(one.ratio or 1, ":").removesuffix(":1")) for one in splits)
        lines.append(f"To adjust for splits, add {' '.join(flags)}")
        wild = "".join(f" {flag(one, '1')}" for one in splits if _size(one.move) > _WILD)
        lines.append(f"If there were no splits, vouch for the prices with --adjusted{wild or '.'}")
    if others := [suspect for suspect in suspects if suspect not in splits]:
        lines.append(
            "Or mend the rows, leave them out with --start or --end, or vouch for a real move with "
            f"{flag(min(others, key=lambda one: len(by_ticker[one.ticker])), '1')}"
        )
    return InputError("\n".join(lines))
