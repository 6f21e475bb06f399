"""A file or DataFrame as typed columns on a date index."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError, did_you_mean
from feeds.tables import numbers
from feeds.tables.dates import SPREADSHEET_DAYS, Dates, is_date_like
from feeds.tables.files import is_dataset, open_file
from feeds.tables.index import find_dates
from feeds.tables.layout import Cells, name_columns, split_text, surplus_error
from feeds.tables.names import Columns, distinct, role_of
from feeds.tables.parts import Part
from feeds.wording import counted, printable, some

_SAMPLE_CELLS = 500


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns under their own names, on a sorted DatetimeIndex if the rows have dates.

    `frame` holds them. `understood` says how the source called `name` was read, and `notes` what
    was dropped or assumed. `lines` has each row's place in it, from 1, which messages call a
    `line_word`. `has_header` says whether the columns were named, and `header_rows` has the other
    rows above the data, by their first cell. `unreadable` is the text found among each column's
    numbers, by line, and `empty` the columns that were dropped for holding nothing. `offsets` has
    each row's seconds ahead of UTC, if the source gives instants within the day. `period` is
    M, Q or Y if it names months, quarters or years, which the index has at their first days.

    Example:
        import pandas as pd
        from feeds import read_table
        table = read_table(pd.DataFrame({"Day": ["30.01.2024", "31.01.2024"], "Last": [9, 10]}))
        table.understood["dates"]  # 'Day: %d.%m.%Y'
    """

    frame: pd.DataFrame
    notes: tuple[str, ...]
    header_rows: dict[str, pd.Series]
    understood: dict[str, str]
    name: str
    lines: np.ndarray
    line_word: str = "line"
    has_header: bool = True
    unreadable: dict[str, pd.Series] = field(default_factory=dict)
    empty: tuple[str, ...] = ()
    offsets: np.ndarray | None = None
    period: str | None = None


def read_table(
    source: str | os.PathLike[str] | pd.DataFrame | pd.Series,
    *,
    date_format: str | None = None,
    columns: Columns = None,
    dated: bool = True,
    table: str | int | None = None,
) -> Table:
    """Read a `source` of CSV, TSV, Excel, Parquet, JSON or ARFF, packed or not, or a DataFrame.

    `date_format` is a `strptime` format. `columns` names every column in order
    ("date,close,-,volume"), or gives roles to some ("date=Day,close=Last"). With `dated` off,
    no column becomes the index. Of several sheets it reads the largest, and of tables under one
    another the first, unless `table` gives a title or a number.

    Example:
        import pandas as pd
        from feeds import read_table
        cells = pd.DataFrame({"Day": ["01/02/2024", "02/02/2024"], "Last": ["$9.50", "$1,010.25"]})
        frame = read_table(cells, date_format="%d/%m/%Y", columns="close=Last").frame
    """
    return read_part(*opened(source, table), date_format, columns, dated)


