"""How good the best rule looks by luck: the whole search, repeated on mirrored markets."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from backtests.core.errors import no_exit
from backtests.core.progress import Progress, hushed
from backtests.evidence.luck import SIGNIFICANCE
from backtests.evidence.mirror import Mirror
from backtests.search.discovery.mining import Finalist, Miner
from backtests.workers import Workers
from feeds.market import Market
from signals.mining.rules.screen import Found

_LEAST_MIRRORS = 19


def best_scores(finalists: list[Finalist], depth: int) -> list[float]:
    """For each length of rule. Without any it is 0, as is the score of doing nothing."""
    return [
        max([0.0, *(one.rule.score for one in finalists if len(one.rule.conditions) == length)])
        for length in range(1, depth + 1)
    ]


@dataclass(frozen=True)
class Chance:
    """Long rules are so many that their best always scores more. So each length is measured from
    its own usual best, which gives it its own share of the false alarms. A score's odds go by its
    square, so it is the squares that are levelled."""

    real: list[float]
    mirrors: list[list[float]]

    @cached_property
    def _usual(self) -> np.ndarray:
        return np.median([self.real, *self.mirrors], axis=0)

    @cached_property
    def _handicaps(self) -> np.ndarray:
        return self._usual.max() ** 2 - self._usual**2

    def _lead(self, scores: ArrayLike, handicaps: np.ndarray) -> np.ndarray:
        squares = np.multiply(scores, np.abs(scores)) + handicaps
        return np.sign(squares) * np.sqrt(np.abs(squares)) - self._usual.max()

    @cached_property
    def leads(self) -> np.ndarray:
        """Of each mirror's best rule over the usual best."""
        return self._lead(self.mirrors, self._handicaps).max(axis=1)

    @property
    def matches(self) -> int:
        return int((self.leads >= self._lead(self.real, self._handicaps).max()).sum())

    def lead_of(self, rule: Found) -> float:
        return float(self._lead(rule.score, self._handicaps[len(rule.conditions) - 1]))

    def odds_of(self, rule: Found) -> float:
        """The logarithm of its odds against the usual best."""
        return (max(rule.score, 0) ** 2 - self._usual[len(rule.conditions) - 1] ** 2) / 2

    def needed(self, length: int) -> float:
        """The score at which a rule of this length survives."""
        level = self._usual.max() + np.quantile(self.leads, 1 - SIGNIFICANCE)
        return float(np.sqrt(max(level**2 - self._handicaps[length - 1], 0)))

    def p_of(self, rule: Found) -> float:
        return float(1 + (self.leads >= self.lead_of(rule)).sum()) / (1 + len(self.leads))


def chance_of(
    real: list[float],
    miner: Miner,
    market: Market,
    seed: int,
    most: int,
    workers: Workers,
    progress: Progress,
    held: bool = False,
) -> Chance:
    """It stops early once so many mirrors have matched the best real rule that none can survive."""
    task = partial(_on_a_mirror, miner, Mirror(market, miner.terms, held), [seed, 4 + held])
    mirrors: list[list[float]] = []
    outcomes = workers.map(task, range(most), slow=True)
    label = "Survivors' test" if held else "Searching mirrored markets"
    with progress.task(label, most) as advance, closing(outcomes):
        for scores in outcomes:
            mirrors.append(scores)
            advance(1)
            is_lost = Chance(real, mirrors).matches + 1 > SIGNIFICANCE * (most + 1)
            if is_lost and len(mirrors) >= _LEAST_MIRRORS:
                break
    return Chance(real, mirrors)


def _on_a_mirror(miner: Miner, mirror: Mirror, seed: list[int], number: int) -> list[float]:
    with hushed(), no_exit():
        mine = miner(mirror(np.random.default_rng([*seed, number])))
        return best_scores(mine.finalists(), miner.depth)
