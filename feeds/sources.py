"""What `data` is (tickers, a file, a folder, DataFrames), and the prices that it holds."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from feeds.download import sample
from feeds.download.tickers import prices_for
from feeds.errors import InputError
from feeds.intervals import DAY, Interval
from feeds.options import Span, match_names, parse_names
from feeds.prices.joining import together
from feeds.prices.quotes import Prices, Quotes
from feeds.prices.reading import read_prices
from feeds.settings import DataOptions
from feeds.tables.files import SUFFIXES, is_dataset
from feeds.tables.table import existing_path
from feeds.wording import printable

_UNNAMED = "DATA"
_PATH_LIKE = r"(?i).*(?:[/\\]|\.(?:" + "|".join(s[1:] for s in SUFFIXES) + r"|dat)$)|[.~]"


def gather(data: Any, options: DataOptions, span: Span, interval: Interval | None) -> Prices:
    """The unchecked quotes of the chosen tickers."""
    wanted, unwanted = parse_names(options.ticker), parse_names(options.exclude)
    read = partial(read_prices, options)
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
        return together("bars in memory", parts)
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
    return together(source, parts)
