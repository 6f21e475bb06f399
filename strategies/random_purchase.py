import zlib

import numpy as np
import pandas as pd
from pydantic import Field

from signals import Signal


class RandomPurchase(Signal):
    """Buy on random days and hold for a while: a strategy with no skill at all."""

    chance: float = Field(0.03, gt=0, le=1, description="chance of a purchase on each bar")
    bars_held: int = Field(20, ge=1, description="bars that each purchase lasts")
    seed: int = Field(0, ge=0, description="seed for the draws")

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        # The first close tells tickers apart, so that a portfolio does not buy them all at once.
        ticker = zlib.crc32(f"{bars.close.iloc[0]:.6g}".encode())
        draws = np.random.default_rng([self.seed, ticker]).random(len(bars))
        purchases = pd.Series(draws < self.chance, bars.index)
        return purchases.rolling(self.bars_held, min_periods=1).max()
