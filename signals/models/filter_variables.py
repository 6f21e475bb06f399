"""The variables with which the filter tree screens buying points."""

import numpy as np
import pandas as pd

from signals import indicators

# Stands for NaN before a series starts, so that one late series does not silence all the others.
_NOT_STARTED = -1e300
_LEVEL = " level"
_USUAL_BASIS_BARS = 60
_TRENDING_CORRELATION = 0.5


def price_variables(bars: pd.DataFrame) -> list[pd.Series]:
    """Stand-ins for outside data: trend, momentum, volatility and volume."""
    close = bars["close"]
    fractions = (
        indicators.average_gap(close, 60),
        indicators.past_return(close, 20),
        indicators.volatility(close, 20),
    )
    return [*map(indicators.in_percent, fractions), indicators.volume_ratio(bars["volume"], 20)]


def outside_variables(bars: pd.DataFrame, growth_days: int) -> list[pd.Series]:
    """From the columns `NAME.column`: a price's basis and return, and any other's growth and level.

    A source that has a `close` is taken for a price.
    """
    columns = [name for name in bars.select_dtypes("number") if "." in str(name)]
    prices = [name.removesuffix(".close") for name in columns if name.endswith(".close")]
    variables = []
    for source in prices:
        variables += _market_variables(source, bars[f"{source}.close"], bars["close"])
    for name in columns:
        if name.rpartition(".")[0] not in prices:
            variables += [_growth(bars[name], growth_days), bars[name].rename(name + _LEVEL)]
    return [variable.fillna(_NOT_STARTED) for variable in variables]


def usable_cases(cases: np.ndarray, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the training cases, oldest first, that the tree may learn from.

    A variable must be known for half of the cases, and a case must have every such variable.
    A level that moves with time is left out, since it would only tell the tree the date.
    """
    known = cases != _NOT_STARTED
    columns = known[len(cases) // 2 :].all(axis=0)
    rows = known[:, columns].all(axis=1)
    for column in np.flatnonzero(columns):
        if names[column].endswith(_LEVEL) and np.ptp(level := cases[rows, column]) > 0:
            with_time = np.corrcoef(level, np.arange(len(level)))[0, 1]
            columns[column] = abs(with_time) <= _TRENDING_CORRELATION
    return np.flatnonzero(rows), np.flatnonzero(columns)


def _market_variables(source: str, price: pd.Series, close: pd.Series) -> list[pd.Series]:
    # Measured from its own average, since adjusted prices and other markets drift apart.
    basis = indicators.average_gap(price / close, _USUAL_BASIS_BARS)
    change = indicators.past_return(price, 20)
    return [
        indicators.in_percent(basis.rename(f"{source} basis")),
        indicators.in_percent(change.rename(f"{source} {change.name}")),
    ]


def _growth(series: pd.Series, days: int) -> pd.Series:
    """The change over `days`, relative to the size of the earlier value; from zero it is 100%."""
    earlier = series.reindex(series.index - pd.Timedelta(days=days), method="ffill").to_numpy(float)
    change = series.to_numpy(float) - earlier
    growth = np.divide(change, np.abs(earlier), out=np.sign(change), where=earlier != 0)
    name = f"{series.name} {days}-day growth"
    return indicators.in_percent(pd.Series(growth, series.index, name=name))
