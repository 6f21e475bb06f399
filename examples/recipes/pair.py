import numpy as np

from signals import UniverseSignal
from strategies import SignalStrategy, Trading


class Spread(UniverseSignal):
    def generate(self, panel):
        ratio = np.log(panel.close.iloc[:, 0] / panel.close.iloc[:, 1])
        z = (ratio - ratio.rolling(60).mean()) / ratio.rolling(60).std()
        side = -np.sign(z).where(z.abs() > 2).mask(z * z.shift() < 0, 0).ffill()
        return np.outer(side, [0.5, -0.5])


class Pair(SignalStrategy):
    """Bets that a stretched ratio of two tickers returns to its mean. A stop closes both."""

    signal = Spread()
    trading = Trading(basket=True, stop_loss=0.03)
