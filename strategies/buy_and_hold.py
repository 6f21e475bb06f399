import pandas as pd

from signals import Signal
from strategies import SignalStrategy, Trading


class AlwaysLong(Signal):
    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return pd.Series(1.0, bars.index)


class BuyAndHold(SignalStrategy):
    """Buy at the first open and never sell. Several tickers share the starting cash equally."""

    signal = AlwaysLong()
    trading = Trading(compound=False)
