"""From a source's quotes to a `Market`: clean, adjust, cut, repair, and look for suspects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.market import BAR_COLUMNS, Market
from feeds.options import Span, Split, match_names
from feeds.prices import adjustment
from feeds.prices.cleaning import repaired, usable_rows
from feeds.prices.opens import without_stale_opens
from feeds.prices.quotes import Prices, Quotes, RepairLog
from feeds.prices.suspects import Suspect, find_suspects, refusal, suspicions
from feeds.wording import some, when

_LARGEST_PRICE_RANGE = 1e30


def build_market(
    prices: Prices,
    span: Span,
    splits: Sequence[Split] = (),
    *,
    vouched: bool = False,
    allow_suspects: bool = False,
) -> Market:
    """Adjusting comes before the cut at `--end`, so that the cut changes no earlier price."""
    repairs, methods = RepairLog(len(prices.quotes)), Counter[str]()
    told = _splits_by_ticker(splits, prices)
    bars, suspects = {}, list[Suspect]()
    for raw in prices.quotes:
        quotes = usable_rows(raw, span, repairs)
        if not (count := span.count(quotes.stamps)):
            continue
        _check_scale(quotes)
        quotes, how = adjustment.adjusted(quotes, told.get(raw.ticker, []), repairs)
        quotes = without_stale_opens(repaired(quotes.take(slice(count)), repairs), repairs)
        settled = [split.date.date() for split in told.get(raw.ticker, []) if split.ratio == 1]
        found = find_suspects(quotes, vouched=vouched)
        suspects += [one for one in found if pd.Timestamp(one.stamp).date() not in settled]
        methods[how] += 1
        columns = {name: quotes.values[name] for name in (*BAR_COLUMNS, "true_open", "unadjusted")}
        bars[raw.ticker] = pd.DatetimeIndex(quotes.stamps, name="date", copy=False), columns
    if not bars:
        raise _no_bars(prices, span)
    if suspects and not allow_suspects:
        raise refusal(suspects, prices.source, len(bars))
    prices.understood["adjustment"] = "; ".join(method for method, _ in methods.most_common())
    doubts = suspicions(suspects)
    notes = [*prices.notes, *repairs.notes(), *(one.note for one in doubts)]
    if absent := [quotes.ticker for quotes in prices.quotes if quotes.ticker not in bars]:
        notes.append(f"Left out for having no bars in these dates: {some(absent)}.")
    return replace(_aligned(bars), source=prices.source, notes=tuple(notes), suspicions=doubts)


def _aligned(bars: dict[str, tuple[pd.DatetimeIndex, dict[str, np.ndarray]]]) -> Market:
    if len(bars) > 1:
        frames = {name: pd.DataFrame(part, at, copy=False) for name, (at, part) in bars.items()}
        return Market.from_bars(frames)
    [(index, columns)] = bars.values()
    # Only read-only arrays are copied: they are views of a table that may be the user's.
    arrays: dict[str, Any] = {
        name: np.require(column, requirements=("C", "W")).reshape(-1, 1)
        for name, column in columns.items()
    }
    return Market(index.copy(deep=True), tuple(bars), **arrays)


def _splits_by_ticker(splits: Sequence[Split], prices: Prices) -> dict[str, list[Split]]:
    tickers = [quotes.ticker for quotes in prices.quotes]
    told: dict[str, list[Split]] = {}
    for split in splits:
        if split.ticker is None and len(tickers) > 1:
            raise InputError(
                f"With several tickers, write --split TICKER:{when(split.date)}=RATIO."
            )
        [ticker] = match_names([split.ticker or tickers[0]], tickers, "--split", prices.source)
        told.setdefault(ticker, []).append(split)
    return told


def _check_scale(quotes: Quotes) -> None:
    """Figures that no price has would overflow the arithmetic."""
    for role in quotes.values.keys() & {"open", "high", "low", "close", "adj_close"}:
        column = quotes.values[role]
        if (absurd := (column > _LARGEST_PRICE_RANGE) | (column < 1 / _LARGEST_PRICE_RANGE)).any():
            row = int(np.argmax(absurd))
            raise InputError(f"{quotes.where(row)} has {column[row]:g} for a price. Mend it.")


def _no_bars(prices: Prices, span: Span) -> InputError:
    firsts = [quotes.stamps[0] for quotes in prices.quotes if len(quotes)]
    if span.last is not None and firsts and min(firsts) > span.last:
        return InputError(
            f"--end {span.last.date()} is before the first bar of {prices.source}, "
            f"{when(min(firsts))}. Use a later --end."
        )
    return InputError(f"{prices.source} has no row with a closing price. Export it again.")
