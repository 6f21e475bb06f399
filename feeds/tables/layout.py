"""Where the table lies in a text: its separator, and the cells under its header."""

import csv
import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from mmap import mmap

import numpy as np
import pandas as pd
import pyarrow

from feeds.errors import InputError
from feeds.tables import numbers
from feeds.tables.files import blocks, check_cells
from feeds.tables.header import PLAIN, find_header
from feeds.tables.names import SKIP, Columns, distinct, rename, role_of
from feeds.tables.parts import Text

MAX_COLUMNS = 20_000

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_LINES = 120
_TAIL_BYTES = 4096
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""")
_ARROW_TEXT = pd.ArrowDtype(pyarrow.large_string())  # pandas reads this thrice as fast as "str"
_CROSSES_A_THOUSAND = r"(?<!\S)(?:\d{3} 1\.\d{3}|1\.\d{3} \d{3})(?!\S)"  # 998, then 1.002
# A spreadsheet of another locale holds each line in one cell, and saves it quoted or padded.
_IN_ONE_CELL = re.compile(r'"(?=[^"]*[,;\t])(?:[^"]|"")*";*|[^;",]*,[^;"]*;+')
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


def split_text(text: Text, columns: Columns, date_format: str | None) -> Cells:
    """Split UTF-8 text into cells."""
    lines = _first_lines(text)
    if len(lines) > 1 and all(_IN_ONE_CELL.fullmatch(line) for line in lines if line):
        text = re.sub(rb'(?m)^"(.*)";*\r?$|;+\r?$', rb"\1", text).replace(b'""', b'"')
        lines = _first_lines(text)
    opening = text[:1000].lstrip().lower()
    if not opening.strip(b",;\t\n "):
        raise InputError("it is empty. Export or download it again.")
    if opening.startswith((b"<!doctype", b"<html", b"<?xml")):
        raise InputError("it holds a web page or XML, not a table. Export it as CSV.")
    try:
        if re.search(rb"(?im)^@relation\s", text[:100_000]):
            return _split_arff(bytes(text), columns)
        return _split_delimited(text, lines, columns, date_format)
    except (csv.Error, pd.errors.ParserError):
        raise InputError("a quotation mark is never closed, or a cell is huge. Mend it.") from None


def _stream(text: Text) -> io.BytesIO | mmap:
    stream = io.BytesIO(text) if isinstance(text, bytes) else text
    stream.seek(0)
    return stream


def _first_lines(text: Text) -> list[str]:
    lines = islice(iter(_stream(text).readline, b""), _SAMPLE_LINES)
    return [line.decode().rstrip("\r\n") for line in lines]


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
    text: Text, lines: list[str], columns: Columns, date_format: str | None
) -> Cells:
    separator = _separator(lines)
    rows = _rows(lines, separator)
    first, header, names = find_header(rows)
    tail = text[-_TAIL_BYTES:].decode(errors="ignore").split("\n")[1:]
    width = max(len(names), *(len(row) for row in rows[first:] + _rows(tail, separator)))
    names = distinct(names)
    final_names = rename(names, columns)
    plain = _plain_columns(rows[first:], final_names, separator)
    spellings = {cell for row in rows[first:] for cell in row}
    blanks = {""} | {cell for cell in spellings if cell.lower() in numbers.MISSING}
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


def _read(text: Text, skip: int, width: int, **options: object) -> pd.DataFrame:
    check_cells(width * sum(int(np.count_nonzero(part == ord("\n"))) for part in blocks(text)))
    source = _stream(text)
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
    if scores[","] > scores["|"] and "," in unquoted[0] and "|" not in unquoted[0]:
        del scores["|"]  # it is in a name, as the header has none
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
        and all(PLAIN.fullmatch(cell) or cell.lower() in numbers.MISSING for cell in sample)
        and not re.search(_CROSSES_A_THOUSAND, " ".join(sample))
    }
