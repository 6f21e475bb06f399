"""The choices of `mine clusters`."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.studies.columns import last_of_each
from backtests.studies.study import StudyOptions
from feeds.errors import InputError
from signals.mining.clustering import Method
from signals.mining.representations import Normalisation, Reduction, normalise, reduce

FEWEST_WEEKS = 6


class ClusterOptions(StudyOptions):
    series: Literal["differences", "raw", "returns", "weekly"] = Field(
        "differences", description="what is made of the prices"
    )
    normalise: Normalisation = Field(
        "piecewise", description="what is centred and scaled as a whole"
    )
    window: int = Field(15, ge=3, description="values in a window of piecewise normalisation")
    reduce: Reduction = Field("none", description="how to shorten each series")
    dimensions: int = Field(50, ge=1, description="numbers that a reduction keeps")
    method: Method = Field("ward", description="how stocks are grouped")
    clusters: int | None = Field(
        None, ge=2, description="by default one for each label, or else from the correlations"
    )
    price: Literal["close", "open"] = Field("close", description="the price that is compared")
    label_column: str | None = Field(None, description="the column of --labels to use")
    grid: bool = Field(True, description="with labels, also score the other settings")


class Description(NamedTuple):
    """How prices become one row of numbers for each stock."""

    series: str
    normalise: Normalisation
    reduce: Reduction
    window: int
    dimensions: int

    def rows(self, prices: pd.DataFrame) -> np.ndarray:
        if self.series == "weekly":
            prices = last_of_each(prices, "week")
            if len(prices) < FEWEST_WEEKS // 2:
                raise InputError(f"Weekly changes need {FEWEST_WEEKS} weeks of prices or more.")
        rows = prices.to_numpy().T
        if self.series != "raw":
            rows = np.diff(rows) / (1 if self.series == "differences" else rows[:, :-1])
        return reduce(normalise(rows, self.normalise, self.window), self.reduce, self.dimensions)
