import numpy as np
import pandas as pd
from pydantic import Field

from signals import Signal


class SmaCross(Signal):
    """Long while the fast moving average is above the slow one; short below it, if allowed."""

    fast: int = Field(20, ge=1, description="bars in the fast average")
    slow: int = Field(100, ge=1, description="bars in the slow average")

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return np.sign(bars.close.rolling(self.fast).mean() - bars.close.rolling(self.slow).mean())

    def bars_needed(self) -> int:
        return max(self.fast, self.slow) - 1
