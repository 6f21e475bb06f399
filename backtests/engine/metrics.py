"""The headline figures, computed here and not by a library that guesses what it is given."""

from functools import partial

import numpy as np
import pandas as pd

from backtests.core.records import Metrics
from backtests.engine.account import Account
from signals.compiled import compiled_in_place


@compiled_in_place
def score(equity: np.ndarray, cash_return: np.ndarray) -> tuple[float, float, float]:
    """Total return, Sharpe ratio per bar (NaN if nothing varies), and the deepest fall (<= 0)."""
    mean, spread, drawdown = profile(equity, cash_return)
    return equity[-1] / equity[0] - 1, mean / spread if spread else np.nan, drawdown


@compiled_in_place
def profile(equity: np.ndarray, cash_return: np.ndarray) -> tuple[float, float, float]:
    """The mean and standard deviation of the returns above cash, and the deepest fall."""
    peak, kept, solvent = equity[0], 1.0, len(equity)
    for bar in range(len(equity)):
        value = equity[bar]
        peak = value if value > peak else peak
        if value < kept * peak:
            kept = value / peak
            if kept <= 0:  # no return means anything after ruin
                kept, solvent = min(kept, equity[-1] / peak), bar + 1
                break
    total, squares, _ = excess_sums(
        equity[: solvent - 1], equity[1:solvent], cash_return[1:solvent]
    )
    count = len(equity) - 1
    variance = (squares - total * total / count) / (count - 1)
    varies = count > 1 and variance > max(1e-26, 1e-12 * squares / count)
    return total / count, variance**0.5 if varies else 0.0, kept - 1


@partial(compiled_in_place, fastmath={"reassoc"})  # summing in any order allows vector code
def excess_sums(
    before: np.ndarray, after: np.ndarray, cash_return: np.ndarray
) -> tuple[float, float, float]:
    """Of the returns above cash, of their squares, and of the squares of those below it."""
    total = squares = loss_squares = 0.0
    for bar in range(len(before)):
        excess = after[bar] / before[bar] - (1 + cash_return[bar])
        total += excess
        squares += excess * excess
        loss_squares += excess * excess if excess < 0 else 0.0
    return total, squares, loss_squares


def yearly_rate(total_return: float, years: float) -> float:
    """The compound yearly return. Ruin is -1."""
    if total_return <= -1:
        return -1.0
    with np.errstate(over="ignore"):
        return float(np.expm1(np.log1p(total_return) / years))


def metrics_of(account: Account) -> Metrics:
    window, trades = account.window, account.trades
    equity, root_of_a_year = account.equity, window.bars_per_year**0.5
    mean, risk, max_drawdown = profile(equity, window.cash_return)
    earns = isinstance(window.terms.cash_rate, pd.Series) or window.terms.cash_rate
    spread = profile(equity, np.zeros(len(window)))[1] if earns else risk
    total_return = equity[-1] / equity[0] - 1
    fills = account.fills
    return Metrics(
        total_return=total_return,
        cagr=yearly_rate(total_return, window.years),
        sharpe=mean / risk * root_of_a_year if risk else None,
        max_drawdown=max_drawdown,
        final_equity=account.equity[-1],
        trades=len(trades),
        exposure=account.bars_in_market / (len(window) - 1),
        volatility=spread * root_of_a_year,
        win_rate=(trades["pnl"] > 0).mean() if len(trades) else None,
        costs_paid=(fills["fee"] + fills["shares"] * (fills["price"] - fills["quote"])).sum(),
    )
