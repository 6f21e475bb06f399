"""A diversified portfolio, after Liao and others (2008) and Boginski and others (2005)."""

from signals import ClusterPicks
from strategies import SignalStrategy


class ClusterPortfolio(SignalStrategy):
    """Holds one stock from each cluster of stocks that move together, chosen each quarter."""

    signal = ClusterPicks()
