import numpy as np
import pandas as pd
from pydantic import Field

from signals import Signal
from signals.averages import moving_average


class SmaCross(Signal):
    """Long while the fast moving average is above the slow one; short below it, if allowed."""

    fast: int = Field(20, ge=1, description="bars in the fast average")
    slow: int = Field(100, ge=1, description="bars in the slow average")

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        close = bars["close"].to_numpy()
        gap = moving_average(close, self.fast) / moving_average(close, self.slow) - 1
        side = np.sign(gap.round(12))  # averages that differ only by rounding are level
        return pd.Series(side, bars.index, copy=False)

    def bars_needed(self) -> int:
        return max(self.fast, self.slow) - 1
