"""`--factors`: how much of a result known factors explain."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from backtests.core.records import FactorFit, Loading
from backtests.core.settings import Settings
from backtests.core.text import stamp
from backtests.engine.account import Account
from backtests.evidence.intervals import regression
from feeds.errors import InputError
from feeds.frequency import usual_bars_per_year
from feeds.intervals import DAY, WEEK, Interval
from feeds.periods import period_ends
from feeds.tables.by_ticker import figures_in
from feeds.tables.table import read_table

_MISSING = (-99.99, -999)  # as Kenneth French writes it
_CASH = ("rf", "riskfree", "risk-free", "risk_free")
_LEAST_PERIODS = 20
# The wildest factor's yearly volatility as a fraction. In percent it is a hundred times as large.
_MOST_VOLATILITY = 1.0


class FactorReturns(NamedTuple):
    name: str
    returns: pd.DataFrame  # fractions, each dated at the end of its period


def read_factors(settings: Settings) -> FactorReturns:
    table = settings.with_dates_settled(lambda form: read_table(settings.factors, date_format=form))
    figures = figures_in(table)
    figures = figures.mask(figures.isin(_MISSING))
    figures = figures[~figures.reset_index(names="").duplicated().to_numpy()]
    period = Interval.of(figures.index)
    if period.is_intraday or not figures.index.is_unique:
        raise InputError(
            f"--factors needs one row for each day, week or month, unlike {table.name}."
        )
    if len(
        levels := figures.columns[(figures.min() > 0) & ~figures.columns.str.lower().isin(_CASH)]
    ):
        raise InputError(
            f"--factors needs returns, but {levels[0]!r} in {table.name} is always above 0, like a "
            "price. Give its changes, or leave it out."
        )
    if figures.std().max() * usual_bars_per_year(figures.index) ** 0.5 > _MOST_VOLATILITY:
        figures = figures / 100
    return FactorReturns(table.name, figures.set_axis(_ends(figures.index, period)))


def _ends(stamps: pd.DatetimeIndex, period: Interval) -> pd.DatetimeIndex:
    """Only a week that is dated on its Monday is dated at its start."""
    if period == Interval(WEEK) and np.bincount(stamps.day_of_week).argmax():
        return stamps.normalize()
    return period_ends(stamps, period)


def factor_fit(account: Account, factors: FactorReturns) -> FactorFit | None:
    """On the periods of whichever is slower. A column RF stands for cash. None after ruin."""
    window, table = account.window, factors.returns
    if account.equity.min() <= 0:
        return None
    own = pd.DataFrame({0: account.equity, 1: np.cumprod(1 + window.cash_return)}, window.index)
    own = own.groupby(window.index.normalize()).last()
    bars, rows = Interval.of(own.index), Interval.of(table.index)
    own = own.set_axis(_ends(own.index, bars))
    if bars == rows == Interval(WEEK):  # one may end its weeks on Friday, the other on Sunday
        own, table = (
            one.groupby(one.index + pd.offsets.Week(0, weekday=6)).last() for one in (own, table)
        )
    ends = own.index if bars > rows else table.index
    if bars == rows == Interval(DAY):
        ends = ends.intersection(own.index)
    first, last = max(own.index[0], table.index[0]), min(own.index[-1], table.index[-1])
    ends = ends[(ends >= first) & (ends <= last)]
    # A period with a blank, or just after missing rows, is left out on both sides.
    is_faulty = table.isna().any(axis=1) | (table.index.diff() > max(1.5 * rows.length, WEEK))
    is_whole = is_faulty.cumsum().reindex(ends, method="ffill").diff()[1:] == 0
    if is_whole.sum() < _LEAST_PERIODS + table.shape[1]:
        raise InputError(
            f"--factors {factors.name} runs from {stamp(table.index[0])} to "
            f"{stamp(table.index[-1])}, which shares too few periods with the run, from "
            f"{stamp(own.index[0])} to {stamp(own.index[-1])}. Use factors that cover it."
        )
    own, table = (
        levels.reindex(ends, method="ffill").pct_change()[1:][is_whole]
        for levels in (own, (1 + table.fillna(0)).cumprod())
    )
    is_cash = table.columns.str.lower().isin(_CASH)
    excess = (own[0] - (table.loc[:, is_cash].iloc[:, 0] if is_cash.any() else own[1])).to_numpy()
    table = table.loc[:, ~is_cash]
    if np.linalg.matrix_rank(table - table.mean()) < table.shape[1]:
        raise InputError(
            f"--factors {factors.name} has a column that never changes, or that the others add up "
            "to. Leave it out."
        )
    weights, errors, _ = regression(excess, table.to_numpy().T)
    left = excess - weights[0] - table.to_numpy() @ weights[1:]
    with np.errstate(all="ignore"):
        t, explained = weights / errors, 1 - left.var() / excess.var()
    return FactorFit(
        source=factors.name,
        periods=len(excess),
        alpha=weights[0] * usual_bars_per_year(ends),
        alpha_t=t[0],
        r_squared=explained,
        loadings=[
            Loading(factor=name, beta=weights[at], t=t[at]) for at, name in enumerate(table, 1)
        ],
    )
