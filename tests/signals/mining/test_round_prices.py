import numpy as np
import pytest
from scipy.stats import chisquare

from signals.mining.round_prices import clustering, last_digits, on_tick


def test_digits_and_ticks():
    prices = np.array([158.5, 158.485, 0.07, 1.15])
    assert on_tick(prices, 0.01).tolist() == [True, False, True, True]
    assert last_digits(prices[[0, 2, 3]], 0.01).tolist() == [0, 7, 5]


def test_the_chi_square_is_scipys():
    digits = np.random.default_rng(0).integers(0, 10, 500)
    found = clustering(digits)
    assert (found["chi_square"], found["chi_square_p"]) == pytest.approx(
        tuple(chisquare(np.bincount(digits)))
    )


def test_sticky_prices_fool_the_chi_square_but_not_the_p_value():
    random = np.random.default_rng(0)
    steps = random.choice([-1, 0, 1], (300, 3000), p=[0.1, 0.8, 0.1])
    results = [clustering(walk % 10) for walk in steps.cumsum(axis=1)]
    assert np.mean([result["chi_square_p"] < 0.05 for result in results]) > 0.9
    assert np.mean([result["p"] < 0.05 for result in results]) < 0.08
