"""What a run earned beyond what its market exposure explains, bar by bar."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtests.engine.account import Account
from backtests.engine.window import Window
from strategies.core.trading.book import CLOSE

_DECAY = 0.94
_CALMEST = 0.2  # of the usual volatility; or the first move after a flat spell would be everything
_PRIOR_BARS = 5  # of a beta of 1, so that a ticker with a few bars gets no wild one
_FOUR_IN_FIVE = 1.645 + 0.842  # standard errors that a one-sided 5% test finds 80% of the time


class Score(NamedTuple):
    """Gains are yearly returns before costs. `latest` is the whole gain in the latest third."""

    statistic: float
    selection: float
    timing: float
    latest: float


@dataclass(frozen=True)
class Returns:
    """Each bar's returns above cash, dates x tickers, from the second bar of a window on."""

    values: np.ndarray  # 0 where `known` is False
    known: np.ndarray
    counted: np.ndarray  # the cells that make up the market: the members', if there are any

    @classmethod
    def of(cls, window: Window) -> "Returns":
        mark, members = window.tape.mark, window.market.members
        known = (mark[:-1] > 0) & window.market.has_bar[window.start + 1 :]
        values = np.divide(mark[1:], mark[:-1], out=np.ones(known.shape), where=known)
        values -= 1 + window.cash_return[1:, None] * known
        counted = known
        if members is not None:
            counted = known & members[window.start : -1]
            counted |= known & ~counted.any(axis=1, keepdims=True)
        return cls(values, known, counted)

    def average(self, values: np.ndarray) -> np.ndarray:
        """Across the market on each date."""
        count = np.maximum(self.counted.sum(axis=1), 1)
        return np.einsum("ij,ij->i", values, self.counted) / count

    def mean_of(self, values: np.ndarray) -> np.ndarray:
        """Of each ticker, over its own bars."""
        return np.einsum("ij,ij->j", values, self.known) / np.maximum(self.known.sum(axis=0), 1)

    def betas(self) -> np.ndarray:
        market = self.average(self.values)
        swings = market - market.mean()
        prior = _PRIOR_BARS * float(swings @ swings) / len(swings) or 1.0
        bars = np.maximum(self.known.sum(axis=0), 1)
        totals, squares = np.stack([swings, swings**2]) @ self.known
        moments = swings @ self.values - totals * self.values.sum(axis=0) / bars
        return (moments + prior) / (squares - totals**2 / bars + prior)

    def volatility(self) -> np.ndarray:
        """The tickers' usual move, as the bars before each one put it."""
        squares = self.average(np.square(self.values))
        usual = squares.mean() or 1.0
        recent = pd.Series(np.r_[usual, squares[:-1]]).ewm(alpha=1 - _DECAY, adjust=False).mean()
        return np.sqrt(np.maximum(recent.to_numpy(), _CALMEST**2 * usual))


@dataclass(frozen=True)
class Gains:
    """Returns before costs, from the second bar of the window on."""

    selection: np.ndarray
    timing: np.ndarray
    volatility: np.ndarray
    bars_per_year: float

    @property
    def score(self) -> Score:
        """A wild bar says less about skill than a calm one, so each counts by its volatility."""
        whole = self.selection + self.timing
        scaled = whole / self.volatility
        spread = float(np.sqrt(scaled @ scaled))
        parts = self.selection, self.timing, whole[-max(1, len(whole) // 3) :]
        return Score(
            float(scaled.sum() / spread) if spread > 1e-9 else 0.0,
            *(float(part.mean() * self.bars_per_year) for part in parts),
        )

    @property
    def detectable(self) -> float:
        """The yearly gain that the test would find 4 times in 5, if it grows with volatility."""
        scaled = (self.selection + self.timing) / self.volatility
        error = np.sqrt(scaled @ scaled) / len(scaled) * self.volatility.mean()
        return float(_FOUR_IN_FIVE * error * self.bars_per_year)


def gains_of(account: Account) -> Gains:
    """Selection is what the holdings earned beyond their betas; timing comes from varying those."""
    window, returns = account.window, Returns.of(account.window)
    weights, betas = account.weights[:-1], returns.betas()
    market = returns.average(returns.values)
    exposure = (weights * returns.known) @ betas
    selection = np.einsum("ij,ij->i", weights, returns.values) - exposure * market
    timing = (exposure - exposure.mean()) * (market - market.mean()) + _since_the_fills(account)
    if len(betas) == 1:
        selection = np.zeros(len(market))
    else:
        picked = _picked_since_the_open(account, returns, betas)
        selection, timing = selection + picked, timing - picked
    return Gains(selection, timing, returns.volatility(), window.bars_per_year)


def own_timing_of(account: Account) -> Gains:
    """Each ticker against its own mean, so that knowing which ones won is of no use."""
    returns, weights = Returns.of(account.window), account.weights[:-1]
    swings = returns.values - returns.known * returns.mean_of(returns.values)
    timing = np.einsum("ij,ij->i", weights - returns.mean_of(weights), swings)
    timing += _since_the_fills(account)
    return Gains(np.zeros(len(timing)), timing, returns.volatility(), account.window.bars_per_year)


def _since_the_fills(account: Account) -> np.ndarray:
    """What each bar's orders made by its close, which the weights of the close before miss."""
    fills = account.fills
    closes = account.window.tape.mark[fills["bar"], fills["ticker"]]
    return account.per_bar(fills["shares"] * (closes - fills["quote"]))[1:]


def _picked_since_the_open(account: Account, returns: Returns, betas: np.ndarray) -> np.ndarray:
    tape, fills = account.window.tape, account.fills
    sessions = np.where(returns.known & (tape.open[1:] > 0), tape.mark[1:] / tape.open[1:] - 1, 0.0)
    rows, columns = fills["bar"] - 1, fills["ticker"]
    beyond = sessions[rows, columns] - betas[columns] * returns.average(sessions)[rows]
    traded = (
        fills["shares"] * fills["quote"] * returns.known[rows, columns] * (fills["kind"] != CLOSE)
    )
    return account.per_bar(traded * beyond)[1:]
