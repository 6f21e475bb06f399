"""One whole search of one market: the unit that is repeated on each mirror."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtests.engine.window import Terms, Window
from backtests.evidence.gain import Returns
from feeds.intervals import DAY, Interval
from feeds.market import Market
from signals import features
from signals.compiled import compiled
from signals.features.others import own_features
from signals.features.tables import FeatureTables
from signals.features.windows import total
from signals.mining.rules.conditions import Stepped, stepped
from signals.mining.rules.model import CORE_FEATURES, MOST_GAIN
from signals.mining.rules.screen import (
    LEAST_OCCASIONS,
    Found,
    SteppedRows,
    feature_sets,
    rule_count,
    screen,
)
from signals.models.labels import CROWD
from strategies.core.plugins.source import Source
from strategies.core.trading.book import NEVER
from strategies.core.trading.inputs import holdable

HORIZONS = (1, 5, 21)
FINALISTS = 25  # of each length and horizon
_DEEP_WORK, _CROWD_DEEP_WORK = 300_000_000, 1_000_000_000  # sets of three features, times rows
_LEAST_DEEP = 10
_OF_THE_MARKET = ("market", "relative_return", "beta", "own_volatility")
_CROWD_FEATURES = ("beta_60", "own_volatility_60", "market_return_20", "market_volatility_20")
_STACKED_CELLS = 20_000_000
# One crash must not set the skew of every rule, so moves are capped: at so many deviations, unless
# larger ones come more often than a freak does.
_MOST_SKEWING, _FREAK_SHARE, _FEWEST_FREAKS = 8, 0.001, 3
_DECAY, _CALMEST = 0.94, 0.2  # as in the luck test


class Finalist(NamedTuple):
    """A rule as its file trades it: in from an occasion until `horizon` bars after the last."""

    rule: Found  # with the score of those trades
    trades: int
    gain: float  # of a trade, on average, after costs and beyond the market's
    most_held: int  # at once


@dataclass(frozen=True, eq=False)
class Miner:
    """Everything about a search but its prices. It scores the bars from row `start` on."""

    terms: Terms
    start: int
    depth: int
    own: Source | None = None

    def __call__(self, market: Market) -> "Mine":
        return Mine(self, market)

    def counted(self, market: Market) -> np.ndarray:
        """Dates x tickers: the closes at which a rule is asked."""
        counted = market.has_bar & holdable(market)
        counted[: self.start] = counted[-2:] = False
        return counted

    def is_crowd(self, market: Market) -> bool:
        """Whether a usual date has enough tickers to be set against one another."""
        counts = self.counted(market).sum(axis=1)
        return bool(counts.any() and np.median(counts[counts > 0]) >= CROWD)

    def candidates(self, market: Market, own: list[str]) -> list[tuple[str, bool]]:
        """Features, and whether each is ranked, in the order in which a deep search takes them."""
        outside = []
        for name in (one for one in (*market.extra_columns, *market.extra_tables) if "." in one):
            source, _, column = name.partition(".")
            if not any(extra.is_price for extra in market.extras if extra.name == source):
                outside += [name, f"{name}:change_1", f"{name}:change_20"]
            elif column == "close":
                outside += [name, *(f"{name}:return_{bars}" for bars in (1, 5, 20))]
        bar = Interval.of(market.index)
        dates = (
            ["hour"] * bar.is_intraday
            + ["weekday", "day_of_month"] * (bar.length <= DAY)
            + ["month"]
        )
        if not self.is_crowd(market):
            rest = [name for name in features.NAMES if not name.startswith(_OF_THE_MARKET)]
            return [
                (name, False)
                for name in dict.fromkeys([*own, *outside, *CORE_FEATURES, *dates, *rest])
            ]
        names = dict.fromkeys([*own, *outside, *CORE_FEATURES, *_CROWD_FEATURES])
        is_shared = (*market.extra_columns, "market_")
        return [
            (name, is_rank)
            for name in names
            for is_rank in ((False,) if name.startswith(is_shared) else (True, False))
        ] + [(name, False) for name in dates]

    def deep(self, market: Market, rows: int, count: int) -> int:
        """How many of `count` features a rule of three conditions can draw on."""
        most = _CROWD_DEEP_WORK if self.is_crowd(market) else _DEEP_WORK
        affordable = [size for size in range(count + 1) if comb(size, 3) * rows <= most]
        return min(max(*affordable, _LEAST_DEEP), count)


class Mine:
    """Tables are tickers x dates, and hold what follows each close."""

    def __init__(self, miner: Miner, market: Market) -> None:
        self.miner, self.market, self.window = miner, market, Window(market, 0, miner.terms)
        self.counted, self.is_crowd = miner.counted(market), miner.is_crowd(market)
        self.stepped = list(self._stepped())
        self._steps = {one: part.steps for part in self.stepped for one in part.conditions}
        rows = int(self.counted.sum())
        self.deep = miner.deep(market, rows, len(self.stepped))
        self._sets = feature_sets(len(self.stepped), miner.depth, self.deep)

    def _stepped(self) -> Iterator[Stepped]:
        panel, own = self.market.panel(copy=False), self.miner.own
        tables = own_features(own.module().features, panel) if own else {}
        wanted = self.miner.candidates(self.market, list(tables))
        names, size = list(dict(wanted)), max(1, _STACKED_CELLS // self.market.close.size)
        for first in range(0, len(names), size):
            some = names[first : first + size]
            for name, values in zip(
                some, FeatureTables(panel, some, tables).stacked(), strict=True
            ):
                for is_rank in (True, False):
                    if (name, is_rank) in wanted:
                        table = pd.DataFrame(values, copy=False)
                        table = (
                            features.rank(table.where(panel.members.to_numpy()))
                            if is_rank
                            else table
                        )
                        for steps, ones in stepped(name, table.to_numpy(), self.counted, is_rank):
                            yield Stepped(np.ascontiguousarray((steps * self.counted).T), ones)

    @cached_property
    def _next_opens(self) -> np.ndarray:
        """Dates x tickers: the row of the first open after each close, or the number of rows."""
        opens = self.window.tape.open
        rows = np.where(np.isnan(opens), len(opens), np.arange(len(opens))[:, None])
        later = np.minimum.accumulate(rows[:0:-1])[::-1]
        return np.vstack([later, np.full(opens.shape[1], len(opens))]).astype(np.int32)

    @cached_property
    def _returns(self) -> tuple[np.ndarray, np.ndarray]:
        """From the next row's open to the next open, beyond the market's; and one over its size.

        In a crowd the market is taken out date by date, and otherwise only its mean return is.
        """
        tape, usual = self.window.tape, Returns.of(self.window)
        ends = np.vstack([self._next_opens[1:], self._next_opens[-1:]])
        # A ticker whose prices end is sold at its last close.
        prices = np.vstack([tape.open, np.where(tape.delisted_at == NEVER, np.nan, tape.mark[-1])])
        moves = np.take_along_axis(prices, ends, 0) / prices[1:] - 1
        moves[: self.miner.start] = moves[-2:] = np.nan
        known, rows = ~np.isnan(moves), np.arange(len(moves))[:, None]
        moves[~known] = 0.0
        whole = self.counted & known & (ends == rows + 2)
        market, past, betas = (
            Returns(moves, known, whole).average(moves),
            usual.values,
            usual.betas(),
        )
        if self.is_crowd:
            past = past - usual.known * np.outer(usual.average(past), betas)
            level = np.r_[0.0, market.cumsum()]
            moves -= known * betas * (level[ends - 1] - level[rows])
        else:
            moves -= known * betas * moves[known & self.counted].mean()
        mean = np.square(past).sum() / max(usual.known.sum(), 1) or 1.0
        squares = np.where(usual.known, np.square(past), np.nan)
        recent = pd.DataFrame(np.r_[np.full((1, moves.shape[1]), mean), squares])
        recent = recent.ewm(alpha=1 - _DECAY, adjust=False, ignore_na=True).mean().to_numpy()
        scale = 1 / np.sqrt(np.maximum(recent, _CALMEST**2 * mean))
        return np.ascontiguousarray(moves.T), np.ascontiguousarray(scale.T)

    @cached_property
    def gains(self) -> np.ndarray:
        """In units of each ticker's recent volatility, without any mean that this leaves."""
        return self._centred(self._returns[0] * self._returns[1])

    def _centred(self, gains: np.ndarray) -> np.ndarray:
        is_move, counted = self._returns[0] != 0, self.counted.T
        return gains - is_move * (gains[counted].sum() / max(is_move[counted].sum(), 1))

    @cached_property
    def cells(self) -> SteppedRows:
        """Clipped, so that the finalists do not rest on a few wild bars.

        Their own scores are not: without its rare leaps, a lottery stock would seem to fall.
        """
        counted, ahead = self.counted.T, []
        gains = self._centred(np.clip(self.gains, -MOST_GAIN, MOST_GAIN)).T
        for bars in HORIZONS:
            sums = total(np.pad(gains, ((0, bars - 1), (0, 0))), bars)[bars - 1 :]
            sums = np.take_along_axis(sums, self._next_opens - 1, 0)
            ahead.append(sums.T[counted].astype(np.float32))
        steps = np.array([one.steps[counted] for one in self.stepped], np.uint8)
        conditions = [one.conditions for one in self.stepped]
        cost = self._round_trip * self._returns[1][counted].mean()
        return SteppedRows(
            steps.reshape(-1, len(ahead[0])), conditions, np.transpose(ahead), HORIZONS, cost
        )

    @property
    def rules_searched(self) -> int:
        return rule_count(self.cells, self._sets)

    @cached_property
    def _round_trip(self) -> float:
        costs = self.window.costs
        return 2 * (costs.commission + costs.slippage) + costs.sell_tax

    def held(self, rule: Found) -> np.ndarray:
        """Whether a ticker is held from the open after each close."""
        fires = np.ones(self.counted.T.shape, bool)
        for one in rule.conditions:
            steps = self._steps[one]
            fires &= steps - np.uint8(one.first) <= one.last - one.first  # unsigned, so it wraps
        return _held(fires, *self._calendar, rule.horizon)

    @cached_property
    def _calendar(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that count towards a hold, as in the rule's file; and those that allow one."""
        has_bar, allowed = self.market.has_bar | self.is_crowd, holdable(self.market)
        return np.ascontiguousarray(has_bar.T), np.ascontiguousarray(allowed.T)

    @cached_property
    def _moments(self) -> np.ndarray:
        """Each ticker's mean square and cube of a bar's gain."""
        sizes = np.abs(self.gains[self.counted.T])
        freaks = min(max(_FEWEST_FREAKS / len(sizes), _FREAK_SHARE), 1)
        most = max(_MOST_SKEWING, np.quantile(sizes, 1 - freaks))
        gains = np.clip(self.gains, -most, most) * self.counted.T
        squares = np.square(gains)
        sums = np.array([squares.sum(axis=1), np.einsum("ij,ij->i", squares, gains)])
        return sums / np.maximum(self.counted.sum(axis=0), 1)

    def traded(self, rule: Found) -> Finalist | None:
        """None if it has too few separate occasions. Tickers on one date count as one trial."""
        borrowing = (rule.side < 0) * self.window.costs.borrow_rate / self.window.bars_per_year
        held = self.held(rule)
        score, trades, occasions, gain, most = _score(
            held, self.gains, *self._returns, rule.side, self._round_trip, borrowing
        )
        if occasions < LEAST_OCCASIONS:
            return None
        bars = np.count_nonzero(held, axis=1)
        squares, cubes = self._moments @ bars
        skew = rule.side * cubes / squares**1.5 if squares else 0.0
        if not self.is_crowd:  # the mean that was taken out is partly of the rule's own bars
            rest = 1 - min(bars.sum() / self.cells.steps.shape[1], 0.5)
            score, skew = score / np.sqrt(rest), skew * (2 * rest - 1) / np.sqrt(rest)
        score = _without_skew(score, skew)
        score = score if gain > 0 else min(score, 0.0)  # calm bars count more, but earn no more
        return Finalist(rule._replace(score=score), trades, gain / trades, most)

    def finalists(self, keep: int = FINALISTS) -> list[Finalist]:
        return [one for one in map(self.traded, screen(self.cells, self._sets, keep)) if one]

    def noise(self, share: float) -> float:
        """The error of the mean return a bar of a rule that is held on this share of them."""
        moves = self._returns[0][self.counted.T]
        return float(moves.std() / np.sqrt(share * len(moves)))


def _without_skew(score: float, skew: float) -> float:
    """Hall's (1992) correction of a t-statistic, for the skew of the sum behind it.

    Where falls are rarer and longer than rises, many rules miss them all by chance and look
    steady. A mirrored market has no skew, so its best rule would set too low a bar.
    """
    return score + skew * (2 * score**2 + 1) / 6 + skew**2 * score**3 / 27


@compiled
def _held(fires: np.ndarray, passes: np.ndarray, allowed: np.ndarray, bars: int) -> np.ndarray:
    for ticker in range(len(fires)):
        left = 0
        for row in range(fires.shape[1]):
            left = (bars if fires[ticker, row] else left - passes[ticker, row]) * allowed[
                ticker, row
            ]
            fires[ticker, row] = left > 0
    return fires


@compiled
def _score(
    held: np.ndarray, gains: np.ndarray, moves: np.ndarray, scale: np.ndarray, side: int,
    round_trip: float, borrowing: float,
) -> tuple[float, int, int, float, int]:  # fmt: skip
    dates = held.shape[1] - 2
    by_date, entries = np.zeros(dates), np.zeros(dates, np.int64)
    counts, gain = np.zeros(dates, np.int64), 0.0
    for ticker in range(len(held)):
        for row in range(dates):
            if held[ticker, row]:
                is_entry = row == 0 or not held[ticker, row - 1]
                cost = round_trip * is_entry + borrowing
                by_date[row] += side * gains[ticker, row] - cost * scale[ticker, row]
                gain += side * moves[ticker, row] - cost
                entries[row] += is_entry
                counts[row] += 1
    total = squares = 0.0
    trades = occasions = most = 0
    for row in range(dates):
        total, squares = total + by_date[row], squares + by_date[row] ** 2
        trades, occasions = trades + entries[row], occasions + (entries[row] > 0)
        most = max(most, counts[row])
    return total / np.sqrt(squares) if squares else 0.0, trades, occasions, gain, most
