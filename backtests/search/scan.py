"""Runs every combination of a grid on one window, in batches that any worker can take."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from backtests.core.progress import Progress
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Window
from backtests.evidence.luck import hushed
from backtests.search.grid import Grid
from backtests.search.members import GridSignals, is_quick, run_of
from backtests.search.objectives import objective_of
from backtests.search.scores import FIGURES, SQUARES, TOTAL, Scores, score_account, score_changes
from backtests.workers import Workers
from feeds.frequency import bars_per_year
from signals.targets import Targets
from strategies.core.trading.inputs import changes_of, first_target
from strategies.core.trading.rules import Changes
from strategies.core.trading.settings import Trading

BLOCKS = 16  # of the window, for the probability of overfitting
_BATCH_COMBINATIONS, _BATCH_CELLS = 256, 1_000_000


@dataclass(frozen=True, eq=False)
class Stage:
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


@dataclass(frozen=True)
class Scan:
    """The first four have a row for each combination, and the last two for each pick."""

    figures: np.ndarray
    objective: np.ndarray
    returns: np.ndarray  # above cash, summed over each period
    squares: np.ndarray  # of the same returns, summed over each block
    leaders: np.ndarray
    leading: np.ndarray  # the leader's objective; -inf if nothing has traded yet


class Late(NamedTuple):
    """Some combination's first target comes only on this row, so the window must start there."""

    row: int


class Batch(NamedTuple):
    grid: Grid
    known: dict[int, Targets]  # by the first combination in this batch with that signal


def scan(
    stage: Stage, grid: Grid, known: dict[int, Targets], workers: Workers, progress: Progress
) -> Scan | Late:
    spans = list(_spans(stage, grid, known))
    batches = [Batch(grid.part(span), _known_in(span, grid, known)) for span in spans]
    count, picks, periods = len(grid), len(stage.picks), len(stage.periods)
    whole = Scan(
        np.empty((count, len(FIGURES))), np.empty(count), np.empty((count, periods), np.float32),
        np.empty((count, BLOCKS if periods else 0)), np.zeros(picks, int), np.full(picks, -np.inf),
    )  # fmt: skip
    latest, outcomes = stage.window.start, workers.map(partial(_scan_batch, stage), batches)
    with progress.task("Searching", count) as advance, closing(outcomes):
        for span, part in zip(spans, outcomes, strict=True):
            advance(len(span))
            if isinstance(part, Late):
                latest = max(latest, part.row)
                continue
            for name in ("figures", "objective", "returns", "squares"):
                getattr(whole, name)[span.start : span.stop] = getattr(part, name)
            better = part.leading > whole.leading  # a tie goes to the earlier combination
            whole.leaders[better] = part.leaders[better] + span.start
            whole.leading[better] = part.leading[better]
    return Late(latest) if latest > stage.window.start else whole


def _spans(stage: Stage, grid: Grid, known: dict[int, Targets]) -> Iterator[range]:
    """A signal that is still to be computed is never split between batches."""
    starts, compiled = grid.signal_starts.tolist(), stage.pipeline.engine == "compiled"
    if not compiled:
        yield from (range(number, number + 1) for number in range(len(grid)))
        return
    most = int(np.clip(_BATCH_CELLS // stage.window.market.close.size, 1, _BATCH_COMBINATIONS))
    begin, quick = 0, is_quick(grid.plugin.signal)
    for first, stop in zip(starts, [*starts[1:], len(grid)], strict=True):
        while first in known and stop - begin > most:
            yield range(begin, begin + most)
            begin += most
        if stop - begin >= most or stop == len(grid) or not (quick or first in known):
            yield range(begin, stop)
            begin = stop


def _known_in(span: range, grid: Grid, known: dict[int, Targets]) -> dict[int, Targets]:
    firsts = {0: grid.first_with_signal_of(span.start)} | {n - span.start: n for n in span[1:]}
    return {place: known[number] for place, number in firsts.items() if number in known}


def _scan_batch(stage: Stage, batch: Batch) -> Scan | Late:
    with hushed():
        scores = (_compiled if stage.pipeline.engine == "compiled" else _in_backtrader)(
            stage, batch
        )
    if isinstance(scores, Late):
        return scores
    at_picks = scores.tallies[:, stage.marks.searchsorted(stage.picks)]
    objective = objective_of(stage.objective, at_picks, stage.picks, stage.per_year)
    ranked = np.where(np.isnan(objective), -np.inf, objective)
    ends = stage.marks.searchsorted(stage.periods)
    blocks = ends.reshape(BLOCKS, -1)[:, -1] if len(ends) else ends
    returns = np.diff(scores.tallies[:, ends, TOTAL], prepend=0.0).astype(np.float32)
    squares = np.diff(scores.tallies[:, blocks, SQUARES], prepend=0.0)
    return Scan(
        scores.figures, objective[:, -1].copy(), returns, squares, ranked.argmax(0), ranked.max(0)
    )


def _compiled(stage: Stage, batch: Batch) -> Scores | Late:
    grid, window = batch.grid, stage.window
    market = window.market
    signals = GridSignals(grid, market)
    by_rules: dict[int, tuple[list[int], list[Changes]]] = {}
    latest, starts = window.start, grid.signal_starts.tolist()
    for first, stop in zip(starts, [*starts[1:], len(grid)], strict=True):
        targets = batch.known.get(first) or signals(first)
        for number in range(first, stop):
            trading = grid.trading_at(number)
            if not _has_started(targets, trading, window.start):
                alone = run_of(stage.pipeline, grid, number, market, targets)
                latest = max(latest, alone.account.window.start)
            numbers, changes = by_rules.setdefault(id(trading), ([], []))
            numbers.append(number)
            changes.append(changes_of(targets, trading, market, window.start))
    if latest > window.start:
        return Late(latest)
    scores = Scores(np.empty((len(grid), len(FIGURES))), np.empty((len(grid), len(stage.marks), 5)))
    for numbers, changes in by_rules.values():
        trading = grid.trading_at(numbers[0])
        scores.figures[numbers], scores.tallies[numbers] = score_changes(
            window, changes, trading, stage.marks
        )
    return scores


def _has_started(targets: Targets, trading: Trading, row: int) -> bool:
    first = first_target(Targets(targets.values[row : row + 1], targets.share), trading)
    return first is not None and first <= row


def _in_backtrader(stage: Stage, batch: Batch) -> Scores | Late:
    window = stage.window
    pipeline = replace(stage.pipeline, start=window.index[0])
    account = run_of(pipeline, batch.grid, 0, window.market, batch.known.get(0)).account
    if account.window.start > window.start:
        return Late(account.window.start)
    return score_account(account, stage.marks)
