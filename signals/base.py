"""Signals that give target weights: for one ticker at a time, and for many at once."""

from collections.abc import Callable
from copy import deepcopy
from datetime import date
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, field_validator

from feeds.errors import InputError
from feeds.market import Market, Panel
from feeds.options import parse_date
from feeds.settings import Parameters
from signals.outputs import as_table, as_targets, carry_forward, is_dated
from signals.targets import REBALANCE, Spread, Targets


def _as_day(value: Any) -> date | None:
    return None if value is None else parse_date(value, "known_from").date()


class BaseSignal(Parameters):
    """What the framework asks of any signal."""

    known_from: Annotated[date | None, BeforeValidator(_as_day)] = Field(
        None,
        description="the day on which the rule or its fit was fixed; the test starts after it",
        repr=False,
    )

    sees_all_tickers: ClassVar[bool] = False
    was_given: ClassVar[str | None] = None  # what it holds that was made elsewhere, in a word
    is_quick: ClassVar[bool] = False  # so quick that many of them make one task for a worker

    @field_validator("known_from")
    @classmethod
    def _is_not_backdated(cls, day: date | None) -> date | None:
        fixed = _as_day(cls.model_fields["known_from"].default)
        if fixed and not (day and day >= fixed):
            raise ValueError(f"{cls.__name__} says that it was fixed on {fixed}, and not before")
        return day

    def bars_needed(self) -> int | None:
        """How many bars come before the first target, if known. Used in messages only."""
        return None

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        """With `keep_walks`, a model's fits are kept for the look-ahead guard and the report."""
        raise NotImplementedError

    def ticker_tables(self, bars: pd.DataFrame, following: pd.Timestamp | None) -> list[np.ndarray]:
        """One ticker's column of each of `Targets.tables`, if it decides on each ticker alone."""
        raise NotImplementedError

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        """Each method that is given prices, and what makes its argument."""
        raise NotImplementedError

    def fresh(self) -> Self:
        """A copy to run, so that nothing it caches from one set of bars reaches another."""
        copy = self.model_copy()
        object.__setattr__(copy, "__pydantic_private__", deepcopy(self.__pydantic_private__))
        return copy

    def _missing(self, signature: str) -> InputError:
        return InputError(f"{type(self).__name__} needs a method `{signature}`.")


class Signal(BaseSignal):
    """A rule for one ticker. Given several tickers it runs on each, with an equal share.

    Example:
        from signals import Signal

        class AboveTrend(Signal):
            window: int = 200

            def generate(self, bars):
                return bars.close > bars.close.rolling(self.window).mean()
    """

    is_quick: ClassVar[bool] = True

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        """The target weight known at each close: 1 is long and -1 short. A bool is 0 or 1.

        Leading NaN is warm-up. A later NaN keeps the previous target. A row dated between bars is
        known at the end of its date. Do not shift the result: the engine fills at the next open.
        """
        raise self._missing("generate(self, bars)")

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        columns = (self.ticker_targets(market.bars(t), market.next_stamp) for t in market.tickers)
        return Targets.joined(market, columns)

    def ticker_targets(
        self, bars: pd.DataFrame, following: pd.Timestamp | None = None
    ) -> np.ndarray:
        """Checked, and with later NaN filled. What `generate` does to its bars stays with it."""
        output = self.fresh().generate(bars.copy()) if len(bars) else []
        return as_targets(output, bars.index, f"{type(self).__name__}.generate", following)

    def ticker_tables(self, bars: pd.DataFrame, following: pd.Timestamp | None) -> list[np.ndarray]:
        return [self.ticker_targets(bars, following)]

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        return [(self.generate, market.bars)]


class UniverseSignal(BaseSignal):
    """A rule that sees many tickers at once.

    Example:
        from signals import UniverseSignal

        class Strongest(UniverseSignal):
            def generate(self, panel):
                rise = panel.close.pct_change(126).where(panel.members).iloc[126::21]
                return (rise.rank(axis=1, ascending=False) <= 10) / 10
    """

    sees_all_tickers: ClassVar[bool] = True

    def generate(self, panel: Panel) -> pd.DataFrame:
        """Weights in the portfolio as dates x tickers, with the timing and NaN of a `Signal`.

        A row that follows a gap is an order: every position returns to its weight, changed or not.
        """
        raise self._missing("generate(self, panel)")

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        what, output = f"{type(self).__name__}.generate", self.fresh().generate(market.panel())
        weights = as_table(output, market.panel(copy=False), what)
        is_given = ~np.isnan(weights).all(axis=1)
        rows = getattr(output, "index", market.index)
        is_order = is_given & (~np.r_[False, is_given[:-1]] | is_dated(rows, market.index))
        parts = {REBALANCE: np.broadcast_to(is_order[:, None], weights.shape)}
        return Targets(carry_forward(weights), share=1.0, parts=parts)

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        return [(self.generate, market.panel)]
