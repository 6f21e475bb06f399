"""The tear sheet's figures: quantstats' own where they are right, and by definition elsewhere.

Its `reports.metrics` counts days in cash as wins, takes a day too many into "1Y", calls 35 months
three years, and gives the benchmark the strategy's R^2. So the table is put together here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtests.core.text import number, percent
from backtests.report.tear_sheet_plots import drawdown_periods


@dataclass(frozen=True)
class Track:
    """One account's returns, from the close of `start`. `stats` is `quantstats.stats`."""

    stats: Any
    r: pd.Series
    cash: pd.Series
    benchmark: pd.Series | None
    per_year: float
    start: pd.Timestamp

    @cached_property
    def excess(self) -> pd.Series:
        return self.r - self.cash

    @cached_property
    def falls(self) -> pd.DataFrame:
        return drawdown_periods(self.r)

    @property
    def deepest(self) -> float:
        return float(self.falls["depth"].min()) if len(self.falls) else 0.0

    @cached_property
    def ulcer(self) -> float:
        level = (1 + self.r).cumprod()
        return float(np.sqrt(np.square(level / level.cummax().clip(lower=1) - 1).mean()))

    def by(self, period: str) -> pd.Series:
        """Rounded, so that a month which ends where it began is neither up nor down."""
        return ((1 + self.r).groupby(self.r.index.to_period(period)).prod() - 1).round(13)

    def yearly(self, returns: pd.Series) -> float:
        return float(max((1 + returns).prod(), 0) ** (self.per_year / len(returns)) - 1)

    @property
    def yearly_excess(self) -> float:
        return self.yearly(self.r) - self.yearly(self.cash)

    def last(self, months: int, yearly: bool = False) -> float:
        """From the close of that day, or of the last one before it."""
        since = self.r.index[-1] - pd.DateOffset(months=months)
        if since < self.start:
            return np.nan
        growth = max((1 + self.r[self.r.index > since]).prod(), 0 if yearly else -np.inf)
        return float(growth ** (12 / months if yearly else 1) - 1)

    @property
    def sureness(self) -> float:
        """Bailey and Lopez de Prado's probabilistic Sharpe ratio."""
        ratio, skew, kurtosis = self.excess.mean() / self.excess.std(), self.r.skew(), self.r.kurt()
        variance = (1 - skew * ratio + (kurtosis + 2) / 4 * ratio**2) / (len(self.r) - 1)
        return NormalDist().cdf(ratio / np.sqrt(variance))

    @property
    def beta(self) -> float:
        other = self.benchmark - self.cash
        return float(self.excess.cov(other) / other.var()) if other.std() > 1e-10 else np.nan


class SheetMetric(NamedTuple):
    meaning: str
    shown: Callable[[Any], str]
    value: Callable[[Track], Any]
    is_relative: bool = False  # to buy-and-hold, which then has no figure of its own


def _share(meaning: str, value: Callable[[Track], Any], **more: Any) -> SheetMetric:
    return SheetMetric(meaning, partial(percent, digits=2), value, **more)


def _ratio(meaning: str, value: Callable[[Track], Any], **more: Any) -> SheetMetric:
    return SheetMetric(meaning, number, value, **more)


def _count(meaning: str, value: Callable[[Track], Any]) -> SheetMetric:
    return SheetMetric(meaning, partial(number, digits=0), value)


def _date(meaning: str, column: str) -> SheetMetric:
    return SheetMetric(meaning, str, lambda t: f"{t.falls[column].iloc[0]:%Y-%m-%d}")


def _rising(returns: pd.Series) -> float:
    return float((returns > 0).sum() / (returns != 0).sum())


_NORMAL = NormalDist()
_TAIL = _NORMAL.inv_cdf(0.05)

