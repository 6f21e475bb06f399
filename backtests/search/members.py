"""One combination of a grid by itself: its signal, or its whole run."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import pandas as pd

from backtests.engine.pipeline import NoTargets, Pipeline, Run
from backtests.search.grid import Grid
from feeds.market import Market
from signals.arrays import Arrays, ArraySignal
from signals.base import Signal
from signals.model import Model
from signals.outputs import as_targets
from signals.targets import AnySignal, Targets, compute_targets

Outcome = TypeVar("Outcome")


class GridSignals:
    """Computes a grid's signals on one market, and shares between them what it can."""

    def __init__(self, grid: Grid, market: Market) -> None:
        self._grid = grid
        self._market = _ReusingBars(
            **{name: getattr(market, name) for name in Market.__dataclass_fields__}
        )
        signal = grid.plugin.signal
        on_arrays = isinstance(signal, ArraySignal) and signal.is_only_arrays()
        alone = len(market.tickers) == 1 and market.has_bar.all()
        self._arrays = Arrays(market.bars()) if on_arrays and alone else None

    def __call__(self, number: int) -> Targets:
        return _blamed_on(self._grid, number, lambda: self._targets(number))

    def _targets(self, number: int) -> Targets:
        signal = self._grid.signal_at(number)
        if self._arrays is None:
            return compute_targets(signal, self._market)
        output, what = signal.targets(self._arrays), f"{type(signal).__name__}.targets"
        return Targets(as_targets(output, self._market.index, what)[:, None], 1.0)


def run_of(
    pipeline: Pipeline, grid: Grid, number: int, market: Market, targets: Targets | None = None
) -> Run:
    """Its signal is computed unless `targets` is given."""
    own = replace(pipeline, plugin=grid.plugin_at(number))
    return _blamed_on(
        grid, number, lambda: own(market) if targets is None else own.trade(market, targets)
    )


def is_quick(signal: AnySignal | None) -> bool:
    """Whether it is a plain rule, of which many make one task."""
    return isinstance(signal, Signal) and not isinstance(signal, Model)


def _blamed_on(grid: Grid, number: int, step: Callable[[], Outcome]) -> Outcome:
    try:
        return step()
    except Exception as error:
        values = ", ".join(f"{name}={value}" for name, value in grid.values_at(number).items())
        if isinstance(error, NoTargets):
            raise NoTargets(f"With {values}: {error}") from None
        error.add_note(f"This happened with {values}.")
        raise


class _ReusingBars(Market):
    """Signals get a copy-on-write view of the bars, so one table can serve them all."""

    @cached_property
    def _tables(self) -> dict[str | None, pd.DataFrame]:
        return {}

    def bars(self, ticker: str | None = None) -> pd.DataFrame:
        if ticker not in self._tables:
            self._tables[ticker] = super().bars(ticker)
        return self._tables[ticker]
