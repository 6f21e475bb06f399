"""The luck test: rerun everything, training included, on mirrored markets."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np

from backtests.core.errors import no_exit
from backtests.core.progress import SILENT, Progress, hushed
from backtests.core.records import Luck
from backtests.core.text import counted
from backtests.engine.account import Account
from backtests.engine.pipeline import Run
from backtests.evidence.gain import Gains, Score, gains_of, own_timing_of
from backtests.evidence.mirror import Mirror
from backtests.workers import Workers
from feeds.market import Market

SIGNIFICANCE = 0.05
LEAST_TRADES, LEAST_CHANGES, LEAST_BARS_IN_MARKET = 10, 20, 60
ENOUGH_MATCHES = 10  # Besag and Clifford's early stop
_MATERIAL = 0.1  # of what is usually held
_LONG_SECONDS = 120
_SETTLING_SECONDS = 10  # an earlier estimate would mostly measure imports and starting workers


def changes_of_weight(account: Account) -> float:
    """The bars on which a material part of the book was traded. Less counts as a fraction."""
    usual = np.abs(account.weights).sum() / max(account.bars_in_market, 1)
    turnover = account.per_bar(np.abs(account.fills["shares"]) * account.fills["quote"])
    return float(np.minimum(turnover / max(_MATERIAL * usual, 1e-12), 1).sum())


def too_little(account: Account) -> str | None:
    """Why the run cannot be tested, if it cannot. Many tickers bought once are one decision."""
    trades, changes = len(account.profits), changes_of_weight(account)
    if changes < LEAST_CHANGES and (trades < LEAST_TRADES or changes < 2):
        return (
            f"it made {counted(trades, 'trade')} and {counted(int(changes), 'material change')} of "
            f"weight, and telling skill from luck takes {LEAST_TRADES} trades on different days, "
            f"or {LEAST_CHANGES} such changes"
        )
    if account.bars_in_market < LEAST_BARS_IN_MARKET:
        return (
            "it was seldom in the market, and telling skill from luck takes "
            f"{LEAST_BARS_IN_MARKET} or more bars there"
        )
    return None


@dataclass(frozen=True)
class LuckTest:
    """`rerun` is all that led from the market to the run: for a search, the whole search."""

    rerun: Callable[[Market], Run]
    seed: int = 0
    reruns: int = 199
    workers: Workers = Workers(1)  # noqa: RUF009
    progress: Progress = SILENT
    enough_matches: int = ENOUGH_MATCHES

    def __call__(self, account: Account, held: bool = False) -> Luck:
        """With `held`, on the mirror in which each ticker keeps its mean return."""
        window, measure = account.window, own_timing_of if held else gains_of
        costs = (account.trading_costs + account.borrow_costs).sum() / window.years
        if too_little(account):
            return Luck(cost_drag=costs)
        gains = measure(account)
        real, mirror = gains.score, Mirror(window.market, window.terms, held)
        task = partial(_rerun, self.rerun, mirror, measure, [self.seed, 1 + held])
        outcomes, matches = self._count(task, real, "Survivors' test" if held else "Luck test")
        stopped_early = matches == self.enough_matches
        # The rerun that ends the test is always a good one, so it would bias their mean.
        scores = [
            one for one in outcomes[: -1 if stopped_early else None] if isinstance(one, Score)
        ]
        failures = [outcome for outcome in outcomes if isinstance(outcome, str)]
        # Means known only afterwards flatter contrarians and slight trends, in the reruns alike.
        beyond = Score(*(real - np.nanmean(scores, axis=0))) if scores else real
        return Luck(
            p_value=(matches + (not stopped_early)) / (len(outcomes) + (not stopped_early)),
            reruns=len(outcomes),
            matches=matches,
            failures=len(failures),
            first_failure=failures[0] if failures else None,
            statistic=real.statistic,
            gain=beyond.selection + beyond.timing,
            selection_gain=beyond.selection,
            timing_gain=beyond.timing,
            latest_third_gain=beyond.latest,
            cost_drag=costs,
            detectable_gain=gains.detectable,
            rerun_statistics=[getattr(outcome, "statistic", None) for outcome in outcomes],
        )

    def _count(
        self, task: Callable[[int], Score | str], real: Score, label: str
    ) -> tuple[list[Score | str], int]:
        done: list[Score | str] = []
        matches, started, warned = 0, perf_counter(), False
        outcomes = self.workers.map(task, range(self.reruns))
        with self.progress.task(label, self.reruns) as advance, closing(outcomes):
            for outcome in outcomes:
                done.append(outcome)
                # A failure matches, and so does NaN.
                matches += isinstance(outcome, str) or not outcome.statistic < real.statistic
                advance(1)
                if matches == self.enough_matches:
                    break
                spent = perf_counter() - started
                at_once = self.workers.count if len(done) == 1 else 1
                most = spent / len(done) * self.reruns / at_once
                if not warned and spent > _SETTLING_SECONDS and most > _LONG_SECONDS:
                    warned = True
                    self.progress.say(
                        f"The luck test may take up to {most / 60:.0f} minutes; without an edge it "
                        "usually stops after a tenth of that. --quick skips it."
                    )
        return done, matches


def _rerun(
    rerun: Callable[[Market], Run],
    mirror: Mirror,
    measure: Callable[[Account], Gains],
    seed: list[int],
    number: int,
) -> Score | str:
    """The score on one mirrored market, or the error that it raised."""
    market = mirror(np.random.default_rng([*seed, number]))
    try:
        with hushed(), no_exit():
            return measure(rerun(market).account).score
    except Exception as error:
        return f"{type(error).__name__}: {error}"
