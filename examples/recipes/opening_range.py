from signals import Setup
from strategies import SignalStrategy, Trading


class FirstBreak(Setup):
    def entries(self, bars):
        day = bars.index.normalize()
        high = bars.high.where(bars.groupby(day).cumcount() < 30).groupby(day).cummax()
        above = bars.close > high.groupby(day).ffill()
        return above & (above.groupby(day).cumsum() == 1)


class OpeningRange(SignalStrategy):
    """Buys the day's first close above its first 30 bars, and is flat at the close."""

    signal = FirstBreak()
    trading = Trading(session="day")
