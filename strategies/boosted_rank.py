from signals import BoostedRank
from strategies import SignalStrategy


class BoostedRankStrategy(SignalStrategy):
    """Holds the tenth of the tickers that boosted trees, trained on them all, rank highest."""

    signal = BoostedRank()
