"""The features' formulas, on arrays of bars x tickers. Row t uses rows up to t."""

from functools import cached_property

import numpy as np

from signals.features.windows import (
    covariance,
    deviation,
    earlier,
    highest,
    lowest,
    mean,
    ratio,
    smoothed,
    total,
)


class PriceArrays:
    """Each ticker's own bars, and the market's return on them."""

    def __init__(self, *tables: np.ndarray) -> None:
        self.open, self.high, self.low, self.close, self.volume, self.market = tables

    @cached_property
    def previous(self) -> np.ndarray:
        return earlier(self.close)

    @cached_property
    def returns(self) -> np.ndarray:
        return self.close / self.previous - 1

    @cached_property
    def range(self) -> np.ndarray:
        return self.high - self.low

    @cached_property
    def market_growth(self) -> np.ndarray:
        return np.log1p(self.market)


def past_return(close: np.ndarray, bars: int) -> np.ndarray:
    return close / earlier(close, bars) - 1


def average_gap(close: np.ndarray, bars: int) -> np.ndarray:
    gap = close / mean(close, bars) - 1
    return gap * (np.abs(gap) > 1e-14)


def rsi(close: np.ndarray, bars: int) -> np.ndarray:
    change = close - earlier(close)
    is_first = np.isnan(change) & ~np.isnan(close)
    change[is_first] = 0.0
    rises, moves = (smoothed(part, 1 / bars) for part in (np.maximum(change, 0), np.abs(change)))
    return 100 * ratio(rises, moves, 0.5) + 0 * earlier(close, bars)


def stochastic(high: np.ndarray, low: np.ndarray, close: np.ndarray, bars: int) -> np.ndarray:
    floor = lowest(low, bars)
    return 100 * ratio(close - floor, highest(high, bars) - floor, 0.5)


def over_average(table: np.ndarray, bars: int) -> np.ndarray:
    return ratio(table, mean(table, bars), 1.0)


def average_true_range(
    high: np.ndarray, low: np.ndarray, close: np.ndarray, bars: int
) -> np.ndarray:
    """Wilder's, in money."""
    before = earlier(close)
    return smoothed(np.fmax(high, before) - np.fmin(low, before) + 0 * close, 1 / bars, bars - 1)


def macd(close: np.ndarray, slow: int) -> np.ndarray:
    return (
        smoothed(close, 2 / 13) / smoothed(close, 2 / (slow + 1)) - 1 + 0 * earlier(close, slow - 1)
    )


def skew(returns: np.ndarray, bars: int) -> np.ndarray:
    squares = returns * returns
    centre, spread = mean(returns, bars), deviation(returns, bars)
    third = mean(squares * returns, bars) - centre * (3 * mean(squares, bars) - 2 * centre * centre)
    return ratio(third * (bars * bars / (bars - 1) / (bars - 2)), spread * spread * spread)


def correlation(one: np.ndarray, other: np.ndarray, bars: int) -> np.ndarray:
    return ratio(covariance(one, other, bars), deviation(one, bars) * deviation(other, bars))


def beta(prices: PriceArrays, bars: int) -> np.ndarray:
    market = prices.market + 0 * prices.returns
    return ratio(covariance(prices.returns, market, bars), covariance(market, market, bars), 1.0)


def own_volatility(prices: PriceArrays, bars: int) -> np.ndarray:
    shared = correlation(prices.returns, prices.market, bars)
    return deviation(prices.returns, bars) * np.sqrt(np.maximum(1 - shared * shared, 0))


def market_return(prices: PriceArrays, bars: int) -> np.ndarray:
    return np.expm1(total(prices.market_growth, bars))


def money_flow(prices: PriceArrays, bars: int) -> np.ndarray:
    pressure = ratio(2 * prices.close - prices.high - prices.low, prices.range)
    return ratio(total(pressure * prices.volume, bars), total(prices.volume, bars))
