"""Back-propagation network, after Zhang, Jiang and Li (2004)."""

from signals import BPNet
from strategies import SignalStrategy, Trading


class BPNetStrategy(SignalStrategy):
    """Buys and sells on a neural network's forecast of the next five bars."""

    signal = BPNet()
    trading = Trading(allow_short=False)
