"""What `data` is (tickers, a file, a folder, DataFrames), and the prices that it holds."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from feeds.download import sample
from feeds.download.tickers import prices_for
from feeds.errors import InputError
from feeds.intervals import DAY, Interval
from feeds.options import Span, match_names, parse_names
from feeds.prices.quotes import Prices, Quotes
from feeds.prices.returns import returns_in
from feeds.prices.shapes import NotPricesError, prices_in
from feeds.settings import DataOptions
from feeds.tables.files import SUFFIXES, is_dataset
from feeds.tables.names import role_of
from feeds.tables.parts import Part
from feeds.tables.table import existing_path, opened, read_part
from feeds.wording import counted, printable, some

_UNNAMED = "DATA"
_PATH_LIKE = r"(?i).*(?:[/\\]|\.(?:" + "|".join(s[1:] for s in SUFFIXES) + r"|dat)$)|[.~]"
_MOST_FILE_NOTES = 10


def gather(data: Any, options: DataOptions, span: Span, interval: Interval | None) -> Prices:
    """The unchecked quotes of the chosen tickers."""
    wanted, unwanted = parse_names(options.ticker), parse_names(options.exclude)
    read = partial(_read, options)
    if data is None or isinstance(data, list | tuple | set) or is_ticker(data):
        if options.returns or options.table:
            raise InputError("--returns and --table are for a file. Give it with --data.")
        listed = parse_names(data) if data is not None else wanted or list(sample.TICKERS)
        names = chosen(listed, wanted, unwanted, "the list of tickers")
        offline = options.offline or (data is None and not wanted)
        return prices_for(names, span, interval or Interval(DAY), offline)
    if isinstance(data, Mapping):
        by_name = {printable(str(name)): source for name, source in data.items()}
        names = chosen(list(by_name), wanted, unwanted, "the mapping")
        parts = [_named(read(by_name[name], name), name) for name in names]
        return _together("bars in memory", parts)
    if isinstance(data, str | os.PathLike) and _is_folder(existing_path(data)):
        prices = _folder(data, wanted, unwanted, read)
    else:
        in_memory = isinstance(data, pd.DataFrame | pd.Series)
        given = wanted[0].upper() if len(wanted) == 1 else None
        is_path = isinstance(data, str | os.PathLike)
        prices = read(data, given or (_stem(Path(data)) if is_path else _UNNAMED))
        prices.source = "bars in memory" if in_memory else prices.source
    by_ticker = {quotes.ticker: quotes for quotes in prices.quotes}
    prices.quotes = [by_ticker[t] for t in chosen(list(by_ticker), wanted, unwanted, prices.source)]
    return prices


def _read(options: DataOptions, source: Any, ticker: str) -> Prices:
    """`ticker` names prices that the source does not. A workbook may have a sheet for each."""

    def prices_of(parts: list[Part], name: str) -> Prices:
        table = read_part(label, parts, options.date_format, options.columns)
        return returns_in(table, options.returns) if options.returns else prices_in(table, name)

    label, parts = opened(source, options.table)
    if len(parts) == 1 or not parts[0].kind.startswith("workbook"):
        return prices_of(parts, ticker)
    by_role = {role_of(part.title): part for part in parts}
    if len(by_role.keys() - {None}) > 1 and (
        closes := by_role.get("adj_close", by_role.get("close"))
    ):
        prices = prices_of([closes], ticker)  # a sheet for each field
        prices.notes.append(f"Read the sheet {printable(closes.title)!r} alone.")
        return prices
    sheets, skipped, book, largest = {}, [], label, max(len(part.content) for part in parts)
    for part in sorted(parts, key=lambda part: part.title):
        label, title = f"{book}, sheet {printable(part.title)}", printable(part.title)
        try:
            sheets[title] = prices_of([part], title)
        except InputError as error:
            is_small = 10 * len(part.content) < largest
            if not (isinstance(error, NotPricesError) or is_small):
                raise InputError(f"{error} To read one sheet alone, add --table NAME.") from None
            skipped.append(title)
    label, spans = book, sorted(tuple(one.quotes[0].stamps[[0, -1]]) for one in sheets.values())
    is_one_series = len(sheets) == 1 or (
        all(title[-1].isdigit() for title in sheets)  # such as a sheet for each year
        and all(one[1] < other[0] for one, other in pairwise(spans))
    )
    if not sheets:
        return prices_of(parts, ticker)
    for title, sheet in sheets.items():
        if is_one_series and [one.ticker for one in sheet.quotes] == [title]:
            sheet.quotes = [replace(sheet.quotes[0], ticker=ticker)]
    tickers = [one.ticker for sheet in sheets.values() for one in sheet.quotes]
    follow = all(one[1] < other[0] for one, other in pairwise(spans))
    if len(set(tickers)) < len(tickers) and not follow:
        raise InputError(
            f"The sheets {some(sheets)} of {book} hold the same tickers. Pick one with --table."
        )
    prices = _together(book, list(sheets.values()), is_one_file=True)
    prices.notes += [f"Found no prices in the sheets {some(skipped)}."] * bool(skipped)
    return prices


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_dataset(path)


def is_ticker(data: object) -> bool:
    """Whether text names tickers: it is no file, and does not look like one."""
    if not isinstance(data, str) or os.path.exists(data):  # noqa: PTH110
        return False
    return data.startswith("@") or not re.match(_PATH_LIKE, data)


def chosen(known: Sequence[str], wanted: list[str], unwanted: list[str], source: str) -> list[str]:
    """The tickers left by `--ticker` and `--exclude`."""
    if not known:
        raise InputError(f"There is no ticker in {source}. Name one, such as --ticker MSFT.")
    left_out = match_names(unwanted, known, "--exclude", source)
    names = [
        t for t in match_names(wanted, known, "--ticker", source) or known if t not in left_out
    ]
    if not names:
        raise InputError("--exclude leaves no ticker. Exclude fewer.")
    return names


def _stem(path: Path) -> str:
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return printable(path.name) or _UNNAMED


def _named(prices: Prices, name: str) -> Prices:
    prices.source = name
    if len(prices.quotes) > 1:
        raise InputError(f"The table under {name!r} holds several tickers. Pass it by itself.")
    place = prices.quotes[0].place.replace("the DataFrame", name)
    prices.quotes = [replace(prices.quotes[0], ticker=name, place=place)]
    return prices


def _folder(
    folder: str | os.PathLike[str],
    wanted: list[str],
    unwanted: list[str],
    read: Callable[..., Prices],
) -> Prices:
    """Files that `--ticker` or `--exclude` rule out by name are not opened."""
    source = printable(os.fspath(folder))
    try:
        paths = sorted(existing_path(folder).iterdir())
    except PermissionError:
        raise InputError(f"Permission to read the folder {source} was denied.") from None
    files = [
        (_stem(path), path)
        for path in paths
        if path.suffix.lower() in SUFFIXES and path.is_file() and path.name[0] not in ".~"
    ]
    files = [file for file in files if file[1].suffix != ".json"] or files  # or it is metadata
    if not files:
        raise InputError(
            f"{source} has no price files ({', '.join(SUFFIXES)}). Name another folder."
        )
    stems = {stem.upper() for stem, _ in files}
    asked = {name.upper() for name in wanted}
    skipped = {name.upper() for name in unwanted} | (
        stems - asked if asked and asked <= stems else set()
    )
    parts = []
    for stem, path in files:
        if stem.upper() in skipped:
            parts.append(Prices(stem, [Quotes(stem, np.array([], "datetime64[us]"), {})]))
            continue
        try:
            part = read(path, stem)
        except InputError as error:
            raise InputError(f"{error} To leave this file out, add --exclude {stem}") from None
        if stem.upper() in asked and len(part.quotes) == 1:
            part.quotes = [replace(part.quotes[0], ticker=stem)]
        parts.append(part)
    return _together(source, parts)


def _together(source: str, parts: list[Prices], is_one_file: bool = False) -> Prices:
    by_ticker: dict[str, list[Quotes]] = {}
    for quotes in (quotes for part in parts for quotes in part.quotes):
        by_ticker.setdefault(quotes.ticker.upper(), []).append(quotes)
    notes = [f"{Path(part.source).name}: {note}" for part in parts for note in part.notes]
    if len(notes) > _MOST_FILE_NOTES:
        notes[_MOST_FILE_NOTES:] = [f"And {counted(len(notes) - _MOST_FILE_NOTES, 'such note')}."]
    read = [part for part in parts if part.understood]
    understood = {"files": f"{len(read):,}, of which the first is {read[0].source}"} if read else {}
    understood |= read[0].understood if read else {}
    return Prices(
        source,
        [_joined(pieces, source, is_one_file) for pieces in by_ticker.values()],
        notes,
        understood,
    )


def _joined(pieces: list[Quotes], source: str, is_one_file: bool) -> Quotes:
    """One ticker's rows from several files, as in a folder with a file for each year."""
    first = pieces[0]
    if len(pieces) == 1 or not all(piece.values for piece in pieces):
        return min(pieces, key=len)
    is_rescaled = "adj_close" in first.values and not is_one_file
    if is_rescaled or any(p.values.keys() != first.values.keys() for p in pieces):
        raise InputError(
            f"{len(pieces)} files in {source} hold {first.ticker}, perhaps adjusted differently. "
            "Keep one, or join them."
        )
    stamps = np.concatenate([piece.stamps for piece in pieces])
    values = {role: np.concatenate([p.values[role] for p in pieces]) for role in first.values}
    lines = np.concatenate([piece.lines for piece in pieces if piece.lines is not None])
    for message in (text for piece in pieces for text in piece.faults.values()):
        raise InputError(message)
    joined = replace(first, stamps=stamps, values=values, lines=lines)
    return replace(joined, place=f"A file in {source}, line").take(
        np.argsort(stamps, kind="stable")
    )
