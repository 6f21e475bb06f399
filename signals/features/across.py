"""Comparisons between tickers on one date."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from signals.compiled import compiled


def rank(table: pd.DataFrame, groups: Any = None) -> pd.DataFrame:
    """Each value of `table` as its place among that date's, above 0 and up to 1. NaN is left out.

    With `groups`, a label for each ticker such as `panel.groups`, among its own group's.

    Example:
        from feeds import load_market
        from signals import features
        panel = load_market(["AAPL", "IBM", "MSFT"]).panel()
        print(features.rank(panel.close.pct_change(20).where(panel.members)))
    """

    def shares(values: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values)
        return places(values, known) / np.maximum(known.sum(axis=1, keepdims=True), 1)

    return _within(shares, table, groups)


def neutralise(table: pd.DataFrame, groups: Any = None, against: Any = None) -> pd.DataFrame:
    """`table` less its mean on each date; with `groups`, less its own group's mean.

    With `against`, another table, what a line through that one explains is taken out as well.

    Example:
        from feeds import load_market
        from signals import features
        panel = load_market(["AAPL", "GOOG", "IBM", "MSFT"]).panel()
        own = features.of(panel)
        print(features.neutralise(own["return_20"], against=own["beta_60"]))
    """

    def centred(values: np.ndarray) -> np.ndarray:
        count = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
        return values - np.nansum(values, axis=1, keepdims=True) / count

    if against is None:
        return _within(centred, table, groups)
    own, other = (
        _within(centred, a + 0 * b, groups) for a, b in ((table, against), (against, table))
    )
    slope = (own * other).sum(axis=1) / (other * other).sum(axis=1)
    return (own - other.mul(slope.fillna(0.0), axis=0)).reindex_like(table)


def _within(
    compute: Callable[[np.ndarray], np.ndarray], table: pd.DataFrame, groups: Any
) -> pd.DataFrame:
    values = table.to_numpy(float, na_value=np.nan)
    if groups is None:
        return pd.DataFrame(compute(values), table.index, table.columns, copy=False)
    out, codes = np.empty(values.shape), pd.factorize(pd.Series(groups).reindex(table.columns))[0]
    for code in np.unique(codes):  # those without a label are a group too
        out[:, codes == code] = compute(values[:, codes == code])
    return pd.DataFrame(out, table.index, table.columns, copy=False)


def order_of(values: np.ndarray) -> np.ndarray:
    """Each row's columns from its lowest value up. NaN goes as infinite: it sorts slowly."""
    return np.ascontiguousarray(np.argsort(np.where(np.isnan(values), np.inf, values), axis=1))


def places(values: np.ndarray, counted: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """In each row, from 1 up among the `counted` cells. Ties share their mean place."""
    order = order_of(values) if order is None else order
    return _places(
        np.require(values, float, ["C", "W"]), np.require(counted, bool, ["C", "W"]), order
    )


def correlations(one: np.ndarray, other: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Spearman's, in each row, over the cells that both have. NaN where one does not vary."""
    known = ~np.isnan(one + other)
    middle = (known.sum(axis=1, keepdims=True) + 1) / 2
    a, b = (
        np.where(known, ranks - middle, 0.0)
        for ranks in (places(one, known, order), places(other, known))
    )
    spread = np.sqrt(np.einsum("ij,ij->i", a, a) * np.einsum("ij,ij->i", b, b))
    return np.einsum("ij,ij->i", a, b) / np.where(spread > 0, spread, np.nan)


@compiled
def _places(values: np.ndarray, counted: np.ndarray, order: np.ndarray) -> np.ndarray:
    out, kept = np.full(values.shape, np.nan), np.empty(values.shape[1], np.int64)
    for row in range(len(values)):
        count = first = 0
        for column in order[row]:
            kept[count] = column
            count += counted[row, column]
        for last in range(count):
            if last + 1 == count or values[row, kept[last + 1]] != values[row, kept[last]]:
                for tied in range(first, last + 1):
                    out[row, kept[tied]] = (first + last) / 2 + 1
                first = last + 1
    return out
