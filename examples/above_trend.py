from signals import Signal


class AboveTrend(Signal):
    """Long while the close is above its moving average."""

    window: int = 200

    def generate(self, bars):
        average = bars.close.rolling(self.window).mean()
        return (bars.close > average).where(average.notna())
