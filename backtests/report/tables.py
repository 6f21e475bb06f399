"""Tables of figures, and of DataFrames."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from backtests.core.document import Cell, ReportTable
from backtests.core.text import MISSING, stamp

Format = Callable[[Any], str]


def figure_cell(value: Any, shown: Format) -> Cell:
    """A number that is shown one way and sorts by its value, as in `figure_cell(0.1, percent)`."""
    return Cell(MISSING) if pd.isna(value) else Cell(shown(value), value)


def table_of(
    items: Iterable[Any], columns: Mapping[str, Callable[[Any], Cell]], **look: Any
) -> ReportTable:
    """A row for each item, and a column for each heading."""
    rows = [[cell_of(item) for cell_of in columns.values()] for item in items]
    return ReportTable(list(columns), rows, **look)


def shown(field: str, form: Format | None = None) -> Callable[[Any], Cell]:
    """A column of `table_of` that holds one field: as text, or as a number in this form."""
    return lambda item: figure_cell(item[field], form) if form else Cell(item[field])


def frame_table(
    frame: pd.DataFrame, formats: Mapping[str, Format] | None = None, **look: Any
) -> ReportTable:
    """Without its index. A column that `formats` leaves out is shown as its type suggests."""
    columns = []
    for name, column in frame.items():
        form, numeric = (formats or {}).get(name) or _format_of(column), column.dtype.kind in "iuf"
        columns.append(
            [
                Cell() if missing else Cell(form(value), value if numeric else None)
                for value, missing in zip(column, column.isna(), strict=True)
            ]
        )
    headings = [str(name).replace("_", " ") for name in frame.columns]
    return ReportTable(headings, list(zip(*columns, strict=True)), **look)


def _format_of(column: pd.Series) -> Format:
    if not pd.api.types.is_float_dtype(column):
        return stamp
    if (column.dropna() % 1 == 0).all():
        return "{:z,.0f}".format
    return ("{:z,.3f}" if column.abs().median() >= 0.05 else "{:z,.4f}").format
