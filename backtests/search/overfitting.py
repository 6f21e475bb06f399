"""How much of the best combination's figure is owed to having tried so many."""

import math
from itertools import combinations
from statistics import NormalDist

import numpy as np

from backtests.engine.metrics import sharpe_ratio

_NORMAL = NormalDist()
_SPLIT_CELLS = 250_000
_SPA_MODELS, _SPA_RESAMPLES = 500, 1000


def expected_best_sharpe(trials: int, variance: float) -> float:
    """The highest of so many Sharpe ratios that vary this much around a true 0."""
    if trials < 2:
        return 0.0
    near, far = (_NORMAL.inv_cdf(1 - 1 / count) for count in (trials, trials * math.e))
    return variance**0.5 * ((1 - np.euler_gamma) * near + np.euler_gamma * far)


def chance_above(hurdle: float, sharpe: float, bars: int, skew: float, kurtosis: float) -> float:
    """That the true Sharpe ratio exceeds `hurdle`. Both are a bar's; normal kurtosis is 3."""
    variance = (1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (bars - 1)
    return _NORMAL.cdf((sharpe - hurdle) / variance**0.5) if variance > 0 else math.nan


def deflated_sharpe(returns: np.ndarray, sharpes: np.ndarray) -> float:
    """Bailey and Lopez de Prado (2014), from the winner's returns and every trial's ratio."""
    spread = returns.std()
    if len(returns) < 3 or spread < 1e-12:
        return math.nan
    scores, sharpes = (returns - returns.mean()) / spread, np.nan_to_num(sharpes)
    hurdle = expected_best_sharpe(len(sharpes), sharpes.var(ddof=1) if len(sharpes) > 1 else 0.0)
    squares, sharpe = scores * scores, sharpe_ratio(returns.sum(), returns @ returns, len(returns))
    return chance_above(
        hurdle, sharpe, len(returns), (squares * scores).mean(), (squares**2).mean()
    )


def overfitting_probability(totals: np.ndarray, squares: np.ndarray, bars: np.ndarray) -> float:
    """How often the best Sharpe ratio in half the blocks is at or below the median in the rest.

    This is the cross-validation of Bailey, Borwein, Lopez de Prado and Zhu (2017), over every way
    to halve the blocks. The sums of returns and of their squares are combinations x blocks.
    """
    count, blocks = totals.shape
    halves = np.array(list(combinations(range(blocks), blocks // 2)))
    member = np.zeros((len(halves), blocks))
    np.put_along_axis(member, halves, 1.0, axis=1)
    # The halves that hold block 0 come first, and the others are their complements.
    overfit, step, pairs = 0, max(1, _SPLIT_CELLS // count), member[: len(member) // 2]
    for first in range(0, len(pairs), step):
        one, other = (
            np.nan_to_num(
                sharpe_ratio(half @ totals.T, half @ squares.T, half @ bars[:, None])
            ).round(12)
            for half in (pairs[first : first + step], 1 - pairs[first : first + step])
        )
        for inside, outside in ((one, other), (other, one)):
            winner = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
            overfit += int(((outside < winner).sum(axis=1) <= (outside > winner).sum(axis=1)).sum())
    return overfit / len(member)


def superior_predictive_ability(returns: np.ndarray, held: np.ndarray, seed: int) -> float:
    """Hansen's (2005) consistent p-value that no combination earns more than buy-and-hold.

    `returns` is combinations x periods. arch's own test would hold every resample of every
    combination in memory, so it only draws the resamples here.
    """
    from arch.bootstrap import StationaryBootstrap

    periods, block = len(held), round(len(held) ** (1 / 3))
    bootstrap = StationaryBootstrap(block, np.arange(periods), seed=seed)
    draws = bootstrap.apply(lambda rows: np.bincount(rows, minlength=periods), _SPA_RESAMPLES)
    # The weight of each autocovariance in the variance of a stationary bootstrap's mean.
    lags = np.abs(np.subtract.outer(np.arange(periods), np.arange(periods)))
    stays = 1 - 1 / block
    kernel = (1 - lags / periods) * stays**lags + lags / periods * stays ** (periods - lags)
    real, by_chance = 0.0, np.zeros(_SPA_RESAMPLES)
    for first in range(0, len(returns), _SPA_MODELS):
        leads = (returns[first : first + _SPA_MODELS] - held).T.astype(float)
        spread = leads.std(axis=0)
        leads = leads[:, spread > 1e-6] / spread[spread > 1e-6]
        means = leads.mean(axis=0)
        variances = ((leads - means) * (kernel @ (leads - means))).mean(axis=0)
        is_near = means >= -np.sqrt(variances / periods * 2 * np.log(np.log(periods)))
        resampled = draws @ leads / periods - means * is_near
        real = means.max(initial=real)
        by_chance = np.maximum(by_chance, resampled.max(axis=1, initial=0.0))
    return float((by_chance >= real).mean())
