"""Figures for many tickers: as dates x tickers, or as rows that each name theirs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.tables.index import find_dates
from feeds.tables.names import find_roles
from feeds.tables.table import Table, read_table
from feeds.wording import some, when


def read_by_ticker(source: Any, date_format: str | None = None) -> pd.DataFrame:
    """One figure, as dates x tickers. A period is dated at its end, and instants keep a zone."""
    if isinstance(source, pd.Series | pd.DataFrame):
        source = _periods_ended(pd.DataFrame(source))
        is_dated = isinstance(source.index, pd.DatetimeIndex) and source.index.is_unique
        if is_dated and all(dtype.kind in "fiub" for dtype in source.dtypes):
            source = source.astype(float).rename(columns=str).sort_index()
            return source.tz_localize(None) if source.index.is_normalized else source
    table = read_table(source, date_format=date_format)
    figures = figures_in(table)
    texts = list(table.frame.select_dtypes(exclude=["number", "bool"]))
    keys = [name for name in find_roles(table.frame).get("ticker", []) if name in texts] or texts
    stamps = table.frame.index
    if table.offsets is not None:
        stamps = (stamps - table.offsets.astype("timedelta64[s]")).tz_localize("UTC")
    elif table.period:
        stamps = stamps.to_period(table.period).end_time.normalize()
    table = replace(table, frame=table.frame.set_axis(stamps))
    if len(keys) == 1 == figures.shape[1]:
        return spread_by(table, table.frame[keys[0]])[figures.columns[0]]
    if keys and not stamps.is_unique:
        raise InputError(
            f"{table.name} has the columns {some(table.frame.columns, 6)}. Give dates and a column "
            "of numbers for each ticker, or the three columns date, ticker and value."
        )
    return figures.set_axis(stamps)


def _periods_ended(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.PeriodIndex):
        return frame.set_axis(frame.index.end_time.normalize())
    if frame.index.nlevels > 1:
        frame = frame.rename(columns=str).reset_index()
    periods = [name for name, kind in frame.dtypes.items() if isinstance(kind, pd.PeriodDtype)]
    return frame.assign(**{name: frame[name].dt.end_time.dt.normalize() for name in periods})


def figures_in(table: Table) -> pd.DataFrame:
    """Its numbers, without a column that only counts the rows."""
    if not isinstance(table.frame.index, pd.DatetimeIndex):
        raise InputError(f"{table.name} has no column of dates. Head one 'date'.")
    for name, text in table.unreadable.items():
        raise InputError(
            f"{table.name}, {table.line_word} {text.index[0]} has {text.iloc[0]!r} under {name!r}, "
            "which is no number. Mend it, or leave it blank."
        )
    figures = table.frame.select_dtypes(["number", "bool"]).astype(float)
    counters = figures.filter(regex=r"^(column 1|Unnamed: 0|index)$")
    figures = figures.drop(columns=counters.columns[(counters % 1 == 0).all()])
    if figures.empty:
        raise InputError(f"{table.name} has no column of numbers.")
    return figures


def dated_by_latest(table: Table, keys: pd.Series) -> tuple[Table, pd.Series]:
    """Of two columns of dates, such as a period's end and its report's day, only the later is safe.

    Rows that lack it are left out. Of a key's rows that share it, the latest period's counts.
    """
    for name in table.frame.select_dtypes(exclude=["number", "bool"]):
        found = find_dates(table.frame[[name]].reset_index(drop=True), None)
        if found and (found.stamps > table.frame.index).sum() > found.stamps.count() / 2:
            is_repeat = pd.DataFrame({0: found.stamps, 1: keys.to_numpy()}).duplicated(keep="last")
            rows = found.stamps[~is_repeat].dropna().sort_values(kind="stable").index.to_numpy()
            stamps = pd.DatetimeIndex(found.stamps[rows], name="date")
            offsets = None if found.offsets is None else found.offsets[rows].dt.total_seconds()
            table, keys = (
                replace(
                    table,
                    frame=table.frame.iloc[rows].set_axis(stamps),
                    lines=table.lines[rows],
                    offsets=None if offsets is None else np.asarray(offsets),
                    notes=(
                        *table.notes,
                        f"Its rows are dated by {name!r}, the later of its dates.",
                    ),
                ),
                keys.iloc[rows],
            )
    return table, keys


def spread_by(table: Table, keys: pd.Series) -> pd.DataFrame:
    """Dates x (column, key). Rows without a key are left out."""
    figures = (
        figures_in(table)
        .rename_axis("date")
        .set_index(pd.Index(keys.str.strip(), name="key"), append=True)
    )
    is_kept = keys.notna().to_numpy() & ~figures.reset_index().duplicated().to_numpy()
    figures, lines = figures[is_kept], table.lines[is_kept]
    if (is_repeat := figures.index.duplicated()).any():
        date, key = figures.index[is_repeat][0]
        raise InputError(
            f"{table.name}, {table.line_word} {lines[is_repeat][0]} gives other values for {key} "
            f"on {when(date)}. Keep one row for each ticker and date."
        )
    return figures.unstack()
