"""The search itself: score every combination, pick on the past, and trade the next stretch."""

import math
import time
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby

import numpy as np
import pandas as pd

from backtests.core.errors import InputError
from backtests.core.progress import SILENT, Progress, hushed
from backtests.core.text import counted, stamp
from backtests.engine.pipeline import NoTargets, Pipeline, Run
from backtests.engine.window import Window
from backtests.search.grid import Grid, shared
from backtests.search.scan import BLOCKS, Scan, ScanSetup, scan
from backtests.search.switching import Leg, copy_in_turn, spliced, trade_in_turn
from backtests.workers import Workers
from feeds.frequency import usual_bars_per_year
from feeds.market import Market
from signals.targets import Targets
from strategies.core.trading.playbook import first_target
from strategies.core.trading.settings import Trading

STRETCH_BARS, _LEAST_STRETCH_BARS = 126, 12
_MOST_PERIODS_A_BLOCK, _LEAST_BARS_A_BLOCK = 15, 4
_KEPT_CELLS = 2_000_000  # all signals are computed first, and kept, if they fit in this many
_PROBED_TOGETHER = 64


@dataclass(frozen=True, eq=False)
class SearchOutcome:
    setup: ScanSetup
    scan: Scan
    legs: list[Leg]
    run: Run  # the walk-forward choice
    known: dict[int, Targets]  # on the whole market, by the first combination with that signal

    @property
    def best(self) -> int:
        """In hindsight: over all the bars that the search saw."""
        return int(self.scan.leaders[-1])


