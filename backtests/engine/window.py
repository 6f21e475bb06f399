"""The dates, prices, cash and costs that a strategy and its baselines share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feeds.frequency import DAYS_A_YEAR, bars_per_year, ticks_a_day
from feeds.market import BAR_COLUMNS, Market
from feeds.sessions import Period, next_stamp, period_starts
from signals.targets import Targets
from strategies.core.trading.book import NEVER, Tape
from strategies.core.trading.costs import Costs
from strategies.core.trading.inputs import liquidity, tape_of, writable
from strategies.core.trading.playbook import Playbook
from strategies.core.trading.pricing import CostModel, Rates
from strategies.core.trading.settings import Trading

MARGIN_SPREAD = 0.015  # over the cash rate


class Contribution(NamedTuple):
    """Paid in at the first open of each period. A negative one is a withdrawal."""

    amount: float
    period: Period

    def __str__(self) -> str:
        return f"{self.amount!r}".removesuffix(".0") + f"/{self.period}"


@dataclass(frozen=True, eq=False)
class Terms:
    """The account's starting cash and what it pays and earns."""

    cash: float = 100_000.0
    costs: Costs = Costs()  # noqa: RUF009
    cash_rate: float | pd.Series = 0.0  # yearly; a Series holds each rate from its date on
    contribution: Contribution | None = None
    typed: frozenset[str] = frozenset()  # the options that a strategy's own settings give way to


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
        tape, costs = tape_of(self.market, self.start), self.terms.costs
        if costs.impact or costs.max_volume_share:
            volume, impact = (table[self.start :] for table in self.liquidity)
            if costs.impact:
                tape = tape._replace(impact=writable(costs.impact * impact))
            if costs.max_volume_share:
                tape = tape._replace(most_shares=writable(costs.max_volume_share * volume))
        if paid := self.terms.contribution:
            bars = np.r_[period_starts(self.index, paid.period), NEVER]
            tape = tape._replace(flow_bars=bars, flow=paid.amount)
        return tape

    @cached_property
    def liquidity(self) -> tuple[np.ndarray, np.ndarray]:
        """On all the market's dates."""
        return liquidity(self.market)

    def playbook(self, targets: Targets, trading: Trading) -> Playbook:
        return Playbook.of(targets, trading, self.market, self.start, self.terms.cash)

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
        if not self._cash_rates.any():
            return np.zeros(len(self))
        return np.expm1(np.log1p(self._cash_rates) * self.elapsed_years)

    @cached_property
    def rates(self) -> Rates:
        rate = self.terms.costs.margin_rate
        yearly = self._cash_rates + MARGIN_SPREAD if rate is None else np.array([rate])
        return Rates(self.cash_return, self.elapsed_years, np.log1p(yearly))

    @cached_property
    def _cash_rates(self) -> np.ndarray:
        """One for each bar, or one for all."""
        rate = self.terms.cash_rate
        if isinstance(rate, pd.Series):
            rate = rate.reindex(self.index, method="ffill").shift(fill_value=0.0).fillna(0.0)
        return np.array(rate, float, ndmin=1)

    @cached_property
    def costs(self) -> CostModel:
        return CostModel.of(self.terms.costs)

    def one_bar_on(self, trading: Trading) -> "Window":
        """With one more bar, on which each listed ticker stands at its last close."""
        market = self.market
        # Exchanges' calendars take time to build, so they are asked only where the date matters.
        dated = (
            self.terms.contribution,
            trading.rebalance,
            trading.portfolio_volatility,
            trading.session,
        )
        by_calendar = any(dated)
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
        following = market.next_stamp or next_stamp(market.index, market.timezone, by_calendar)
        index = market.index.insert(len(market), following)
        return replace(self, market=replace(market, index=index, next_stamp=None, **arrays))
