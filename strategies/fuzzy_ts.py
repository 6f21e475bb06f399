"""Fuzzy time series, after Jilani and Burney (2008) and five earlier methods."""

from signals import FuzzyTS
from strategies import SignalStrategy, Trading


class FuzzyStrategy(SignalStrategy):
    """Buys and sells on a fuzzy time series forecast of the price's next change."""

    signal = FuzzyTS()
    trading = Trading(allow_short=False)
