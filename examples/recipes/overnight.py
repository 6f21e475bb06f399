from strategies import SignalStrategy, Trading
from strategies.buy_and_hold import AlwaysLong


class Overnight(SignalStrategy):
    """Buys at each close and sells at the next open."""

    signal = AlwaysLong()
    trading = Trading(session="night")
