"""How far the headline figures might be from the truth."""

from collections.abc import Iterator

import numpy as np

from backtests.core.records import AlphaBeta, Intervals
from backtests.engine.account import Account
from backtests.engine.metrics import sharpe_ratio, yearly_rate

_RESAMPLES = 1000
_LEAST_BARS = 60
_MOST_ROWS = 10_000


def bootstrap_intervals(account: Account, held: Account, seed: int) -> Intervals | None:
    """Resampling blocks of bars keeps volatility clustering. None if there are too few."""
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

    counts = _times_drawn(sums.shape[1], np.random.default_rng(seed))
    count, total, squares, *growth = np.array([sums @ one for one in counts]).T
    with np.errstate(all="ignore"):
        own, other = yearly_rate(np.expm1(growth), count / per_year)
        figures = [sharpe_ratio(total, squares, count, per_year), own - other]
        low, high = np.percentile(figures, [2.5, 97.5], axis=1)
    return Intervals(sharpe=(low[0], high[0]), gap=(low[1], high[1]))


def _times_drawn(rows: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """The circular block bootstrap. Importing arch's would take longer than the whole test."""
    block = np.arange(round(rows ** (1 / 3)))
    for _ in range(_RESAMPLES):
        starts = random.integers(rows, size=(-(-rows // len(block)), 1))
        yield np.bincount((starts + block).ravel()[:rows] % rows, minlength=rows)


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
