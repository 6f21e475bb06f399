from itertools import combinations

import numpy as np
import pytest
from arch.bootstrap import SPA
from scipy import stats

from backtests import backtest, sweep
from backtests.search import overfitting
from feeds import simulate_market


def slow_deflated(returns, winner):
    sharpes = returns.mean(axis=0) / returns.std(axis=0, ddof=1)
    bars, trials = returns.shape
    gamma, sharpe = 0.5772156649, sharpes[winner]
    hurdle = sharpes.std(ddof=1) * (
        (1 - gamma) * stats.norm.ppf(1 - 1 / trials) + gamma * stats.norm.ppf(1 - 1 / trials / np.e)
    )
    skew, kurtosis = stats.skew(returns[:, winner]), stats.kurtosis(returns[:, winner]) + 3
    spread = np.sqrt(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2)
    return stats.norm.cdf((sharpe - hurdle) * np.sqrt(bars - 1) / spread)


def slow_overfitting(returns, blocks):
    """The share of the winner's out-of-sample logits that are not above 0."""
    parts, logits = np.array(np.split(returns, blocks)), []
    for half in combinations(range(blocks), blocks // 2):
        inside = parts[list(half)].reshape(-1, returns.shape[1])
        outside = np.delete(parts, half, axis=0).reshape(inside.shape)
        inside, outside = (rows.mean(axis=0) / rows.std(axis=0) for rows in (inside, outside))
        rank = (outside.argsort().argsort()[inside.argmax()] + 1) / (len(outside) + 1)
        logits.append(np.log(rank / (1 - rank)))
    return np.mean(np.array(logits) <= 0)


def quick_overfitting(returns, blocks):
    parts = np.array(np.split(returns, blocks))
    bars = np.full(blocks, len(returns) // blocks)
    return overfitting.overfitting_probability(parts.sum(1).T, (parts**2).sum(1).T, bars)


def test_the_worked_example_of_bailey_and_lopez_de_prado():
    hurdle = overfitting.expected_best_sharpe(100, 0.5 / 250)
    assert hurdle == pytest.approx(0.1132, abs=5e-5)
    chance = overfitting.chance_above(hurdle, 2.5 / 250**0.5, 1250, -3, 10)
    assert chance == pytest.approx(0.9004, abs=5e-5)


@pytest.mark.parametrize("trials", [2, 7, 20])
def test_overfitting_probability_matches_a_plain_version(trials):
    returns = np.random.default_rng(trials).normal(0, 0.01, (240, trials))
    assert quick_overfitting(returns, 8) == pytest.approx(slow_overfitting(returns, 8))
    returns[:, 0] += 0.01
    assert quick_overfitting(returns, 8) == 0


def test_spa_in_parts_is_arch_on_the_whole(monkeypatch):
    random = np.random.default_rng(1)
    held = random.normal(0, 0.01, 125)
    returns = held + random.normal(0, random.uniform(0.001, 0.02, (30, 1)), (30, 125))
    leads = (returns - held).T
    whole = SPA(np.zeros(125), -leads / leads.std(axis=0), 5, 1000, studentize=False, seed=3)
    whole.compute()
    monkeypatch.setattr(overfitting, "_SPA_MODELS", 11)
    p_value = overfitting.superior_predictive_ability(returns, held, 3)
    assert 0.05 < p_value == whole.pvalues["consistent"]
    returns[17] += 0.01
    assert overfitting.superior_predictive_ability(returns, held, 3) < 0.01


def test_a_sweep_reports_what_plain_versions_find_in_separate_runs():
    market, lengths = simulate_market(29 + 1 + 480, seed=2), [2, 4, 7, 12, 20]
    result = sweep("sma_cross", market, params={"fast": lengths, "slow": 30}, reruns=19, jobs=1)
    runs = [
        backtest(
            "sma_cross", market, params={"fast": fast, "slow": 30}, quick=True, engine="compiled"
        )
        for fast in lengths
    ]
    returns = np.column_stack([run.equity["strategy"].pct_change().iloc[1:] for run in runs])
    search, winner = result.search, np.argmax([run.metrics.sharpe for run in runs])
    assert search.deflated_sharpe == pytest.approx(slow_deflated(returns, winner))
    assert search.overfitting_probability == pytest.approx(slow_overfitting(returns, 16), abs=2e-4)
    assert 0 < search.spa_p_value <= 1
