"""How far the headline figures might be from the truth."""

import numpy as np

from backtests.core.records import AlphaBeta, Intervals
from backtests.engine.account import Account
from backtests.engine.metrics import sharpe_ratio, yearly_rate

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
        count, total, squares, *growth = sums @ np.bincount(rows, minlength=sums.shape[1])
        own, other = yearly_rate(np.expm1(growth), count / per_year)
        return np.array([sharpe_ratio(total, squares, count, per_year), own - other])

    rows = np.arange(sums.shape[1])
    bootstrap = CircularBlockBootstrap(round(len(rows) ** (1 / 3)), rows, seed=seed)
    with np.errstate(all="ignore"):
        low, high = np.percentile(bootstrap.apply(figures, _RESAMPLES), [2.5, 97.5], axis=0)
    return Intervals(sharpe=(low[0], high[0]), gap=(low[1], high[1]))


def alpha_and_beta(account: Account, held: Account) -> AlphaBeta | None:
    """Written out, because importing statsmodels would take a third of a quick run."""
    window = account.window
    own, market = ((one.returns - window.cash_return)[1:] for one in (account, held))
    if len(own) < _LEAST_BARS or account.equity.min() <= 0 or min(own.std(), market.std()) < 1e-12:
        return None
    weights, errors, lags = regression(own, market[None])
    yearly = np.array([window.bars_per_year, 1])
    (alpha, beta), errors = weights * yearly, errors * yearly
    return AlphaBeta(alpha=alpha, alpha_error=errors[0], beta=beta, beta_error=errors[1], lags=lags)


def regression(
    values: np.ndarray, factors: np.ndarray, lags: int | None = None
) -> tuple[np.ndarray, np.ndarray, int]:
    """The constant and the slopes, their Newey-West errors, and the lags of those."""
    terms = np.vstack([np.ones(len(values)), factors])
    inverse = np.linalg.pinv(terms @ terms.T, hermitian=True)
    weights = inverse @ (terms @ values)
    pulls = inverse @ (terms * (values - weights @ terms))
    if lags is None:
        lags = int(4 * (len(values) / 100) ** (2 / 9))  # Newey and West's rule of thumb
    variances = np.square(pulls).sum(axis=1) + sum(
        2 * (1 - lag / (lags + 1)) * np.einsum("ij,ij->i", pulls[:, lag:], pulls[:, :-lag])
        for lag in range(1, lags + 1)
    )
    return weights, np.sqrt(variances), lags
