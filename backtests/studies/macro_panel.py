"""The options and data of `mine factors`: stationary series, and a market's return and risk."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core.text import counted
from backtests.studies.source import StudyInput
from backtests.studies.study import StudyOptions
from feeds import InputError, Table
from feeds.tables.names import find_column, find_roles
from feeds.wording import some
from signals.mining.factors import guess_code, make_stationary
from signals.mining.selection import SubsetSearch

_TARGETS = ("crsp_spvw", "s&p 500", "sp500", "market", "index", "target", "return", "returns")
_FEWEST_SERIES = 3
_FEWEST_DATES = 40
_OUTLIER_RANGES = 10


class FactorOptions(StudyOptions):
    target: str | None = Field(None, description="the column with the market's price or return")
    risk_free: str | None = Field(None, description="the column with one period's rate, as Rfree")
    variance: str | None = Field(None, description="the column with realised variance, as svar")
    horizon: int | None = Field(None, ge=1, description="periods forecast; by default a quarter")
    lag: int = Field(1, ge=0, description="periods until a series' value is published")
    max_factors: int = Field(
        8, ge=1, le=30, description="most factors that Bai and Ng's test tries"
    )
    holdout: float = Field(
        0.4,
        gt=0,
        le=0.9,
        description="share of the dates, the latest, on which forecasts are scored",
    )
    search: SubsetSearch = Field("forward", description="how to look for the best set of series")
    min_independence: float = Field(
        0.3, ge=0, le=1, description="of two series with 1 - |correlation| below this, one goes"
    )


@dataclass(frozen=True)
class MacroPanel:
    """Three things on the same unbroken months or quarters."""

    series: pd.DataFrame
    returns: pd.Series  # log, less the risk-free rate if there is one
    variances: pd.Series
    period: str


def load_panel(source: StudyInput, options: FactorOptions) -> MacroPanel:
    tables = [] if source.names_prices else source.tables()
    if tables and not _holds_bars(tables[0].frame):
        return _from_tables(source, tables, options)
    prices = source.prices(least=_FEWEST_SERIES)
    daily = np.log(source.balanced(prices, _FEWEST_SERIES, _FEWEST_DATES)).diff().iloc[1:]
    if options.target is None:
        market = np.log(np.exp(daily).mean(axis=1))
    else:
        market = daily[find_column(daily, options.target, option="target")]
    source.note(
        f"The series are whole months' returns. The target is {options.target or 'their mean'}."
    )
    series, returns, variances = (
        each.resample("MS").sum().iloc[1:-1] for each in (daily, market, market**2)
    )
    return MacroPanel(series, returns, variances, "month")


def _holds_bars(frame: pd.DataFrame) -> bool:
    """A column such as "Index" may be taken for a close, so one among many series is not enough."""
    roles = find_roles(frame).keys()
    is_narrow = frame.shape[1] <= _FEWEST_SERIES
    return bool(roles & {"close", "adj_close"}) and (is_narrow or bool(roles & {"open", "ticker"}))


def _from_tables(source: StudyInput, tables: list[Table], options: FactorOptions) -> MacroPanel:
    raw, period = _joined(source, tables)
    target = find_column(raw, options.target, _TARGETS, "target")
    if target is None:
        raise InputError(
            "Which column is the market's price or return? Name it with --param target=NAME. "
            f"There are: {some(raw.columns)}."
        )
    source.note("If these figures were revised after they came out, that flatters the forecasts.")
    returns, variances = _market(source, raw, target, options)
    codes = {
        name: int(code)
        for table in tables
        for label, row in table.header_rows.items()
        if label.lower().startswith("transform")
        for name, code in row.items()
        if code in range(1, 8)
    }
    dates = returns.dropna().index
    if len(dates) < _FEWEST_DATES:
        raise source.too_few(f"{_FEWEST_DATES} {period}s of {target}", len(dates))
    raw = raw.loc[dates[0] - (raw.index[1] - raw.index[0]) * 2.5 : dates[-1]]

    def first_part(values: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
        return values.iloc[: round(len(values) * (1 - options.holdout))]

    guessed = {
        name: guess_code(first_part(raw[name].dropna())) for name in raw if name not in codes
    }
    if codes:
        source.note(f"Made {len(codes):,} series stationary by the file's transformation codes.")
    if wandering := [name for name, code in guessed.items() if code > 1]:
        source.note(f"Differenced {len(wandering):,} series that wander: {some(wandering)}.")
    series = raw.apply(lambda values: make_stationary(values, (codes | guessed)[values.name]))
    series = source.balanced(series.loc[dates[0] :], _FEWEST_SERIES, _FEWEST_DATES)

    low, middle, high = first_part(series).quantile([0.25, 0.5, 0.75]).to_numpy()
    reach = np.where(high > low, _OUTLIER_RANGES * (high - low), np.inf)
    clipped = series.clip(middle - reach, middle + reach, axis=1)
    if count := (clipped != series).to_numpy().sum():
        source.note(
            f"Clipped {counted(count, 'value')} at {_OUTLIER_RANGES} interquartile ranges from the "
            "median, so that no one month makes a factor."
        )
    return MacroPanel(clipped, returns[series.index], variances[series.index], period)


def _joined(source: StudyInput, tables: list[Table]) -> tuple[pd.DataFrame, str]:
    """The tables side by side, with a row for every month or quarter."""
    frames = [source.frame(table, dated=True).select_dtypes("number") for table in tables]
    if (shortest := min(map(len, frames))) < _FEWEST_DATES:
        raise source.too_few(f"{_FEWEST_DATES} dates in each table", shortest)
    days = [frame.index.diff().median().days for frame in frames]
    if min(days) < 28 or max(days) > 92 or max(days) - min(days) > 5:
        raise InputError(
            "factors reads tables that are all monthly or all quarterly, with one row for each "
            "date. Resample them, or give bars with a close column."
        )
    period, rule = ("month", "MS") if days[0] <= 31 else ("quarter", "QS")
    joined = pd.concat([frame.resample(rule).last() for frame in frames], axis=1, sort=True)
    if len(twice := joined.columns[joined.columns.duplicated()]):
        source.note(f"Taken from the first table that has them: {some(twice)}.")
    return joined.loc[:, ~joined.columns.duplicated()].asfreq(rule).astype(float), period


def _market(
    source: StudyInput, raw: pd.DataFrame, target: str, options: FactorOptions
) -> tuple[pd.Series, pd.Series]:
    values = raw[target]
    if values.nunique() < 3:
        raise InputError(f"{target} hardly varies. Name another with --param target=X.")
    if values.min() > 0:
        returns, kind = np.log(values).diff(), "a price"
    else:
        in_percent = values.std() > 0.5
        returns = np.log1p((values / (100 if in_percent else 1)).where(lambda each: each > -1))
        kind = "a return in percent" if in_percent else "a return"
    variances, words = returns**2, f"The target is {target}, read as {kind}"
    if rate := find_column(raw, options.risk_free, ("rfree", "rf"), "risk_free"):
        scale = 100 if raw[rate].mean() > 0.05 else 1
        returns, words = returns - np.log1p(raw[rate] / scale), f"{words}, less {rate}"
    if variance := find_column(raw, options.variance, ("svar",), "variance"):
        variances = raw[variance].where(raw[variance] >= 0)
    if variances.nunique() < 3:
        raise InputError("The variance hardly varies. Name its column with --param variance=X.")
    source.note(f"{words}. Its variance is {variance or 'its square'}.")
    return returns, variances
