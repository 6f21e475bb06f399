"""Reads `--labels`: a sector for each ticker, or a parent for each value."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from backtests.studies.columns import find_column
from feeds import InputError, read_table
from feeds.wording import some

_LABEL_WORDS = ("sector", "industry", "label", "group", "category")


def read_labels(source: Any, tickers: pd.Index, column: str | None) -> tuple[pd.Series, str]:
    """Each ticker's label, and where they came from. BRK.B, BRK-B and brkb are one ticker."""
    table, name = _table(source)
    wanted = _spelling(tickers.to_series())
    key = max(table, key=lambda each: wanted.isin(_spelling(table[each])).sum())
    others = [each for each in table if each != key]
    worded = [each for word in _LABEL_WORDS for each in others if word in each.lower()]
    chosen = find_column(table, column, option="label_column") or (worded or others[-1:])[0]
    pairs = pd.DataFrame({"key": _spelling(table[key]), "label": _one_spelling(table[chosen])})
    pairs = pairs[pairs["key"].isin(wanted)].dropna().drop_duplicates()
    if len(twice := pairs["key"][pairs["key"].duplicated()]):
        raise InputError(f"{name} gives two labels to {some(twice)}. Keep one for each.")
    labels = wanted.map(pairs.set_index("key")["label"])
    if labels.isna().all():
        raise InputError(f"No column of {name} holds the tickers, such as {some(tickers, 3)}.")
    if not 1 < labels.nunique() < labels.count():
        raise InputError(
            f"Column '{chosen}' of {name} does not group the tickers: it has {labels.nunique():,} "
            f"labels for {labels.count():,}. Name another with --param label_column=NAME."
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
