"""Markets that look like the real one, but in which no direction can be foreseen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backtests.engine.window import Terms, Window
from backtests.evidence.gain import Returns
from backtests.evidence.ties import Ties, log_levels
from feeds.extra import Extra
from feeds.intervals import Interval
from feeds.market import Market

_PRICES = ("open", "high", "low", "close")
_LARGEST_RISE = 0.75  # the mirror image of a larger one would leave next to nothing
_JUMP_DEVIATIONS, _MOST_JUMPS, _NEARBY_BARS = 8, 0.02, 41
_MEDIAN_DEVIATION = 0.6745  # of a normal distribution, in standard deviations


class Mirror:
    """Flips each date's bars at random. Volume, volatility clustering and correlation survive.

    A bar is reflected around its ticker's beta times the market's mean, so no ticker has an edge to
    be learned. With `held`, each ticker keeps exactly the mean return that it had.
    """

    def __init__(self, market: Market, terms: Terms, held: bool = False) -> None:
        self.market = market
        self._bars = _Reflection(Window(market, 0, terms), held)
        self._level = log_levels(market) if market.extras else {}
        self._extras = [self._mirror_of(extra) for extra in market.extras]

    def __call__(self, random: np.random.Generator) -> Market:
        flips = (random.random(len(self.market)) < 0.5) & ~self._bars.jumps
        mirror = replace(self.market, **self._bars.flipped(flips))
        shift = (
            {name: level - self._level[name] for name, level in log_levels(mirror).items()}
            if self._level
            else {}
        )
        extras = []
        for extra, follower in zip(self.market.extras, self._extras, strict=True):
            if isinstance(follower, Ties):
                table = follower.shifted(shift)
            else:
                rows = self.market.index.get_indexer(extra.table.index)
                shared = np.where(rows >= 0, flips[rows], random.random(len(rows)) < 0.5)
                prices = follower.flipped(shared).items()
                table = extra.table.assign(**{k: v[:, 0] for k, v in prices if k in extra.table})
            extras.append(replace(extra, table=table))
        return replace(mirror, extras=tuple(extras))

    def _mirror_of(self, extra: Extra) -> "_Reflection | Ties":
        """Prices share the coins, unless one of their bars spans many of ours."""
        table, index = extra.table, self.market.index
        if not extra.is_price or len(table) < 2 or Interval.of(table.index) > Interval.of(index):
            return Ties(extra, index, self._level)
        bars = pd.DataFrame({name: table.get(name, table["close"]) for name in _PRICES})
        kept = table.index.isin(index[self._bars.jumps])
        return _Reflection(Window(Market.from_bars({"": bars}), 0, Terms()), False, kept)


class _Reflection:
    """Simple returns are reflected: in logarithms, wild bars would earn more than calm ones."""

    def __init__(self, window: Window, held: bool, jumps: np.ndarray | None = None) -> None:
        market, returns = window.market, Returns.of(window)
        self.jumps = np.r_[False, _jumps(returns, market.index)] if jumps is None else jumps
        self._held, self._returns = held, returns
        previous = np.vstack([market.close[:1], window.tape.mark[:-1]])
        self._previous = np.where(previous > 0, previous, market.close)
        self._open, self._close = (price / self._previous for price in (market.open, market.close))
        self._upper = market.high / np.maximum(market.open, market.close)
        self._lower = market.low / np.minimum(market.open, market.close)

        small = np.maximum(self._open, self._close)[1:] < 1 + _LARGEST_RISE
        free = small & ~self.jumps[1:, None]
        rest = Returns(returns.values * free, returns.known & free, returns.counted & free)
        self._free = np.vstack([np.zeros_like(free[:1]), rest.known])
        gaps = np.where(rest.known, self._open[1:] - 1, 0.0)
        if held:
            gap, move = rest.mean_of(gaps), rest.mean_of(rest.values)
        else:
            betas, dates = returns.betas(), max(1, rest.counted.any(axis=1).sum())
            gap, move = (betas * rest.average(part).sum() / dates for part in (gaps, rest.values))
        self._other_open = 2 * (1 + gap) - self._open
        self._other_close = 2 * (1 + move + window.cash_return[:, None]) - self._close

    def flipped(self, flips: np.ndarray) -> dict[str, Any]:
        flip = flips[:, None] & self._free
        opens = np.where(flip, self._other_open, self._open)
        closes = np.where(flip, self._other_close, self._close)
        if self._held:
            surplus = np.nansum(closes - self._close, axis=0)
            closes -= self._free * surplus / np.maximum(self._free.sum(axis=0), 1)
        changes = closes / self._close
        base = self._previous * np.nancumprod(changes, axis=0) / changes
        opens, closes = opens * base, closes * base
        # The wicks swap ends, and stay attached to the body so that every bar is a possible one.
        highs = np.maximum(opens, closes) * np.where(flip, 1 / self._lower, self._upper)
        lows = np.minimum(opens, closes) * np.where(flip, 1 / self._upper, self._lower)
        return dict(zip(_PRICES, (opens, highs, lows, closes), strict=True))


def _jumps(returns: Returns, index: pd.DatetimeIndex) -> np.ndarray:
    """The market's rare leaps. Crashes that became booms would make dip buying look skilful.

    A leap is judged by the bars around it. By one measure for all, wild spells would hold all the
    leaps, and so lose in every mirror. An intraday bar after a night is set against its like.
    """
    sizes, jumps = np.abs(returns.average(returns.values)), np.zeros(len(index) - 1, bool)
    new_day = np.diff(index.normalize().asi8) != 0
    for like in (new_day, ~new_day):
        if len(rows := np.flatnonzero(like & (sizes > 1e-12))):
            usual = pd.Series(sizes[rows]).rolling(_NEARBY_BARS, 1, center=True).median()
            leaps = sizes[rows] / usual.to_numpy() * _MEDIAN_DEVIATION
            jumps[rows] = leaps > max(_JUMP_DEVIATIONS, np.quantile(leaps, 1 - _MOST_JUMPS))
    return jumps
