"""Finds the regularities among objects: breadth first, one more comparison at a time."""

from functools import cache
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from signals.models.mmdr.pairs import Pairs

_FULLY_ENUMERATED = 2
_NORMAL = NormalDist()


class Rule(NamedTuple):
    """If these comparisons hold for a pair, its first object has the higher target."""

    comparisons: tuple[int, ...]
    probability: float
    pairs: int
    p_value: float  # of its weakest premise

    @property
    def family(self) -> str:
        """H1, H2 and H3 have one, two and three comparisons; H4 has more."""
        return f"H{min(len(self.comparisons), 4)}"


def find_rules(
    terms: np.ndarray,
    targets: np.ndarray,
    *,
    max_depth: int,
    significance: float,
    min_objects: int,
    min_probability: float,
    max_parents: int | None = None,
) -> list[Rule]:
    """The regularities among objects x terms, the likeliest first.

    A regularity is likelier than each of its sub-rules, and each of its premises is significant
    given the others. All rules of one or two comparisons are tried; longer ones grow from
    regularities: from the `max_parents` most significant of each length, or from all.
    `min_probability` applies last, as a weak rule may grow into a strong one.
    """
    pairs, comparisons = Pairs(terms, targets), 2 * terms.shape[1]
    min_z = _NORMAL.inv_cdf(1 - significance)
    found: list[Rule] = []
    level: dict[tuple[int, ...], Rule] = {}
    for depth in range(1, max_depth + 1):
        if depth <= _FULLY_ENUMERATED:
            candidates = _all_rules(comparisons, depth)
        elif level:
            parents = sorted(level, key=lambda rule: level[rule].p_value)[:max_parents]
            candidates = _specialisations(np.array(parents), comparisons)
        else:
            break
        scores = pairs.score(candidates, min_objects, min_z)
        passed = scores.z != 0 if depth <= _FULLY_ENUMERATED else scores.z > 0
        hits, counts, z = (score[passed] for score in scores)
        opposite = z < 0
        probabilities = np.where(opposite, counts - hits, hits) / counts
        rules = map(tuple, np.sort(candidates[passed] ^ opposite[:, None]).tolist())
        level = {
            rule: Rule(rule, probability, int(count), _NORMAL.cdf(-abs(weakest)))
            for rule, probability, count, weakest in zip(
                rules, probabilities.tolist(), counts.tolist(), z.tolist(), strict=True
            )
        }
        found += (rule for rule in level.values() if rule.probability >= min_probability)
    return sorted(found, key=lambda rule: (-rule.probability, rule.comparisons))


def most_specific(rules: list[Rule]) -> set[Rule]:
    """The ends of the chains: rules that no other rule specialises."""
    specialised = {
        part
        for rule in rules
        for size in range(1, len(rule.comparisons))
        for part in combinations(rule.comparisons, size)
    }
    return {rule for rule in rules if rule.comparisons not in specialised}


@cache
def _all_rules(comparisons: int, depth: int) -> np.ndarray:
    """One of each two opposite rules: scoring it scores the other."""
    rules = [
        rule[::-1]
        for rule in combinations(range(comparisons), depth)
        if rule[0] % 2 == 0 and len({comparison // 2 for comparison in rule}) == depth
    ]
    return np.array(rules, np.int64).reshape(-1, depth)


def _specialisations(parents: np.ndarray, comparisons: int) -> np.ndarray:
    """Each parent with one comparison of a new term put first."""
    unused = (parents[:, :, None] // 2 != np.arange(comparisons) // 2).all(axis=1)
    parent, added = np.nonzero(unused)
    return np.column_stack([added, parents[parent]])
