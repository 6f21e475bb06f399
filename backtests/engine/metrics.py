"""The headline figures, computed here and not by a library that guesses what it is given."""

import numpy as np

from backtests.engine.account import Account
from backtests.records import Metrics
from signals.compiled import compiled_in_place


@compiled_in_place
def score(equity: np.ndarray, cash_return: np.ndarray) -> tuple[float, float, float]:
    """Total return, Sharpe ratio per bar (NaN if nothing varies), and the deepest fall (<= 0)."""
    total = squares = 0.0
    peak, kept = equity[0], 1.0
    for bar in range(1, len(equity)):
        excess = equity[bar] / equity[bar - 1] - 1 - cash_return[bar]
        total += excess
        squares += excess * excess
        peak = max(peak, equity[bar])
        if equity[bar] < kept * peak:
            kept = equity[bar] / peak
            if kept <= 0:  # no return means anything after ruin
                break
    count = len(equity) - 1
    variance = (squares - total * total / count) / (count - 1)
    varies = count > 1 and variance > max(1e-26, 1e-12 * squares / count)
    sharpe = total / count / variance**0.5 if varies else np.nan
    if kept <= 0:
        kept = min(kept, equity[-1] / peak)
    return equity[-1] / equity[0] - 1, sharpe, kept - 1


def yearly_rate(total_return: float, years: float) -> float:
    """The compound yearly return. Ruin is -1."""
    if total_return <= -1:
        return -1.0
    with np.errstate(over="ignore"):
        return float(np.expm1(np.log1p(total_return) / years))


def metrics_of(account: Account) -> Metrics:
    window, trades = account.window, account.trades
    total_return, sharpe, max_drawdown = score(account.equity, window.cash_return)
    spread = account.returns[1:].std(ddof=1) if len(window) > 2 else np.nan
    fills = account.fills
    return Metrics(
        total_return=total_return,
        cagr=yearly_rate(total_return, window.years),
        sharpe=sharpe * window.bars_per_year**0.5,
        max_drawdown=max_drawdown,
        final_equity=account.equity[-1],
        trades=len(trades),
        exposure=account.bars_in_market / (len(window) - 1),
        volatility=spread * window.bars_per_year**0.5,
        win_rate=(trades["pnl"] > 0).mean() if len(trades) else None,
        costs_paid=(fills["fee"] + fills["shares"] * (fills["price"] - fills["quote"])).sum(),
    )
