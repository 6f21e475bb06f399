from signals import Setup
from signals.indicators import rsi
from strategies import SignalStrategy, Trading


class Oversold(Setup):
    def entries(self, bars):
        return (bars.close > bars.close.rolling(200).mean()) & (rsi(bars.close, 2) < 5)

    def exits(self, bars):
        return bars.close > bars.close.rolling(5).mean()

    def priority(self, bars):
        return -rsi(bars.close, 2)


class Rsi2(SignalStrategy):
    """Connors' two-day RSI: buys the deepest dips in uptrends, ten at a time."""

    signal = Oversold()
    trading = Trading(max_positions=10)
