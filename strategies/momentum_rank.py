import numpy as np
import pandas as pd
from pydantic import Field

from feeds import Panel
from signals import UniverseSignal


class MomentumRank(UniverseSignal):
    """Hold the tickers that rose most, in equal parts, and choose again every month."""

    lookback: int = Field(126, ge=1, description="bars over which the rise is measured")
    skip: int = Field(21, ge=0, description="latest bars left out, as they tend to reverse")
    top: int = Field(10, ge=1, description="tickers held, at most half of those ranked")
    every: int = Field(21, ge=1, description="bars between choices")

    def generate(self, panel: Panel) -> pd.DataFrame:
        close = panel.close.ffill(limit=5)  # a holiday is not a delisting
        rise = close.pct_change(self.lookback).shift(self.skip).where(close.notna() & panel.members)
        rise = rise.iloc[self.bars_needed() :: self.every]
        count = np.clip(rise.count(axis=1) // 2, 1, self.top)
        chosen = rise.rank(axis=1, ascending=False, method="first").le(count, axis=0)
        return chosen.div(count, axis=0).reindex(close.index)

    def bars_needed(self) -> int:
        return self.lookback + self.skip
