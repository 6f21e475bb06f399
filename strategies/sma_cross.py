import numpy as np
from pydantic import Field

from signals.arrays import Arrays, ArraySignal
from signals.averages import moving_average, side_of
from strategies import SignalStrategy, Trading


class SmaCross(ArraySignal):
    """Long while the fast moving average is above the slow one; short below it, if allowed."""

    fast: int = Field(20, ge=1, description="bars in the fast average")
    slow: int = Field(100, ge=1, description="bars in the slow average")

    def targets(self, bars: Arrays) -> np.ndarray:
        fast = bars.indicator(moving_average, "close", self.fast)
        slow = bars.indicator(moving_average, "close", self.slow)
        return side_of(fast, slow)

    def bars_needed(self) -> int:
        return max(self.fast, self.slow) - 1


class SmaCrossStrategy(SignalStrategy):
    signal = SmaCross()
    trading = Trading(allow_short=False)
