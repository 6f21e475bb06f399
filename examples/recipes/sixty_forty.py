from signals import UniverseSignal


class SixtyForty(UniverseSignal):
    """60% in one holding and 40% in another, put right after each month's end."""

    stocks: str = "SPY"
    bonds: str = "AGG"

    def generate(self, panel):
        month_ends = panel.close.resample("ME").last()
        return month_ends[[]].assign(**{self.stocks: 0.6, self.bonds: 0.4})
