"""What happened next. These look ahead, so they belong in `label` and never in `features`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from signals.model import Model

CROWD = 10  # tickers


class ForwardModel(Model):
    """A model whose labels need no older history, only the bars that follow them."""

    label_lookback: ClassVar[int | None] = 0
    # The fields that add up to the fewest bars that one label takes.
    label_fields: ClassVar[tuple[str, ...]] = ("horizon",)

    def pool_labels(self, labels: pd.Series) -> pd.Series:
        return beside_the_others(labels)

    @model_validator(mode="after")
    def _window_holds_labels(self) -> Self:
        label_bars = sum(getattr(self, name) for name in self.label_fields)
        check_window(self, label_bars, " or ".join(self.label_fields))
        return self


def beside_the_others(returns: pd.Series) -> pd.Series:
    """Among many tickers, each less its date's mean: the market's moves are too few to learn."""
    if returns.dtype.kind != "f":
        return returns
    dates = returns.groupby(level=0, sort=False)
    return returns - dates.transform("mean").where(dates.transform("count") >= CROWD, 0.0)


def check_window(model: Model, label_bars: int, fields: str) -> None:
    """For a validator: refuse a training window in which too few labels could ever be known."""
    needed = label_bars + model.min_labels
    if model.train_bars is not None and model.train_bars < needed:
        raise ValueError(
            f"train_bars={model.train_bars} leaves too few bars to learn from. "
            f"Raise it to {needed} or more, or lower {fields}."
        )


def forward_return(close: pd.Series, horizon: int) -> pd.Series:
    """The return from each close to the one `horizon` bars later; NaN until that has come."""
    prices = close.to_numpy()
    return _padded(prices[horizon:] / prices[:-horizon] - 1, close.index)


def forward_mean_return(close: pd.Series, horizon: int) -> pd.Series:
    """The return from each close to the mean of the next `horizon`; NaN until they have come."""
    prices = close.to_numpy()
    known = max(len(prices) - horizon, 0)
    gains = sum(prices[ahead : ahead + known] - prices[:known] for ahead in range(1, horizon + 1))
    return _padded(gains / horizon / prices[:known], close.index)


def bar_numbers(dates: pd.Index) -> np.ndarray:
    """Each training row's place among their dates. Pooled rows share some."""
    stamps = dates.to_numpy()
    return np.r_[0, np.cumsum(stamps[1:] != stamps[:-1])]


def purged_folds(bars: np.ndarray, folds: int, horizon: int) -> Iterator[tuple[np.ndarray, slice]]:
    """Consecutive blocks, each with the rows outside it whose labels do not overlap its own."""
    for start, stop in pairwise((bars[-1] + 1) * fold // folds for fold in range(folds + 1)):
        outside = (bars < start - horizon) | (bars >= stop + horizon)
        yield np.flatnonzero(outside), slice(*bars.searchsorted([start, stop]))


def purged_split(bars: np.ndarray, share: float, horizon: int) -> tuple[int, int]:
    """The row before which labels are clear of the latest `share` of the bars, and its first."""
    first = bars[-1] + 1 - round(share * (bars[-1] + 1))
    return int(bars.searchsorted(first - horizon)), int(bars.searchsorted(first))


def _padded(known: np.ndarray, index: pd.Index) -> pd.Series:
    labels = np.full(len(index), np.nan)
    labels[: len(known)] = known
    return pd.Series(labels, index, copy=False)
