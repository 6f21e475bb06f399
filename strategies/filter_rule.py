"""The filter rule alone: the baseline of Wu, Lin and Lin (2006)."""

from signals import FilterRule
from strategies import SignalStrategy


class FilterRuleStrategy(SignalStrategy):
    """Buys when a moving average rises from its low, and sells when it falls from its high."""

    signal = FilterRule()
