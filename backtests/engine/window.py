"""The dates, prices, cash and costs that a strategy and its baselines share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backtests.engine.simulation import Rates
from feeds.frequency import DAYS_A_YEAR, bars_per_year, ticks_a_day
from feeds.market import BAR_COLUMNS, Market
from strategies.core.trading.book import NEVER, Tape
from strategies.core.trading.costs import Costs
from strategies.core.trading.inputs import tape_of
from strategies.core.trading.pricing import CostModel


@dataclass(frozen=True, eq=False)
class Terms:
    """The account's starting cash and what it pays and earns."""

    cash: float = 100_000.0
    costs: Costs = Costs()  # noqa: RUF009
    cash_rate: float | pd.Series = 0.0  # yearly; a Series holds each rate from its date on


@dataclass(frozen=True, eq=False)
class Window:
    """The market from row `start` on. The first close only decides; fills begin a bar later."""

    market: Market
    start: int
    terms: Terms

    def __len__(self) -> int:
        return len(self.market) - self.start

    @cached_property
    def index(self) -> pd.DatetimeIndex:
        return self.market.index[self.start :]

    @cached_property
    def tape(self) -> Tape:
        return tape_of(self.market, self.start)

    @cached_property
    def bars_per_year(self) -> float:
        return bars_per_year(self.index)

    @cached_property
    def years(self) -> float:
        return (len(self) - 1) / self.bars_per_year

    @cached_property
    def elapsed_years(self) -> np.ndarray:
        """Calendar time since the bar before: interest runs over weekends too."""
        stamps = self.index.asi8
        elapsed = np.zeros(len(stamps))
        np.subtract(stamps[1:], stamps[:-1], out=elapsed[1:])
        elapsed /= DAYS_A_YEAR * ticks_a_day(self.index)
        return elapsed

    @cached_property
    def cash_return(self) -> np.ndarray:
        """What idle cash earns on each bar. Sharpe ratios count returns above this."""
        rate = self.terms.cash_rate
        if isinstance(rate, pd.Series):
            rate = rate.reindex(self.index, method="ffill").shift(fill_value=0.0).fillna(0.0)
        elif not rate:
            return np.zeros(len(self))
        return np.expm1(np.log1p(np.asarray(rate)) * self.elapsed_years)

    @cached_property
    def rates(self) -> Rates:
        return Rates(self.cash_return, self.elapsed_years)

    @cached_property
    def costs(self) -> CostModel:
        return CostModel.of(self.terms.costs)

    def one_bar_on(self) -> "Window":
        """With one more bar, on which each listed ticker stands at its last close."""
        market = self.market
        close = np.where(self.tape.delisted_at == NEVER, market.last_known(market.close), np.nan)
        row = dict.fromkeys(BAR_COLUMNS, close) | {
            "true_open": np.ones(len(close), bool),
            "unadjusted": market.last_known(market.unadjusted),
        }
        if market.members is not None:
            row["members"] = market.members[-1]
        if market.halted is not None:
            row["halted"] = np.zeros(len(close), bool)
        arrays: Any = {name: np.vstack([getattr(market, name), row[name]]) for name in row}
        index = market.index.insert(len(market), market.index[-1] + np.diff(market.index[-2:])[0])
        return replace(self, market=replace(market, index=index, **arrays))
