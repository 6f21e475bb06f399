"""What a sweep maximises, worked out from running figures at any bar."""

import numpy as np

from backtests.search.scores import DRAWDOWN, GROWTH, LOSS_SQUARES, SQUARES, TOTAL

_STILL = 1e-24  # a sum of squared returns that is only rounding


def objective_of(
    name: str, tallies: np.ndarray, bars: np.ndarray, per_year: np.ndarray
) -> np.ndarray:
    """Accounts x marks; more is better. NaN for an account that has not traded, or is ruined."""
    total, squares, growth, drawdown = (
        tallies[..., at] for at in (TOTAL, SQUARES, GROWTH, DRAWDOWN)
    )
    with np.errstate(all="ignore"):
        match name:
            case "sharpe":
                value = sharpe_of(total, squares, bars) * per_year**0.5
            case "sortino":
                value = total / np.sqrt(tallies[..., LOSS_SQUARES] * bars) * per_year**0.5
            case "total_return":
                value = growth - 1
            case "cagr":
                value = growth ** (per_year / bars) - 1
            case "calmar":
                value = (growth ** (per_year / bars) - 1) / np.abs(drawdown)
            case _:
                value = drawdown
    return np.where((squares > _STILL) & (drawdown > -1), value, np.nan)


def sharpe_of(total: np.ndarray, squares: np.ndarray, bars: np.ndarray) -> np.ndarray:
    """A bar's Sharpe ratio from sums. It is 0 where nothing varies."""
    variance = (squares - total * total / bars) / np.maximum(bars - 1, 1)
    return total / bars / np.sqrt(np.where(variance > _STILL, variance, np.inf))
