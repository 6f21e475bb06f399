"""The formulas of `signals.features` on one ticker's Series, for any window.

Row t uses bars up to t, and is NaN until a whole window has been seen. After that it is always
a number: flat prices and missing volume give the neutral value. Each Series is named in words.
"""

import numpy as np
import pandas as pd

from signals.features import formulas, windows

PERCENT = " (%)"


def sma(close: pd.Series, window: int) -> pd.Series:
    """Simple moving average."""
    return _named(windows.mean(_column(close), window), close, f"{window}-bar average")


def past_return(close: pd.Series, window: int = 1) -> pd.Series:
    """The return over the last `window` bars, as a fraction."""
    return _named(formulas.past_return(_column(close), window), close, f"{window}-bar return")


def average_gap(close: pd.Series, window: int) -> pd.Series:
    """How far the close is above its moving average, as a fraction."""
    gap = formulas.average_gap(_column(close), window)
    return _named(gap, close, f"gap to {window}-bar average")


def volatility(close: pd.Series, window: int = 20) -> pd.Series:
    """The standard deviation of one bar's return, as a fraction."""
    spread = windows.deviation(formulas.past_return(_column(close), 1), window)
    return _named(spread, close, f"{window}-bar volatility")


def rsi(close: pd.Series, window: int = 14) -> pd.Series:
    """Wilder's relative strength index, from 0 to 100. It is 50 until the price first moves."""
    return _named(formulas.rsi(_column(close), window), close, f"RSI({window})")


def stochastic(bars: pd.DataFrame, window: int = 9) -> pd.Series:
    """%K: where the close lies in the window's range, from 0 to 100. It is 50 with no range."""
    high, low, close = (_column(bars[name]) for name in ("high", "low", "close"))
    return _named(formulas.stochastic(high, low, close, window), bars, f"stochastic %K({window})")


def volume_ratio(volume: pd.Series, window: int = 20) -> pd.Series:
    """Volume over its moving average. It is 1 where the whole window has no volume."""
    ratio = formulas.over_average(_column(volume), window)
    return _named(ratio, volume, f"volume / {window}-bar average")


def in_percent(fraction: pd.Series) -> pd.Series:
    """Times 100, under a name that makes rules in words print a percent sign."""
    return pd.Series(100 * fraction.to_numpy(), fraction.index, name=f"{fraction.name}{PERCENT}")


def name_and_unit(column: str) -> tuple[str, str]:
    """A column's name in words, and the sign that follows its values: "%" or nothing."""
    return column.removesuffix(PERCENT), "%" if column.endswith(PERCENT) else ""


def table(*columns: pd.Series) -> pd.DataFrame:
    """Indicators of the same bars side by side, each under its own name."""
    values = np.array([column.to_numpy(float) for column in columns]).T
    return pd.DataFrame(values, columns[0].index, [column.name for column in columns], copy=False)


def _column(series: pd.Series) -> np.ndarray:
    return series.to_numpy(float)[:, None]


def _named(column: np.ndarray, source: pd.Series | pd.DataFrame, name: str) -> pd.Series:
    return pd.Series(column[:, 0], source.index, name=name, copy=False)
