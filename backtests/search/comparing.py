"""Several strategies on several tickers, with verdicts that allow for having tried them all."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, Unpack, get_args

import numpy as np

from backtests.api.results import Result
from backtests.core.errors import InputError
from backtests.core.progress import SILENT, Progress
from backtests.core.records import Origin, Verdict
from backtests.core.settings import Options, checked
from backtests.core.text import counted, stamp
from backtests.engine.pipeline import Pipeline, Run
from backtests.evidence.luck import SIGNIFICANCE, hushed, too_little
from backtests.running.measuring import Measured, assemble, guarded_run
from backtests.running.origin import origin_of, versions
from backtests.running.preparation import pipeline_for, workers_for
from backtests.search.comparison import Comparison
from backtests.search.entrants import (
    Entrant,
    Failure,
    entrants_of,
    for_ticker,
    markets_of,
    names_tickers,
    unused,
)
from backtests.search.records import CellRecord
from backtests.store.tries import configuration_of, remember
from feeds.market import Market
from signals.base import UniverseSignal

MOST_CELLS = 1000
Key = tuple[str, str]  # a strategy and a ticker
Value = TypeVar("Value")


def compare(strategies: Any = None, data: Any = None, **options: Unpack[Options]) -> Comparison:
    """Run each strategy on each ticker, over one window for each ticker, and judge them together.

    `strategies` is a list, or a dict by label; by default, the five mined models. A cell that fails
    is reported in its place. If all fail, the first error is raised.

        comparison = compare(["sma_cross", "bias_tree"], ["MSFT", "IBM"])
    """
    return measure_all(strategies, data, checked(options)).judged()


@dataclass(frozen=True)
class Contest:
    """A comparison that has its figures but no verdicts yet."""

    cells: dict[Key, Measured | Failure]
    options: Options
    origin: Origin

    @property
    def comparison(self) -> Comparison:
        return self._summed_up(
            {key: _attempt(lambda cell: cell.result, cell) for key, cell in self.cells.items()}
        )

    def judged(self, progress: Progress = SILENT) -> Comparison:
        ran = {key: cell for key, cell in self.cells.items() if isinstance(cell, Measured)}
        if self.options["quick"]:
            return self._summed_up(self.cells | {key: ran[key].with_tuning() for key in ran})
        tests = {
            key: cell.luck_test(_Named(progress, f"{' on '.join(key)} ({number} of {len(ran)})"))
            for number, (key, cell) in enumerate(ran.items(), 1)
        }
        lucks = {key: test(ran[key].run.account) for key, test in tests.items()}
        tested = {key: luck.p_value for key, luck in lucks.items() if luck.p_value is not None}
        for key, p_value in zip(tested, holm(list(tested.values())), strict=True):
            lucks[key] = lucks[key].model_copy(update={"p_adjusted": p_value})
        judged = {key: cell.concluded(lucks[key], tests[key]) for key, cell in ran.items()}
        return self._summed_up(self.cells | judged)

    def _summed_up(self, outcomes: dict[Key, Any]) -> Comparison:
        results = {key: result for key, result in outcomes.items() if isinstance(result, Result)}
        cells: list[CellRecord] = []
        for (strategy, ticker), outcome in outcomes.items():
            fields: dict[str, Any] = {"error": str(outcome)} if isinstance(outcome, Failure) else {}
            if isinstance(outcome, Result):
                fields = {name: value for name, value in outcome if name in CellRecord.model_fields}
                slug = re.sub(r"[^\w]+", "-", f"{strategy}-{ticker}").strip("-")[:60] or "cell"
                fields["folder"] = unused(slug, (cell.folder or "" for cell in cells), "-{}")
            cells.append(
                CellRecord.model_validate(fields | {"strategy": strategy, "ticker": ticker})
            )
        verdict, text = _verdict(results)
        return Comparison(
            strategies=list(dict.fromkeys(strategy for strategy, _ in outcomes)),
            tickers=list(dict.fromkeys(ticker for _, ticker in outcomes)),
            verdict=verdict,
            verdict_text=text,
            cells=cells,
            reruns=self.options["reruns"],
            costs=next(iter(results.values())).costs,
            seed=self.options["seed"],
            versions=versions(),
            origin=self.origin,
            results=results,
        )


def measure_all(
    strategies: Any, data: Any, options: Options, progress: Progress = SILENT
) -> Contest:
    entrants, workers = entrants_of(strategies, options), workers_for(options)
    loaded = {label: one for label, one in entrants.items() if isinstance(one, Entrant)}
    together = any(isinstance(one.plugin.signal, UniverseSignal) for one in loaded.values())
    with progress.task("Reading prices"):
        markets = markets_of(data, options, together)
    keys = [(label, ticker) for ticker in markets for label in entrants]
    if len(keys) > MOST_CELLS:
        raise InputError(
            f"That is {len(keys):,} runs, and the limit is {MOST_CELLS:,}. Pick fewer with "
            "--ticker, or trade them as one portfolio with `backtests run`."
        )

    def each(label: str, task: Callable[[Any], Any], cells: dict[Key, Any]) -> dict[Key, Any]:
        done, outcomes = {}, workers.map(partial(_attempt, task), list(cells.values()))
        with progress.task(label, len(cells)) as advance, closing(outcomes):
            for key, outcome in zip(cells, outcomes, strict=True):
                done[key] = outcome
                advance(1)
        return done

    plans = {
        key: _attempt(partial(_plan, options), entrants[key[0]], markets[key[1]]) for key in keys
    }
    trials = each("Running", _first_run, plans)
    starts = dict.fromkeys(markets, 0)
    for (_, ticker), trial in trials.items():
        if isinstance(trial, _Trial):
            starts[ticker] = max(starts[ticker], trial.run.account.window.start)
    trials = {key: _attempt(_from_row, trial, starts[key[1]]) for key, trial in trials.items()}

    tested = sum(
        isinstance(one, _Trial) and not too_little(one.run.account) for one in trials.values()
    )
    raised = (
        options
        if options["quick"]
        else options | {"reruns": max(options["reruns"], reruns_for(tested))}
    )
    cells = {}
    with progress.task("Random purchases", len(keys)) as advance:
        for (label, ticker), trial in trials.items():
            own = raised if together else for_ticker(raised, ticker)
            source = None if names_tickers(data) and not together else data
            cells[label, ticker] = _attempt(_measured, trial, entrants[label], source, own)
            advance(1)
    _report_failures(cells, progress)
    origin = _origin(list(loaded.values()), data, options)
    return Contest(_tried_together(cells, origin), raised, origin)


def _tried_together(cells: dict[Key, Any], origin: Origin) -> dict[Key, Any]:
    """Holm's p allows for them all. They count under the start that the user asked for."""
    own, start = defaultdict(set), {"start": origin.options.get("start")}
    ran = {key: cell for key, cell in cells.items() if isinstance(cell, Measured)}
    for result in (cell.result for cell in ran.values()):
        own[result.data.sha256].add(configuration_of(result, options=result.origin.options | start))
    for sha256, configurations in own.items():
        remember(sha256, configurations.copy)
    return cells | {
        key: replace(cell, own=own[cell.result.data.sha256].copy) for key, cell in ran.items()
    }


