"""A backtest from start to finish: the figures first, and then the verdict on them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

import feeds
from backtests.api.results import Result
from backtests.core.progress import SILENT, Progress
from backtests.core.records import Benchmark, Charges, Data, Luck, Origin, Period
from backtests.core.settings import Options, checked
from backtests.core.text import stamp
from backtests.engine.account import Account
from backtests.engine.metrics import metrics_of, yearly_rate
from backtests.engine.pipeline import Pipeline, Run, buy_and_hold
from backtests.engine.window import Window
from backtests.evidence import breakdown
from backtests.evidence.doubts import Inquiry
from backtests.evidence.guard import guard
from backtests.evidence.intervals import alpha_and_beta, bootstrap_intervals
from backtests.evidence.luck import LuckTest
from backtests.evidence.random_purchase import RUNS, random_purchases
from backtests.evidence.verdict import beats_luck, verdict_of
from backtests.running.notes import notes_on
from backtests.running.orders import orders_after
from backtests.running.origin import origin_of, versions
from backtests.running.preparation import prepare, workers_for
from backtests.store.tries import Configuration, configuration_of, remember, tried_on, tuning_of
from backtests.workers import Workers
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
    """A result that has its figures but no verdict yet. `rerun` repeats all that made it.

    `own` lists the configurations that its p-value allows for.
    """

    result: Result
    run: Run
    held: Account
    pipeline: Pipeline
    rerun: Callable[[Market], Run]
    options: Options
    own: Callable[[], set[Configuration]]

    def sheet_meanwhile(self) -> AbstractContextManager[Callable[[], Any]]:
        """The tear sheet needs no verdict, so another core can draw it during `judged`."""
        if self.options["quick"]:
            return nullcontext(lambda: None)
        from backtests.report.tear_sheet import curves_of, tear_sheet

        return Workers(self.options["jobs"]).meanwhile(partial(tear_sheet, curves_of(self.result)))

    def judged(self, progress: Progress = SILENT, workers: Workers | None = None) -> Result:
        if self.options["quick"]:
            return self.result
        test = self.luck_test(progress, workers)
        return self.concluded(test(self.run.account), test)

    def luck_test(self, progress: Progress = SILENT, workers: Workers | None = None) -> LuckTest:
        seed, reruns = self.options["seed"], self.options["reruns"]
        return LuckTest(self.rerun, seed, reruns, workers or workers_for(self.options), progress)

    def concluded(self, luck: Luck, test: LuckTest) -> Result:
        account, result, doubts = self.run.account, self.with_tuning(luck), {}
        if beats_luck(luck):
            others = sum(strategy == result.strategy for strategy, _ in self._others)
            with test.progress.task("Looking for other explanations"):
                doubts = Inquiry(account, self.pipeline, luck, test, others).doubts()
        with test.progress.task("Bootstrap intervals"):
            intervals = bootstrap_intervals(account, self.held, test.seed)
        verdict, text = verdict_of(account, self.held, luck, doubts)
        failed = f"{luck.failures} of the reruns failed, and count against it: {luck.first_failure}"
        return result.updated(
            luck=luck,
            verdict=verdict,
            verdict_text=text,
            doubts=list(doubts),
            intervals=intervals,
            notes=[*result.notes, *([failed] if luck.failures else [])],
        )

    def with_tuning(self, luck: Luck = Luck()) -> Result:  # noqa: B008
        return self.result.updated(tuning=tuning_of(luck, len(self.own()), len(self._others)))

    @cached_property
    def _others(self) -> set[Configuration]:
        return tried_on(self.result.data.sha256) - self.own()


def measure(strategy: Any, data: Any, options: Options, progress: Progress = SILENT) -> Measured:
    workers_for(options)  # a cluster that cannot be used is refused before any work
    with progress.task("Reading prices"):
        pipeline, market = prepare(strategy, data, options)
    run = guarded_run(pipeline, market, progress, options["jobs"])
    measured = assemble(pipeline, run, options, origin_of(pipeline.plugin, data, options), progress)
    remember(market.sha256, measured.own)
    return measured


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
    verdict, text = verdict_of(account, held, None)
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
        alpha_beta=alpha_and_beta(account, held),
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
    own, fastest = {configuration_of(result)}, pipeline.fastest()
    return Measured(result, run, held, fastest, fastest, options, own.copy)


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
