from signals import Ranking


class Momentum(Ranking):
    """Last year's winners, leaving out the latest month."""

    def score(self, panel):  # dates x tickers; higher is better; NaN is not ranked
        return panel.close.shift(21) / panel.close.shift(252)
