"""The filter rule: buy after a rise from a low, and sell after a fall from a high."""

import numpy as np
import pandas as pd
from pydantic import Field

from signals import indicators
from signals.base import Signal
from signals.compiled import compiled_in_place

_DAILY_SIZE, _SESSION_HOURS = 0.02, 6.5


class Filter(Signal):
    """The rule's settings, which the filter tree shares so that both see the same trades."""

    window: int = Field(5, ge=1, description="bars in the moving average that is filtered")
    filter_size: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="rise that buys and fall that sells; by default 0.02, less on intraday bars",
    )
    min_hold_bars: int = Field(5, ge=0, description="bars after a buy before the filter may sell")

    def average(self, bars: pd.DataFrame) -> np.ndarray:
        return indicators.sma(bars["close"], self.window).to_numpy(copy=True)

    def sizes(self, index: pd.Index) -> np.ndarray:
        """The filter on each bar. Within a day, moves shrink with the root of a bar's length."""
        if self.filter_size is not None or not isinstance(index, pd.DatetimeIndex):
            return np.full(len(index), self.filter_size or _DAILY_SIZE)
        hours = np.r_[[_SESSION_HOURS] * 3, np.diff(index.values) / np.timedelta64(1, "h")]
        length = np.minimum.reduce([hours[:-2], hours[1:-1], hours[2:]])  # skips nights and holes
        return _DAILY_SIZE * np.sqrt(np.minimum(length[: len(index)] / _SESSION_HOURS, 1))

    def positions(self, average: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """1 from a buying point to its sale, else 0, after warm-up."""
        held = np.where(np.isnan(average), np.nan, 0.0)
        _mark_positions(average, sizes, self.min_hold_bars, held)
        return held

    def sales(self, average: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The row at whose close a purchase on each row is sold; the row count while it is open."""
        rows = np.empty(len(average), np.int64)
        _find_sales(average, sizes, self.min_hold_bars, rows)
        return rows


class FilterRule(Filter):
    """Long from when the moving average is `filter_size` above its low until as far below its high.

    With `window=1` and `min_hold_bars=0` this is the classic long-only filter on closes.

    Example:
        from feeds import load_market
        from signals import FilterRule
        targets = FilterRule(filter_size=0.05).generate(load_market("MSFT", end="2002").bars())
    """

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return pd.Series(self.positions(self.average(bars), self.sizes(bars.index)), bars.index)

    def bars_needed(self) -> int:
        return self.window - 1


@compiled_in_place
def _sale(average: np.ndarray, entry: int, size: np.ndarray, min_hold: int) -> int:
    high = average[entry]
    for row in range(entry + 1, len(average)):
        high = max(high, average[row])
        if average[row] <= high * (1 - size[row]) and row - entry >= min_hold:
            return row
    return len(average)


@compiled_in_place
def _find_sales(average: np.ndarray, size: np.ndarray, min_hold: int, sales: np.ndarray) -> None:
    for row in range(len(average)):
        sales[row] = len(average) if np.isnan(average[row]) else _sale(average, row, size, min_hold)


@compiled_in_place
def _mark_positions(average: np.ndarray, size: np.ndarray, min_hold: int, held: np.ndarray) -> None:
    low, sale = np.inf, 0
    for row in range(len(average)):
        if row < sale:
            held[row] = 1.0
        elif average[row] < low:
            low = average[row]
        elif average[row] >= low * (1 + size[row]):
            held[row], low, sale = 1.0, np.inf, _sale(average, row, size, min_hold)
