"""Which of two markets leads: an error-correction model, after Flad and Jung (2007).

statsmodels' VECM takes one unbroken series, so its lags would reach across nights and holes.
Here the same regressions are run on the rows whose lags are all in one run of bars.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from signals.mining.regression import robust_fit, with_constant


@dataclass(frozen=True)
class ErrorCorrection:
    """change = constant + alpha * last gap + the sum of gamma[k] @ the change k + 1 bars ago."""

    beta: np.ndarray  # the gap is log prices @ beta, less its mean
    alpha: np.ndarray
    alpha_t: np.ndarray
    gamma: np.ndarray
    covariance: np.ndarray  # of the residuals
    rows: int
    cointegration_p: float  # Engle and Granger's test
    lead_p: np.ndarray  # that market j's past changes add nothing to forecasting the other's

    @property
    def common_trend_weights(self) -> np.ndarray:
        """Gonzalo and Granger's: the market that does not adjust carries the trend."""
        return np.array([self.alpha[1], -self.alpha[0]]) / (self.alpha[1] - self.alpha[0])

    @property
    def information_shares(self) -> np.ndarray:
        """Hasbrouck's, as markets x (lower, upper): the bounds come from the two orderings."""
        weights = self.common_trend_weights
        total = weights @ self.covariance @ weights
        upper = (self.covariance @ weights) ** 2 / self.covariance.diagonal() / total
        return np.sort(np.column_stack([1 - upper[::-1], upper]), axis=1)

    def permanent_parts(self, log_prices: np.ndarray) -> np.ndarray:
        """Each log price without its transitory part, which is a multiple of the gap."""
        gap = log_prices @ self.beta
        return log_prices - np.outer(gap - gap.mean(), self.alpha / (self.beta @ self.alpha))

    def impulse_responses(self, bars: int) -> np.ndarray:
        """[bars later, responding market, shocked market], for a shock of 1 to one log price."""
        levels, changes = [np.eye(2)], [np.eye(2)]
        for _ in range(bars):
            echoes = sum(g @ change for g, change in zip(self.gamma, changes[::-1], strict=False))
            changes.append(np.outer(self.alpha, self.beta) @ levels[-1] + echoes)
            levels.append(levels[-1] + changes[-1])
        return np.array(levels)

    def half_life(self, most: int = 5000) -> int | None:
        """Bars until half of a gap has closed, whichever market opened it."""
        gaps = np.abs(self.beta @ self.impulse_responses(most))
        closed = np.flatnonzero((gaps <= gaps[0] / 2).all(axis=1))
        return int(closed[0]) if len(closed) else None


def usable_rows(follows: np.ndarray, lags: int) -> np.ndarray:
    """`follows[t]` says that bar t comes straight after bar t - 1. Lags never cross a break."""
    position = np.arange(len(follows))
    run_start = np.maximum.accumulate(np.where(follows, 0, position))
    return np.flatnonzero(position - run_start > lags)


def choose_lags(log_prices: np.ndarray, follows: np.ndarray, most: int) -> int:
    """By the BIC, on the rows that every candidate can use. At least 1."""
    rows = usable_rows(follows, most)
    changes, X = _design(log_prices, _long_run(log_prices, rows, most), rows, most)

    def bic(lags: int) -> float:
        used = X[:, : 2 + 2 * lags]
        residuals = changes - used @ np.linalg.lstsq(used, changes)[0]
        misfit = len(rows) * np.linalg.slogdet(residuals.T @ residuals)[1]
        return misfit + 4 * lags * np.log(len(rows))

    return min(range(1, most + 1), key=bic)


def fit_error_correction(log_prices: np.ndarray, follows: np.ndarray, lags: int) -> ErrorCorrection:
    """`log_prices` is bars x 2, on stamps that both markets have."""
    rows = usable_rows(follows, lags)
    beta = _long_run(log_prices, rows, lags)
    changes, X = _design(log_prices, beta, rows, lags)
    fits = [robust_fit(change, X, lags=0) for change in changes.T]
    terms = np.array([fit.params for fit in fits])

    def lead_p(leader: int) -> float:
        fit, own = fits[1 - leader], slice(2 + leader, None, 2)
        wald = fit.params[own] @ np.linalg.pinv(fit.cov_params()[own, own]) @ fit.params[own]
        return chdtrc(lags, wald)

    return ErrorCorrection(
        beta=beta,
        alpha=terms[:, 1],
        alpha_t=np.array([fit.tvalues[1] for fit in fits]),
        gamma=terms[:, 2:].reshape(2, lags, 2).transpose(1, 0, 2),
        covariance=np.cov([fit.resid for fit in fits]),
        rows=len(rows),
        cointegration_p=_cointegration_p(log_prices, rows, lags),
        lead_p=np.array([lead_p(0), lead_p(1)]),
    )


def _long_run(log_prices: np.ndarray, rows: np.ndarray, lags: int) -> np.ndarray:
    """Johansen's estimate: the mix of last prices that best forecasts the changes."""
    changes, X = _design(log_prices, np.zeros(2), rows, lags)
    both = np.hstack([changes, log_prices[rows - 1]])
    changes, levels = np.hsplit(both - X @ np.linalg.lstsq(X, both)[0], 2)
    explained = changes @ np.linalg.lstsq(changes, levels)[0]
    beta = eigh(explained.T @ explained, levels.T @ levels)[1][:, -1]
    return beta / beta[0]


def _design(
    log_prices: np.ndarray, beta: np.ndarray, rows: np.ndarray, lags: int
) -> tuple[np.ndarray, np.ndarray]:
    """The changes, and their regressors: a constant, the last gap and the lagged changes."""
    changes, gap = np.diff(log_prices, axis=0, prepend=np.nan), log_prices @ beta
    lagged = [changes[rows - lag] for lag in range(1, lags + 1)]
    return changes[rows], with_constant(np.column_stack([gap[rows - 1] - gap.mean(), *lagged]))


def _cointegration_p(log_prices: np.ndarray, rows: np.ndarray, lags: int) -> float:
    from statsmodels.regression.linear_model import OLS
    from statsmodels.tsa.adfvalues import mackinnonp

    gap = log_prices[:, 0] - np.polyfit(log_prices[:, 1], log_prices[:, 0], 1)[0] * log_prices[:, 1]
    changes, X = _design(gap[:, None], np.ones(1), rows, lags)
    fit = OLS(changes[:, 0], X[:, 1:]).fit()
    return float(mackinnonp(fit.tvalues[0], regression="c", N=2))
