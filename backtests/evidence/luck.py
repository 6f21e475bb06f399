"""The luck test: rerun everything, training included, on mirrored markets."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np

from backtests.engine.pipeline import Run
from backtests.evidence.mirror import mirrored
from backtests.parallel import Workers
from backtests.progress import SILENT, Progress
from backtests.records import Luck
from feeds.market import Market

LEAST_TRADES, LEAST_BARS_IN_MARKET = 10, 60
ENOUGH_MATCHES = 10  # Besag and Clifford's early stop
_FOUR_IN_FIVE = 1.645 + 0.842  # standard errors that a one-sided 5% test finds 80% of the time
_LONG_SECONDS = 120
_SETTLING_SECONDS = 10  # an earlier estimate would mostly measure imports and starting workers


def timing_gains(run: Run) -> np.ndarray:
    """Each bar's return before costs, less what the weights held earn on an average bar.

    The swings of the average position are taken out too. They add up to nothing, but left in they
    would make the statistic's scale depend on how often, and in how wild a market, it is held.
    """
    account = run.account
    window, fills = account.window, account.fills
    if not _changes_its_mind(run):
        return np.zeros(len(window))
    mark = window.tape.mark
    listed = mark[:-1] > 0
    returns = np.divide(np.diff(mark, axis=0), mark[:-1], out=np.zeros(listed.shape), where=listed)
    trading = listed & window.market.has_bar[window.start + 1 :]
    bars = np.maximum(trading.sum(axis=0), 1)
    returns -= trading * (returns.sum(axis=0) / bars)
    weights = account.weights[:-1]
    tilts = weights - (trading * weights).sum(axis=0) / bars
    gains = account.per_bar(
        fills["shares"] * (mark[fills["bar"], fills["ticker"]] - fills["quote"])
    )
    gains[1:] += np.einsum("ij,ij->i", tilts, returns)
    return gains


def _changes_its_mind(run: Run) -> bool:
    if run.targets is None:
        tickers = run.account.fills["ticker"]
        return len(tickers) > len(np.unique(tickers))
    targets = run.targets.values[run.account.window.start :]
    return bool((np.abs(np.diff(targets, axis=0)) > 0).any())


def statistic(gains: np.ndarray) -> float:
    spread = float(np.sqrt(np.square(gains).sum()))
    return float(gains.sum() / spread) if spread else 0.0


def can_be_tested(run: Run) -> bool:
    account = run.account
    return len(account.trades) >= LEAST_TRADES and account.bars_in_market >= LEAST_BARS_IN_MARKET


@contextmanager
def hushed() -> Iterator[None]:
    """A plugin's prints and warnings were shown once, in the real run."""
    with redirect_stdout(None), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@dataclass(frozen=True)
class Failure:
    message: str


def _rerun(
    pipeline: Callable[[Market], Run], market: Market, seed: int, number: int
) -> float | Failure:
    mirror = mirrored(market, np.random.default_rng([seed, 1, number]))
    try:
        with hushed():
            return statistic(timing_gains(pipeline(mirror)))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


def luck_test(
    run: Run,
    pipeline: Callable[[Market], Run],
    seed: int = 0,
    reruns: int = 199,
    workers: Workers = Workers(1),  # noqa: B008
    progress: Progress = SILENT,
    enough_matches: int = ENOUGH_MATCHES,
) -> Luck:
    """`pipeline` is all that led from the market to `run`: for a search, the whole search."""
    window, gains = run.account.window, timing_gains(run)
    latest = gains[len(gains) - max(1, len(gains) // 3) :]
    real = statistic(gains)
    measured = Luck(
        statistic=real,
        timing_gain=gains.sum() / window.years,
        cost_drag=(run.account.trading_costs + run.account.borrow_costs).sum() / window.years,
        latest_third_gain=latest.mean() * window.bars_per_year,
        detectable_gain=_FOUR_IN_FIVE * np.sqrt(np.square(gains).sum()) / window.years,
    )
    if not can_be_tested(run):
        return measured

    statistics: list[float | None] = []
    failures: list[str] = []
    matches, started, warned = 0, perf_counter(), False
    outcomes = workers.map(partial(_rerun, pipeline, window.market, seed), range(reruns))
    with progress.task("Luck test", reruns) as advance, closing(outcomes):
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                failures.append(outcome.message)
            statistics.append(None if isinstance(outcome, Failure) else outcome)
            matches += isinstance(outcome, Failure) or not outcome < real  # NaN matches too
            advance(1)
            if matches == enough_matches:
                break
            spent = perf_counter() - started
            most = spent / len(statistics) * reruns / (workers.count if len(statistics) == 1 else 1)
            if not warned and spent > _SETTLING_SECONDS and most > _LONG_SECONDS:
                warned = True
                progress.say(
                    f"The luck test may take up to {most / 60:.0f} minutes; without an edge it "
                    "usually stops after a tenth of that. --quick skips it."
                )
    done = len(statistics)
    return measured.model_copy(
        update={
            "p_value": matches / done if matches == enough_matches else (matches + 1) / (done + 1),
            "reruns": done,
            "matches": matches,
            "failures": len(failures),
            "first_failure": failures[0] if failures else None,
            "rerun_statistics": statistics,
        }
    )
