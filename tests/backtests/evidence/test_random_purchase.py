from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from pytest import approx

from backtests.evidence.random_purchase import random_purchases
from feeds import Market, simulate_bars
from tests.helpers import flat_bars, trade

PRICES = [10, 11, 13, 12, 17, 19, 16, 23, 29]


def test_the_runs_are_exactly_the_placements_that_brute_force_finds():
    costs = {"commission_bps": 100, "slippage_bps": 0}
    account = trade(flat_bars(*PRICES), [1, 0, 0, 1, 1, 0, 0, 0, 0], "compiled", costs).account

    def growth(entry, length):
        if entry + length == len(PRICES):  # still open at the last close
            return PRICES[-1] / PRICES[entry] / 1.01
        return PRICES[entry + length] * 0.99 / PRICES[entry] / 1.01

    possible = {
        round(growth(early, one) * growth(late, other) - 1, 8)
        for one, other in permutations((1, 2))
        for early in range(1, 9)
        for late in range(early + one + 1, 10 - other)
    }
    runs = random_purchases(account, runs=3000)
    returns = runs.returns.round(8)
    assert set(returns) == possible
    own = round(account.equity[-1] / 1000 - 1, 8)
    assert runs.summary.percentile == approx((returns < own).mean() + (returns == own).mean() / 2)
    assert runs.summary.median_return == approx(np.median(returns))


def test_side_and_weight_are_kept():
    account = trade(
        flat_bars(8, 8, 8, 8, 4), [-0.5, 0, 0, 0, 0], "compiled", allow_short=True
    ).account
    assert set(random_purchases(account, runs=200).returns.round(9)) == {0, 0.25}


def test_a_portfolio_picks_among_the_tickers_listed_throughout():
    bars = {name: flat_bars(1, 1, end) for name, end in zip("ABCD", (2, 3, 5, 99), strict=True)}
    bars["D"] = bars["D"].iloc[2:]
    account = trade(Market.from_bars(bars), [[1, 0, 0, 0]] * 3, "compiled").account
    counts = Counter(random_purchases(account, runs=3000).returns.round(6))
    assert counts == {1: approx(1000, abs=100), 2: approx(1000, abs=100), 4: approx(1000, abs=100)}


@pytest.mark.parametrize("targets", [[0] * 9, [1] * 9])
def test_there_is_no_percentile_without_trades_or_freedom(targets):
    account = trade(flat_bars(*PRICES), targets, "compiled").account
    assert random_purchases(account, runs=20).summary.percentile is None


def test_only_the_seed_matters():
    account = trade(simulate_bars(300), np.arange(300) % 20 < 8, "compiled").account
    one, again, other = (
        random_purchases(account, seed, 600, threads).returns
        for seed, threads in ((0, 1), (0, 3), (1, 1))
    )
    assert np.array_equal(one, again) and not np.array_equal(one, other)
