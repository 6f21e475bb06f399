"""A filter rule screened by a decision tree, after Wu, Lin and Lin (2006)."""

from signals import FilterTree
from strategies import SignalStrategy


class FilterTreeStrategy(SignalStrategy):
    """Takes those buying points of the filter rule that a decision tree expects to gain."""

    signal = FilterTree()
