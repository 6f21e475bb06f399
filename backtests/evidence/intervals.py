"""How far the headline figures might be from the truth."""

import numpy as np

from backtests.engine.account import Account
from backtests.records import Intervals

_RESAMPLES = 1000
_LEAST_BARS = 60
_MOST_ROWS = 10_000


def bootstrap_intervals(account: Account, held: Account, seed: int) -> Intervals | None:
    """Resampling blocks of bars keeps volatility clustering. None if there are too few."""
    from arch.bootstrap import CircularBlockBootstrap

    window = account.window
    bars, per_year = len(window) - 1, window.bars_per_year
    if bars < _LEAST_BARS or account.equity.min() <= 0:
        return None
    excess = account.returns - window.cash_return
    terms = [
        np.ones(len(window)),
        excess,
        excess**2,
        np.log1p(account.returns),
        np.log1p(held.returns),
    ]
    # Both figures are functions of sums, so a long run can be summed in short stretches first.
    sums = np.add.reduceat(
        np.array(terms)[:, 1:], np.arange(0, bars, -(-bars // _MOST_ROWS)), axis=1
    )

    def figures(rows: np.ndarray) -> np.ndarray:
        totals = sums @ np.bincount(rows, minlength=sums.shape[1])
        count = totals[0]
        mean, square, growth, held_growth = totals[1:] / count
        variance = (square - mean**2) * count / (count - 1)
        sharpe = mean / variance**0.5 * per_year**0.5 if variance > 1e-26 else np.nan
        return np.array([sharpe, np.exp(growth * per_year) - np.exp(held_growth * per_year)])

    rows = np.arange(sums.shape[1])
    bootstrap = CircularBlockBootstrap(round(len(rows) ** (1 / 3)), rows, seed=seed)
    with np.errstate(all="ignore"):
        low, high = np.percentile(bootstrap.apply(figures, _RESAMPLES), [2.5, 97.5], axis=0)
    return Intervals(sharpe=(low[0], high[0]), gap=(low[1], high[1]))