@dataclass(frozen=True, eq=False)
class Search:
    """Everything about a sweep but its prices. The luck test calls it on each mirrored market."""

    pipeline: Pipeline
    grid: Grid
    objective: str = "sharpe"
    holdout: pd.Timestamp | None = None
    stretch_bars: int | None = None

    def __call__(self, market: Market) -> Run:
        return self.find(market).run

    def find(
        self,
        market: Market,
        workers: Workers = Workers(1),  # noqa: B008
        progress: Progress = SILENT,
        keep_returns: bool = False,
    ) -> SearchOutcome:
        seen = self._seen(market)
        try:
            known, start = self._probe(seen, workers, progress)
        except NoTargets as error:
            if seen is market:
                raise
            raise NoTargets(
                f"--holdout {stamp(self.holdout)} leaves {counted(len(seen), 'bar')} to search, "
                f"so try a later one. {error}"
            ) from None
        outcome: Scan | int = start
        while isinstance(outcome, int):
            setup = self._setup(Window(seen, outcome, self.pipeline.terms), keep_returns)
            outcome = scan(setup, self.grid, known, workers, progress)
        rows = (setup.picks + setup.window.start).tolist()
        picks = list(map(Leg, rows, outcome.leaders.tolist()))
        if self.holdout is None and (len(setup.window) - 1) % self.stretch(market):
            picks.pop()  # the last bar is in mid-stretch
        legs = [next(same) for _, same in groupby(picks, key=lambda leg: leg.number)]
        known = known if seen is market else {}
        with hushed(), progress.task("Trading the picks"):
            return SearchOutcome(
                setup, outcome, legs, self._follow(market, setup, legs, known), known
            )

    def stretch(self, market: Market) -> int:
        """Counted from the start of the window, so that new bars never move an old pick."""
        half_year = usual_bars_per_year(market.index[:_LEAST_STRETCH_BARS]) / 2
        return self.stretch_bars or int(np.clip(half_year, _LEAST_STRETCH_BARS, STRETCH_BARS))

    def _seen(self, market: Market) -> Market:
        if self.holdout is None:
            return market
        count = int(market.index.searchsorted(self.holdout))
        start = self.pipeline.start
        if not 2 < count < len(market) or (start is not None and start >= market.index[count - 2]):
            raise InputError(
                f"--holdout {stamp(self.holdout)} must fall inside the run, which is from "
                f"{stamp(start or market.index[0])} to {stamp(market.index[-1])}."
            )
        return market.head(count)

    def _probe(
        self, market: Market, workers: Workers, progress: Progress
    ) -> tuple[dict[int, Targets], int]:
        """The row on which the slowest combination starts, or a guess that the scan will check."""
        grid, known, numbers = self.grid, {}, extremes(self.grid)
        if grid.plugin.signals:
            known = self._signals(market, workers, progress)
            firsts = {number: first_target(targets, Trading()) for number, targets in known.items()}
            numbers = [
                max(firsts, key=lambda n: len(market) if firsts[n] is None else firsts[n] or 0)
            ]
        began = time.perf_counter()
        with hushed():
            runs = [grid.run_at(n, self.pipeline, market, known.get(n)) for n in numbers]
        if self.pipeline.engine != "compiled":
            seconds = (time.perf_counter() - began) / len(runs) * len(grid) / workers.count
            taken = (
                counted(round(seconds / 60), "minute")
                if seconds > 90
                else counted(math.ceil(seconds), "second")
            )
            progress.say(
                f"{counted(len(grid), 'run')} in backtrader will take about {taken}. The luck test "
                "repeats them 10 times or more; --quick skips it."
            )
        return known, max(run.account.window.start for run in runs)

    def _signals(self, market: Market, workers: Workers, progress: Progress) -> dict[int, Targets]:
        """All of them if there is room to keep them, and otherwise the extreme ones."""
        grid, numbers = self.grid, self.grid.signal_starts.tolist()
        if len(numbers) * market.close.size > _KEPT_CELLS:
            numbers = sorted({grid.first_with_signal_of(number) for number in extremes(grid)})
        size = _PROBED_TOGETHER if grid.plugin.signal.is_quick else 1
        groups = [numbers[first : first + size] for first in range(0, len(numbers), size)]
        parts = [replace(grid, picks=grid.picks[group]) for group in groups]
        known: dict[int, Targets] = {}
        outcomes = workers.map(partial(_all_targets, market), parts)
        with progress.task("Computing signals", len(numbers)) as advance, closing(outcomes):
            for group, targets in zip(groups, outcomes, strict=True):
                known.update(zip(group, targets, strict=True))
                advance(len(group))
        return known

    def _setup(self, window: Window, keep_returns: bool) -> ScanSetup:
        bars, stretch = len(window) - 1, self.stretch(window.market)
        if bars <= stretch and self.holdout is None:
            raise InputError(
                f"All combinations share only {bars:,} bars, from {stamp(window.index[0])}, and "
                f"the first {stretch:,} serve only to pick one. Use more history, shorter warm-ups "
                "or a smaller --stretch-bars."
            )
        picks = np.r_[np.arange(stretch, bars, stretch), bars]
        a_block = min(_MOST_PERIODS_A_BLOCK, bars // BLOCKS)
        count = BLOCKS * a_block * (keep_returns and a_block >= _LEAST_BARS_A_BLOCK)
        periods = np.arange(1, count + 1) * bars // max(count, 1)
        return ScanSetup(self.pipeline, window, self.objective, picks, periods)

    def _follow(
        self, market: Market, setup: ScanSetup, legs: list[Leg], known: dict[int, Targets]
    ) -> Run:
        grid, window = self.grid, Window(market, legs[0].first, self.pipeline.terms)
        if not grid.plugin.compilable:
            pipeline = replace(self.pipeline, start=setup.window.index[0])

            @cache
            def own_run(number: int) -> Run:
                targets = known.get(grid.first_with_signal_of(number))
                return grid.run_at(number, pipeline, market, targets)

            return copy_in_turn(window, legs, own_run)
        signals = [Leg(leg.first, grid.first_with_signal_of(leg.number)) for leg in legs]
        prices = shared(market)
        targets = spliced(signals, cache(lambda n: known.get(n) or grid.targets_at(n, prices)))
        rules = [(leg.first, grid.trading_at(leg.number)) for leg in legs]
        return trade_in_turn(window, targets, rules)


def extremes(grid: Grid) -> list[int]:
    """Combinations at the ends of each axis, where the longest warm-up usually is."""
    reverse = grid.picks[::-1]
    highest, lowest = (len(grid) - 1 - reverse.argmax(axis=0)).tolist(), grid.picks.argmin(axis=0)
    return sorted({*highest, *lowest.tolist()})


def _all_targets(market: Market, grid: Grid) -> list[Targets]:
    with hushed():
        prices = shared(market)
        return [grid.targets_at(number, prices) for number in range(len(grid))]
