"""Markets that look like the real one, but in which no direction can be foreseen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from feeds.extra import Extra
from feeds.market import Market
from signals.outputs import carry_forward

_PRICES = ("open", "high", "low", "close")
_LARGEST_RISE = np.log(1.75)  # the mirror image of a larger one would leave next to nothing


def mirrored(market: Market, random: np.random.Generator) -> Market:
    """Flip each date's bars at random around the previous close, keeping each ticker's drift.

    Volume, volatility clustering and correlation survive. Extras that are prices share the flips.
    """
    flips = random.random(len(market)) < 0.5
    prices = _flip([getattr(market, name) for name in _PRICES], flips)
    extras = tuple(
        _mirrored_extra(extra, market.index, flips, random) if extra.is_price else extra
        for extra in market.extras
    )
    return replace(market, extras=extras, **dict(zip(_PRICES, prices, strict=True)))  # type: ignore[arg-type]


def _flip(prices: list[np.ndarray], flips: np.ndarray) -> list[np.ndarray]:
    close = np.log(prices[3])
    previous = np.full(close.shape, np.nan)
    previous[1:] = carry_forward(close)[:-1]
    first_bar = np.isnan(previous)
    previous[first_bar] = close[first_bar]
    opens, highs, lows = (np.log(price) - previous for price in prices[:3])
    moves = close - previous

    flippable = ~first_bar & (np.maximum(moves, opens) < _LARGEST_RISE)
    flip = flips[:, None] & flippable
    new_moves, new_opens = (_reflect(part, flippable, flip) for part in (moves, opens))
    # The wicks swap ends, and stay attached to the body so that every bar is a possible one.
    upper, lower = highs - np.maximum(opens, moves), np.minimum(opens, moves) - lows
    new_highs = np.maximum(new_opens, new_moves) + np.where(flip, lower, upper)
    new_lows = np.minimum(new_opens, new_moves) - np.where(flip, upper, lower)

    shifts = np.nan_to_num(new_moves - moves)
    base = previous + np.cumsum(shifts, axis=0) - shifts
    return [np.exp(base + part) for part in (new_opens, new_highs, new_lows, new_moves)]


def _reflect(log_returns: np.ndarray, flippable: np.ndarray, flip: np.ndarray) -> np.ndarray:
    """Reflect simple returns around their mean, which then is what every bar can expect.

    Reflecting the logarithms would make volatile bars earn more, and so flatter calm-seeking rules.
    """
    returns = np.where(flippable, np.expm1(log_returns), 0.0)
    drift = returns.sum(axis=0) / np.maximum(flippable.sum(axis=0), 1)
    return np.log1p(2 * drift - returns, out=log_returns.copy(), where=flip)


def _mirrored_extra(
    extra: Extra, index: pd.DatetimeIndex, flips: np.ndarray, random: np.random.Generator
) -> Extra:
    table = extra.table
    rows = index.get_indexer(table.index)
    shared = np.where(rows >= 0, flips[rows], random.random(len(table)) < 0.5)
    prices = _flip(
        [table.get(name, table["close"]).to_numpy(float)[:, None] for name in _PRICES], shared
    )
    columns = {
        name: price[:, 0] for name, price in zip(_PRICES, prices, strict=True) if name in table
    }
    return replace(extra, table=table.assign(**columns))
