"""Turns a market, targets and settings into the arrays that the trading rules read."""

from dataclasses import replace

import numpy as np
import pandas as pd

from feeds.frequency import usual_bars_per_year
from feeds.market import Market
from signals.compiled import compiled
from signals.outputs import carry_forward
from signals.targets import Targets
from strategies.core.trading.book import NEVER, Changes, Rules, Tape
from strategies.core.trading.settings import Trading

DELISTING_BARS = 5  # fewer missing bars at the end may be a holiday
VOLATILITY_BARS = 60
_LEAST_VOLATILITY_BARS = 20
NO_SCALE = np.empty((0, 0))
NO_CHANGES = Changes(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), NO_SCALE)
_FOR_EVER = 10**12  # bars; many more would overflow
_NEVER_BARRED = np.empty((0, 0), np.int64)


def tape_of(market: Market, start: int = 0) -> Tape:
    prices = [market.open, market.high, market.low]
    if not market.true_open[start:].all():
        prices = [np.where(market.true_open, price, market.close) for price in prices]
    if market.halted is not None:
        prices = [np.where(market.halted, np.nan, price) for price in prices]
    mark, delisted_at = market.close, np.full(len(market.tickers), NEVER)
    if not market.is_complete:
        mark = np.nan_to_num(carry_forward(mark))
        given_up = market.last_rows + DELISTING_BARS
        delisted_at = np.where(given_up < len(market), given_up - start, NEVER)
    arrays = (writable(array[start:]) for array in (*prices, mark, market.unadjusted))
    return Tape(*arrays, delisted_at, _barred_at(market, start))  # type: ignore[call-arg]


def _barred_at(market: Market, start: int) -> np.ndarray:
    if market.members is None or market.members.all():
        return _NEVER_BARRED
    allowed = np.vstack([market.members[start], market.members[start:-1]])  # by the close before
    bars = np.where(allowed, NEVER, np.arange(len(allowed))[:, None])
    return np.ascontiguousarray(np.minimum.accumulate(bars[::-1])[::-1])


def holdable(market: Market) -> np.ndarray:
    """Dates x tickers: the members that have been listed, and not yet given up."""
    listed = np.logical_or.accumulate(market.has_bar, axis=0)
    listed &= np.arange(len(market))[:, None] < market.last_rows + DELISTING_BARS
    return listed if market.members is None else listed & market.members


def writable(array: np.ndarray) -> np.ndarray:
    """numba compiles again for each layout of array, so kernels get only one."""
    array = np.ascontiguousarray(array, float)
    return array if array.flags.writeable else array.copy()


def rules_of(trading: Trading, cash: float) -> Rules:
    return Rules(
        hold_bars=float(min(trading.hold_bars or 0, _FOR_EVER)),
        stop_loss=trading.stop_loss or 0.0,
        take_profit=trading.take_profit or 0.0,
        trailing_stop=trading.trailing_stop or 0.0,
        rebalance_bars=float(min(trading.rebalance_bars or 0, _FOR_EVER)),
        fixed_stake=0.0 if trading.compound else float(cash),
    )


def first_target(targets: Targets, trading: Trading, row: int = 0) -> int | None:
    """The first row from `row` on that has a target which can be sized."""
    values, first = targets.values, row
    if np.isnan(values[row, 0]):
        missing = np.isnan(values[row:]).ravel()
        if missing[cell := int(missing.argmin())]:
            return None
        first += cell // values.shape[1]
    return max(first, _LEAST_VOLATILITY_BARS) if trading.target_volatility else first


def changes_of(targets: Targets, trading: Trading, market: Market, start: int) -> Changes:
    """The changes of target from row `start` on. The account starts flat."""
    if market.members is not None:
        targets = replace(targets, values=np.where(market.members, targets.values, 0.0))
        if targets.share < 1 and market.has_outsiders:
            # The members of the day share the account, so a joiner's part comes from the others.
            count = np.maximum(holdable(market).sum(axis=1, keepdims=True), 1)
            targets = replace(targets, values=targets.values / count, share=1.0)
    values, scale = targets.values, NO_SCALE
    if trading.target_volatility:
        volatility = _trailing_volatility(market)
        values = np.where(np.isnan(volatility), np.nan, values)
        ratio = trading.target_volatility / np.maximum(volatility, trading.target_volatility)
        scale = writable(ratio[start:])
    lowest = -1.0 if trading.allow_short else 0.0
    if targets.share * values.shape[1] * trading.size > 1 + 1e-9:
        values = values / np.maximum(gross_weight(targets, trading), 1.0)[:, None]
    events = _events(writable(values[start:]), targets.share * trading.size, lowest)
    return Changes(*events, scale)


def gross_weight(targets: Targets, trading: Trading) -> np.ndarray:
    """What each date's targets ask for, as a part of the account. Rounding counts as exactly 1."""
    held = np.abs(targets.values) if trading.allow_short else np.maximum(targets.values, 0)
    gross = np.nansum(held, axis=1) * targets.share * trading.size
    return np.where(np.abs(gross - 1) < 1e-9, 1.0, gross)


def _trailing_volatility(market: Market) -> np.ndarray:
    """Yearly, from each ticker's own last bars."""
    volatility = np.full(market.close.shape, np.nan)
    for column in range(len(market.tickers)):
        rows = market.has_bar[:, column]
        returns = pd.Series(market.close[rows, column]).pct_change()
        volatility[rows, column] = returns.rolling(VOLATILITY_BARS, _LEAST_VOLATILITY_BARS).std()
    return carry_forward(volatility) * usual_bars_per_year(market.index[:1000]) ** 0.5


@compiled
def _events(
    values: np.ndarray, size: float, lowest: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Pages that are never written cost nothing, so room for the most is cheaper than counting.
    bars, tickers = np.empty(values.size, np.int64), np.empty(values.size, np.int64)
    weights, previous = np.empty(values.size), np.zeros(values.shape[1])
    count, width, cells = 0, values.shape[1], values.ravel()
    for cell in range(len(cells)):
        value = cells[cell]
        if cell >= width and value == cells[cell - width]:
            continue
        bar, ticker = divmod(cell, width)
        value = lowest if value < lowest else value
        if value != previous[ticker] and not np.isnan(value):
            bars[count], tickers[count], weights[count] = bar, ticker, value * size
            previous[ticker] = value
            count += 1
    return bars[:count], tickers[:count], weights[:count]
