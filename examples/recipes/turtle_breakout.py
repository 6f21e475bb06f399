from signals import Setup
from strategies import SignalStrategy, Trading


def breaks(bars, days):
    """1 above the highs of the days before, and -1 below their lows."""
    high, low = bars.high.shift().rolling(days).max(), bars.low.shift().rolling(days).min()
    return 1 * (bars.close > high) - (bars.close < low)


class Breakout(Setup):
    def entries(self, bars):
        return breaks(bars, 20)

    def exits(self, bars):
        return breaks(bars, 10) < 0

    def short_exits(self, bars):
        return breaks(bars, 10) > 0


class Turtle(SignalStrategy):
    """Follows 20-day breakouts either way, risking 1% on a stop two ATRs away."""

    signal = Breakout()
    trading = Trading(stop_atr=2, atr_bars=20, risk_per_trade=0.01)
