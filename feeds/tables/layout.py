"""Where the table lies in a text: its separator, title, header rows and first row of data."""

import csv
import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow

from feeds.errors import InputError
from feeds.tables import numbers
from feeds.tables.dates import is_date_like
from feeds.tables.files import check_cells
from feeds.tables.names import SKIP, Columns, distinct, rename, role_of

MAX_COLUMNS = 20_000

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_LINES = 120
_TAIL_BYTES = 4096
_EMPTY, _TEXT, _NUMBER, _DATE = range(4)
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""")
_ARROW_TEXT = pd.ArrowDtype(pyarrow.large_string())  # pandas reads this thrice as fast as "str"
_PLAIN = re.compile(rf"(?!0\d){numbers.PLAIN}")
_CROSSES_A_THOUSAND = r"(?<!\S)(?:\d{3} 1\.\d{3}|1\.\d{3} \d{3})(?!\S)"  # 998, then 1.002
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?")


@dataclass(frozen=True)
class Cells:
    """A table before its text is understood. The index holds each row's line number."""

    frame: pd.DataFrame
    has_header: bool = True
    header_rows: dict[str, pd.Series] = field(default_factory=dict)
    surplus: pd.Series | None = None  # rows with more cells than the header
    usual_mark: str = "."  # the decimal mark that goes with the separator
    how: str = ""


def split_text(text: bytes, columns: Columns, date_format: str | None) -> Cells:
    """Split UTF-8 text into cells."""
    lines = [line.decode().rstrip("\n") for line in islice(io.BytesIO(text), _SAMPLE_LINES)]
    opening = text[:1000].lstrip().lower()
    if not opening.strip(b",;\t\n "):
        raise InputError("it is empty. Export or download it again.")
    if opening.startswith((b"<!doctype", b"<html", b"<?xml", b"{", b"[{", b"[\n", b"[[")):
        raise InputError("it holds a web page, XML or JSON, not a table. Export it as CSV.")
    try:
        if re.search(rb"(?im)^@relation\s", text[:100_000]):
            return _split_arff(text, columns)
        return _split_delimited(text, lines, columns, date_format)
    except (csv.Error, pd.errors.ParserError):
        raise InputError("a quotation mark is never closed, or a cell is huge. Mend it.") from None


def surplus_error(line: int) -> InputError:
    return InputError(
        f"line {line} has more cells than the header. "
        "Look for a number with commas that is not in quotes."
    )


def _split_arff(text: bytes, columns: Columns) -> Cells:
    marker = re.search(rb"(?im)^@data\s*?$", text)
    head = text[: marker.end()].decode() if marker else ""
    names = distinct("".join(spellings) for spellings in _ARFF_ATTRIBUTE.findall(head))
    if not names or re.search(rb"(?im)^@data\s*\{", text):
        raise InputError("this ARFF file has no dense @data section. Export it as CSV.")
    options = {
        "skipinitialspace": True,
        "quotechar": "'",
        "escapechar": "\\",
        "na_values": ["?", ""],
    }
    text = re.sub(rb"(?m)^%.*", b"", text)
    frame = _read(text, head.count("\n") + 1, len(names), **options)
    return Cells(name_columns(frame, names, columns), how="ARFF")


def _split_delimited(
    text: bytes, lines: list[str], columns: Columns, date_format: str | None
) -> Cells:
    separator = _separator(lines)
    rows = _rows(lines, separator)
    kinds = _kinds(rows)
    first = _first_data_row(rows, kinds)
    body_width = int((kinds[first:] != _EMPTY).any(axis=0).nonzero()[0].max(initial=0)) + 1
    header = _header_row(rows[:first], body_width)
    names = [""] * body_width if header is None else _names(rows[:first], header)
    if len(names) == body_width - 1 and kinds[first, 0] == _DATE and _lacks_date_name(names):
        names = ["", *names]  # R writes no heading over its row names
    names += [""] * (min(len(rows[header or 0]), body_width) - len(names))
    tail = text[-_TAIL_BYTES:].decode(errors="ignore").split("\n")[1:]
    width = max(len(names), *(len(row) for row in rows[first:] + _rows(tail, separator)))
    names = distinct(names)
    final_names = rename(names, columns)
    plain = _plain_columns(rows[first:], final_names, separator)
    blanks = {
        "",
        *(cell for row in rows[first:] for cell in row if cell.lower() in numbers.MISSING),
    }
    is_iso = not date_format and all(row and _ISO.fullmatch(row[0]) for row in rows[first:])
    frame = _read(
        text,
        first,
        width,
        sep=r"\s+" if separator == " " else separator,
        skipinitialspace=any(f"{separator} " in line for line in lines),
        dtype={n: _ARROW_TEXT for n in range(is_iso, width) if n not in plain},
        **({"parse_dates": [0], "date_format": "ISO8601"} if is_iso else {}),
        na_values={n: blanks if n in plain else [""] for n in range(width)},
    )
    others = {
        row[0]: pd.Series(dict(zip(final_names[1:], row[1:], strict=False)), dtype="str")
        for number, row in enumerate(rows[:first])
        if number != header and len(row) >= len(names) and any(row[1:])
    }
    place = "no header" if header is None else f"header on line {header + 1}"
    return Cells(
        name_columns(frame.iloc[:, : len(names)], names, columns),
        has_header=header is not None or bool(columns),
        header_rows=others,
        surplus=frame.iloc[:, len(names) :].notna().any(axis=1) if width > len(names) else None,
        usual_mark="," if separator == ";" else ".",
        how=f"separated by {_SEPARATORS[separator]}, {place}, data from line {first + 1}",
    )