def opened(source: Any, table: str | int | None = None) -> tuple[str, list[Part]]:
    """A source's name, and the tables that it holds; or only the one that `table` names."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return "the DataFrame", [Part(pd.DataFrame(source), "DataFrame")]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Cannot read a {type(source).__name__}. Give a path or a DataFrame.")
    name, path = printable(os.fspath(source)), existing_path(source)
    if path.is_dir() and not is_dataset(path):
        raise InputError(f"{name} is a folder. Name one file in it.")
    with _named(name):
        parts = open_file(path)
        if table is None:
            return name, parts
        wanted = str(table).casefold()
        for is_meant in (
            lambda at, title: wanted == title,
            lambda at, title: wanted == str(at),
            lambda at, title: wanted in title,
        ):
            for at, part in enumerate(parts, 1):
                if is_meant(at, part.title.casefold()):
                    return name, [part]
        raise InputError(f"it has no table {str(table)[:40]!r}. It has: {_titles(parts)}.")


def read_part(
    name: str, parts: list[Part], date_format: str | None, columns: Columns, dated: bool = True
) -> Table:
    """The largest sheet, or the first table. `parts` is emptied, to let a large text go."""
    part, notes = parts[0], []
    if len(parts) > 1:
        if "JSON" in part.kind:
            raise InputError(f"{name} holds {_titles(parts)}. Pick one with --table.")
        if part.kind.startswith("workbook"):
            part = max(parts, key=lambda sheet: len(bytes(sheet.content).strip(b",\n")))
        notes = [f"Read {printable(part.title)!r} of {_titles(parts)}. --table picks another."]
    content, part = part.content, part._replace(content=b"")
    parts.clear()
    with _named(name):
        if isinstance(content, pd.DataFrame):
            cells, line_word = _frame_cells(content, columns), "row"
        else:
            cells, line_word = split_text(content, columns, date_format), "line"
        del content
        return _understand(cells, name, part, date_format, line_word, dated, notes)


def _titles(parts: list[Part]) -> str:
    return ", ".join(
        f"{at} {printable(part.title)[:60]!r}" for at, part in enumerate(parts[:12], 1)
    )


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {name}: {error}") from None


def existing_path(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's version raises on "~name")
    if os.path.exists(path):  # noqa: PTH110 (Path's version raises on a name that is too long)
        return path
    siblings = os.listdir(path.parent) if os.access(path.parent, os.R_OK | os.X_OK) else []  # noqa: PTH208
    hint = did_you_mean(path.name, siblings) or " Check the path."
    raise InputError(f"There is no file or folder {printable(os.fspath(source))}.{hint}")


def _frame_cells(frame: pd.DataFrame, columns: Columns) -> Cells:
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels = [level for level in levels if level.name is not None or level.dtype.kind not in "iu"]
    labels = [level.name or "" for level in levels] + list(frame.columns)
    values = [pd.Series(level) for level in levels]
    values += [frame.iloc[:, n].reset_index(drop=True) for n in range(frame.shape[1])]
    if not values or frame.empty:
        raise InputError("it has no rows of data.")
    cells = pd.concat(map(_plain, values), axis=1, ignore_index=True)
    names = distinct(
        " ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in labels
    )
    return Cells(name_columns(cells.set_axis(cells.index + 1), names, columns))


def _plain(cells: pd.Series) -> pd.Series:
    """One of numpy's types or text, in place of periods, categories and nullable numbers."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind == "M":
        return pd.to_datetime(cells.astype(object))
    if isinstance(cells.dtype, np.dtype) or cells.dtype.kind == "M":
        return cells
    return cells.astype(float if cells.dtype.kind in "iufb" else "str")


def _understand(
    cells: Cells,
    name: str,
    part: Part,
    date_format: str | None,
    line_word: str,
    dated: bool,
    notes: list[str],
) -> Table:
    frame = cells.frame
    understood = {"format": ", ".join(filter(None, (part.kind, cells.how)))}
    empty, in_use = [], np.zeros(len(frame), bool)
    for label, column in frame.items():
        if in_use.all() and len(column) and pd.notna(column.iloc[0]):
            continue
        in_use |= (filled := column.notna().to_numpy())
        if not filled.any():
            empty.append(label)
    if not in_use.any():
        raise InputError("it has no rows of data.")
    if named := [column for column in empty if not column.startswith("column ")]:
        notes.append(f"Ignored {counted(len(named), 'empty column')}: {some(named)}.")
    frame = frame.drop(columns=empty)
    if not in_use.all():
        if inner := int((~in_use[: np.flatnonzero(in_use)[-1]]).sum()):
            notes.append(f"Dropped {counted(inner, 'empty row')}.")
        frame = frame[in_use]

    found = find_dates(frame, date_format) if dated else None
    if found and found.how == SPREADSHEET_DAYS:
        found = replace(found, stamps=found.stamps + pd.Timedelta(days=part.late_days))
    body = frame.drop(columns=list(found.columns)) if found else frame
    typed, unreadable, marks = _type_columns(body, cells.usual_mark, notes)
    if marks:
        understood["numbers"] = marks
    if found:
        is_data = _dated_rows(frame, typed, found, line_word, notes)
    else:  # a line of spaces is no row
        is_data = typed.notna().any(axis=1)
        is_data[~is_data] = frame[~is_data].apply(numbers.tidy).notna().any(axis=1)
    typed = typed if is_data.all() else typed[is_data]
    if cells.surplus is not None and (surplus := cells.surplus[typed.index]).any():
        raise surplus_error(surplus.idxmax())
    unreadable = {column: text[text.index.isin(typed.index)] for column, text in unreadable.items()}
    unreadable = {
        column: text.set_axis(text.index + part.lines_above)
        for column, text in unreadable.items()
        if len(text)
    }
    notes += [
        f"Column {column!r} has text in {counted(len(text), 'cell')}, taken as missing "
        f"({line_word} {text.index[0]}: {text.iloc[0][:40]!r})."
        for column, text in unreadable.items()
    ]

    lines = typed.index.to_numpy()
    if found:
        index = pd.DatetimeIndex(found.stamps.dropna(), copy=False, name="date")
        typed, order = typed.set_axis(index), ""
        if not index.is_monotonic_increasing:
            order = ", newest first" if index.is_monotonic_decreasing else ", out of order"
            rows = np.arange(len(index))[:: -1 if index.is_monotonic_decreasing else 1]
            rows = rows[np.argsort(index.asi8[rows], kind="stable")]
            typed, lines = typed.take(rows), lines[rows]
        understood["dates"] = f"{' and '.join(found.columns)}: {found.how}{order}"
    else:
        typed = typed.reset_index(drop=True)
    offsets = None
    if found and found.offsets is not None:
        offsets = found.offsets[lines].dt.total_seconds().to_numpy()
    lines = lines + part.lines_above if part.lines_above else lines
    rows_above = {label: _header_values(row, typed) for label, row in cells.header_rows.items()}
    notes += [
        f"Took the row {label[:40]!r} as a heading, since it has no date."
        for label, row in cells.header_rows.items()
        if found and numbers.is_number(numbers.bare(row)).mean() > 0.5
    ]
    return Table(
        typed, tuple(notes), rows_above, understood, name, lines, line_word, cells.has_header,
        unreadable, tuple(empty), offsets, found.period if found else None,
    )  # fmt: skip


