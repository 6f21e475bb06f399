"""A backtest from start to finish: the figures first, and then the verdict on them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, SkipValidation

from backtests.core.progress import SILENT, Progress
from backtests.core.records import Benchmark, Charges, Data, Luck, Origin, Period, RunRecord
from backtests.core.settings import Settings
from backtests.core.text import stamp
from backtests.engine.account import Account
from backtests.engine.engine import buy_and_hold
from backtests.engine.metrics import metrics_of, yearly_rate
from backtests.engine.pipeline import Pipeline, Run
from backtests.engine.window import Window
from backtests.evidence import breakdown
from backtests.evidence.capacity import capacity_of
from backtests.evidence.doubts import DoubtChecks
from backtests.evidence.factors import factor_fit, read_factors
from backtests.evidence.guard import guard
from backtests.evidence.intervals import alpha_and_beta, bootstrap_intervals
from backtests.evidence.luck import LuckTest
from backtests.evidence.random_purchase import RUNS, random_purchases
from backtests.evidence.ranking import ranking_of
from backtests.evidence.verdict import beats_luck, verdict_of
from backtests.running.notes import notes_on, sizing_of
from backtests.running.orders import entry_reasons, orders_of
from backtests.running.origin import origin_of, versions
from backtests.running.preparation import prepare
from backtests.store.tries import Configuration, configuration_of, remember, tried_on, tuning_of
from backtests.workers import Workers
from backtests.workers.job import one_thread
from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.loading import load_market, on_the_clock_of
from feeds.market import Market
from feeds.options import for_each_name
from signals.explanation import Explanation, explain_walk

MOST_EXPLAINED_TICKERS = 20


class RunData(RunRecord):
    """The keys of result.json, and the tables behind them."""

    # Over the window: `strategy`, `buy_and_hold` and, if one was asked for, `benchmark`.
    equity: pd.DataFrame = Field(exclude=True)
    growth: pd.DataFrame = Field(exclude=True)  # the same without deposits: time-weighted
    trades: pd.DataFrame = Field(exclude=True)
    # Every bar's target for each ticker; for a plain backtrader strategy, the weight held.
    signals: pd.DataFrame = Field(exclude=True)
    weights: pd.DataFrame = Field(
        exclude=True
    )  # the part of the equity in each ticker at each close
    # The random purchases' equity, `low`, `median` and `high`, on a sample of the dates.
    random_band: pd.DataFrame = Field(exclude=True)
    cash_returns: pd.Series = Field(exclude=True)  # what idle cash earned on each bar
    explanations: SkipValidation[list[Explanation]] = Field(exclude=True)
    market: SkipValidation[Market] = Field(exclude=True)
    sheet: Any = Field(default=None, exclude=True)  # the tear sheet, if it was made ahead


@dataclass(frozen=True)
class Measured:
    """A result that has its figures but no verdict yet."""

    result: RunData
    run: Run
    held: Account
    pipeline: Pipeline
    rerun: Callable[[Market], Run]  # all that made the run
    settings: Settings
    workers: Workers
    own: Callable[[], set[Configuration]]  # those that its p-value allows for

    def judged(self, progress: Progress = SILENT) -> Any:
        if self.settings.quick:
            return self._with_tuning(Luck())
        test = self.luck_test(progress)
        return self.concluded(test(self.run.account), test)

    def luck_test(self, progress: Progress) -> LuckTest:
        return LuckTest(
            self.rerun, self.settings.seed, self.settings.reruns, self.workers, progress
        )

    def concluded(self, luck: Luck, test: LuckTest) -> RunData:
        account, result, doubts = self.run.account, self._with_tuning(luck), {}
        if beats_luck(luck):
            others = sum(strategy == result.strategy for strategy, _ in self._others)
            with test.progress.task("Looking for other explanations"):
                doubts = DoubtChecks(account, self.pipeline, luck, test, others).doubts()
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

    def _with_tuning(self, luck: Luck) -> RunData:
        return self.result.updated(tuning=tuning_of(luck, len(self.own()), len(self._others)))

    @cached_property
    def _others(self) -> set[Configuration]:
        return tried_on(self.result.data.sha256) - self.own()


def measure(strategy: Any, data: Any, settings: Settings, progress: Progress = SILENT) -> Measured:
    workers = Workers(settings.jobs, settings.scheduler)  # a bad cluster is refused before any work
    with progress.task("Reading prices"):
        pipeline, market = prepare(strategy, data, settings)
    run = guarded_run(pipeline, market, settings, progress)
    origin = origin_of(pipeline.plugin, data, settings)
    measured = beside_baselines(pipeline, run, settings, workers, origin, progress)
    remember(market.sha256, measured.own)
    return measured


def guarded_run(
    pipeline: Pipeline, market: Market, settings: Settings, progress: Progress = SILENT
) -> Run:
    with progress.task(f"Running {pipeline.plugin.name}"), _small_matrices():
        run = pipeline(market, keep_walks=True, spread=Workers(settings.jobs).map)
    with progress.task("Checking for look-ahead"), _small_matrices():
        guard(pipeline, market, run)
    return run


def _small_matrices() -> ExitStack:
    """On a model's, BLAS's other threads only spin. SciPy brings a BLAS of its own."""
    import_module("scipy.linalg")
    return one_thread(("blas",))


def beside_baselines(
    pipeline: Pipeline,
    run: Run,
    settings: Settings,
    workers: Workers,
    origin: Origin,
    progress: Progress = SILENT,
    random_runs: int = RUNS,
) -> Measured:
    account, plugin, window = run.account, pipeline.plugin, run.account.window
    market, held, benchmark = window.market, buy_and_hold(window), None
    curves = {
        "strategy": (account.balance, account.equity),
        "buy_and_hold": (held.balance, held.equity),
    }
    if settings.benchmark is not None:
        benchmark, curves["benchmark"] = _benchmark(settings, window)
    equity, growth = (
        pd.DataFrame({name: both[at] for name, both in curves.items()}, window.index)
        for at in (0, 1)
    )
    factors = None if settings.factors is None else factor_fit(account, read_factors(settings))
    random = random_purchases(account, settings.seed, random_runs, workers.cores, progress)
    targets = run.targets or account.as_targets()
    with progress.task("Explaining"), _small_matrices():
        walks = list(targets.walks.items())[:MOST_EXPLAINED_TICKERS]
        explanations = [explain_walk(ticker, walk) for ticker, walk in walks]
    verdict, text = verdict_of(account, held, None)
    result = RunData(
        strategy=plugin.name,
        description=plugin.description,
        verdict=verdict,
        verdict_text=text,
        params=plugin.record(),
        costs=charges_of(window),
        seed=settings.seed,
        engine=pipeline.engine,
        versions=versions(),
        data=data_of(market),
        window=period_of(window),
        metrics=metrics_of(account),
        buy_and_hold=metrics_of(held),
        benchmark=benchmark,
        random_purchase=random.summary,
        purchases=breakdown.purchases(account),
        alpha_beta=alpha_and_beta(account, held),
        break_even=breakdown.break_even(account, held),
        capacity=capacity_of(account),
        by_year=breakdown.by_year(account, held),
        by_regime=breakdown.by_regime(account, held),
        by_ticker=breakdown.by_ticker(account),
        ranking=ranking_of(account, targets, explanations),
        factors=factors,
        next_orders=orders_of(run.plan(), run.targets),
        rejected_orders=run.log.rejected.total() if run.log else 0,
        own_terms=run.log.own_terms if run.log else [],
        from_script=[str(one) for one in plugin.settings if one.taken and one.matters],
        sizing=sizing_of(run),
        notes=notes_on(pipeline, run),
        origin=origin,
        equity=equity,
        growth=growth,
        trades=account.trade_table().assign(
            entry_reason=pd.array(entry_reasons(account, run.targets), "str")
        ),
        signals=pd.DataFrame(targets.values + 0.0, market.index, list(market.tickers)),  # no -0
        weights=pd.DataFrame(account.weights, window.index, list(market.tickers), copy=False),
        random_band=random.band,
        cash_returns=pd.Series(window.cash_return, window.index),
        explanations=explanations,
        market=market,
    )
    own, fastest = {configuration_of(result)}, pipeline.fastest()
    return Measured(result, run, held, fastest, fastest, settings, workers, own.copy)


def charges_of(window: Window) -> Charges:
    terms, rate, paid = window.terms, window.terms.cash_rate, window.terms.contribution
    if isinstance(rate, pd.Series):
        rate = yearly_rate(np.prod(1 + window.cash_return) - 1, window.elapsed_years.sum())
    return Charges(
        **dict(terms.costs, cash=terms.cash, cash_rate=rate, contribute=paid and str(paid))
    )


def data_of(market: Market) -> Data:
    return Data(
        source=market.source,
        tickers=list(market.tickers),
        bars=len(market),
        first=stamp(market.index[0]),
        last=stamp(market.index[-1]),
        sha256=market.sha256,
        basis=market.basis,
        currency=market.currency,
        timezone=market.timezone,
        notes=list(market.notes),
    )


def period_of(window: Window) -> Period:
    start, end = stamp(window.index[0]), stamp(window.index[-1])
    return Period(start=start, end=end, bars=len(window), bars_per_year=window.bars_per_year)


def _benchmark(
    settings: Settings, window: Window
) -> tuple[Benchmark, tuple[np.ndarray, np.ndarray]]:
    """Holding something else through the window, valued on the strategy's own dates."""
    first, last = window.index[0], window.index[-1]
    names, currency = {"", *settings.names_beside_the_prices()}, window.market.currency
    zones, codes = (
        {name: value for name, value in for_each_name(given).items() if name in names}
        for given in (settings.timezone, settings.currency)
    )
    reading = {
        "end": None if Interval.of(window.index).is_intraday else last,  # its clock may be another
        "timezone": zones,
        "currency": codes | ({"": currency} if currency else {}),
        **{name: getattr(settings, name) for name in ("interval", "offline", "fx")},
    }
    other = settings.with_dates_settled(
        lambda form: load_market(settings.benchmark, date_format=form, **reading)
    )
    other, name = on_the_clock_of(other, window.market), ", ".join(other.tickers[:3])
    other = other.head(max(int(other.index.searchsorted(last, side="right")), 1))
    slack = max(pd.Timedelta(days=7), 2 * (last - first) / len(window))
    start = int(other.index.searchsorted(first, side="right")) - 1
    if start < 0 or start >= len(other) - 1 or other.index[-1] < last - slack:
        raise InputError(
            f"The benchmark {name} has prices from {stamp(other.index[0])} to "
            f"{stamp(other.index[-1])}, but the run is from {stamp(first)} to {stamp(last)}. "
            "Narrow it with --start and --end, or use another benchmark."
        )
    costs = window.terms.costs.but(lot=None, impact=0.0, max_volume_share=None)
    held = buy_and_hold(Window(other, start, replace(window.terms, costs=costs)))
    rows = held.window.index.searchsorted(window.index, side="right") - 1
    unpaid = replace(window, terms=replace(window.terms, contribution=None))
    figures = metrics_of(Account(unpaid, held.equity[rows], held.fills[:0], held.book))
    on_our_dates = {key: figures[key] for key in ("cagr", "sharpe", "max_drawdown", "volatility")}
    metrics = metrics_of(held).updated(**on_our_dates)
    return Benchmark(name=name, metrics=metrics), (held.balance[rows], held.equity[rows])
