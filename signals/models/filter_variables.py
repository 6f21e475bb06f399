"""The variables with which the filter tree screens buying points."""

import numpy as np
import pandas as pd

from signals import indicators

LEVEL = " level"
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
            variables += [_growth(bars[name], growth_days), bars[name].rename(name + LEVEL)]
    return variables


def is_trending_level(name: str, values: np.ndarray) -> bool:
    """A level that moves with time would only tell the tree the date."""
    if not name.endswith(LEVEL) or np.ptp(values) == 0:
        return False
    return bool(abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > _TRENDING_CORRELATION)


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