def _type_columns(
    frame: pd.DataFrame, usual_mark: str, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, pd.Series], str]:
    """The typed table, the text found among numbers, and the decimal marks in words."""
    typed, written = {}, {}
    for name, cells in frame.items():
        if cells.dtype.kind == "f":
            infinite = np.isinf(cells.to_numpy())
            typed[name] = cells.mask(infinite) if infinite.any() else cells
        elif cells.dtype.kind != "O":
            typed[name] = cells
        elif _holds_numbers(name, cells):
            typed[name], written[name] = cells, numbers.bare(cells)
        else:
            text = cells.astype("str").str.strip()
            typed[name] = text.mask(text == "")
    marks = {name: numbers.decimal_mark(text) for name, text in written.items()}
    certain = set(marks.values()) - {None}
    unreadable = {}
    for name, text in written.items():
        mark = marks[name] or (next(iter(certain)) if len(certain) == 1 else None)
        if mark is None and (marked := text[text.str.contains("[.,]")]).size:
            mark = numbers.smoother_mark(text)
            if mark is None and (usual_mark == "," or "," in marked.iloc[0]):
                mark = usual_mark if "," in marked.iloc[0] else "."
                value = numbers.to_numbers(marked.head(1), mark).iloc[0]
                notes.append(f"Read {marked.iloc[0]!r} in column {name!r} as {value:g}.")
        marks[name] = mark
        values = numbers.to_numbers(text, mark or ".")
        typed[name] = values.mask(np.isinf(values))
        unreadable[name] = frame[name][values.isna() & text.notna()].astype("str")
    words = {".": "decimal point", ",": "decimal comma"}
    used = " and ".join(word for mark, word in words.items() if mark in marks.values())
    return pd.DataFrame(typed, index=frame.index, copy=False), unreadable, used


def _holds_numbers(name: str, cells: pd.Series) -> bool:
    """Tickers, and codes with leading zeros, stay text."""
    if role_of(name) == "ticker":
        return False
    present = cells.dropna()
    sample = numbers.bare(present.iloc[:: len(present) // _SAMPLE_CELLS + 1]).dropna()
    is_code = role_of(name) is None and sample.str.fullmatch(r"0\d+").any()
    return not is_code and numbers.is_number(sample).sum() * 2 >= len(sample)


def _dated_rows(
    frame: pd.DataFrame, typed: pd.DataFrame, found: Dates, line_word: str, notes: list[str]
) -> pd.Series:
    """Rows without a date are dropped if they are remarks, or totals at the foot."""
    dated = found.stamps.notna()
    if dated.all():
        return dated
    written = frame.loc[~dated, list(found.columns)].astype("str").fillna("")
    text = written.agg(" ".join, axis=1).str.strip()
    has_figures = typed[~dated].select_dtypes("number").notna().any(axis=1)
    meant_as_date = text.map(is_date_like).astype(bool) | text.str.match(r"\d")
    is_inside = text.index <= dated[::-1].idxmax()
    if (faulty := text[has_figures & (meant_as_date | is_inside)]).size:
        raise InputError(
            f"{line_word} {faulty.index[0]} has {faulty.iloc[0][:40]!r} for a date, which does not "
            f"fit the other rows ({found.how}). Mend it, or give --date-format."
        )
    notes.append(
        f"Dropped {counted(len(text), 'row')} without a date ({line_word} {text.index[0]})."
    )
    return dated


def _header_values(row: pd.Series, typed: pd.DataFrame) -> pd.Series:
    row = row[row.index.isin(typed.columns)]
    figures = pd.to_numeric(row, errors="coerce")
    return figures if figures.count() == (row != "").sum() else row