def reruns_for(tests: int) -> int:
    """Enough that the best of so many tests can pass Holm's bar, even with one match."""
    return round(2 * tests / SIGNIFICANCE) - 1 if tests > 1 else 0


def holm(p_values: Sequence[float]) -> list[float]:
    """The chance of any false alarm among the tests stays within the level used on these."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1.0)[order.argsort()].round(12).tolist()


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
        return step(*inputs)
    except Exception as error:
        return Failure.of(error)


def _plan(options: Options, entrant: Entrant, market: Market) -> tuple[Pipeline, Market]:
    plain = options if not entrant.plugin.compilable else options | {"sizer": None}
    return pipeline_for(entrant.plugin, market, plain), market


def _first_run(plan: tuple[Pipeline, Market]) -> _Trial:
    """On the fastest engine, as it is traded again once the common window is known."""
    pipeline, market = plan
    return _Trial(pipeline, guarded_run(pipeline.fastest(), market))


def _from_row(trial: _Trial, row: int) -> _Trial:
    window = trial.run.account.window
    pipeline = replace(trial.pipeline, start=window.market.index[row])
    if window.start == row and pipeline.engine == pipeline.fastest().engine:
        return _Trial(pipeline, trial.run)
    with hushed():
        return _Trial(pipeline, pipeline.trade(window.market, trial.run.targets))


def _measured(trial: _Trial, entrant: Entrant, data: Any, options: Options) -> Measured:
    sizer = trial.pipeline.sizer
    own = options | {"params": entrant.params, "start": stamp(trial.pipeline.start), "sizer": sizer}
    return assemble(trial.pipeline, trial.run, own, origin_of(entrant.plugin, data, own))


def _report_failures(cells: dict[Key, Any], progress: Progress) -> None:
    failures = {key: cell for key, cell in cells.items() if isinstance(cell, Failure)}
    if len(failures) == len(cells):
        raise next(iter(failures.values())).error
    for trace in dict.fromkeys(failure.trace for failure in failures.values() if failure.trace):
        progress.say(trace)


def _verdict(results: dict[Key, Result]) -> tuple[Verdict, str]:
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


def _origin(entrants: list[Entrant], data: Any, options: Options) -> Origin:
    specs = [entrant.plugin.spec for entrant in entrants]
    spec = ",".join(map(str, specs)) if all(specs) else None
    return origin_of(replace(entrants[0].plugin, spec=spec, source=None), data, options, "compare")
