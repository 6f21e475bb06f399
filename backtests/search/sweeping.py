"""A sweep from start to finish: the search and its figures first, and then the verdict."""

import shlex
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

import feeds
from backtests.core.progress import SILENT, Progress
from backtests.core.records import Origin
from backtests.core.settings import Options, checked, flag
from backtests.core.text import counted, stamp
from backtests.engine.account import Account
from backtests.engine.metrics import metrics_of
from backtests.engine.pipeline import Run, buy_and_hold
from backtests.evidence.guard import EVERY_RUN, Depth, guard
from backtests.evidence.luck import hushed
from backtests.evidence.random_purchase import RUNS
from backtests.running.measuring import Measured, assemble, period_of
from backtests.running.orders import orders_after
from backtests.running.origin import origin_of
from backtests.running.preparation import market_for, params_in, pipeline_for, workers_for
from backtests.search import overfitting
from backtests.search.checkpoints import ResumingWorkers, resuming_workers
from backtests.search.grid import Grid, Selection, select
from backtests.search.members import run_of
from backtests.search.options import SweepOptions
from backtests.search.records import Combination, Pick, SearchRecord
from backtests.search.scan import BLOCKS
from backtests.search.scores import figure_table
from backtests.search.sweep_result import SweepResult
from backtests.search.switching import trade_in_turn
from backtests.search.walk import Found, Search, extremes
from backtests.store.tries import Configuration, configuration_of, remember
from feeds.market import Market
from strategies.core.plugins.discovery import load_plugin
from strategies.core.plugins.parameters import plain

QUICK_RANDOM_RUNS = 500
_QUICK_GUARD = replace(EVERY_RUN, most=80)
_GUARDED_IN_FULL = 24  # a grid with no more distinct signals than this has them all checked
_GUARDED_VALUES = 100  # of each parameter
_GLANCE = Depth(least=2, most=4, seconds=0.05)


def sweep(strategy: Any, data: Any = None, **options: Unpack[SweepOptions]) -> SweepResult:
    """Search a grid of parameters, and judge the choice that could have been made at the time.

    Takes what `backtest` takes. Each value of `params` is text as on the command line, a list, a
    range, or a single value that fixes the parameter.

        result = sweep("sma_cross", "MSFT", params={"fast": "5:50:5", "slow": [100, 200]})
    """
    searched = search_grid(strategy, data, cast(SweepOptions, checked(options, SweepOptions)))
    result = searched.judged()
    searched.workers.discard()
    return result


@dataclass(frozen=True)
class Searched:
    """A sweep that has its figures but no verdict yet."""

    result: SweepResult
    measured: Measured
    found: Found
    workers: ResumingWorkers

    def judged(self, progress: Progress = SILENT) -> SweepResult:
        result = self.measured.judged(progress, self.workers)
        stage, scan = self.found.stage, self.found.scan
        record = self.result.search
        if len(stage.periods) and record.combinations > 1:
            with progress.task("Measuring overfitting"):
                held = buy_and_hold(stage.window)
                excess = np.cumsum(held.returns - stage.window.cash_return)[stage.periods]
                totals = scan.returns.reshape(len(scan.returns), BLOCKS, -1).sum(2, dtype=float)
                bars = np.diff(stage.periods.reshape(BLOCKS, -1)[:, -1], prepend=0)
                update = {
                    "overfitting_probability": overfitting.overfitting_probability(
                        totals, scan.squares, bars
                    ),
                    "spa_p_value": overfitting.superior_predictive_ability(
                        scan.returns, np.diff(excess, prepend=0.0), result.seed
                    ),
                }
            record = record.model_copy(update=update)
        return cast(SweepResult, result).updated(search=record)


