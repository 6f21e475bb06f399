"""Figures for many tickers: as dates x tickers, or as rows that each name theirs."""

from typing import Any

import pandas as pd

from feeds.errors import InputError
from feeds.tables.table import Table, read_table
from feeds.wording import some, when


def read_by_ticker(source: Any) -> pd.DataFrame:
    """One figure, as dates x tickers."""
    if isinstance(source, pd.Series) and source.index.nlevels == 2:
        source = source.rename("value").reset_index()
    is_dated = isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex)
    if is_dated and all(dtype.kind in "fiub" for dtype in source.dtypes):
        return source.astype(float).rename(columns=str).tz_localize(None).sort_index()
    table = read_table(source)
    figures = figures_in(table)
    texts = table.frame.columns.difference(figures.columns)
    if not len(texts):
        return figures
    if len(texts) > 1 or figures.shape[1] > 1:
        raise InputError(
            f"{table.name} has the columns {some(table.frame.columns, 6)}. Give dates and a column "
            "of numbers for each ticker, or the three columns date, ticker and value."
        )
    return spread_by(table, table.frame[texts[0]])[figures.columns[0]]


def figures_in(table: Table) -> pd.DataFrame:
    if not isinstance(table.frame.index, pd.DatetimeIndex):
        raise InputError(f"{table.name} has no column of dates. Head one 'date'.")
    for name, text in table.unreadable.items():
        raise InputError(
            f"{table.name}, {table.line_word} {text.index[0]} has {text.iloc[0]!r} under {name!r}, "
            "which is no number. Mend it, or leave it blank."
        )
    figures = table.frame.select_dtypes(["number", "bool"]).astype(float)
    if figures.empty:
        raise InputError(f"{table.name} has no column of numbers.")
    return figures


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
