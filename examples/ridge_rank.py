from sklearn.linear_model import Ridge

from signals import RankingModel, features


class RidgeRank(RankingModel):
    """A ridge regression of next month's rank on the ranks of three features."""

    def features(self, panel):  # {name: dates x tickers}; by default the whole library
        own = features.of(panel, ["momentum_250", "return_5", "volatility_60"])
        return {name: features.rank(table.where(panel.members)) for name, table in own.items()}

    def fit(self, X, y):  # rows are (date, ticker)
        return Ridge().fit(X, y)
