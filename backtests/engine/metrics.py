"""The headline figures, computed here and not by a library that guesses what it is given."""

from functools import partial
from typing import Any

import numpy as np

from backtests.core.records import Metrics
from backtests.engine.account import Account
from signals.compiled import compiled_in_place, inlined

# A tally holds the sums of returns above cash, of their squares and of the squares of losses;
# equity as a multiple of the starting cash; and the deepest drawdown. All figures follow from it.
TOTAL, SQUARES, LOSS_SQUARES, GROWTH, DRAWDOWN = range(TALLIED := 5)
_MOST_GROWTH = 50


@compiled_in_place
def tally(equity: np.ndarray, cash_return: np.ndarray, marks: np.ndarray, out: np.ndarray) -> None:
    """Write the tally up to the close of each of the ascending bars `marks`."""
    total = squares = loss_squares = 0.0
    peak, kept, first = equity[0], 1.0, 1
    for number in range(len(marks)):
        stop = marks[number] + 1 if kept > 0 else first
        closes = equity[first:stop]
        for bar in range(len(closes)):
            peak = closes[bar] if closes[bar] > peak else peak
            if closes[bar] < kept * peak:
                kept = closes[bar] / peak
                if kept <= 0:  # no return means anything after ruin
                    stop = first + bar + 1
                    break
        sums = _sums(equity[first - 1 : stop - 1], equity[first:stop], cash_return[first:stop])
        total, squares, loss_squares = total + sums[0], squares + sums[1], loss_squares + sums[2]
        first, last, row = marks[number] + 1, equity[marks[number]], out[number]
        row[TOTAL], row[SQUARES], row[LOSS_SQUARES] = total, squares, loss_squares
        row[GROWTH], row[DRAWDOWN] = last / equity[0], min(kept, last / peak) - 1


@partial(inlined, fastmath={"reassoc"})  # summing in any order allows vector code
def _sums(before: np.ndarray, after: np.ndarray, cash: np.ndarray) -> tuple[float, float, float]:
    total = squares = loss_squares = 0.0
    for bar in range(len(before)):
        excess = after[bar] / before[bar] - (1 + cash[bar])
        total += excess
        squares += excess * excess
        loss_squares += excess * excess if excess < 0 else 0.0
    return total, squares, loss_squares


def tallies_of(equity: np.ndarray, cash_return: np.ndarray, marks: np.ndarray) -> np.ndarray:
    tally(equity, cash_return, marks, out := np.empty((len(marks), TALLIED)))
    return out


def deviation(total: Any, squares: Any, bars: Any) -> Any:
    """The sample standard deviation, from sums. It is 0 where there is only rounding."""
    variance = (squares - total * total / bars) / np.maximum(bars - 1, 1)
    return np.sqrt(variance * (variance > np.maximum(1e-26, 1e-12 * squares / bars)))


def sharpe_ratio(total: Any, squares: Any, bars: Any, per_year: Any = 1) -> Any:
    """From sums of returns above cash. NaN where nothing varies."""
    risk = deviation(total, squares, bars)
    return total / bars / np.where(risk > 0, risk, np.nan) * per_year**0.5


def yearly_rate(total_return: Any, years: Any) -> Any:
    """The compound yearly return. Ruin is -1."""
    with np.errstate(over="ignore", divide="ignore"):
        return np.expm1(np.log1p(np.maximum(total_return, -1.0)) / years)


def figure(name: str, tallies: np.ndarray, bars: Any, per_year: Any) -> Any:
    """A figure that a sweep can maximise, from tallies of so many `bars`."""
    total, squares, losses, growth, drawdown = (tallies[..., at] for at in range(TALLIED))
    match name:
        case "total_return":
            return growth - 1
        case "cagr":
            return yearly_rate(growth - 1, bars / per_year)
        case "sharpe":
            return sharpe_ratio(total, squares, bars, per_year)
        case "max_drawdown":
            return drawdown
    with np.errstate(all="ignore"):
        if name == "sortino":
            return total / np.sqrt(losses * bars) * per_year**0.5
        return figure("cagr", tallies, bars, per_year) / np.abs(drawdown)  # calmar


def figures_of(tallies: np.ndarray, bars: int, per_year: float) -> dict[str, Any]:
    names = ("total_return", "cagr", "sharpe", "max_drawdown")
    return {name: figure(name, tallies, bars, per_year) for name in names}


def metrics_of(account: Account) -> Metrics:
    window, profits = account.window, account.profits
    bars, per_year, end = len(window) - 1, window.bars_per_year, np.array([len(window) - 1])
    (raw,) = (whole,) = tallies_of(account.equity, window.cash_return, end)
    if window.cash_return.any():
        (raw,) = tallies_of(account.equity, np.zeros(len(window)), end)
    return Metrics(
        **{name: float(value) for name, value in figures_of(whole, bars, per_year).items()},
        final_equity=account.balance[-1],
        trades=len(profits),
        exposure=account.exposure,
        volatility=deviation(raw[TOTAL], raw[SQUARES], bars) * per_year**0.5,
        win_rate=(profits > 0).mean() if len(profits) else None,
        costs_paid=account.fill_costs.sum(),
        contributed=account.flows.sum(),
        money_weighted_return=_money_weighted(account) if window.terms.contribution else None,
    )


def _money_weighted(account: Account) -> float | None:
    """The yearly rate at which all that was paid in and taken out comes to the last balance."""
    from scipy.optimize import brentq

    clock = account.window.elapsed_years.cumsum()
    years = clock[-1] - clock[np.r_[0, account.window.tape.flow_bars[:-1]]]
    paid = np.r_[account.equity[0], account.flows]

    def surplus(growth: float) -> float:  # of the logarithm, over the whole window
        return float(paid @ np.exp(growth * years / clock[-1]) - account.balance[-1])

    if surplus(-_MOST_GROWTH) * surplus(_MOST_GROWTH) >= 0:
        return -1.0 if account.balance[-1] <= 0 else None
    return yearly_rate(np.expm1(brentq(surplus, -_MOST_GROWTH, _MOST_GROWTH)), clock[-1])
