from above_trend import AboveTrend

from strategies import SignalStrategy, Trading


class CarefulTrend(SignalStrategy):
    """The same rule with a stop-loss and a profit target."""

    signal = AboveTrend(window=100)
    trading = Trading(stop_loss=0.08, take_profit=0.25)
