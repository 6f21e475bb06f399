"""The tables that one file holds: a workbook's sheets, a text's sections, a JSON's records.

Each becomes CSV, so that titles, footers and numbers typed as text are read one way.
"""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from mmap import mmap
from typing import Any, NamedTuple

import pandas as pd

from feeds.errors import InputError

Text = bytes | mmap

_DAYS_FROM_1900_TO_1904 = 1462
_SECTION_HEADER = re.compile(rb"(?im)^(?:date)?,[^\n]*[a-z][^\n]*\n")


class Part(NamedTuple):
    """UTF-8 text with line feeds, or a table. `late_days` add to a workbook's count of days."""

    content: Text | pd.DataFrame
    kind: str
    title: str = ""
    late_days: int = 0
    lines_above: int = 0


def sheets(content: bytes, check_size: Callable[[int], None]) -> list[Part]:
    """Those that are not empty."""
    with warnings.catch_warnings(action="ignore"):
        found = [
            Part(_as_csv(rows, check_size), f"workbook, sheet {title!r}", title, late_days)
            for title, rows, late_days in _sheets(content)
        ]
    return [part for part in found if bytes(part.content).strip(b',"\n')] or found[:1]


def _sheets(content: bytes) -> Iterator[tuple[str, Iterable[Any], int]]:
    book = pd.ExcelFile(io.BytesIO(content))
    if book.engine == "xlrd":
        for title, sheet in book.parse(None, header=None).items():
            rows = sheet.astype(object).where(sheet.notna(), None).itertuples(index=False)
            yield title, rows, book.book.datemode * _DAYS_FROM_1900_TO_1904
        return
    for sheet in book.book.worksheets:
        sheet.reset_dimensions()  # some programs record them wrongly
        late_days = (book.book.epoch.year == 1904) * _DAYS_FROM_1900_TO_1904
        yield sheet.title, sheet.iter_rows(values_only=True), late_days


def _as_csv(rows: Iterable[Any], check_size: Callable[[int], None]) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for row in rows:
        writer.writerow(row)
        check_size(text.tell())
    return text.getvalue().encode()


def sections(text: bytes, kind: str) -> list[Part]:
    """Tables under one another, each after an empty line and a title, with the same header."""
    header = _SECTION_HEADER.search(text, 0, 5000)
    opening = header[0][:12] if header else b""  # later ones may spell a name differently
    if not header or text.find(b"\n" + opening, header.end()) < 0:
        return [Part(text, kind)]
    titled = rb"\n[ ,]*\n(?:[^\n]*\n){0,3}?([^\n]*)\n" + re.escape(opening)
    later = list(re.compile(titled).finditer(text, header.end()))
    above = text[: header.start()].rstrip(b"\n").rpartition(b"\n")[2]
    starts = [0, *(found.end() - len(opening) for found in later)]
    stops = [*(found.start() for found in later), len(text)]
    parts = []
    for start, stop, words in zip(starts, stops, [above, *(one[1] for one in later)], strict=True):
        title = words.decode().strip(" ,")
        lines_above = text.count(b"\n", 0, start)
        parts.append(Part(text[start:stop], f"{kind}, table {title!r}", title, 0, lines_above))
    return parts if later else [Part(text, kind)]


def json_tables(text: bytes, kind: str) -> list[Part]:
    """Its lists of rows, or its mapping of dates or columns, however deep that lies."""
    try:
        node = json.loads(text)
        while isinstance(node, dict) and node:
            if len(tables := {key: one for key, one in node.items() if _holds_rows(one)}) > 1:
                return [
                    Part(_as_table(one), f"{kind}, {key!r}", key) for key, one in tables.items()
                ]
            if _is_table(node):
                break
            node = max(node.values(), key=lambda item: len(str(item)))
        return [Part(_as_table(node), kind)]
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"its JSON is no table ({str(error)[:80]}). Export it as CSV.") from None


def _holds_rows(node: Any) -> bool:
    rows = list(node.values()) if isinstance(node, dict) else node
    return (
        isinstance(rows, list)
        and len(rows) > 1
        and isinstance(rows[0], dict | list)
        and (isinstance(rows[-1], dict | list))
    )


def _as_table(node: Any) -> bytes:
    frame = pd.DataFrame(node if isinstance(node, list | dict) else [])
    if len(frame.columns) and str(frame.columns[0])[0].isdigit() and isinstance(node, dict):
        frame = frame.T
    if frame.empty or frame.head(5).map(lambda cell: isinstance(cell, dict | list)).any(axis=None):
        raise InputError(f"its JSON holds no table ({str(node)[:120]!r}). Export it as CSV.")
    has_header, has_index = (not isinstance(axis, pd.RangeIndex) for axis in frame.axes[::-1])
    return frame.to_csv(header=has_header, index=has_index, lineterminator="\n").encode()


def _is_table(node: dict[str, Any]) -> bool:
    sizes = {len(item) if isinstance(item, dict | list) else 0 for item in node.values()}
    return len(node) > 1 and len(sizes) == 1 and sizes != {0}
