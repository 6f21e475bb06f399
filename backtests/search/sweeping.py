"""A sweep from start to finish: the search and its figures first, and then the verdict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, SkipValidation

import feeds
from backtests.core.progress import SILENT, Progress, hushed
from backtests.core.records import Origin
from backtests.core.settings import SweepSettings
from backtests.core.text import counted, stamp
from backtests.engine.account import Account
from backtests.engine.engine import buy_and_hold
from backtests.engine.metrics import figure, figures_of, metrics_of
from backtests.engine.pipeline import Run
from backtests.evidence.cuts import EVERY_RUN, Depth
from backtests.evidence.guard import guard
from backtests.evidence.random_purchase import RUNS
from backtests.running.measuring import Measured, RunData, beside_baselines, period_of
from backtests.running.origin import origin_of
from backtests.running.preparation import market_for, params_in, pipeline_for
from backtests.search import overfitting
from backtests.search.checkpoints import ResumingWorkers, resuming_sweep
from backtests.search.grid import Grid, Selection, select
from backtests.search.records import Combination, Pick, SearchRecord
from backtests.search.scan import BLOCKS
from backtests.search.walk import Search, SearchOutcome, extremes
from backtests.store.tries import Configuration, configuration_of, remember
from backtests.workers import Workers
from feeds.market import Market
from strategies.core.plugins.discovery import load_plugin
from strategies.core.plugins.parameters import plain

QUICK_RANDOM_RUNS = 500
_QUICK_GUARD = replace(EVERY_RUN, most=80)
_GUARDED_IN_FULL = 24  # a grid with no more distinct signals than this has them all checked
_GUARDED_VALUES = 100  # of each parameter
_GLANCE = Depth(least=2, most=4, work=50_000)


class SweepData(RunData):
    """`params` are those of the latest pick. `table` has a row for each combination, best first."""

    kind: str = "sweep"
    search: SearchRecord
    table: pd.DataFrame = Field(exclude=True)
    swept: SkipValidation[Callable[[], set[Configuration]]] = Field(exclude=True)


@dataclass(frozen=True)
class MeasuredSweep(Measured):
    workers: ResumingWorkers
    found: SearchOutcome

    def judged(self, progress: Progress = SILENT) -> SweepData:
        result, setup, scan = super().judged(progress), self.found.setup, self.found.scan
        if not len(setup.periods) or len(scan.returns) == 1:
            return result
        with progress.task("Measuring overfitting"):
            held = buy_and_hold(setup.window).returns - setup.window.cash_return
            held = np.diff(np.cumsum(held)[setup.periods], prepend=0.0)
            totals = scan.returns.reshape(len(scan.returns), BLOCKS, -1).sum(2, dtype=float)
            bars = np.diff(setup.periods.reshape(BLOCKS, -1)[:, -1], prepend=0)
            chance = overfitting.overfitting_probability(totals, scan.squares, bars)
            p_value = overfitting.superior_predictive_ability(scan.returns, held, result.seed)
        search = result.search.updated(overfitting_probability=chance, spa_p_value=p_value)
        return result.updated(search=search)


def measure_sweep(
    strategy: Any, data: Any, settings: SweepSettings, progress: Progress = SILENT
) -> MeasuredSweep:
    seed, quick, workers = settings.seed, settings.quick, Workers(settings.jobs, settings.scheduler)
    plugin = load_plugin(strategy, settings).with_seed(seed)
    selection = select(plugin, params_in(settings), settings.where, settings.samples, seed)
    holdout = settings.holdout and feeds.parse_date(settings.holdout, "--holdout")
    with progress.task("Reading prices"):
        market = market_for(data, settings)
    grid = selection.grid
    pipeline = pipeline_for(grid.plugin, market, settings)
    pipeline = pipeline if settings.engine else pipeline.fastest()
    search = Search(pipeline, grid, settings.objective, holdout or None, settings.stretch_bars)
    workers = resuming_sweep(workers, search, market, progress, seed, quick)
    found = search.find(market, workers, progress, keep_returns=not quick)
    with progress.task("Checking for look-ahead"):
        _guard(search, found, market, quick)

    latest = replace(pipeline, plugin=grid.plugin_at(found.legs[-1].number))
    origin, draws = _origin(grid, data, settings), QUICK_RANDOM_RUNS if quick else RUNS
    measured = beside_baselines(latest, found.run, settings, workers, origin, progress, draws)
    swept = _Swept(grid, {"strategy": grid.plugin.name, "origin": origin})
    remember(market.sha256, swept)
    own: dict[str, Any] = {
        "kind": "sweep",
        "notes": [*_notes(selection, found), *measured.result.notes],
        "search": _record(selection, search, found, measured.held, settings.where),
    }
    result = SweepData.model_construct(
        **dict(measured.result) | own, table=_table(grid, found), swept=swept
    )
    parts: Any = vars(measured) | {"result": result, "rerun": search, "own": swept}
    return MeasuredSweep(**parts, found=found)


@dataclass(frozen=True)
class _Swept:
    """Lists a grid's configurations when it is first asked: a large one takes seconds."""

    grid: Grid
    record: dict[str, Any]

    def __call__(self) -> set[Configuration]:
        return self._all

    @cached_property
    def _all(self) -> set[Configuration]:
        return {configuration_of(self.record, plugin.record()) for plugin in self.grid.plugins()}


