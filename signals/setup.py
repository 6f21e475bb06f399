"""A signal that speaks in events, as traders do: enter here, and get out there."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.market import Market
from signals.base import BaseSignal
from signals.outputs import as_numbers, as_table, carry_forward, on_bars
from signals.targets import ENTRY_PRICE, EXIT, PRIORITY, SHORT_EXIT, Spread, Targets

_METHODS = {
    EXIT: "exits",
    SHORT_EXIT: "short_exits",
    PRIORITY: "priority",
    ENTRY_PRICE: "entry_price",
}


class Setup(BaseSignal):
    """Write `entries`, and any of the other methods. Each gives a value for every close.

    An entry is taken at the next open if the ticker is flat and a slot is free, and is otherwise
    dropped. `Trading` sets the slots, stops and time limits.

    Example:
        from signals import Setup

        class Dip(Setup):
            def entries(self, bars):
                return bars.close.pct_change(3) < -0.04

            def exits(self, bars):
                return bars.close > bars.close.rolling(5).mean()
    """

    is_quick: ClassVar[bool] = True

    def entries(self, bars: pd.DataFrame) -> Any:
        """True or 1 to buy, and -1 to sell short. Leading NaN is warm-up."""
        raise self._missing("entries(self, bars)")

    def exits(self, bars: pd.DataFrame) -> Any:
        """Optional: True to get out. It wins over an entry on the same bar."""

    def short_exits(self, bars: pd.DataFrame) -> Any:
        """Optional: the exits of shorts, if they are not those of longs."""

    def priority(self, bars: pd.DataFrame) -> Any:
        """Optional: the highest gets a free slot. Otherwise the ticker that is listed first."""

    def entry_price(self, bars: pd.DataFrame) -> Any:
        """Optional: makes the entry a limit or stop order at this price, good for one bar."""

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        names = self._written()
        tables = np.full((1 + len(names), *market.close.shape[::-1]), np.nan)
        for column, ticker in enumerate(market.tickers):
            rows = slice(None) if market.is_complete else market.has_bar[:, column]
            if len(bars := market.bars(ticker)):
                tables[:, column, rows] = self.ticker_tables(bars, market.next_stamp)
        entries, *others = (np.ascontiguousarray(table.T) for table in tables)
        parts = dict(zip(names, others, strict=True))
        if not market.is_complete:  # an exit waits out a holiday; an entry is not made twice
            entries = np.where(market.has_bar, entries, 0 * carry_forward(entries))
            parts |= {
                name: carry_forward(parts[name]) for name in parts.keys() & {EXIT, SHORT_EXIT}
            }
        return Targets(entries, 1 / len(market.tickers), parts=parts, are_entries=True)

    def ticker_tables(self, bars: pd.DataFrame, following: pd.Timestamp | None) -> list[np.ndarray]:
        def answer(output: Any, what: str) -> np.ndarray:
            return as_numbers(on_bars(output, bars.index, what, following), bars.index, what)

        return self._tables(bars.copy, answer)

    def _tables(
        self, prices: Callable[[], Any], read: Callable[[Any, str], np.ndarray]
    ) -> list[np.ndarray]:
        own, methods = (
            self.fresh(),
            {"": "entries"} | {name: _METHODS[name] for name in self._written()},
        )
        parts = {
            name: read(getattr(own, method)(prices()), f"{type(self).__name__}.{method}")
            for name, method in methods.items()
        }
        entries = parts.pop("")
        is_warm = np.logical_or.accumulate(~np.isnan(entries))
        entries = np.where(np.isnan(entries), 0.0, entries)
        for name in parts.keys() & {EXIT, SHORT_EXIT}:
            parts[name] = 1.0 * (np.abs(parts[name]) > 0)
        is_overruled = np.where(
            entries < 0, parts.get(SHORT_EXIT, parts.get(EXIT, 0)), parts.get(EXIT, 0)
        )
        entries[is_overruled > 0] = 0.0
        if ENTRY_PRICE in parts:
            if (parts[ENTRY_PRICE][entries != 0] <= 0).any():
                raise InputError(
                    f"{type(self).__name__}.entry_price is not above 0 at an entry. Return a "
                    "price, as in `bars.close * 0.98`, or NaN for no order."
                )
            entries[np.isnan(parts[ENTRY_PRICE])] = 0.0
        for name in parts.keys() & {PRIORITY, ENTRY_PRICE}:
            parts[name] = np.where(entries != 0, parts[name], np.nan)
        return [np.where(is_warm, entries, np.nan), *parts.values()]

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        methods = ["entries", *map(_METHODS.__getitem__, self._written())]
        return [
            (getattr(self, method), market.panel if self.sees_all_tickers else market.bars)
            for method in methods
        ]

    def _written(self) -> list[str]:
        own = type(self)
        return [
            name for name, one in _METHODS.items() if getattr(own, one) is not getattr(Setup, one)
        ]


class UniverseSetup(Setup):
    """A `Setup` whose methods each take the panel, and return dates x tickers.

    Example:
        from signals import UniverseSetup, features

        class Laggard(UniverseSetup):
            def entries(self, panel):
                return features.rank(panel.close.pct_change(5).where(panel.members)) <= 0.1
    """

    sees_all_tickers: ClassVar[bool] = True
    is_quick: ClassVar[bool] = False

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        panel = market.panel(copy=False)
        entries, *others = self._tables(
            market.panel, lambda output, what: as_table(output, panel, what)
        )
        parts = dict(zip(self._written(), others, strict=True))
        return Targets(
            entries * market.has_bar, 1 / len(market.tickers), parts=parts, are_entries=True
        )
