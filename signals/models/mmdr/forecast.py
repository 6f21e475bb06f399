"""Turns rules about pairs into an interval for one new object."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signals.compiled import compiled_in_place
from signals.models.mmdr.pairs import comparison_values
from signals.models.mmdr.search import Rule


class Bounds(NamedTuple):
    """What the rules say of each new object's target."""

    lower: np.ndarray  # -inf where no rule gives a lower bound
    upper: np.ndarray  # inf where none gives an upper bound
    for_rise: np.ndarray  # how many lower bounds are above 0
    for_fall: np.ndarray  # how many upper bounds are below 0

    @classmethod
    def open(cls, count: int) -> np.ndarray:
        """The four fields as rows, for objects about which nothing is known."""
        return np.repeat([[-np.inf], [np.inf], [0.0], [0.0]], count, axis=1)


@dataclass(frozen=True)
class RuleSet:
    """The rules of one pattern, and the past objects that they compare a new one with."""

    terms: np.ndarray  # objects x terms, in rising order of target
    targets: np.ndarray
    rules: list[Rule]

    def bounds(self, terms: np.ndarray, confidence: float) -> np.ndarray:
        """Pair each new object with each past one, in both roles. Returns the rows of `Bounds`.

        Each rule that fires makes the past target a bound. The interval's ends are the
        1 - `confidence` quantile of the lower bounds and the `confidence` quantile of the upper.
        """
        bounds = Bounds.open(len(terms))
        if self.rules:
            premises = np.array([c for rule in self.rules for c in rule.comparisons])
            ends = np.cumsum([len(rule.comparisons) for rule in self.rules])
            # Places among the past values compare as the values do, and four times as fast.
            steps = np.sort(past := comparison_values(self.terms))
            new, past = (
                np.array([*map(np.searchsorted, steps, values)], np.int16)
                for values in (comparison_values(terms), past)
            )
            work = np.empty(len(self.targets), np.int16), np.empty(len(self.targets), np.int32)
            _bound(new, past, self.targets, premises, ends, confidence, *work, bounds)
        return bounds


@compiled_in_place
def _bound(
    new: np.ndarray,
    past: np.ndarray,
    targets: np.ndarray,
    premises: np.ndarray,
    ends: np.ndarray,
    confidence: float,
    fires: np.ndarray,
    votes: np.ndarray,
    bounds: np.ndarray,
) -> None:
    objects = len(targets)
    for row in range(new.shape[1]):
        for side in range(2):  # as a pair's first object it gets lower bounds; mirrored, upper ones
            for i in range(objects):
                votes[i], fires[i] = 0, 1
            rule = 0
            for position in range(len(premises)):
                comparison = premises[position] ^ side
                value, others = new[comparison, row], past[comparison]
                for i in range(objects):
                    fires[i] &= value > others[i]
                if position + 1 == ends[rule]:
                    rule += 1
                    for i in range(objects):
                        votes[i] += fires[i]
                        fires[i] = 1
            total = beyond_zero = 0
            for i in range(objects):
                total += votes[i]
                beyond_zero += votes[i] * ((1 - 2 * side) * targets[i] > 0)
            bounds[2 + side, row] = beyond_zero
            # From the tightest bound outwards, until `confidence` of them are passed.
            passed = 0
            for step in range(objects if total else 0):
                i = step if side else objects - 1 - step
                passed += votes[i]
                if passed / total >= confidence:
                    bounds[side, row] = targets[i]
                    break