def _guard(search: Search, found: SearchOutcome, market: Market, quick: bool) -> None:
    """The best in depth, and a glance at every pick and at others: a peek may need some value."""
    depth = _QUICK_GUARD if quick else EVERY_RUN
    grid, numbers = search.grid, [leg.number for leg in found.legs]
    few = len(grid.signal_starts) <= _GUARDED_IN_FULL
    numbers += extremes(grid) + (grid.signal_starts.tolist() if few else [])
    for column in () if quick else grid.picks.T:
        one_of_each = np.unique(column, return_index=True)[1]
        numbers += one_of_each[:: -(-len(one_of_each) // _GUARDED_VALUES)].tolist()
    own_orders, seen = not grid.plugin.compilable, set[int]()
    for number in [found.best, *numbers]:
        signal = grid.first_with_signal_of(number)
        if (key := number if own_orders else signal) in seen:
            continue
        pipeline = replace(search.pipeline, plugin=grid.plugin_at(number))
        with hushed():
            if seen and signal in found.known:
                run = pipeline.trade(market, found.known[signal])
            else:
                run = pipeline(market, keep_walks=True)
        guard(pipeline, market, run, _GLANCE if seen else depth)
        seen.add(key)


def _table(grid: Grid, found: SearchOutcome) -> pd.DataFrame:
    window, scan = found.setup.window, found.scan
    figures = figures_of(scan.tallies, len(window) - 1, window.bars_per_year)
    figures["trades"] = scan.trades
    figures.setdefault(found.setup.objective, scan.objective)
    columns = {}
    for axis, picks in zip(grid.axes, grid.picks.T, strict=True):
        values = [
            value if value is None or np.isscalar(value) else str(value)
            for value in plain(axis.values)
        ]
        column = pd.Series(values, dtype=object if None in values else None).to_numpy()
        columns[axis.path if axis.name in figures else axis.name] = pd.Series(
            column[picks], dtype=column.dtype if None in values else None
        )
    order = np.argsort(-found.scan.objective, kind="stable")
    return pd.DataFrame(columns | figures).take(order).reset_index(drop=True)


def _record(
    selection: Selection, search: Search, found: SearchOutcome, held: Account, where: str | None
) -> SearchRecord:
    grid, setup, account = search.grid, found.setup, found.run.account
    market, window = account.window.market, setup.window

    def best_on(prices: Market, start: int) -> tuple[Run, Combination]:
        known = found.known.get(grid.first_with_signal_of(found.best))
        pipeline = replace(search.pipeline, start=prices.index[start])
        with hushed():
            run = grid.run_at(found.best, pipeline, prices, known)
        return run, Combination(
            params=grid.values_at(found.best),
            window=period_of(run.account.window),
            metrics=metrics_of(run.account),
            buy_and_hold=metrics_of(buy_and_hold(run.account.window)),
        )

    best, summary = best_on(window.market, window.start)
    bars = [leg.first - account.window.start for leg in found.legs]
    picks = [
        Pick(
            date=stamp(market.index[leg.first]),
            params=grid.values_at(leg.number),
            objective=found.scan.leading[setup.picks.searchsorted(leg.first - window.start)],
            total_return=account.equity[last] / account.equity[first] - 1,
            buy_and_hold=held.equity[last] / held.equity[first] - 1,
        )
        for leg, first, last in zip(found.legs, bars, [*bars[1:], -1], strict=True)
    ]
    excess = (best.account.returns - window.cash_return)[1:]
    return SearchRecord(
        objective=search.objective,
        axes={axis.name: plain(axis.values) for axis in grid.axes},
        where=where,
        grid_size=selection.size,
        combinations=len(grid),
        signals=len(grid.signal_starts) if grid.plugin.signals else len(grid),
        ruled_out=selection.ruled_out,
        invalid=selection.invalid,
        window=summary.window,
        stretch_bars=search.stretch(market),
        picks=picks,
        best=summary,
        holdout=None if search.holdout is None else best_on(market, len(window.market) - 1)[1],
        deflated_sharpe=overfitting.deflated_sharpe(
            excess, figure("sharpe", found.scan.tallies, len(excess), 1)
        ),
    )


def _notes(selection: Selection, found: SearchOutcome) -> list[str]:
    notes = []
    if selection.invalid:
        count = counted(selection.invalid, "combination")
        notes.append(f"Left out as not valid: {count}. The first: {selection.first_invalid}")
    if found.run.targets is None:
        notes.append(
            "The walk-forward account copies the fills of each pick's own backtrader run, in "
            "proportion to equity, and trades the difference at each switch."
        )
    return notes


def _origin(grid: Grid, data: Any, settings: SweepSettings) -> Origin:
    swept = {axis.name: axis.values for axis in grid.axes}
    params = {
        name: ",".join(str(plain(value)) for value in swept[name]).replace(" ", "")
        if name in swept and not isinstance(given, str)
        else given
        for name, given in params_in(settings).items()
    }
    return origin_of(grid.plugin, data, settings.but(params=params), "sweep")
