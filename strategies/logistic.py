from signals import Logistic
from strategies import SignalStrategy


class LogisticStrategy(SignalStrategy):
    """A logistic regression on past returns: the simplest model, for the mined ones to beat."""

    signal = Logistic()