# In groups. Wins and losses are periods that rose and fell; one without a move is neither.
METRICS: tuple[dict[str, SheetMetric], ...] = (
    {
        "Risk-Free Rate": _share("What cash earned a year.", lambda t: t.yearly(t.cash)),
        "Active Periods": _share(
            "Those whose return was not that of cash.", lambda t: (t.excess.abs() > 1e-12).mean()
        ),
        "Cumulative Return": _share("The total return.", lambda t: t.stats.comp(t.r)),
        "CAGR": _share("The compound yearly return.", lambda t: t.yearly(t.r)),
    },
    {
        "Sharpe": _ratio(
            "Return above cash for each unit of volatility.",
            lambda t: t.stats.sharpe(t.excess, periods=t.per_year),
        ),
        "Prob. Sharpe Ratio": _share(
            "Confidence that Sharpe is above 0. Not the luck test.", lambda t: t.sureness
        ),
        "Sortino": _ratio(
            "Like Sharpe, but only shortfalls count as risk.",
            lambda t: t.stats.sortino(t.excess, periods=t.per_year),
        ),
        "Omega": _ratio(
            "Returns above cash over those below it.", lambda t: t.stats.profit_factor(t.excess)
        ),
        "Calmar": _ratio(
            "Yearly return over the max drawdown.", lambda t: t.yearly(t.r) / -t.deepest
        ),
        "Volatility (ann.)": _share(
            "Yearly standard deviation of returns.", lambda t: t.stats.volatility(t.r, t.per_year)
        ),
        "Skew": _ratio("Below 0, big moves are mostly losses.", lambda t: t.stats.skew(t.r)),
        "Kurtosis": _ratio(
            "Above 0, tails are fatter than the normal curve's.", lambda t: t.stats.kurtosis(t.r)
        ),
    },
    {
        "Max Drawdown": _share("The deepest fall from a peak.", lambda t: t.deepest),
        "Max DD Date": _date("The bottom of that fall.", "bottom"),
        "Max DD Period Start": _date("Its first day under the peak.", "start"),
        "Max DD Period End": _date("Its last day under the peak, so far.", "end"),
        "Longest DD Days": _count(
            "The most calendar days spent under a peak.", lambda t: t.falls["days"].max()
        ),
        "Avg. Drawdown": _share(
            "The mean depth of all falls from a peak.", lambda t: t.falls["depth"].mean()
        ),
        "Avg. Drawdown Days": _count(
            "Their mean length, in calendar days.", lambda t: t.falls["days"].mean()
        ),
        "Recovery Factor": _ratio(
            "Total return over the max drawdown.", lambda t: t.stats.comp(t.r) / -t.deepest
        ),
        "Ulcer Index": _share("The root mean square of the drawdown.", lambda t: t.ulcer),
        "Ulcer Performance Index": _ratio(
            "Yearly return above cash, over that.", lambda t: t.yearly_excess / t.ulcer
        ),
    },
    {
        "Avg. Win": _share("The mean of the rising periods.", lambda t: t.stats.avg_win(t.r)),
        "Avg. Loss": _share("The mean of the falling periods.", lambda t: t.stats.avg_loss(t.r)),
        "Payoff Ratio": _ratio(
            "Average win over average loss; periods, not trades.",
            lambda t: t.stats.payoff_ratio(t.r),
        ),
        "Profit Factor": _ratio(
            "All gains over all losses; periods, not trades.", lambda t: t.stats.profit_factor(t.r)
        ),
        "Gain/Pain Ratio": _ratio(
            "The sum of returns over the sum of losses.", lambda t: t.r.sum() / -t.r[t.r < 0].sum()
        ),
        "Tail Ratio": _ratio(
            "The 95th percentile of returns over the 5th.", lambda t: t.stats.tail_ratio(t.r)
        ),
        "Outlier Win Ratio": _ratio(
            "The 99th percentile over the average win.",
            lambda t: t.r.quantile(0.99) / t.r[t.r > 0].mean(),
        ),
        "Outlier Loss Ratio": _ratio(
            "The 1st percentile over the average loss.", lambda t: t.stats.outlier_loss_ratio(t.r)
        ),
        "Daily Value-at-Risk": _share(
            "The return missed 1 period in 20, if returns are normal.",
            lambda t: t.r.mean() + _TAIL * t.r.std(),
        ),
        "Expected Shortfall (cVaR)": _share(
            "The mean return below that.",
            lambda t: t.r.mean() - _NORMAL.pdf(_TAIL) / 0.05 * t.r.std(),
        ),
        "Max Consecutive Wins": _count(
            "The longest run of rising periods.", lambda t: t.stats.consecutive_wins(t.r)
        ),
        "Max Consecutive Losses": _count(
            "The longest run of falling periods.", lambda t: t.stats.consecutive_losses(t.r)
        ),
    },
    {
        "MTD": _share("Return in the last calendar month.", lambda t: t.by("M").iloc[-1]),
        "3M": _share("Return over the last three months.", lambda t: t.last(3)),
        "6M": _share("Return over the last six months.", lambda t: t.last(6)),
        "YTD": _share("Return in the last calendar year.", lambda t: t.by("Y").iloc[-1]),
        "1Y": _share("Return over the last twelve months.", lambda t: t.last(12)),
        "3Y (ann.)": _share("Yearly return over the last three years.", lambda t: t.last(36, True)),
        "5Y (ann.)": _share("The same over five.", lambda t: t.last(60, True)),
        "10Y (ann.)": _share("The same over ten.", lambda t: t.last(120, True)),
    },
    {
        "Best Day": _share("The largest gain in one period.", lambda t: t.stats.best(t.r)),
        "Worst Day": _share("The largest loss in one period.", lambda t: t.stats.worst(t.r)),
        "Best Month": _share("The best calendar month.", lambda t: t.by("M").max()),
        "Worst Month": _share("The worst calendar month.", lambda t: t.by("M").min()),
        "Best Year": _share("The best calendar year, or part of one.", lambda t: t.by("Y").max()),
        "Worst Year": _share("The worst.", lambda t: t.by("Y").min()),
        "Avg. Up Month": _share(
            "The mean of the rising months.", lambda t: t.by("M")[lambda r: r > 0].mean()
        ),
        "Avg. Down Month": _share(
            "The mean of the falling months.", lambda t: t.by("M")[lambda r: r < 0].mean()
        ),
        "Win Days": _share(
            "Of the periods that moved, the share that rose.", lambda t: _rising(t.r)
        ),
        "Win Month": _share("The same, for months.", lambda t: _rising(t.by("M"))),
        "Win Quarter": _share("The same, for quarters.", lambda t: _rising(t.by("Q"))),
        "Win Year": _share("The same, for years.", lambda t: _rising(t.by("Y"))),
    },
    {
        "Beta": _ratio(
            "How far it moves when buy-and-hold moves by 1.", lambda t: t.beta, is_relative=True
        ),
        "Alpha": _share(
            "The yearly return above cash that beta leaves over.",
            lambda t: (t.excess - t.beta * (t.benchmark - t.cash)).mean() * t.per_year,
            is_relative=True,
        ),
        "Correlation": _share(
            "How closely it follows buy-and-hold.",
            lambda t: t.r.corr(t.benchmark),
            is_relative=True,
        ),
        "R^2": _ratio(
            "The share of variance that the two have in common.",
            lambda t: t.r.corr(t.benchmark) ** 2,
            is_relative=True,
        ),
        "Information Ratio": _ratio(
            "Its lead on buy-and-hold over the lead's volatility, a year.",
            lambda t: t.stats.sharpe(t.r - t.benchmark, periods=t.per_year),
            is_relative=True,
        ),
        "Treynor Ratio": _share(
            "Yearly return above cash, over beta.",
            lambda t: t.yearly_excess / t.beta,
            is_relative=True,
        ),
    },
)
_ABSURD = 1e6  # a ratio to something that is 0 but for rounding


def figures_of_track(track: Track) -> dict[str, Any]:
    """None where these returns have no such figure."""
    return {name: _figure(track, one) for group in METRICS for name, one in group.items()}


def _figure(track: Track, metric: SheetMetric) -> Any:
    if metric.is_relative and track.benchmark is None:
        return None
    try:
        value = metric.value(track)
    except (ValueError, LookupError, ArithmeticError):
        return None
    if isinstance(value, str):
        return value
    return (
        value
        if np.isfinite(value) and (metric.shown is not number or abs(value) < _ABSURD)
        else None
    )
