import numpy as np
import pytest


@pytest.fixture
def grouped_returns():
    """Stocks x dates: a market factor for all, and one more for each group of `size`."""

    def make(groups=4, size=10, dates=300, strength=1.0, seed=0):
        random = np.random.default_rng(seed)
        truth = np.repeat(np.arange(groups), size)
        shared = strength * random.standard_normal((groups, dates))[truth]
        own = random.standard_normal((len(truth), dates))
        return 0.01 * (own + shared + 0.5 * random.standard_normal(dates)), truth

    return make