def name_columns(frame: pd.DataFrame, names: list[str], columns: Columns) -> pd.DataFrame:
    """Label the columns, as `--columns` has it, and leave out those that it skips."""
    names = rename(names, columns)
    used = [position for position, name in enumerate(names) if name != SKIP]
    kept = frame if len(used) == len(names) else frame.iloc[:, used]
    return kept.set_axis(distinct(names[position] for position in used), axis=1)


def _read(text: bytes, skip: int, width: int, **options: object) -> pd.DataFrame:
    blocks = np.array_split(np.frombuffer(text, np.uint8), len(text) // 2**18 + 1)
    check_cells(width * sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks))
    source = io.BytesIO(text)
    for _ in range(skip):
        source.readline()
    try:
        with warnings.catch_warnings(action="ignore"):  # mixed types are settled later
            frame = pd.read_csv(
                source,
                names=range(width),
                index_col=False,
                skip_blank_lines=False,
                keep_default_na=False,
                **options,
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise surplus_error(int(found[1]) + skip) from None
        raise
    for column in frame.columns[frame.dtypes == _ARROW_TEXT]:
        frame[column] = frame[column].astype("str")
    return frame.set_axis(pd.RangeIndex(skip + 1, skip + 1 + len(frame)))


def _separator(lines: list[str]) -> str:
    """The first separator that cuts about as many lines evenly as any other does."""
    if hint := re.fullmatch(r'"?sep=([\t;|,])"?[\t;,]*', lines[0]):
        return hint[1]
    unquoted = [re.sub(r'"[^"]*"', "q", line) for line in lines if line.strip()]

    def even_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in unquoted if separator in line)
        return max(counts.values(), default=0)

    scores = {separator: even_lines(separator) for separator in "\t;|,"}
    if max(scores.values()) < len(unquoted) / 5:
        is_spaced = (
            sum(bool(re.search(r"\d +[-\d]", line)) for line in unquoted) > len(unquoted) / 3
        )
        return " " if is_spaced else ","
    return next(mark for mark, score in scores.items() if score >= 0.6 * max(scores.values()))


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    """One row a line, so that a stray quotation mark in a title harms only its own line."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    readers = (csv.reader([line], delimiter=separator, skipinitialspace=True) for line in lines)
    rows = [[cell.strip() for cell in next(reader, [])] for reader in readers]
    if any(len(row) > MAX_COLUMNS for row in rows):
        raise InputError(
            f"it has over {MAX_COLUMNS:,} columns, the limit. Save it as a long table."
        )
    return rows


def _kinds(rows: list[list[str]]) -> np.ndarray:
    kinds = {"": _EMPTY}
    unclear = []
    for cell in {cell for row in rows for cell in row} - {""}:
        if _PLAIN.fullmatch(cell):
            kinds[cell] = _NUMBER
        elif is_date_like(cell):
            kinds[cell] = _DATE
        elif re.search(r"\d", cell):
            unclear.append(cell)
        else:
            kinds[cell] = _EMPTY if cell.lower() in numbers.MISSING else _TEXT
    if unclear:
        are_numbers = numbers.is_number(numbers.bare(numbers.tidy(pd.Series(unclear))))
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
    has_figures = (kinds >= _NUMBER).any(axis=1)
    dates, figures, words = (
        (kinds[has_figures] == kind).sum(axis=0) for kind in (_DATE, _NUMBER, _TEXT)
    )
    is_date = (dates > np.maximum(words, figures)) & (dates + words >= 0.8 * has_figures.sum())
    is_figure = (figures >= np.maximum(words, 1)) & ~is_date
    is_mostly_words = has_figures.sum() * 2 < ((kinds != _EMPTY).sum(axis=1) > 1).sum()
    if not is_date.any() and (not is_figure.any() or (is_mostly_words and len(rows) > 20)):
        return None
    anchor = int(np.argmax(is_date if is_date.any() else is_figure))
    numeric, wordy = ((kinds[:, is_figure] == kind).sum(axis=1) for kind in (_NUMBER, _TEXT))
    fits: np.ndarray = (kinds[:, anchor] == (_DATE if is_date.any() else _NUMBER)) & (
        numeric >= wordy
    )
    named = [n for n, row in enumerate(rows) if not has_figures[n] and _known_names(row) > 1]
    if named and fits[named[0] :].sum() > fits[: named[0]].sum():
        fits[: named[0]] = False  # a title may hold a date or a number
    if not fits.any():
        return None
    first = int(np.argmax(fits))
    while first > 1 and not wordy[first - 1] and (kinds[first - 2] != _EMPTY).sum() > 1:
        above = rows[first - 1]  # data too, if only its date is missing or mistyped
        label = above[anchor] if anchor < len(above) else ""
        is_data = numeric[first - 1] if is_date.any() else (kinds[first - 1] != _EMPTY).any()
        if not is_data or (label and not re.search(r"\d", label)):
            break
        first -= 1
    return first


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


def _plain_columns(body: list[list[str]], names: list[str], separator: str) -> set[int]:
    """The columns that pandas may read as numbers by itself, which is much quicker."""
    cells = "\n".join(cell for row in body for cell in row)
    if separator == ";" or re.search(r"\d,\d|\.\d{3}\.\d{3}", cells):
        return set()
    return {
        column
        for column, name in enumerate(names)
        if role_of(name) not in ("date", "time", "ticker")
        and any(sample := [row[column] for row in body if len(row) > column])
        and all(_PLAIN.fullmatch(cell) or cell.lower() in numbers.MISSING for cell in sample)
        and not re.search(_CROSSES_A_THOUSAND, " ".join(sample))
    }
