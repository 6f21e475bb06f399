"""Chooses the dates and series that can be compared, and counts what that leaves out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Coverage:
    """`table` has no gaps. The lists name the series that are not in it."""

    table: pd.DataFrame
    late: list[str]
    ended: list[str]
    gappy: list[str]
    carried: int  # missing values that were replaced by the one before


def common_span(table: pd.DataFrame) -> pd.DataFrame:
    """The run of rows that best serves the columns: it has the most pairs of them times rows."""
    present = table.notna().to_numpy()
    present = present[:, present.any(axis=0)]
    if not present.size:
        return table.iloc[:0]
    first, last = present.argmax(axis=0), len(table) - 1 - present[::-1].argmax(axis=0)
    starts, ends = np.unique(first), np.unique(last)
    covering = (first <= starts[:, None]).astype(float) @ (last >= ends[:, None]).T
    worth = covering * (covering - 0.999) * (ends - starts[:, None] + 1)  # one column beats none
    start, end = np.unravel_index(worth.argmax(), worth.shape)
    return table.iloc[starts[start] : ends[end] + 1]


def complete_columns(table: pd.DataFrame, max_missing: float) -> Coverage:
    """Keep the columns that span the table and lack at most this share of its rows."""
    missing = table.isna().to_numpy()
    allowed = max_missing * len(table)
    late = missing[0]
    ended = ~late & (np.logical_and.accumulate(missing[::-1], axis=0).sum(axis=0) > allowed)
    gappy = ~late & ~ended & (missing.sum(axis=0) > allowed)
    kept = ~(late | ended | gappy)
    return Coverage(
        table.loc[:, kept].ffill(),
        late=list(table.columns[late]),
        ended=list(table.columns[ended]),
        gappy=list(table.columns[gappy]),
        carried=int(missing[:, kept].sum()),
    )
