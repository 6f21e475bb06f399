"""Two-layer bias decision tree, after Wang and Chan (2006)."""

from signals import BiasTree
from strategies import SignalStrategy, Trading


class BiasTreeStrategy(SignalStrategy):
    """Buys when two decision trees in series both expect a rise, and holds at least 5 bars."""

    signal = BiasTree()
    trading = Trading(hold_bars=signal.horizon)
