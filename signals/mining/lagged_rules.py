"""Trades association rules whose conclusion comes a period after their premise."""

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.market import Panel
from signals.base import UniverseSignal
from signals.mining.baskets import check_size, frequent_premises, premises_met, score, to_baskets
from signals.walk import refit_rows


class LaggedRules(UniverseSignal):
    """Holds a ticker for the next period when more of its rules that fire say up than down.

    A rule's conclusion is the move from one fill to the next, since what happens before the
    open cannot be traded. Each listed ticker has an equal share. One ticker is enough: its own
    past is then the premise.

    Example:
        from feeds import load_market
        from signals import LaggedRules
        weights = LaggedRules(max_p=0.5).generate(load_market(["MSFT", "IBM", "AAPL"]).panel())
    """

    period_bars: int = Field(1, ge=1, description="bars in a basket, and in a holding")
    threshold: float = Field(0.005, ge=0, lt=1, description="a larger move is an up or a down")
    max_premises: int = Field(1, ge=1, le=3, description="most items in a rule's premise")
    min_support: float = Field(
        0.03, gt=0, le=1, description="share of baskets that bear a rule out"
    )
    min_confidence: float = Field(0.25, ge=0, le=1, description="how often its conclusion follows")
    max_p: float = Field(
        0.1, gt=0, le=1, description="chance that luck alone gives a ticker a buying rule at a fit"
    )
    min_train_bars: int = Field(250, ge=2, description="bars before the first fit")
    train_bars: int | None = Field(750, ge=2, description="the training window grows to this")
    refit_bars: int = Field(125, ge=1, description="bars between fits")

    def generate(self, panel: Panel) -> pd.DataFrame:
        close, period = panel.close.to_numpy(), self.period_bars
        check_size(close.shape[1], self.max_premises)
        ends = np.arange(period, len(close), period)  # each period's last bar
        baskets = to_baskets(close[ends] / close[ends - period] - 1, self.threshold)
        fills = panel.open.shift(-1).to_numpy()  # a bar ahead, so an outcome is known a bar late
        outcomes = to_baskets(fills[ends] / fills[ends - period] - 1, self.threshold)
        sides = np.full(close.shape, np.nan)
        sides[self.min_train_bars - 1 : self.min_train_bars] = 0.0
        for refit in refit_rows(len(close), self.min_train_bars, self.refit_bars):
            oldest = 0 if self.train_bars is None else refit + 1 - self.train_bars
            first, known = ends.searchsorted([oldest + period, refit])
            ahead = slice(*ends.searchsorted([refit, refit + self.refit_bars]))
            past = slice(first, known)
            sides[ends[ahead]] = self._sides(baskets[past][:-1], outcomes[past][1:], baskets[ahead])
        listed = np.logical_or.accumulate(~np.isnan(close), axis=0).sum(axis=1, keepdims=True)
        return pd.DataFrame(sides / np.maximum(listed, 1), panel.close.index, panel.close.columns)

    def bars_needed(self) -> int:
        return self.min_train_bars - 1

    def _sides(self, before: np.ndarray, after: np.ndarray, ahead: np.ndarray) -> np.ndarray | int:
        """1, 0 or -1 for each basket `ahead` and ticker, by the rules from `before` to `after`."""
        from scipy.special import ndtri

        if not len(before):
            return 0
        premises = frequent_premises(before, self.min_support, self.max_premises)
        if not premises:
            return 0
        scores = score(premises_met(before, premises), after)
        rules = scores.passing(self.min_support, self.min_confidence)
        rules &= scores.direction_z >= -ndtri(self.max_p / len(premises))
        ups, downs = np.hsplit(rules.astype(np.float32), 2)
        return np.sign(premises_met(ahead, premises) @ (ups - downs))
