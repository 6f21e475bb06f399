import numpy as np
import pandas as pd

from signals import Model
from tests.helpers import flat_bars

BARS = flat_bars(*range(100))  # each close is its row's number


class Spy(Model):
    min_train_bars: int = 30
    train_bars: int | None = 40
    refit_bars: int = 25
    seen: list

    def features(self, bars):
        return pd.DataFrame({"row": bars.close.where(bars.close >= 2)})

    def label(self, bars):
        return bars.close.shift(-5)

    def fit(self, X, y):
        self.seen.append((X.row.min(), X.row.max(), y.max()))
        return y.max()

    def decide(self, fitted, X):
        return np.where(X.row % 5 == 0, fitted / 100, np.nan)


def test_no_label_reaches_past_its_refit_and_nan_keeps_the_target():
    model = Spy(seen=[])
    targets = model.generate(BARS)
    assert model.seen == [(2, 24, 29), (15, 49, 54), (40, 74, 79)]
    expected = [np.nan] * 29 + [0] + [0.29] * 25 + [0.54] * 25 + [0.79] * 20
    np.testing.assert_array_equal(targets, expected)


def test_all_history_and_a_stated_lookback():
    class Shallow(Spy):
        label_lookback = 0

    growing, shallow = Spy(seen=[], train_bars=None), Shallow(seen=[])
    growing.generate(BARS)
    assert [first for first, *_ in growing.seen] == [2, 2, 2]
    assert shallow.generate(BARS).equals(Spy(seen=[]).generate(BARS))


def test_one_class_or_too_few_labels_is_flat():
    class OneClass(Spy):
        def label(self, bars):
            return bars.close.shift(-5) * 0

    class Sparse(Spy):
        def label(self, bars):
            return super().label(bars).where(bars.close % 10 == 0)

    for model in (OneClass(seen=[]), Sparse(seen=[])):
        assert (model.generate(BARS)[29:] == 0).all() and not model.seen
