"""A backtest from start to finish: the figures first, and then the verdict on them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

import feeds
from backtests.engine.account import Account
from backtests.engine.metrics import metrics_of, yearly_rate
from backtests.engine.pipeline import Pipeline, Run, buy_and_hold
from backtests.engine.window import Window
from backtests.evidence import breakdown
from backtests.evidence.guard import guard
from backtests.evidence.intervals import bootstrap_intervals
from backtests.evidence.luck import luck_test
from backtests.evidence.random_purchase import RUNS, random_purchases
from backtests.evidence.verdict import verdict_of
from backtests.notes import notes_on
from backtests.options import Options, checked
from backtests.orders import orders_after
from backtests.origin import origin_of, versions
from backtests.parallel import Workers
from backtests.preparation import prepare, workers_for
from backtests.progress import SILENT, Progress
from backtests.records import Benchmark, Charges, Data, Origin, Period
from backtests.result import Result
from backtests.text import stamp
from feeds.errors import InputError
from feeds.market import Market
from signals.explanation import Explanation, explain_walk

MOST_EXPLAINED_TICKERS = 20


def backtest(strategy: Any, data: Any = None, **options: Unpack[Options]) -> Result:
    """Run a strategy and judge it. Nothing is written until `Result.save`.

    `strategy` is a name, a path, a signal or a class; `data` is a ticker, a path or a DataFrame.
    Raises `InputError` for bad input, and `LookAheadError` if the strategy uses the future.

        result = backtest("sma_cross", "MSFT", params={"fast": 10}, start="2005-01-01")
    """
    return measure(strategy, data, checked(options)).judged()


@dataclass(frozen=True)
class Measured:
    """A result that has its figures but no verdict yet. `rerun` repeats all that made it."""

    result: Result
    run: Run
    held: Account
    rerun: Callable[[Market], Run]
    options: Options

    def sheet_meanwhile(self) -> AbstractContextManager[Callable[[], Any]]:
        """The tear sheet needs no verdict, so another core can draw it during `judged`."""
        if self.options["quick"]:
            return nullcontext(lambda: None)
        from backtests.report.tear_sheet import curves_of, tear_sheet

        return Workers(self.options["jobs"]).meanwhile(partial(tear_sheet, curves_of(self.result)))

    def judged(self, progress: Progress = SILENT, workers: Workers | None = None) -> Result:
        options, result = self.options, self.result
        if options["quick"]:
            return result
        seed, workers = options["seed"], workers or workers_for(options)
        luck = luck_test(self.run, self.rerun, seed, options["reruns"], workers, progress)
        with progress.task("Bootstrap intervals"):
            intervals = bootstrap_intervals(self.run.account, self.held, seed)
        verdict, text = verdict_of(luck, result.metrics, result.buy_and_hold)
        failed = f"{luck.failures} of the reruns failed, and count against it: {luck.first_failure}"
        return result.updated(
            luck=luck,
            verdict=verdict,
            verdict_text=text,
            intervals=intervals,
            notes=[*result.notes, *([failed] if luck.failures else [])],
        )


def measure(strategy: Any, data: Any, options: Options, progress: Progress = SILENT) -> Measured:
    workers_for(options)  # a cluster that cannot be used is refused before any work
    with progress.task("Reading prices"):
        pipeline, market = prepare(strategy, data, options)
    run = guarded_run(pipeline, market, progress, options["jobs"])
    return assemble(pipeline, run, options, origin_of(pipeline.plugin, data, options), progress)


def guarded_run(
    pipeline: Pipeline, market: Market, progress: Progress = SILENT, jobs: int | None = None
) -> Run:
    with progress.task(f"Running {pipeline.plugin.name}"):
        run = pipeline(market, keep_walks=True, workers=Workers(jobs))
    with progress.task("Checking for look-ahead"):
        guard(pipeline, market, run)
    return run


def assemble(
    pipeline: Pipeline,
    run: Run,
    options: Options,
    origin: Origin,
    progress: Progress = SILENT,
    random_runs: int = RUNS,
) -> Measured:
    """Set a run beside its baselines."""
    account, plugin = run.account, pipeline.plugin
    window, held = account.window, buy_and_hold(account.window)
    market, metrics, held_metrics = window.market, metrics_of(account), metrics_of(held)
    equity = pd.DataFrame({"strategy": account.equity, "buy_and_hold": held.equity}, window.index)
    benchmark = None
    if options["benchmark"] is not None:
        benchmark, equity["benchmark"] = _benchmark(options, window)
    threads = Workers(options["jobs"]).cores
    random = random_purchases(account, options["seed"], random_runs, threads, progress)
    with progress.task("Explaining"):
        explanations = _explanations(run)
    verdict, text = verdict_of(None, metrics, held_metrics)
    result = Result(
        strategy=plugin.name,
        description=plugin.description,
        verdict=verdict,
        verdict_text=text,
        params=plugin.record(),
        costs=charges_of(window),
        seed=options["seed"],
        engine=pipeline.engine,
        versions=versions(),
        data=data_of(market),
        window=period_of(window),
        metrics=metrics,
        buy_and_hold=held_metrics,
        benchmark=benchmark,
        random_purchase=random.summary,
        purchases=breakdown.purchases(account),
        break_even=breakdown.break_even(account, held),
        by_year=breakdown.by_year(account, held),
        by_regime=breakdown.by_regime(account, held),
        by_ticker=breakdown.by_ticker(account),
        next_orders=orders_after(pipeline, run),
        rejected_orders=run.orders.rejected.total() if run.orders else 0,
        notes=notes_on(pipeline, run),
        origin=origin,
        equity=equity,
        trades=account.trade_table(),
        signals=_signal_table(run),
        random_band=random.band,
        cash_returns=pd.Series(window.cash_return, window.index),
        explanations=explanations,
        market=market,
    )
    return Measured(result, run, held, pipeline.fastest(), options)


def data_of(market: Market) -> Data:
    return Data(
        source=market.source,
        tickers=list(market.tickers),
        bars=len(market),
        first=stamp(market.index[0]),
        last=stamp(market.index[-1]),
        sha256=market.sha256,
        notes=list(market.notes),
    )


def period_of(window: Window) -> Period:
    start, end = stamp(window.index[0]), stamp(window.index[-1])
    return Period(start=start, end=end, bars=len(window), bars_per_year=window.bars_per_year)


def charges_of(window: Window) -> Charges:
    terms = window.terms
    rate = terms.cash_rate
    if isinstance(rate, pd.Series):
        rate = yearly_rate(np.prod(1 + window.cash_return) - 1, window.elapsed_years.sum())
    return Charges(cash=terms.cash, cash_rate=rate, **dict(terms.costs))


def _signal_table(run: Run) -> pd.DataFrame:
    window = run.account.window
    if run.targets is None:
        values = np.full(window.market.close.shape, np.nan)
        values[window.start :] = run.account.weights
    else:
        values = run.targets.values + 0.0  # no negative zero in the file
    return pd.DataFrame(values, window.market.index, list(window.market.tickers))


def _explanations(run: Run) -> list[Explanation]:
    market = run.account.window.market
    walks = list(run.targets.walks.items())[:MOST_EXPLAINED_TICKERS] if run.targets else []
    return [explain_walk(ticker, market.bars(ticker), walk) for ticker, walk in walks]


def _benchmark(options: Options, window: Window) -> tuple[Benchmark, np.ndarray]:
    """Holding something else through the window, valued on the strategy's own dates."""
    first, last = window.index[0], window.index[-1]
    other = feeds.load_market(
        options["benchmark"], end=last, interval=options["interval"], offline=options["offline"]
    )
    name = ", ".join(other.tickers[:3])
    slack = max(pd.Timedelta(days=7), 2 * (last - first) / len(window))
    start = int(other.index.searchsorted(first, side="right")) - 1
    if start < 0 or start >= len(other) - 1 or other.index[-1] < last - slack:
        raise InputError(
            f"The benchmark {name} has prices from {stamp(other.index[0])} to "
            f"{stamp(other.index[-1])}, but the run is from {stamp(first)} to {stamp(last)}. "
            "Narrow it with --start and --end, or use another benchmark."
        )
    terms = replace(window.terms, costs=window.terms.costs.model_copy(update={"lot": None}))
    held = buy_and_hold(Window(other, start, terms))
    equity = held.equity[held.window.index.searchsorted(window.index, side="right") - 1]
    figures = metrics_of(Account(window, equity, held.fills[:0]))
    counts = {
        key: metrics_of(held)[key] for key in ("trades", "exposure", "win_rate", "costs_paid")
    }
    return Benchmark(name=name, metrics=figures.model_copy(update=counts)), equity
