from signals import RuleMiner
from strategies import SignalStrategy, Trading


class RuleMinerStrategy(SignalStrategy):
    """Each year, searches every rule of two conditions, and trades the best five either way."""

    signal = RuleMiner()
    trading = Trading(hold_bars=signal.horizon)
