"""Runs every combination of a grid on one window, in batches that any worker can take."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from backtests.core.progress import Progress, hushed
from backtests.engine.metrics import DRAWDOWN, SQUARES, TALLIED, TOTAL, figure, tallies_of
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Window
from backtests.search.grid import Grid, shared
from backtests.search.scores import score_changes
from backtests.workers import Workers
from feeds.frequency import bars_per_year
from signals.targets import Targets
from strategies.core.trading.book import Changes, Overlay
from strategies.core.trading.playbook import changes_of, first_target, overlay_of

BLOCKS = 16  # of the window, for the probability of overfitting
_BATCH_COMBINATIONS, _BATCH_CELLS = 256, 1_000_000
_STILL = 1e-24  # a sum of squared returns that is only rounding


@dataclass(frozen=True, eq=False)
class ScanSetup:
    """What all combinations share. Bars count from the start of the window."""

    pipeline: Pipeline
    window: Window
    objective: str
    picks: np.ndarray  # the bars on whose close the best so far is noted; the last bar is one
    periods: np.ndarray  # the last bars of the periods for which returns are kept, if any are

    @cached_property
    def marks(self) -> np.ndarray:
        return np.union1d(self.picks, self.periods)

    @cached_property
    def per_year(self) -> np.ndarray:
        """Only the Calmar ratio's ranking depends on it, so only that needs it as known then."""
        if self.objective != "calmar":
            return np.full(len(self.picks), self.window.bars_per_year)
        return np.array([bars_per_year(self.window.index[: bar + 1]) for bar in self.picks])


class Scan(NamedTuple):
    """The first five have a row for each combination, and the last two for each pick."""

    tallies: np.ndarray  # of the whole window
    trades: np.ndarray
    objective: np.ndarray  # NaN for an account that has not traded, or is ruined
    returns: np.ndarray  # above cash, summed over each period
    squares: np.ndarray  # of the same returns, summed over each block
    leaders: np.ndarray
    leading: np.ndarray  # the leader's objective; -inf if nothing has traded yet


def scan(
    setup: ScanSetup, grid: Grid, known: dict[int, Targets], workers: Workers, progress: Progress
) -> Scan | int:
    """If some combination starts after the window does, the row on which the latest one starts."""
    spans = list(_spans(setup, grid, known))
    batches = [(grid.part(span), _known_in(span, grid, known)) for span in spans]
    parts, starts, outcomes = [], [], workers.map(partial(_scan_batch, setup), batches)
    leaders, leading = np.zeros(len(setup.picks), int), np.full(len(setup.picks), -np.inf)
    with progress.task("Searching", len(grid)) as advance, closing(outcomes):
        for span, part in zip(spans, outcomes, strict=True):
            advance(len(span))
            if isinstance(part, int):
                starts.append(part)
                continue
            parts.append(part[:5])
            better = part.leading > leading  # a tie goes to the earlier combination
            leaders[better], leading[better] = (
                part.leaders[better] + span.start,
                part.leading[better],
            )
    if starts:
        return max(starts)
    return Scan._make([*map(np.concatenate, zip(*parts, strict=True)), leaders, leading])


def _spans(setup: ScanSetup, grid: Grid, known: dict[int, Targets]) -> Iterator[range]:
    """A signal that is still to be computed is never split between batches."""
    if setup.pipeline.engine != "compiled":
        yield from (range(number, number + 1) for number in range(len(grid)))
        return
    most = int(np.clip(_BATCH_CELLS // setup.window.market.close.size, 1, _BATCH_COMBINATIONS))
    begin, quick = 0, grid.plugin.signal.is_quick
    for first, stop in grid.signal_spans():
        while first in known and stop - begin > most:
            yield range(begin, begin + most)
            begin += most
        if stop - begin >= most or stop == len(grid) or not (quick or first in known):
            yield range(begin, stop)
            begin = stop


def _known_in(span: range, grid: Grid, known: dict[int, Targets]) -> dict[int, Targets]:
    """By the first combination of the batch that has each signal."""
    firsts = {0: grid.first_with_signal_of(span.start)} | {n - span.start: n for n in span[1:]}
    return {place: known[number] for place, number in firsts.items() if number in known}


def _scan_batch(setup: ScanSetup, batch: tuple[Grid, dict[int, Targets]]) -> Scan | int:
    with hushed():
        scored = (_compiled if setup.pipeline.engine == "compiled" else _one_run)(setup, *batch)
    if isinstance(scored, int):
        return scored
    tallies, trades = scored
    at_picks = tallies[:, setup.marks.searchsorted(setup.picks)]
    objective = figure(setup.objective, at_picks, setup.picks, setup.per_year)
    objective = np.where(
        (at_picks[..., SQUARES] > _STILL) & (at_picks[..., DRAWDOWN] > -1), objective, np.nan
    )
    ranked = np.where(np.isnan(objective), -np.inf, objective)
    ends = setup.marks.searchsorted(setup.periods)
    blocks = ends.reshape(BLOCKS, -1)[:, -1] if len(ends) else ends
    returns = np.diff(tallies[:, ends, TOTAL], prepend=0.0).astype(np.float32)
    squares = np.diff(tallies[:, blocks, SQUARES], prepend=0.0)
    whole = tallies[:, -1].copy(), trades, objective[:, -1].copy()
    return Scan(*whole, returns, squares, ranked.argmax(0), ranked.max(0))


def _compiled(setup: ScanSetup, grid: Grid, known: dict[int, Targets]) -> tuple | int:
    window, market = setup.window, shared(setup.window.market)
    by_rules: dict[tuple[int, int], tuple[Overlay | None, dict[int, Changes]]] = {}
    latest = start = window.start
    for first, stop in grid.signal_spans():
        targets = known.get(first) or grid.targets_at(first, market)
        for number in range(first, stop):
            trading = grid.trading_at(number)
            if first_target(targets, trading, start) != start:
                alone = grid.run_at(number, setup.pipeline, market, targets)
                latest = max(latest, alone.account.window.start)
            # Slots and entries are settled by the signal's own tables, which no other shares.
            key = id(trading), first if targets.are_entries or trading.max_positions else -1
            if key not in by_rules:
                by_rules[key] = overlay_of(targets, trading, market, start), {}
            by_rules[key][1][number] = changes_of(targets, trading, market, start)
    if latest > start:
        return latest
    tallies, trades = np.empty((len(grid), len(setup.marks), TALLIED)), np.empty(len(grid), int)
    for overlay, alike in by_rules.values():
        numbers = list(alike)
        tallies[numbers], trades[numbers] = score_changes(
            window, list(alike.values()), grid.trading_at(numbers[0]), overlay, setup.marks
        )
    return tallies, trades


def _one_run(setup: ScanSetup, grid: Grid, known: dict[int, Targets]) -> tuple | int:
    window = setup.window
    pipeline = replace(setup.pipeline, start=window.index[0])
    account = grid.run_at(0, pipeline, window.market, known.get(0)).account
    if account.window.start > window.start:
        return account.window.start
    tallies = tallies_of(account.equity, window.cash_return, setup.marks)
    return tallies[None], np.array([len(account.trades)])
