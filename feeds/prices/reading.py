"""The prices in one file or DataFrame. A workbook may have a sheet for each ticker or year."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from feeds.errors import InputError
from feeds.prices.joining import together
from feeds.prices.quotes import Prices
from feeds.prices.returns import returns_in
from feeds.prices.shapes import NotPricesError, prices_in
from feeds.settings import DataOptions
from feeds.tables.names import is_sure, role_of
from feeds.tables.parts import Part
from feeds.tables.table import opened, read_part
from feeds.wording import printable, some

Read = Callable[[str, list[Part], str], Prices]  # from a label for messages, parts and a ticker


def read_prices(options: DataOptions, source: Any, ticker: str) -> Prices:
    """`ticker` names prices that the source does not."""

    def read(label: str, parts: list[Part], name: str) -> Prices:
        table = read_part(label, parts, options.date_format, options.columns)
        return returns_in(table, options.returns) if options.returns else prices_in(table, name)

    label, parts = opened(source, options.table)
    if len(parts) == 1 or not parts[0].kind.startswith("workbook"):
        return read(label, parts, ticker)
    fields = {role_of(part.title): part for part in parts if is_sure(part.title)}
    if len(fields) > 1 and (closes := fields.get("adj_close", fields.get("close"))):
        prices = read(label, [closes], ticker)
        prices.notes.append(f"Read the sheet {printable(closes.title)!r} alone.")
        return prices
    sheets, skipped = _each_sheet(read, label, parts, ticker)
    if not sheets:
        return read(label, parts, ticker)  # for the largest one's error
    prices = _as_one_source(sheets, label, ticker)
    prices.notes += [f"Found no prices in the sheets {some(skipped)}."] * bool(skipped)
    return prices


def _each_sheet(
    read: Read, book: str, parts: list[Part], ticker: str
) -> tuple[dict[str, Prices], list[str]]:
    """By title; and the titles of those that hold something else, such as remarks."""
    sheets, skipped, largest = {}, [], max(len(part.content) for part in parts)
    for part in sorted(parts, key=lambda part: part.title):
        title = printable(part.title)
        try:
            sheets[title] = read(f"{book}, sheet {title}", [part], title)
        except InputError as error:
            is_aside = isinstance(error, NotPricesError) or 10 * len(part.content) < largest
            if not is_aside or title.upper() == ticker.upper():
                raise InputError(f"{error} To read one sheet alone, add --table NAME.") from None
            skipped.append(title)
    return sheets, skipped


def _as_one_source(sheets: dict[str, Prices], book: str, ticker: str) -> Prices:
    spans = sorted(tuple(sheet.quotes[0].stamps[[0, -1]]) for sheet in sheets.values())
    follow = all(one[1] < other[0] for one, other in pairwise(spans))
    if len(sheets) == 1 or (follow and all(title[-1:].isdigit() for title in sheets)):
        for title, sheet in sheets.items():
            if [one.ticker for one in sheet.quotes] == [title]:
                sheet.quotes = [replace(sheet.quotes[0], ticker=ticker)]
    tickers = [one.ticker for sheet in sheets.values() for one in sheet.quotes]
    if len(set(tickers)) < len(tickers) and not follow:
        raise InputError(
            f"The sheets {some(sheets)} of {book} hold the same tickers. Pick one with --table."
        )
    return together(book, list(sheets.values()), is_one_file=True)
