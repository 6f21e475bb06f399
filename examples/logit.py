import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from signals import Model


class Logit(Model):
    """Long while a logistic regression on past returns expects a rise."""

    horizon: int = 5

    def features(self, bars):  # row t uses bars up to t
        return pd.DataFrame({f"return_{n}": bars.close.pct_change(n) for n in (5, 20)})

    def label(self, bars):  # may look ahead; NaN until it is known
        return np.sign(bars.close.shift(-self.horizon) / bars.close - 1)

    def fit(self, X, y):  # sees only the past
        return make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)

    def decide(self, fitted, X):  # one target a row
        return fitted.predict(X) > 0
