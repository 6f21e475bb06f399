"""From a source's quotes to a `Market`: clean, adjust, cut, repair, and look for suspects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.extra import OWN_COLUMNS, Extra
from feeds.intervals import Interval
from feeds.market import BAR_COLUMNS, Market
from feeds.options import Span, Split, match_names, parse_splits
from feeds.prices import adjustment
from feeds.prices.aligning import check_bar_lengths, on_one_clock
from feeds.prices.cleaning import repaired, usable_rows, with_halts
from feeds.prices.events import in_one_unit
from feeds.prices.holes import without_holes
from feeds.prices.opens import without_stale_opens
from feeds.prices.quotes import Prices, Quotes, RepairLog
from feeds.prices.suspects import Suspect, find_suspects, refusal, suspicions
from feeds.settings import DataOptions
from feeds.wording import some, when

_LARGEST_PRICE_RANGE = 1e30
_COLUMNS = (*BAR_COLUMNS, "true_open", "unadjusted", "halted")


def build_market(
    prices: Prices, span: Span, options: DataOptions, allow_suspects: bool = False
) -> Market:
    """Adjusting comes before the cut at `--end`, so that the cut changes no earlier price."""
    repairs, methods, bases = RepairLog(len(prices.quotes)), Counter[str](), Counter[str]()
    splits = parse_splits(options.split)
    told, zone = _splits_by_ticker(splits, prices), on_one_clock(prices, options)
    if not allow_suspects:
        check_bar_lengths(prices)
    bars, others, suspects = {}, {}, list[Suspect]()
    for raw in prices.quotes:
        quotes = usable_rows(raw, span, repairs)
        if not (count := span.count(quotes.stamps)):
            continue
        _check_scale(quotes)
        if "repaired" in quotes.values:
            repairs.add(
                "yfinance mended Yahoo's faults on {}", quotes, quotes.values["repaired"] > 0
            )
        quotes = in_one_unit(quotes, repairs)
        quotes, how = adjustment.adjusted(quotes, told.get(raw.ticker, []), repairs)
        methods[how] += 1
        bases[adjustment.basis_of(quotes, how)] += 1
        given = quotes.take(slice(count))
        quotes = without_stale_opens(with_halts(given, repaired(given, repairs), repairs), repairs)
        settled = [split.date.date() for split in told.get(raw.ticker, []) if split.ratio == 1]
        found = find_suspects(quotes, vouched=options.adjusted)
        found = [one for one in found if pd.Timestamp(one.stamp).date() not in settled]
        if not allow_suspects and span.first is not None:
            quotes, found = _after_early_suspects(quotes, found, span.first, repairs)
        suspects += found
        columns = {name: quotes.values[name] for name in _COLUMNS if name in quotes.values}
        bars[raw.ticker] = pd.DatetimeIndex(quotes.stamps, name="date", copy=False), columns
        if quotes.others:
            others[raw.ticker] = pd.DataFrame(dict(quotes.others), bars[raw.ticker][0], copy=False)
    if not bars:
        raise _no_bars(prices, span)
    prices.understood["adjustment"] = "; ".join(method for method, _ in methods.most_common())
    doubts = suspicions(suspects)
    notes = [*prices.notes, *repairs.notes(), *(one.note for one in doubts)]
    if absent := [quotes.ticker for quotes in prices.quotes if quotes.ticker not in bars]:
        notes.append(f"Left out for having no bars in these dates: {some(absent)}.")
    market = replace(_aligned(bars), source=prices.source, notes=tuple(notes), suspicions=doubts)
    if others:
        table = pd.concat(others, axis=1, sort=True).swaplevel(axis=1)
        market = replace(market, extras=(Extra(OWN_COLUMNS, table, table.index),))
    is_joined = prices.quotes[0].is_download and Interval.of(market.index).is_intraday
    market = without_holes(
        replace(market, basis=adjustment.basis_in_words(bases), timezone=zone),
        span.first,
        {split.date.date() for split in splits if split.ratio == 1},
        "note" if allow_suspects else "cut" if is_joined else "stop",
    )
    suspects = [one for one in suspects if one.stamp > market.index[0]]
    if suspects and not allow_suspects:
        raise refusal(suspects, prices.source, len(bars))
    return market


def _after_early_suspects(
    quotes: Quotes, found: list[Suspect], start: pd.Timestamp, repairs: RepairLog
) -> tuple[Quotes, list[Suspect]]:
    if not (early := [one for one in found if one.stamp < start]):
        return quotes, found
    too_early = quotes.stamps <= early[-1].stamp
    too_early[-1] = False
    repairs.add("Left out {} up to a suspect move before --start", quotes, too_early)
    return quotes.take(~too_early), found[len(early) :]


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
