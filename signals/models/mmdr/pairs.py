"""Pairs of objects as bitsets, and the test that a rule about them must pass.

A comparison is a number: 2t says that the first object of a pair is higher in term t, and 2t + 1
that it is lower. A rule is a set of comparisons, and concludes that the first object has the higher
target. Swapping the objects mirrors a rule, so this one form covers both conclusions. A tie meets
neither comparison, and pairs with equal targets are not counted.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from signals.compiled import compiled_in_place

_HITS, _MISSES, _AS_FIRST, _AS_SECOND = range(4)
_EVERY_PAIR = np.uint64(2**64 - 1)


class PairCounts(NamedTuple):
    """One entry for each rule."""

    hits: np.ndarray  # pairs that meet the premises and the conclusion
    pairs: np.ndarray  # pairs that meet the premises
    z: np.ndarray  # of the weakest premise; 0 if the rule fails, negative if its opposite passes


def comparison_values(terms: np.ndarray) -> np.ndarray:
    """Comparisons x objects: comparison c holds for (a, b) where values[c, a] > values[c, b]."""
    values = np.empty((2 * terms.shape[1], len(terms)))
    values[0::2], values[1::2] = terms.T, -terms.T
    return values


class Pairs:
    """Every comparison of every two objects, one bit each."""

    def __init__(self, terms: np.ndarray, targets: np.ndarray) -> None:
        values = comparison_values(np.column_stack([terms, targets]))
        self._bits = np.zeros((len(values), -(-len(targets) // 64), len(targets)), np.uint64)
        _fill_bits(values, np.argsort(values), self._bits)

    def score(self, rules: np.ndarray, min_objects: int = 0, min_z: float = np.inf) -> PairCounts:
        """Count each row of `rules`, and given `min_z` test it against its sub-rules.

        The same counts serve the opposite rule, with every comparison turned round. It is
        quickest when neighbouring rows differ only in their first comparison.
        """
        scores = np.zeros((3, len(rules)))
        work = np.empty((3, 4, self._bits.shape[2]), np.uint64)
        _score(self._bits, np.ascontiguousarray(rules), min_objects, min_z, work, scores)
        return PairCounts(*scores)


@intrinsic
def _count_bits(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compiled_in_place
def _fill_bits(values: np.ndarray, order: np.ndarray, bits: np.ndarray) -> None:
    """In rising order, each object exceeds all that the one before it did, and maybe more."""
    for comparison in range(len(values)):
        exceeded = 0
        for rank in range(1, values.shape[1]):
            first = order[comparison, rank]
            for word in range(bits.shape[1]):
                bits[comparison, word, first] = bits[comparison, word, order[comparison, rank - 1]]
            while values[comparison, order[comparison, exceeded]] < values[comparison, first]:
                second = order[comparison, exceeded]
                bits[comparison, second // 64, first] |= np.uint64(1) << np.uint64(second % 64)
                exceeded += 1


@compiled_in_place
def _tally(bits: np.ndarray, rule: np.ndarray, kept: int, tally: np.ndarray) -> tuple[int, int]:
    """Count each object's pairs, in either role, under the premises whose bit is set in `kept`.

    Returns how many pairs meet premises and conclusion, and how many meet the premises.
    """
    hits, misses, first, second = tally[_HITS], tally[_MISSES], tally[_AS_FIRST], tally[_AS_SECOND]
    objects = len(hits)
    for i in range(objects):
        hits[i] = misses[i] = 0
    for word in range(bits.shape[1]):
        for i in range(objects):
            first[i] = second[i] = _EVERY_PAIR
        for premise in range(len(rule)):
            if kept >> premise & 1:
                holds, mirrored = bits[rule[premise], word], bits[rule[premise] ^ 1, word]
                for i in range(objects):
                    first[i] &= holds[i]
                    second[i] &= mirrored[i]
        higher, lower = bits[-2, word], bits[-1, word]
        for i in range(objects):
            hits[i] += _count_bits(first[i] & higher[i] | second[i] & lower[i])
            misses[i] += _count_bits(first[i] & lower[i] | second[i] & higher[i])
    right = wrong = 0
    for i in range(objects):
        right += int(np.int64(hits[i]))
        wrong += int(np.int64(misses[i]))
    return right // 2, (right + wrong) // 2


@compiled_in_place
def _z_score(own: np.ndarray, sub: np.ndarray, gain: float, base: float, share: float) -> float:
    """How far `gain`, the hits that one premise adds to its sub-rule's `base` rate, is from chance.

    Pairs that share an object are dependent, so the variance adds up what each object contributes
    (as for any U-statistic). `share` is the part of the sub-rule's pairs that the premise keeps.
    """
    objects = own.shape[1]
    variance = independent = 0.0
    for i in range(objects):
        hits, misses = np.int64(own[_HITS, i]), np.int64(own[_MISSES, i])
        sub_hits, sub_misses = np.int64(sub[_HITS, i]), np.int64(sub[_MISSES, i])
        part = (1 - base) * (hits - share * sub_hits) - base * (misses - share * sub_misses)
        variance += (part - 2 * gain / objects) ** 2
        independent += (hits + misses) / 2
    # With few pairs the sum can be near 0, but pairs never say more than independent ones would.
    independent *= base * (1 - base) * (1 - share)
    return gain / np.sqrt(variance if variance > independent else independent)


@compiled_in_place
def _score(
    bits: np.ndarray,
    rules: np.ndarray,
    min_objects: int,
    min_z: float,
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    own, parent, other = work[0], work[1], work[2]
    whole, parent_counts = (1 << rules.shape[1]) - 1, (0, 0)
    for row in range(len(rules)):
        rule = rules[row]
        hits, pairs = _tally(bits, rule, whole, own)
        scores[0, row], scores[1, row] = hits, pairs
        new_parent = row == 0
        for premise in range(1, len(rule)):
            new_parent |= rule[premise] != rules[row - 1, premise]
        if new_parent:
            parent_counts = _tally(bits, rule, whole ^ 1, parent)
        objects = 0
        for i in range(own.shape[1]):
            objects += own[_HITS, i] + own[_MISSES, i] > 0
        side = 1 if 2 * hits > pairs else -1
        weakest = np.inf if objects >= min_objects else 0.0
        for dropped in range(1, whole + 1):
            if weakest <= min_z:
                break
            sub_hits, sub_pairs = (
                parent_counts if dropped == 1 else _tally(bits, rule, whole ^ dropped, other)
            )
            if side * (hits * sub_pairs - sub_hits * pairs) <= 0:
                weakest = 0.0
            elif dropped & (dropped - 1) == 0:  # just one premise was dropped
                base, sub = sub_hits / sub_pairs, parent if dropped == 1 else other
                z = side * _z_score(own, sub, hits - base * pairs, base, pairs / sub_pairs)
                weakest = z if z < weakest else weakest
        if weakest > min_z:
            scores[2, row] = side * weakest
