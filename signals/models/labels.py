"""What happened next. These look ahead, so they belong in `label` and never in `features`."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from signals.model import Model

_CROWD = 10  # tickers


class ForwardModel(Model):
    """A model whose labels need no older history, only the bars that follow them."""

    label_lookback: ClassVar[int | None] = 0
    # The fields that add up to the fewest bars that one label takes.
    label_fields: ClassVar[tuple[str, ...]] = ("horizon",)

    def pool_labels(self, labels: pd.Series) -> pd.Series:
        """Among many tickers, each return less that date's mean: the market's moves are too few."""
        if labels.dtype.kind != "f":
            return labels
        dates = labels.groupby(level=0, sort=False)
        return labels - dates.transform("mean").where(dates.transform("count") >= _CROWD, 0.0)

    @model_validator(mode="after")
    def _window_holds_labels(self) -> Self:
        label_bars = sum(getattr(self, name) for name in self.label_fields)
        check_window(self, label_bars, " or ".join(self.label_fields))
        return self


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


def _padded(known: np.ndarray, index: pd.Index) -> pd.Series:
    labels = np.full(len(index), np.nan)
    labels[: len(known)] = known
    return pd.Series(labels, index, copy=False)
