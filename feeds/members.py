"""`--members`: which tickers were in an index on each date."""

import re
import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import DAY, Interval
from feeds.market import Market
from feeds.settings import DataOptions
from feeds.tables.dates import parse_dates
from feeds.tables.names import find_roles, key
from feeds.tables.numbers import MISSING
from feeds.tables.table import Table, read_table
from feeds.wording import counted, some, when

_HEADINGS = {
    "start": r"(date)?(start|from|begin|added|joined|entry|in)(date|dt|on)?",
    "end": r"(date)?(end|ending|to|thru|until|removed|left|exit|out)(date|dt|on)?",
}
_STILL_A_MEMBER = r"current|present|now|today|.*9999.*"
_LAYOUT = "It needs the columns ticker,start_date,end_date, with no end for a current member."


def with_members(market: Market, options: DataOptions) -> Market:
    """`members` is a file or a DataFrame of spells, or "all" to vouch for the list as it is."""
    source = options.members
    if isinstance(source, str) and source.lower() == "all":
        return replace(market, members=np.ones(market.close.shape, bool))
    try:
        table = read_table(source, dated=False)
        spells = options.with_dates_settled(lambda form: _spells(table, form))
    except InputError as error:
        raise InputError(f"--members: {error}") from None
    days = market.index.normalize()
    # A bar's close decides what is held from the next open, so a spell ends a bar before that.
    next_days = days + DAY
    if Interval.of(market.index).length <= DAY:
        rests = not (days[-60:].day_of_week > 4).any()
        next_days = days[1:].append(days[-1:] + pd.offsets.BDay() if rests else next_days[-1:])
    first = days.searchsorted(spells.start)
    stop = np.where(spells.end.isna(), len(days), next_days.searchsorted(spells.end, side="right"))
    spells = spells.assign(first=first, stop=stop)
    members = np.zeros(market.close.shape, bool)
    columns = {_plain(ticker): column for column, ticker in enumerate(market.tickers)}
    for spell in spells[spells.ticker.isin(columns)].itertuples():
        members[spell.first : spell.stop, columns[spell.ticker]] = True
    if not (members & market.has_bar).any():
        raise InputError(
            f"--members: by {table.name}, none of {some(market.tickers, 3)} was a member between "
            f"{when(market.index[0])} and {when(market.index[-1])}. Check its tickers and dates."
        )
    listed = spells.ticker[first < stop].nunique()
    priced = (members & market.has_bar).any(axis=0)
    notes = (*market.notes, *_notes(market, priced, listed, table.name))
    return replace(market, members=members, notes=notes, unpriced_members=1 - priced.sum() / listed)


def _spells(table: Table, date_format: str | None) -> pd.DataFrame:
    frame = table.frame
    named = {
        role: next((name for name in frame if re.fullmatch(pattern, key(name))), None)
        for role, pattern in _HEADINGS.items()
    }
    tickers = find_roles(frame).get("ticker")
    # A column that is wholly empty has been dropped: then all are members still.
    ends = named["end"] or any(re.fullmatch(_HEADINGS["end"], key(name)) for name in table.empty)
    if not (tickers and named["start"] and ends):
        raise InputError(f"{table.name} has the columns {some(map(str, frame))}. {_LAYOUT}")
    frame = frame[frame[list(filter(None, named.values()))].notna().any(axis=1)]
    lines = table.lines[frame.index]
    cells = pd.concat([_as_text(table, name, frame.index) for name in named.values()])
    cells = cells.reset_index(drop=True).rename("date")
    stamps = parse_dates(cells.dropna(), date_format).stamps.reindex(cells.index).dt.normalize()
    start, end = stamps.to_numpy().reshape(2, -1)
    unread = (cells.notna() & stamps.isna()).to_numpy().reshape(2, -1).any(axis=0)
    faults = {
        "has no ticker": frame[tickers[0]].isna().to_numpy(),
        "has a date that does not fit the others": unread,
        "has no start date": np.isnat(start),
        "ends before it starts": end < start,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"{table.name}, {table.line_word} {lines[rows][0]} {fault}. Mend it.")
    return pd.DataFrame(
        {"ticker": list(map(_plain, frame[tickers[0]])), "start": start, "end": end}
    )


def _as_text(table: Table, name: str | None, rows: pd.Index) -> pd.Series:
    if name is None:
        return pd.Series(None, rows, "str")
    text = table.frame[name][rows].astype("str").str.removesuffix(".0").str.lower()
    if name in table.unreadable:  # words among dates that were written as numbers
        text = text.fillna(table.unreadable[name].reindex(table.lines[rows]).set_axis(rows))
    return text.mask(text.isin(MISSING) | text.str.fullmatch(_STILL_A_MEMBER, case=False))


def _plain(ticker: Any) -> str:
    """BRK.B, BRK-B and brk/b are one ticker."""
    name = unicodedata.normalize("NFKC", str(ticker)).upper().removesuffix(".0")
    return re.sub(r"[-./\s]", ".", name).strip(".")


def _notes(market: Market, priced: np.ndarray, listed: int, name: str) -> list[str]:
    missing = listed - int(priced.sum())
    notes = [
        f"Of the {counted(listed, 'member')} that {name} lists for these dates, {missing:,} "
        f"({missing / listed:.0%}) have no prices here."
        + (" Those that left often did worst, so results may still be flattered." * (missing > 0))
    ] * (len(market.tickers) > 1)
    if outside := [ticker for ticker, ever in zip(market.tickers, priced, strict=True) if not ever]:
        notes.append(f"Never a member in these dates, and so never held: {some(outside, 8)}.")
    return notes
