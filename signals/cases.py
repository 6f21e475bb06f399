"""What a model learns from: rows of features in date order, and labels from history cut short."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.market import Market
from signals.outputs import as_numbers


class Cases(ABC):
    """Row i of `features` belongs to row `bars[i]` of `dates`, and to ticker `columns[i]`."""

    model: Any
    dates: pd.DatetimeIndex
    features: pd.DataFrame
    bars: np.ndarray
    columns: np.ndarray
    is_member: np.ndarray | bool = True  # only those rows are trained on
    is_asked: np.ndarray | bool = True  # only those are decided
    deciding = "decide"  # the model's method

    @cached_property
    def complete(self) -> np.ndarray:
        """The rows whose features are all known."""
        kinds = {dtype.kind for dtype in self.features.dtypes}
        if kinds == {"f"}:
            return np.isfinite(self.features.to_numpy()).all(axis=1)
        numbers = self.features.select_dtypes("number").to_numpy(float, na_value=np.nan)
        return self.features.notna().to_numpy().all(axis=1) & np.isfinite(numbers).all(axis=1)

    def between(self, first: int, stop: int) -> slice:
        """The rows of these bars."""
        return slice(*self.bars.searchsorted([first, stop]))

    def labels(self, first: int, last: int) -> pd.Series:
        """For the rows of the bars from `first` to `last`, as history cut at `last` gives them."""
        lookback = self.model.label_lookback
        return self._labels(0 if lookback is None else max(0, first - lookback), first, last)

    def decisions(self, fitted: Any, X: pd.DataFrame) -> np.ndarray:
        output = getattr(self.model, self.deciding)(fitted, X)
        return as_numbers(output, X.index, f"{type(self.model).__name__}.{self.deciding}")

    @abstractmethod
    def _labels(self, oldest: int, first: int, last: int) -> pd.Series: ...

    @abstractmethod
    def cut(self, last: int, listed_only: bool = False) -> "Cases":
        """Made anew, by a fresh model, from the prices up to that bar.

        `listed_only` hides later tickers from features that see them all.
        """


class TickerCases(Cases):
    def __init__(self, model: Any, bars: pd.DataFrame) -> None:
        self.model, self._prices, self.dates = model, bars, bars.index
        self.features = _features_of(model, bars)
        self.bars, self.columns = np.arange(len(bars)), np.zeros(len(bars), np.int8)

    def _labels(self, oldest: int, first: int, last: int) -> pd.Series:
        labels = _labels_of(self.model, self._prices.iloc[oldest : last + 1])
        return labels.iloc[first - oldest :] if first > oldest else labels

    def cut(self, last: int, listed_only: bool = False) -> "TickerCases":
        return TickerCases(self.model.fresh(), self._prices.iloc[: last + 1])


class PooledCases(Cases):
    """Every ticker's own features, in one table. Its index is the dates, which repeat."""

    def __init__(self, model: Any, market: Market) -> None:
        self.model, self._market, self.dates = model, market, market.index
        self.bars, self.columns = np.nonzero(market.has_bar)
        if market.members is not None:
            self.is_member = market.members[self.bars, self.columns]
        self._prices = [market.bars(ticker) for ticker in market.tickers]
        self._seen = np.vstack([np.zeros_like(market.has_bar[:1], int), market.has_bar.cumsum(0)])
        tables = [_features_of(model, bars) for bars in self._prices if len(bars)]
        if any(not table.columns.equals(tables[0].columns) for table in tables):
            raise InputError(
                f"{type(model).__name__}.features gives other columns for some tickers, so they "
                "cannot be pooled. Return the same ones for all."
            )
        self.features = self._in_date_order(tables, 0, len(market) - 1)

    def _labels(self, oldest: int, first: int, last: int) -> pd.Series:
        parts = []
        for prices, (start, kept, stop) in zip(
            self._prices, self._seen[[oldest, first, last + 1]].T.tolist(), strict=True
        ):
            if kept < stop:
                labels = _labels_of(self.model, prices.iloc[start:stop])
                parts.append(labels.iloc[kept - start :] if kept > start else labels)
        return self.model.pool_labels(self._in_date_order(parts, first, last))

    def _in_date_order(self, parts: list[Any], first: int, last: int) -> Any:
        rows, before = self.between(first, last + 1), self._seen[first]
        counts, columns = self._seen[last + 1] - before, self.columns[rows]
        places = (counts.cumsum() - counts - before)[columns] + self._seen[self.bars[rows], columns]
        return (
            pd.concat(parts, ignore_index=True).take(places).set_axis(self.dates[self.bars[rows]])
        )

    def cut(self, last: int, listed_only: bool = False) -> "PooledCases":
        return PooledCases(self.model.fresh(), self._market.head(last + 1))


def _features_of(model: Any, bars: pd.DataFrame) -> pd.DataFrame:
    features = model.features(bars.copy())
    if isinstance(features, pd.Series):
        features = features.to_frame()
    if not isinstance(features, pd.DataFrame):
        raise InputError(
            f"{type(model).__name__}.features returned {type(features).__name__}. "
            "Return a DataFrame with the index of `bars`."
        )
    return _on_dates(features, bars.index, f"{type(model).__name__}.features")


def _labels_of(model: Any, bars: pd.DataFrame) -> pd.Series:
    labels, what = model.label(bars.copy(deep=False)), f"{type(model).__name__}.label"
    if not isinstance(labels, pd.Series):
        return pd.Series(as_numbers(labels, bars.index, what), bars.index)
    return _on_dates(labels, bars.index, what)


def _on_dates(table: Any, index: pd.Index, what: str) -> Any:
    if table.index.equals(index):
        return table
    if not (table.index.is_unique and table.index.isin(index).all()):
        raise InputError(f"{what} returned rows that are not the bars' dates. Keep `bars.index`.")
    return table.reindex(index)
