import numpy as np
import pytest
from statsmodels.tsa.stattools import coint
from statsmodels.tsa.vector_ar.vecm import VECM

from signals.mining.price_discovery import choose_lags, fit_error_correction, usable_rows

BARS = 3000
UNBROKEN = np.ones(BARS, bool)


@pytest.fixture(scope="module")
def prices():
    """The first market is a random walk; the second closes a fifth of the gap each bar."""
    shocks = np.random.default_rng(0).normal(0, 1e-3, (BARS, 2))
    levels = np.zeros((BARS, 2))
    for bar in range(1, BARS):
        first, second = levels[bar - 1]
        levels[bar] = [first, second + 0.2 * (first - second)] + shocks[bar]
    return levels + 5


def test_the_fit_agrees_with_statsmodels(prices):
    ours = fit_error_correction(prices, UNBROKEN, 2)
    theirs = VECM(prices, k_ar_diff=2, deterministic="co").fit()
    assert ours.beta == pytest.approx(theirs.beta[:, 0])
    assert ours.alpha == pytest.approx(theirs.alpha[:, 0])
    assert np.hstack(ours.gamma) == pytest.approx(theirs.gamma)
    assert ours.impulse_responses(10) == pytest.approx(theirs.ma_rep(10), abs=1e-8)


def test_the_leader_has_the_trend_and_the_information(prices):
    fit = fit_error_correction(prices, UNBROKEN, choose_lags(prices, UNBROKEN, 5))
    assert fit.cointegration_p < 0.001
    assert fit.common_trend_weights == pytest.approx([1, 0], abs=0.1)
    assert fit.information_shares == pytest.approx(np.array([[1, 1], [0, 0]]), abs=0.03)
    assert fit.half_life() in (3, 4)  # 0.8 ** 3 = 0.51
    permanent = fit.permanent_parts(prices)
    assert np.ptp(permanent @ fit.beta) < 1e-9
    assert np.diff(permanent[:, 1]) == pytest.approx(np.diff(prices[:, 0]), abs=5e-4)


def test_information_shares_equal_those_from_both_cholesky_orderings(prices):
    mixed = prices @ [[1, 0.4], [0, 0.6]]
    fit = fit_error_correction(mixed, UNBROKEN, 1)
    shares = []
    for order in ([0, 1], [1, 0]):
        factor = np.linalg.cholesky(fit.covariance[np.ix_(order, order)])
        parts = (fit.common_trend_weights[order] @ factor) ** 2
        shares.append((parts / parts.sum())[order])
    assert fit.information_shares == pytest.approx(np.sort(shares, axis=0).T)


def test_unrelated_walks_get_the_p_value_of_statsmodels():
    walks = np.random.default_rng(0).standard_normal((BARS, 2)).cumsum(axis=0)
    expected = coint(*walks.T, maxlag=2, autolag=None)[1]
    assert fit_error_correction(walks, UNBROKEN, 2).cointegration_p == pytest.approx(expected)
    assert expected > 0.05


def test_no_lag_crosses_a_break():
    follows = np.array([0, 1, 1, 1, 0, 1, 1, 0, 1], bool)
    assert usable_rows(follows, lags=1).tolist() == [2, 3, 6]
