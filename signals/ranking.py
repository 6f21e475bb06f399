"""A signal that scores the tickers, and leaves the making of a portfolio to the framework."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from feeds.errors import InputError
from feeds.market import Market, Panel
from feeds.packing import OwnBars
from feeds.sessions import next_stamp, period_starts, session_numbers
from signals.base import UniverseSignal
from signals.features.across import rank
from signals.features.formulas import past_return
from signals.features.windows import deviation
from signals.outputs import as_table, blank_rows, carry_forward, on_bars
from signals.targets import REBALANCE, SCORE, Spread, Targets

Schedule = Literal["day", "week", "month", "quarter"]

_HOLIDAY_BARS = 5
_VOLATILITY_BARS = 60, 20  # the longer, once a ticker has that many


class Ranking(UniverseSignal):
    """Write `score`. The best are bought on a schedule, and the worst may be sold short.

    Example:
        from signals import Ranking

        class Momentum(Ranking):
            def score(self, panel):
                return panel.close.shift(21) / panel.close.shift(252)
    """

    top: float = Field(0.1, ge=0, description="tickers bought: a fraction, or a count from 1 up")
    bottom: float = Field(0, ge=0, description="tickers sold short; each side then takes half")
    schedule: Schedule = Field("month", description="each period's last score is traded")
    weighting: Literal["equal", "score", "inverse_volatility"] = Field(
        "equal", description="how a side is shared out"
    )
    within_groups: bool = Field(False, description="rank each ticker in its own group of --labels")
    buffer: float = Field(0, ge=0, description="a holding stays until it falls this much further")

    @model_validator(mode="after")
    def _can_be_chosen(self) -> Self:
        for name in ("top", "bottom", "buffer"):
            if (value := getattr(self, name)) > 1 and value % 1:
                raise ValueError(f"{name}={value:g} is neither a fraction below 1 nor a count")
        if not (self.top or self.bottom):
            raise ValueError("top and bottom are both 0, so nothing is held. Raise one")
        if max(self.top, self.bottom) < 1 < self.top + self.bottom:
            raise ValueError("top and bottom overlap. Make them add up to 1 or less")
        return self

    def score(self, panel: Panel) -> pd.DataFrame:
        """Dates x tickers, known at each close. Higher is better, and NaN is not ranked."""
        raise self._missing("score(self, panel)")

    def choice_rows(self, panel: Panel) -> np.ndarray:
        """The rows at whose close the portfolio is chosen."""
        index = panel.close.index
        index = index.insert(len(index), panel.next_stamp or next_stamp(index, panel.timezone))
        if self.schedule == "day":
            return np.flatnonzero(np.diff(session_numbers(index)))
        return period_starts(index, self.schedule) - 1

    def count(self, wanted: float, ranked: int) -> int:
        """How many tickers `top`, `bottom` or `buffer` comes to, of so many that are ranked."""
        return int(wanted) if wanted >= 1 or not wanted else max(1, round(wanted * ranked))

    def generate(self, panel: Panel) -> pd.DataFrame:
        scores = self._as_scores(self.score(panel), panel)
        weights = self._weights(*self.traded_scores(scores, panel), panel)
        return pd.DataFrame(weights, panel.close.index, panel.close.columns)

    def scores_on(self, market: Market, keep_walks: bool) -> tuple[np.ndarray, dict[str, Any]]:
        return self._as_scores(self.fresh().score(market.panel()), market.panel(copy=False)), {}

    def _as_scores(self, output: Any, panel: Panel) -> np.ndarray:
        what, index = f"{type(self).__name__}.score", panel.close.index
        output = on_bars(output, index, what, panel.next_stamp)
        scores = as_table(output, panel, what)
        output = output if isinstance(output, pd.DataFrame) else pd.DataFrame(scores, index)
        rows = index.get_indexer(output.index[blank_rows(output, index)])
        return unranked_on(rows, scores, panel)

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        if len(market.tickers) < 2 and market.next_stamp is None:
            raise InputError(
                f"{type(self).__name__} ranks tickers, so it needs several, and works best with "
                "hundreds. Give more with --ticker A,B,C or --data FILE."
            )
        (scores, walks), panel = self.scores_on(market, keep_walks), market.panel(copy=False)
        rows, traded = self.traded_scores(scores, panel)
        weights, is_order = self._weights(rows, traded, panel), np.zeros((len(scores), 1), bool)
        is_order[rows], scores = True, np.where(np.isinf(scores), np.nan, scores)
        scores[rows] = traded
        parts = {SCORE: scores, REBALANCE: np.broadcast_to(is_order, weights.shape)}
        return Targets(carry_forward(weights), 1.0, walks, parts)

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        return [(self.score, market.panel)]

    def traded_scores(self, scores: np.ndarray, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
        """The rows of choice that have any, and on each the scores of those that can be held."""
        rows, has_bar = self.choice_rows(panel), panel.close.notna().to_numpy()
        is_given = ~np.isnan(scores).all(axis=1)
        latest = np.maximum.accumulate(np.where(is_given, np.arange(len(scores)), -1))[rows]
        is_new = np.diff(latest, prepend=-1) > 0
        rows, latest = rows[is_new], latest[is_new]
        traded, is_listed = scores[latest], has_bar[rows]
        is_waiting = ~has_bar[latest]  # a ticker on holiday keeps the score of its last bar
        for back in range(1, _HOLIDAY_BARS):
            before = np.maximum(latest - back, 0)
            traded = np.where(is_waiting & np.isnan(traded), scores[before], traded)
            is_waiting, is_listed = (
                is_waiting & ~has_bar[before],
                is_listed | has_bar[np.maximum(rows - back, 0)],
            )
        traded[~(is_listed & panel.members.to_numpy(bool)[rows] & np.isfinite(traded))] = np.nan
        is_any = np.logical_or.accumulate(~np.isnan(traded).all(axis=1))
        return rows[is_any], traded[is_any]

    def _weights(self, rows: np.ndarray, scores: np.ndarray, panel: Panel) -> np.ndarray:
        """On every date, and NaN between the choices."""
        standing = self._standing(scores, panel)
        risks = _volatility(panel, rows) if self.weighting == "inverse_volatility" else scores
        weights, held = np.full(panel.close.shape, np.nan), np.zeros(scores.shape[1])
        for number, row in enumerate(rows):
            ranked = np.flatnonzero(~np.isnan(scores[number]))
            ranked = ranked[np.lexsort((-scores[number, ranked], -standing[number, ranked]))]
            wanted = np.array([self.count(one, len(ranked)) for one in (self.top, self.bottom)])
            wanted = wanted * len(ranked) // max(wanted.sum(), len(ranked))
            buffer, weights[row] = self.count(self.buffer, len(ranked)), 0.0
            if np.count_nonzero(wanted) < bool(self.top) + bool(self.bottom):
                wanted[:] = 0  # one ticker cannot be both sides
            for side, count in zip((1, -1), wanted, strict=True):
                near = ranked[::side][: count + buffer]
                near = near[weights[row, near] == 0]
                is_chosen = np.argsort(side * held[near] <= 0, kind="stable")[:count]
                if len(chosen := near[np.sort(is_chosen)]):
                    sizes = self._sizes(side * scores[number, chosen], risks[number, chosen])
                    weights[row, chosen] = side * sizes / sizes.sum() / np.count_nonzero(wanted)
            held = weights[row]
        return weights

    def _standing(self, scores: np.ndarray, panel: Panel) -> np.ndarray:
        """Within groups, each is at the middle of its step, so small groups get their share."""
        if not self.within_groups:
            return scores
        if panel.groups is None:
            raise InputError(
                "within_groups needs a group for each ticker. Add --labels FILE, with the columns "
                "ticker,sector."
            )
        table = pd.DataFrame(scores, columns=panel.close.columns)
        return (rank(table, panel.groups) - rank(-table, panel.groups)).to_numpy().round(12)

    def _sizes(self, scores: np.ndarray, risks: np.ndarray) -> np.ndarray:
        """Of a side's tickers, best first. Scores of mixed sign go by their places."""
        if self.weighting == "score":
            return scores if (scores > 0).all() else np.arange(len(scores), 0, -1.0)
        if self.weighting == "inverse_volatility" and (is_known := risks > 0).any():
            return 1 / np.where(is_known, risks, risks[is_known].max())
        return np.ones(len(scores))


def unranked_on(rows: np.ndarray, scores: np.ndarray, panel: Panel) -> np.ndarray:
    """Mark the rows that rank nobody, so that an earlier row does not stand in for them."""
    if len(rows):
        scores = np.require(scores, requirements="W")
        scores[rows] = np.where(panel.close.iloc[rows].notna(), -np.inf, np.nan)
    return scores


def _volatility(panel: Panel, rows: np.ndarray) -> np.ndarray:
    close = panel.close.to_numpy(float)
    own = OwnBars(~np.isnan(close))
    returns = past_return(own.packed(close), 1)
    long, short = (
        own.unpacking(rows, carried=True)(deviation(returns, n)) for n in _VOLATILITY_BARS
    )
    return np.where(np.isnan(long), short, long)
