"""Reads `--labels`: a sector for each ticker, or a parent for each value."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from feeds.errors import InputError
from feeds.market import Market
from feeds.tables.names import find_column
from feeds.tables.table import read_table
from feeds.wording import some

_LABEL_WORDS = ("sector", "industry", "label", "group", "category")


def with_groups(market: Market, source: Any) -> Market:
    """`source` may be FILE:COLUMN."""
    column = None
    if isinstance(source, str) and ":" in source and not Path(source).exists():
        source, column = source.rsplit(":", 1)
    labels, origin = read_labels(source, pd.Index(market.tickers), column, "--labels FILE:COLUMN")
    lacking = f" None for {some(labels.index[labels.isna()], 5)}." * int(labels.isna().any())
    note = f"{labels.nunique():,} groups come from {origin}.{lacking}"
    return replace(market, groups=labels.dropna().to_dict(), notes=(*market.notes, note))


def spelled_as(names: Any, known: Any) -> pd.Index:
    """Each name as `known` writes it, if it is among those."""
    names, known = pd.Series(names, dtype="str"), pd.Series(known, dtype="str")
    matches = _spelling(names).map(dict(zip(_spelling(known), known, strict=True)))
    return pd.Index(names.where(names.isin(known) | matches.isna(), matches))


def read_labels(
    source: Any, tickers: pd.Index, column: str | None, option: str = "--param label_column=NAME"
) -> tuple[pd.Series, str]:
    """Each ticker's label, and where they came from. BRK.B, BRK-B and brkb are one ticker."""
    table, name = _table(source)
    wanted = _spelling(tickers.to_series())
    key = max(table, key=lambda each: wanted.isin(_spelling(table[each])).sum())
    others = [each for each in table if each != key]
    worded = [each for word in _LABEL_WORDS for each in others if word in each.lower()]
    chosen = find_column(table, column, option=option) or (worded or others[-1:])[0]
    pairs = pd.DataFrame({"key": _spelling(table[key]), "label": _one_spelling(table[chosen])})
    pairs = pairs[pairs["key"].isin(wanted)].dropna().drop_duplicates()
    if len(twice := pairs["key"][pairs["key"].duplicated()]):
        raise InputError(f"{name} gives two labels to {some(twice)}. Keep one for each.")
    labels = wanted.map(pairs.set_index("key")["label"])
    if labels.isna().all():
        raise InputError(f"No column of {name} holds the tickers, such as {some(tickers, 3)}.")
    is_given = len(others) == 1 or column is not None or chosen in worded
    if not (1 < labels.nunique() < labels.count() or (is_given and "--labels" in option)):
        raise InputError(
            f"Column '{chosen}' of {name} does not group the tickers: it has {labels.nunique():,} "
            f"labels for {labels.count():,}. Name another with {option}."
        )
    return labels, f"column '{chosen}' of {name}"


def read_hierarchy(source: Any) -> dict[str, str]:
    """Each value's parent is the value in the next column."""
    table = _table(source)[0].astype("str")
    steps = (table.iloc[:, n : n + 2].dropna().to_numpy() for n in range(table.shape[1] - 1))
    return {value: parent for step in steps for value, parent in step}


def _table(source: Any) -> tuple[pd.DataFrame, str]:
    if isinstance(source, Mapping | pd.Series):
        return pd.Series(source).rename_axis("ticker").reset_index(name="label"), "the labels given"
    table = read_table(source)
    if table.frame.shape[1] < 2:
        raise InputError(f"{table.name} needs two columns, such as ticker,sector.")
    return table.frame.reset_index(drop=True), table.name


def _spelling(tickers: pd.Series) -> pd.Series:
    return tickers.astype("str").str.upper().str.replace(r"[-./ ]", "", regex=True)


def _one_spelling(labels: pd.Series) -> pd.Series:
    """Those that differ only in case, spaces or a last period get their commonest spelling."""
    written = labels.astype("str").str.normalize("NFKC").str.strip()
    keys = written.str.casefold().str.replace(r"\s+|\.$", "", regex=True)
    return keys.map(written.groupby(keys).agg(lambda same: same.mode().iloc[0]))
