from signals import Signal


class Breakout(Signal):
    """Buys a new high, and holds until a new low."""

    window: int = 50

    def generate(self, bars):
        recent = bars.close.rolling(self.window)
        at_high, at_low = bars.close == recent.max(), bars.close == recent.min()
        return at_high.where(at_high | at_low)  # NaN between them keeps the target