def search_grid(
    strategy: Any, data: Any, options: SweepOptions, progress: Progress = SILENT
) -> Searched:
    seed, quick = options["seed"], options["quick"]
    workers = workers_for(options)
    plugin = load_plugin(strategy).with_seed(seed)
    selection = select(plugin, params_in(options), options["where"], options["samples"], seed)
    holdout = options["holdout"] and feeds.parse_date(options["holdout"], "--holdout")
    with progress.task("Reading prices"):
        market = market_for(data, options)
    grid = selection.grid
    pipeline = pipeline_for(grid.plugin, market, options)
    pipeline = pipeline if options["engine"] else pipeline.fastest()
    search = Search(pipeline, grid, options["objective"], holdout or None, options["stretch_bars"])
    workers = resuming_workers(workers, search, market, progress, seed, quick)
    found = search.find(market, workers, progress, keep_returns=not quick)
    with progress.task("Checking for look-ahead"):
        _guard(search, found, market, quick)

    latest = replace(pipeline, plugin=grid.plugin_at(found.legs[-1].number))
    origin = _origin(grid, data, options)
    measured = assemble(
        latest, found.run, options, origin, progress, QUICK_RANDOM_RUNS if quick else RUNS
    )
    fields: dict[str, Any] = dict(measured.result) | {"kind": "sweep"}
    if found.run.targets is not None:
        rules = search.rules_of(found.legs)
        fields["next_orders"] = orders_after(
            latest,
            found.run,
            trade=lambda on, targets, desk: trade_in_turn(on, targets, rules, desk),
        )
    fields["notes"] = [*_notes(selection, found), *fields["notes"]]
    record = _record(selection, search, found, measured.held, options["where"])
    swept = _Swept(grid, {"strategy": grid.plugin.name, "origin": origin})
    remember(market.sha256, swept)
    result = SweepResult.model_construct(
        **fields, search=record, table=_table(grid, found), grid=grid, swept=swept
    )
    return Searched(
        result, replace(measured, result=result, rerun=search, own=swept), found, workers
    )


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


def _guard(search: Search, found: Found, market: Market, quick: bool) -> None:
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


def _table(grid: Grid, found: Found) -> pd.DataFrame:
    window, objective = found.stage.window, found.stage.objective
    figures = figure_table(found.scan.figures, window)
    with np.errstate(all="ignore"):
        growth = np.maximum(figures["total_return"].to_numpy() + 1, 0)
        figures.insert(1, "cagr", growth ** (1 / window.years) - 1)
    if objective not in figures:
        figures[objective] = found.scan.objective
    columns = {}
    for axis, picks in zip(grid.axes, grid.picks.T, strict=True):
        values = [
            value if value is None or np.isscalar(value) else str(value)
            for value in plain(axis.values)
        ]
        column = pd.Series(values, dtype=object if None in values else None).to_numpy()
        columns[axis.path if axis.name in figures else axis.name] = column[picks]
    order = np.argsort(-found.scan.objective, kind="stable")
    return pd.concat([pd.DataFrame(columns), figures], axis=1).take(order).reset_index(drop=True)


def _record(
    selection: Selection, search: Search, found: Found, held: Account, where: str | None
) -> SearchRecord:
    grid, stage, account = search.grid, found.stage, found.run.account
    market, window = account.window.market, stage.window

    def best_on(prices: Market, start: int) -> tuple[Run, Combination]:
        known = found.known.get(grid.first_with_signal_of(found.best))
        pipeline = replace(search.pipeline, start=prices.index[start])
        with hushed():
            run = run_of(pipeline, grid, found.best, prices, known)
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
            objective=found.scan.leading[stage.picks.searchsorted(leg.first - window.start)],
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
        signals=len(grid) if grid.plugin.signal is None else len(grid.signal_starts),
        ruled_out=selection.ruled_out,
        invalid=selection.invalid,
        window=summary.window,
        stretch_bars=search.stretch(market),
        picks=picks,
        best=summary,
        holdout=None if search.holdout is None else best_on(market, len(window.market) - 1)[1],
        deflated_sharpe=overfitting.deflated_sharpe(excess, found.scan.figures[:, 1]),
    )


def _notes(selection: Selection, found: Found) -> list[str]:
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


def _origin(grid: Grid, data: Any, options: SweepOptions) -> Origin:
    swept = {axis.name: axis.values for axis in grid.axes}
    params = {
        name: ",".join(str(plain(value)) for value in swept[name]).replace(" ", "")
        if name in swept and not isinstance(given, str)
        else given
        for name, given in params_in(options).items()
    }
    shared: Any = {name: options[name] for name in Options.__annotations__}  # type: ignore[literal-required]
    origin = origin_of(grid.plugin, data, shared | {"params": params}, "sweep")
    defaults: Any = checked({}, SweepOptions)
    own = {
        name: value if isinstance(value, int) else stamp(value)
        for name, value in options.items()
        if name not in shared and value != defaults[name]
    }
    words = [word for name, value in own.items() for word in (flag(name), str(value))]
    command = origin.command and f"{origin.command} {shlex.join(words)}".rstrip()
    return origin.model_copy(update={"options": origin.options | own, "command": command})
