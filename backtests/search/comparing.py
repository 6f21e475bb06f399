"""Several strategies on several tickers, with verdicts that allow for having tried them all."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, get_args

from pydantic import Field, SkipValidation

from backtests.core.errors import InputError, no_exit
from backtests.core.progress import SILENT, Progress, hushed
from backtests.core.records import Origin, Verdict
from backtests.core.settings import Settings
from backtests.core.text import counted, stamp
from backtests.engine.pipeline import Pipeline, Run
from backtests.evidence.luck import SIGNIFICANCE, too_little
from backtests.running.measuring import Measured, RunData, beside_baselines, guarded_run
from backtests.running.origin import origin_of, versions
from backtests.running.preparation import pipeline_for
from backtests.search.entrants import (
    Entrant,
    Failure,
    entrants_of,
    for_ticker,
    markets_of,
    names_tickers,
    unused,
)
from backtests.search.records import CellRecord, ComparisonRecord
from backtests.store.tries import configuration_of, remember
from backtests.workers import Workers
from feeds.market import Market

MOST_CELLS = 1000
Key = tuple[str, str]  # a strategy and a ticker
Value = TypeVar("Value")


class ComparisonData(ComparisonRecord):
    """`results[strategy, ticker]` is the whole result of each cell that ran."""

    results: SkipValidation[dict[Key, Any]] = Field(exclude=True)
    jobs: int | None = Field(exclude=True)  # the cores on which to draw their pages


@dataclass(frozen=True)
class MeasuredComparison:
    """A comparison that has its figures but no verdicts yet."""

    cells: dict[Key, Measured | Failure]
    settings: Settings
    origin: Origin

    @property
    def result(self) -> ComparisonData:
        return self._summed_up(
            {key: _attempt(lambda cell: cell.result, cell) for key, cell in self.cells.items()}
        )

    def judged(self, progress: Progress = SILENT) -> ComparisonData:
        ran = {key: cell for key, cell in self.cells.items() if isinstance(cell, Measured)}
        if self.settings.quick:
            return self._summed_up(self.cells | {key: ran[key].judged() for key in ran})
        from statsmodels.stats.multitest import multipletests

        tests = {
            key: cell.luck_test(_Named(progress, f"{' on '.join(key)} ({number} of {len(ran)})"))
            for number, (key, cell) in enumerate(ran.items(), 1)
        }
        lucks = {key: test(ran[key].run.account) for key, test in tests.items()}
        tested = {key: luck.p_value for key, luck in lucks.items() if luck.p_value is not None}
        adjusted = (
            multipletests(list(tested.values()), method="holm")[1].round(12) if tested else []
        )
        for key, p_value in zip(tested, adjusted, strict=True):
            lucks[key] = lucks[key].updated(p_adjusted=float(p_value))
        judged = {key: cell.concluded(lucks[key], tests[key]) for key, cell in ran.items()}
        return self._summed_up(self.cells | judged)

    def _summed_up(self, outcomes: dict[Key, Any]) -> ComparisonData:
        results = {key: result for key, result in outcomes.items() if isinstance(result, RunData)}
        cells: list[CellRecord] = []
        for (strategy, ticker), outcome in outcomes.items():
            fields: dict[str, Any] = {"error": str(outcome)} if isinstance(outcome, Failure) else {}
            if isinstance(outcome, RunData):
                fields = {name: value for name, value in outcome if name in CellRecord.model_fields}
                slug = re.sub(r"[^\w]+", "-", f"{strategy}-{ticker}").strip("-")[:60] or "cell"
                fields["folder"] = unused(slug, (cell.folder or "" for cell in cells), "-{}")
            cells.append(
                CellRecord.model_validate(fields | {"strategy": strategy, "ticker": ticker})
            )
        verdict, text = _verdict(results)
        return ComparisonData(
            strategies=list(dict.fromkeys(strategy for strategy, _ in outcomes)),
            tickers=list(dict.fromkeys(ticker for _, ticker in outcomes)),
            verdict=verdict,
            verdict_text=text,
            cells=cells,
            reruns=self.settings.reruns,
            costs=min(results.values(), key=lambda one: bool(one.own_terms)).costs,
            seed=self.settings.seed,
            versions=versions(),
            origin=self.origin,
            results=results,
            jobs=self.settings.jobs,
        )


def measure_comparison(
    strategies: Any, data: Any, settings: Settings, progress: Progress = SILENT
) -> MeasuredComparison:
    entrants, workers = (
        entrants_of(strategies, settings),
        Workers(settings.jobs, settings.scheduler),
    )
    loaded = {label: one for label, one in entrants.items() if isinstance(one, Entrant)}
    together = any(
        signal.sees_all_tickers for one in loaded.values() for signal in one.plugin.signals
    )
    with progress.task("Reading prices"):
        markets = markets_of(data, settings, together)
    keys = [(label, ticker) for ticker in markets for label in entrants]
    if len(keys) > MOST_CELLS:
        raise InputError(
            f"That is {len(keys):,} runs, and the limit is {MOST_CELLS:,}. Pick fewer with "
            "--ticker, or trade them as one portfolio with `backtests run`."
        )

    plans = [(entrants[label], markets[ticker]) for label, ticker in keys]
    trials, outcomes = {}, workers.map(partial(_first_run, settings), plans)
    with progress.task("Running", len(keys)) as advance, closing(outcomes):
        for key, outcome in zip(keys, outcomes, strict=True):
            trials[key] = outcome
            advance(1)
    starts = dict.fromkeys(markets, 0)
    for (_, ticker), trial in trials.items():
        if isinstance(trial, _Trial):
            starts[ticker] = max(starts[ticker], trial.run.account.window.start)
    trials = {key: _attempt(_from_row, trial, starts[key[1]]) for key, trial in trials.items()}

    tested = sum(
        isinstance(one, _Trial) and not too_little(one.run.account) for one in trials.values()
    )
    raised = settings.but(reruns=max(settings.reruns, reruns_for(tested * (not settings.quick))))
    cells = {}
    with progress.task("Random purchases", len(keys)) as advance:
        for (label, ticker), trial in trials.items():
            own = raised if together else for_ticker(raised, ticker)
            source = None if names_tickers(data) and not together else data
            cells[label, ticker] = _attempt(_measured, trial, entrants[label], source, own, workers)
            advance(1)
    _report_failures(cells, progress)
    origin = _origin(list(loaded.values()), data, settings)
    return MeasuredComparison(_tried_together(cells), raised, origin)


def _tried_together(cells: dict[Key, Any]) -> dict[Key, Any]:
    """Holm's p allows for them all."""
    own = defaultdict(set)
    ran = {key: cell for key, cell in cells.items() if isinstance(cell, Measured)}
    for result in (cell.result for cell in ran.values()):
        own[result.data.sha256].add(configuration_of(result))
    for sha256, configurations in own.items():
        remember(sha256, configurations.copy)
    return cells | {
        key: replace(cell, own=own[cell.result.data.sha256].copy) for key, cell in ran.items()
    }


