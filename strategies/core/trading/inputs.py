"""Turns a market into the arrays that the trading rules read."""

import numpy as np
import pandas as pd

from feeds.intervals import Interval
from feeds.market import Market
from feeds.sessions import session_numbers
from signals.outputs import carry_forward
from strategies.core.trading.book import NEVER, Tape
from strategies.core.trading.portfolio import VOLATILITY_BARS

DELISTING_SESSIONS = 5  # fewer missing ones at the end may be a holiday
LEAST_VOLATILITY_BARS = 20
_LIQUIDITY_BARS = 20
_NEVER_BARRED = np.empty((0, 0), np.int64)


def tape_of(market: Market, start: int = 0) -> Tape:
    prices = [market.open, market.high, market.low]
    if not market.true_open[start:].all():
        prices = [np.where(market.true_open, price, market.close) for price in prices]
    if market.halted is not None:
        prices = [np.where(market.halted, np.nan, price) for price in prices]
    mark, delisted_at = market.close, np.full(len(market.tickers), NEVER)
    if not market.is_complete:
        mark, given_up = np.nan_to_num(carry_forward(mark)), _given_up(market)
        delisted_at = np.where(given_up < len(market), given_up - start, NEVER)
    arrays = (writable(array[start:]) for array in (*prices, mark, market.unadjusted))
    return Tape(*arrays, delisted_at, _barred_at(market, start))  # type: ignore[arg-type, call-arg]


def _given_up(market: Market) -> np.ndarray:
    """For each ticker, the row from which its prices count as ended."""
    if not Interval.of(market.index).is_intraday:
        return market.last_rows + DELISTING_SESSIONS
    sessions = np.unique(session_numbers(market.index), return_inverse=True)[1]
    return sessions.searchsorted(sessions[market.last_rows] + DELISTING_SESSIONS)


def _barred_at(market: Market, start: int) -> np.ndarray:
    if market.members is None or market.members.all():
        return _NEVER_BARRED
    allowed = np.vstack([market.members[start], market.members[start:-1]])  # by the close before
    bars = np.where(allowed, NEVER, np.arange(len(allowed))[:, None])
    return np.ascontiguousarray(np.minimum.accumulate(bars[::-1])[::-1])


def holdable(market: Market) -> np.ndarray:
    """Dates x tickers: the members that have been listed, and not yet given up."""
    listed = np.logical_or.accumulate(market.has_bar, axis=0)
    listed &= np.arange(len(market))[:, None] < _given_up(market)
    return listed if market.members is None else listed & market.members


def writable(array: np.ndarray) -> np.ndarray:
    """numba compiles again for each layout of array, so kernels get only one."""
    array = np.ascontiguousarray(array, float)
    return array if array.flags.writeable else array.copy()


def trailing_volatility(market: Market) -> np.ndarray:
    """Of one bar's return."""
    return market.by_ticker(
        lambda close: close.pct_change().rolling(VOLATILITY_BARS, LEAST_VOLATILITY_BARS).std(),
        market.close,
        carried=True,
    )


def average_true_range(market: Market, bars: int) -> np.ndarray:
    """Wilder's, which starts from a plain mean."""

    def average(high: pd.DataFrame, low: pd.DataFrame, close: pd.DataFrame) -> pd.DataFrame:
        ranges = np.fmax(high, close.shift()) - np.fmin(low, close.shift())
        ranges.iloc[bars - 1 : bars] = ranges.iloc[:bars].mean().to_numpy()
        ranges.iloc[: bars - 1] = np.nan
        return ranges.ewm(alpha=1 / bars, adjust=False).mean()

    return market.by_ticker(average, market.high, market.low, market.close, carried=True)


def liquidity(market: Market) -> tuple[np.ndarray, np.ndarray]:
    """From the bars before each: the usual volume, and the impact for each root of a share.

    An order moves the price by its volatility times the root of its share of the volume. A ticker
    without volume is taken to cost nothing.
    """
    volume = market.by_ticker(
        lambda traded: traded.rolling(_LIQUIDITY_BARS, 1).mean(), market.volume, carried=True
    )
    volatility = market.by_ticker(
        lambda close: close.pct_change().rolling(_LIQUIDITY_BARS, 2).std(),
        market.close,
        carried=True,
    )
    impact = volatility / np.sqrt(np.where(volume > 0, volume, np.nan))
    return tuple(np.pad(np.nan_to_num(table[:-1]), ((1, 0), (0, 0))) for table in (volume, impact))  # type: ignore[return-value]
