from signals import UniverseSignal


class Calmest(UniverseSignal):
    """Equal parts of the least volatile tickers, chosen every 21 bars."""

    count: int = 2

    def generate(self, panel):
        risk = panel.close.pct_change().rolling(60).std().iloc[60::21]
        return (risk.rank(axis=1, method="first") <= self.count) / self.count
