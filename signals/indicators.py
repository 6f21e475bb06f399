"""Technical indicators, from `ta`, that are safe to train on.

Row t uses bars up to t, and is NaN until a whole window has been seen. After that it is always
a number: flat prices and missing volume give the neutral value. Each Series is named in words.
Ask here rather than `ta` itself, some of whose indicators look ahead or start with false zeros.
"""

import numpy as np
import pandas as pd

PERCENT = " (%)"


def sma(close: pd.Series, window: int) -> pd.Series:
    """Simple moving average."""
    from ta.trend import sma_indicator

    return _named(sma_indicator(close, window), close, window - 1, f"{window}-bar average")


def past_return(close: pd.Series, window: int = 1) -> pd.Series:
    """The return over the last `window` bars, as a fraction."""
    from ta.momentum import roc

    return _named(roc(close, window).to_numpy() / 100, close, window, f"{window}-bar return")


def average_gap(close: pd.Series, window: int) -> pd.Series:
    """How far the close is above its moving average, as a fraction."""
    gap = close.to_numpy() / sma(close, window).to_numpy() - 1
    return _named(gap, close, window - 1, f"gap to {window}-bar average")


def volatility(close: pd.Series, window: int = 20) -> pd.Series:
    """The standard deviation of one bar's return, as a fraction."""
    spread = past_return(close).rolling(window).std()
    return _named(spread, close, window, f"{window}-bar volatility")


def rsi(close: pd.Series, window: int = 14) -> pd.Series:
    """Wilder's relative strength index, from 0 to 100. It is 50 until the price first moves."""
    from ta.momentum import rsi as relative_strength

    has_moved = (close.cummax() > close.cummin()).to_numpy()
    index = np.where(has_moved, relative_strength(close, window), 50.0)
    return _named(index, close, window, f"RSI({window})")


def stochastic(bars: pd.DataFrame, window: int = 9) -> pd.Series:
    """%K: where the close lies in the window's range, from 0 to 100. It is 50 with no range."""
    from ta.momentum import stoch

    position = stoch(bars["high"], bars["low"], bars["close"], window).to_numpy()
    position = np.where(np.isfinite(position), position, 50.0)
    return _named(position, bars["close"], window - 1, f"stochastic %K({window})")


def volume_ratio(volume: pd.Series, window: int = 20) -> pd.Series:
    """Volume over its moving average. It is 1 where the whole window has no volume."""
    average = sma(volume, window).to_numpy()
    ratio = np.divide(volume.to_numpy(float), average, out=np.ones(len(volume)), where=average > 0)
    return _named(ratio, volume, window - 1, f"volume / {window}-bar average")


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


def _named(values: pd.Series | np.ndarray, source: pd.Series, warm_up: int, name: str) -> pd.Series:
    """`values` on the dates of `source`, unknown for `warm_up` rows after its first number."""
    numbers = np.array(values, float)
    unknown = np.isnan(source.to_numpy(float))
    numbers[: np.logical_and.accumulate(unknown).sum() + warm_up] = np.nan
    numbers[unknown] = np.nan
    return pd.Series(numbers, source.index, name=name, copy=False)
