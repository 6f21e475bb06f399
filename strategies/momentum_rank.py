import numpy as np
import pandas as pd
from pydantic import Field

from feeds import Panel
from signals import Ranking
from signals.ranking import Schedule


class MomentumRank(Ranking):
    """Hold the tickers that rose most, in equal parts, and choose again every month."""

    lookback: int = Field(126, ge=1, description="bars over which the rise is measured")
    skip: int = Field(21, ge=0, description="latest bars left out, as they tend to reverse")
    top: float = Field(10, ge=0, description="tickers held, at most half of those ranked")
    every: int = Field(21, ge=1, description="bars between choices")
    schedule: Schedule | None = Field(None, description="a calendar period in place of `every`")  # type: ignore[assignment]

    def score(self, panel: Panel) -> pd.DataFrame:
        close = panel.close.ffill(limit=5)  # a holiday is not a delisting
        return close.pct_change(self.lookback).shift(self.skip)

    def choice_rows(self, panel: Panel) -> np.ndarray:
        if self.schedule:
            return super().choice_rows(panel)
        return np.arange(self.bars_needed(), len(panel.close), self.every)

    def count(self, wanted: float, ranked: int) -> int:
        return min(super().count(wanted, ranked), max(1, ranked // 2))

    def bars_needed(self) -> int:
        return self.lookback + self.skip
