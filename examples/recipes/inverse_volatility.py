from signals import UniverseSignal
from strategies import SignalStrategy, Trading


class Calm(UniverseSignal):
    def generate(self, panel):
        calm = 1 / panel.close.pct_change().rolling(60).std().resample("ME").last()
        return calm.div(calm.sum(axis=1), axis=0)


class InverseVolatility(SignalStrategy):
    """More of the calmer tickers, with the whole scaled or levered to 10% volatility."""

    signal = Calm()
    trading = Trading(portfolio_volatility=0.10, leverage=2)
