"""A signal that combines other signals."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from signals.base import Signal


class Vote(Signal):
    """Long when enough voters are long, short when enough are short, and otherwise flat.

    Example:
        from feeds import load_market
        from signals import FilterRule, Vote
        voters = [FilterRule(filter_size=size) for size in (0.02, 0.05, 0.1)]
        targets = Vote(voters=voters).generate(load_market("MSFT").bars())
    """

    voters: tuple[Signal, ...] = Field(min_length=1, description="the signals that vote")
    needed: int | None = Field(None, ge=1, description="votes needed; none is a majority")

    @model_validator(mode="after")
    def _can_be_won(self) -> Self:
        if (self.needed or 0) > len(self.voters):
            raise ValueError(f"needed={self.needed} is more than the {len(self.voters)} voters")
        if any(voter.sees_all_tickers for voter in self.voters):
            raise ValueError("a voter sees one ticker at a time, so it cannot be pooled")
        return self

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return pd.Series(self._count(bars, None), bars.index)

    def ticker_targets(
        self, bars: pd.DataFrame, following: pd.Timestamp | None = None
    ) -> np.ndarray:
        if type(self).generate is Vote.generate:
            return self._count(bars, following)
        return super().ticker_targets(bars, following)

    def _count(self, bars: pd.DataFrame, following: pd.Timestamp | None) -> np.ndarray:
        votes = np.array([voter.ticker_targets(bars, following) for voter in self.voters])
        needed = self.needed or len(self.voters) // 2 + 1
        long, short = (votes > 0).sum(axis=0) >= needed, (votes < 0).sum(axis=0) >= needed
        return np.where(np.isnan(votes).any(axis=0), np.nan, 1.0 * long - short)
