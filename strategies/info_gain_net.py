"""Networks on variables chosen by information gain, after Enke and Thawornwong (2005)."""

from signals import InfoGainNet
from strategies import SignalStrategy, Trading


class InfoGainNetStrategy(SignalStrategy):
    """Holds for at least a month when a network on the most telling variables expects a rise."""

    signal = InfoGainNet()
    trading = Trading(hold_bars=21)
