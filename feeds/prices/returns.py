"""`--returns`: a table of returns, read as the prices of 100 put into each series."""

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import MONTH, Interval
from feeds.periods import period_ends
from feeds.prices.quotes import Prices, Quotes
from feeds.prices.shapes import not_a_number
from feeds.tables.names import find_roles
from feeds.tables.table import Table
from feeds.wording import counted, printable

_MISSING = (-99.99, -999)  # as Kenneth French writes it
_LEAST_PERCENT = 0.2  # the largest of many returns in percent is never smaller


def returns_in(table: Table, unit: str) -> Prices:
    """A column for each series, or a column of tickers and one of returns."""
    frame = table.frame
    figures = frame.select_dtypes("number")
    tickers = next((n for n in find_roles(frame).get("ticker", []) if n not in figures), None)
    if not isinstance(frame.index, pd.DatetimeIndex) or not 0 < figures.shape[1] <= (
        1 if tickers else np.inf
    ):
        raise InputError(
            f"--returns: {table.name} needs dates, and then a column for each series, or one of "
            "tickers and one of returns. Skip any others with --columns."
        )
    for name, text in table.unreadable.items():
        raise not_a_number(table, name, text.index[0], text.iloc[0])
    figures = figures.mask(figures.isin(_MISSING))
    if (
        unit == "percent"
        and figures.count().sum() > 100
        and figures.abs().max().max() < _LEAST_PERCENT
    ):
        raise InputError(f"The returns in {table.name} are too small. Try --returns fraction.")
    stamps, period = frame.index, Interval.of(frame.index.unique())
    if period.length >= MONTH:  # a return is known when its period ends
        stamps = period_ends(stamps, period)
    growth = 1 + figures.to_numpy(float) / (100 if unit == "percent" else 1)
    if tickers:
        series = [(n, rows, 0) for n, rows in frame.groupby(tickers, sort=True).indices.items()]
    else:
        series = [(name, np.arange(len(frame)), at) for at, name in enumerate(figures)]
    prices = Prices(table.name, [], list(table.notes), dict(table.understood))
    for name, rows, column in series:
        rows = rows[~np.isnan(growth[rows, column])]
        quotes = Quotes(
            printable(str(name)),
            stamps.to_numpy()[rows],
            {"close": 100 * np.cumprod(growth[rows, column])}
            | ({} if table.offsets is None else {"offset": table.offsets[rows]}),
            table.lines[rows],
            f"{table.name}, {table.line_word}",
            kind="returns",
        )
        faults = {
            f"loses 100% or more. Mend it{', or try --returns percent' * (unit != 'percent')}": (
                growth[rows, column] <= 0
            ),
            "repeats a date. Keep one row for each": stamps[rows].duplicated(),
        }
        for fault, faulty in faults.items():
            if faulty.any():
                raise InputError(f"{quotes.where(int(faulty.argmax()))} {fault}.")
        prices.quotes.append(quotes)
    prices.understood["columns"] = f"returns ({unit}) of {counted(len(series), 'ticker')}"
    return prices
