"""Among a text's first rows: the title, the header, and the first row of data."""

import re

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.tables import numbers
from feeds.tables.dates import is_date_like
from feeds.tables.names import role_of

PLAIN = re.compile(r"(?!0\d)[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")

_EMPTY, _TEXT, _NUMBER, _DATE = range(4)


def find_header(rows: list[list[str]]) -> tuple[int, int | None, list[str]]:
    """The positions of the first row of data and of the header, and each column's heading."""
    kinds = _kinds(rows)
    first = _first_data_row(rows, kinds)
    body_width = int((kinds[first:] != _EMPTY).any(axis=0).nonzero()[0].max(initial=0)) + 1
    header = _header_row(rows[:first], body_width)
    names = [""] * body_width if header is None else _names(rows[:first], header)
    if len(names) == body_width - 1 and kinds[first, 0] == _DATE:
        if _lacks_date_name(names):
            names = ["", *names]  # R writes no heading over its row names
        elif re.fullmatch(r"\d\d?(:\d\d){1,2}", rows[first][1]) and role_of(names[1]) != "time":
            names = [names[0], "", *names[1:]]  # one heading over the date and the time
    names += [""] * (min(len(rows[header or 0]), body_width) - len(names))
    return first, header, names


def _kinds(rows: list[list[str]]) -> np.ndarray:
    kinds = {"": _EMPTY}
    unclear = []
    for cell in {cell for row in rows for cell in row} - {""}:
        if PLAIN.fullmatch(cell):
            kinds[cell] = _NUMBER
        elif is_date_like(cell):
            kinds[cell] = _DATE
        elif re.search(r"\d", cell):
            unclear.append(cell)
        else:
            kinds[cell] = _EMPTY if cell.lower() in numbers.MISSING else _TEXT
    if unclear:
        are_numbers = numbers.is_number(numbers.bare(pd.Series(unclear)))
        kinds |= dict(zip(unclear, np.where(are_numbers, _NUMBER, _TEXT), strict=True))
    width = max(1, *map(len, rows))
    return np.array([[kinds[cell] for cell in row] + [_EMPTY] * (width - len(row)) for row in rows])


def _first_data_row(rows: list[list[str]], kinds: np.ndarray) -> int:
    filled = (kinds != _EMPTY).sum(axis=1)
    first = _first_with_figures(rows, kinds)
    if first is None:  # a table of words, or a header alone
        first = int(np.argmax(filled >= np.median(filled[filled > 0]))) + 1 if filled.any() else 1
    if not filled[first:].any():
        raise InputError("it has no rows of data. Export it again, with a wider range of dates.")
    return first


def _first_with_figures(rows: list[list[str]], kinds: np.ndarray) -> int | None:
    """The first row that holds dates and numbers where the rows below it do."""
    has_figures = kinds.max(axis=1) >= _NUMBER
    is_wide = (kinds != _EMPTY).sum(axis=1) > 1
    if is_wide.sum() > has_figures.sum() and not (has_figures & is_wide).any():
        return None  # words under a title that holds a date
    dates, figures, words = (
        (kinds[has_figures] == kind).sum(axis=0) for kind in (_DATE, _NUMBER, _TEXT)
    )
    is_date = (dates > np.maximum(words, figures)) & (dates + words >= 0.8 * has_figures.sum())
    is_figure = (figures >= np.maximum(words, 1)) & ~is_date
    is_mostly_words = has_figures.sum() * 2 < is_wide.sum()
    if not is_date.any() and (not is_figure.any() or (is_mostly_words and len(rows) > 20)):
        return None
    anchor = int(np.argmax(is_date if is_date.any() else is_figure))
    numeric, wordy = ((kinds[:, is_figure] == kind).sum(axis=1) for kind in (_NUMBER, _TEXT))
    fits: np.ndarray = (kinds[:, anchor] == (_DATE if is_date.any() else _NUMBER)) & (
        numeric >= wordy
    )
    named = [n for n, row in enumerate(rows) if not has_figures[n] and _is_header(row)]
    if named and fits[named[0] :].sum() > fits[: named[0]].sum():
        fits[: named[0]] = False  # a title may hold a date or a number
    if not fits.any():
        return None
    first = int(np.argmax(fits))
    if not is_date.any() and (headers := [row for row in named if row < first]):
        return headers[-1] + 1  # "MSFT,n/a" under "ticker,shares" is a row of data
    while first > 1 and not wordy[first - 1] and is_wide[first - 2]:
        above = rows[first - 1]  # data too, if only its date is missing or mistyped
        label = above[anchor] if kinds[first - 1, anchor] != _EMPTY else ""
        is_data = numeric[first - 1] if is_date.any() else (kinds[first - 1] != _EMPTY).any()
        if not is_data or (label and not re.search(r"\d", label)):
            break
        first -= 1
    return first


def _is_header(row: list[str]) -> bool:
    return _known_names(row) > 1 or (sum(map(bool, row)) > 1 and role_of(row[0]) == "date")


def _known_names(row: list[str]) -> int:
    return sum(role_of(cell) is not None for cell in row)


def _header_row(head: list[list[str]], width: int) -> int | None:
    """Of the rows above the data, the one that names most columns. A title is too short."""
    scores = {
        number: (_known_names(row[1:]), _known_names(row), len(set(row) - {""}), number)
        for number, row in enumerate(head)
        if _known_names(row) > 1 or sum(map(bool, row)) >= max(width - 1, 1) * 0.6
        if not re.fullmatch(r"sep=.?", row[0])
    }
    return max(scores, key=lambda number: scores[number], default=None)


def _names(head: list[list[str]], header: int) -> list[str]:
    """Repeated names (Close, Close) are joined to the row that tells them apart (MSFT, IBM)."""
    names = list(head[header])
    while len(names) > 1 and not names[-1]:
        names.pop()
    given = [name for name in names if name]
    if len(set(given)) < len(given):
        for row in head:
            if len(row) >= len(names):
                groups = pd.Series(row[1 : len(names)], dtype="str").replace("", None).ffill()
                joined = [f"{a} {b}" for a, b in zip(names[1:], groups.fillna(""), strict=True)]
                if len(set(joined)) == len(joined) and row is not head[header]:
                    return ["", *joined]
    return names


def _lacks_date_name(names: list[str]) -> bool:
    return bool(names[0]) and role_of(names[0]) in ("open", "high", "low", "close", None)