def reruns_for(tests: int) -> int:
    """Enough that the best of so many tests can pass Holm's bar, even with one match."""
    return round(2 * tests / SIGNIFICANCE) - 1 if tests > 1 else 0


@dataclass(frozen=True)
class _Trial:
    pipeline: Pipeline
    run: Run


class _Named(Progress):
    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._name = progress, name

    def task(self, label: str, total: int | None = None) -> Any:
        return self._progress.task(f"{label}: {self._name}", total)

    def say(self, message: str) -> None:
        self._progress.say(f"{self._name}: {message}")


def _attempt(step: Callable[..., Value], *inputs: Any) -> Value | Failure:
    for given in inputs:
        if isinstance(given, Failure):
            return given
    try:
        with no_exit():
            return step(*inputs)
    except Exception as error:
        return Failure.of(error)


def _first_run(settings: Settings, plan: tuple[Any, Any]) -> _Trial | Failure:
    """On the fastest engine, as it is traded again once the common window is known."""

    def run(entrant: Entrant, market: Market) -> _Trial:
        own = settings.but(sizer=None, also_interval=()) if entrant.plugin.compilable else settings
        pipeline = pipeline_for(entrant.plugin, market, own)
        return _Trial(pipeline, guarded_run(pipeline.fastest(), market, own))

    return _attempt(run, *plan)


def _from_row(trial: _Trial, row: int) -> _Trial:
    window = trial.run.account.window
    pipeline = replace(trial.pipeline, start=window.market.index[row])
    if window.start == row and pipeline.engine == pipeline.fastest().engine:
        return _Trial(pipeline, trial.run)
    with hushed():
        return _Trial(pipeline, pipeline.trade(window.market, trial.run.targets))


def _measured(
    trial: _Trial, entrant: Entrant, data: Any, settings: Settings, workers: Workers
) -> Measured:
    pipeline = trial.pipeline
    own = settings.but(sizer=None, also_interval=()) if entrant.plugin.compilable else settings
    own = own.but(params=entrant.params, start=stamp(pipeline.start))
    return beside_baselines(pipeline, trial.run, own, workers, origin_of(entrant.plugin, data, own))


def _report_failures(cells: dict[Key, Any], progress: Progress) -> None:
    failures = {key: cell for key, cell in cells.items() if isinstance(cell, Failure)}
    if len(failures) == len(cells):
        raise next(iter(failures.values())).error
    for trace in dict.fromkeys(failure.trace for failure in failures.values() if failure.trace):
        progress.say(trace)


def _verdict(results: dict[Key, RunData]) -> tuple[Verdict, str]:
    verdict = min((result.verdict for result in results.values()), key=get_args(Verdict).index)
    named = ", ".join(" on ".join(key) for key, one in results.items() if one.verdict == verdict)
    tested = counted(sum(one.luck.p_value is not None for one in results.values()), "run")
    allowing = f"allowing for the {tested} tested"
    return verdict, {
        "edge": f"Probably skill, even {allowing}: {named}.",
        "unproven": (
            f"Not proven. Luck is beaten, {allowing}, but something else would explain that as "
            f"well: {named}."
        ),
        "eaten_by_costs": (
            f"None is worth trading at these costs. Luck is beaten, {allowing}, but costs take "
            f"the gain: {named}."
        ),
        "no_evidence": f"Do not count on any of them: {allowing}, no gain can be told from luck.",
        "too_few_trades": "Too little to judge: none traded often enough to be tested for luck.",
        "not_tested": "Not tested for luck, so do not rely on the ranking yet.",
    }[verdict]


def _origin(entrants: list[Entrant], data: Any, settings: Settings) -> Origin:
    specs = [entrant.plugin.spec for entrant in entrants]
    spec = ",".join(map(str, specs)) if all(specs) else None
    return origin_of(replace(entrants[0].plugin, spec=spec, source=None), data, settings, "compare")
