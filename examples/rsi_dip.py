import backtrader as bt


class RsiDip(bt.Strategy):
    """A plain backtrader strategy: buys a low RSI and sells when it recovers."""

    params = (("period", 14), ("low", 35), ("high", 55))

    def __init__(self):
        self.rsi = bt.ind.RSI(period=self.p.period, safediv=True)

    def next(self):
        if not self.position and self.rsi[0] < self.p.low:
            self.buy()
        elif self.position and self.rsi[0] > self.p.high:
            self.close()
