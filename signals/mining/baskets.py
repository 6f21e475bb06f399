"""Association rules over baskets of rises and falls, after Wittman (2002) and Liao (2008).

With n series a basket has 2n items: item i is "series i up" and item n + i is "series i down".
"""

from dataclasses import dataclass
from math import comb

import numpy as np
import pandas as pd

from feeds.errors import InputError

Premise = tuple[int, ...]

_MOST_RULES = 20_000_000


@dataclass(frozen=True)
class RuleMeasures:
    """Premises x conclusions."""

    support: np.ndarray  # share of the baskets with both
    confidence: np.ndarray  # share with the conclusion, of the baskets with the premise
    lift: np.ndarray  # confidence over the conclusion's share of all baskets
    direction_z: np.ndarray

    def passing(self, min_support: float, min_confidence: float) -> np.ndarray:
        return (self.support >= min_support) & (self.confidence >= min_confidence) & (self.lift > 1)


def check_size(series: int, most_items: int) -> None:
    """Refuse a search whose tables of scores would not fit in memory."""
    if (rules := comb(2 * series, most_items) * 2 * series) > _MOST_RULES:
        step = "Lower max_premises, or give" if most_items > 1 else "Give"
        raise InputError(
            f"{series:,} tickers with max_premises={most_items} make {rules:,} possible rules, and "
            f"the most is {_MOST_RULES:,}. {step} fewer tickers."
        )


def to_baskets(changes: np.ndarray, threshold: float) -> np.ndarray:
    """Periods x items. A change within the threshold, or NaN, is neither up nor down."""
    return np.hstack([changes > threshold, changes < -threshold])


def frequent_premises(baskets: np.ndarray, min_support: float, most_items: int) -> list[Premise]:
    """Apriori's frequent item sets. A rule can be frequent only if its premise is."""
    if most_items == 1:
        return [(int(item),) for item in np.flatnonzero(baskets.mean(axis=0) >= min_support)]
    from mlxtend.frequent_patterns import apriori

    frequent = apriori(pd.DataFrame(baskets), min_support, max_len=most_items, low_memory=True)
    return [tuple(sorted(map(int, items))) for items in frequent["itemsets"]]


def premises_met(baskets: np.ndarray, premises: list[Premise]) -> np.ndarray:
    """Periods x premises."""
    if not premises:
        return np.zeros((len(baskets), 0), bool)
    longest = max(map(len, premises))
    padded = np.array([items + items[:1] * (longest - len(items)) for items in premises])
    return np.logical_and.reduce(baskets[:, padded], axis=2)


def score(met: np.ndarray, outcomes: np.ndarray) -> RuleMeasures:
    """Score each premise against each item of the `outcomes` baskets, row for row.

    Lift alone misleads: large moves cluster, so a fall "predicts" a rise and a fall alike.
    `direction_z` asks only which way the series went when it did move. It is the normal score
    of the 2 x 2 table of premise against direction, with a continuity correction.
    """
    both = (met.T.astype(np.float32) @ outcomes.astype(np.float32)).astype(float)
    concluded = outcomes.sum(axis=0).astype(float)
    half = outcomes.shape[1] // 2
    moves, moves_met = concluded + np.roll(concluded, half), both + np.roll(both, half, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        confidence = both / met.sum(axis=0)[:, None]
        share = concluded / moves
        variance = moves_met * share * (1 - share) * (moves - moves_met) / (moves - 1)
        excess = both - moves_met * share
        excess -= excess.clip(-0.5, 0.5)
        return RuleMeasures(
            support=both / len(met),
            confidence=confidence,
            lift=confidence / (concluded / len(met)),
            direction_z=np.where(variance > 0, excess / np.sqrt(variance), 0.0),
        )


def mine_rules(
    baskets: np.ndarray,
    later: np.ndarray,
    *,
    lag: int,
    min_support: float,
    min_confidence: float,
    most_items: int,
    keep: int,
) -> tuple[pd.DataFrame, int]:
    """The `keep` strongest rules with lift above 1, and how many there were in all.

    The conclusion comes `lag` periods after the premise. Rules are chosen on `baskets` alone.
    `later_p` tests the direction on the `later` baskets, times the number of rules kept.
    """
    from scipy.special import ndtr

    def scored(rows: np.ndarray, premises: list[Premise]) -> RuleMeasures:
        return score(premises_met(rows[: len(rows[lag:])], premises), rows[lag:])

    premises = frequent_premises(baskets[: len(baskets) - lag], min_support, most_items)
    first = scored(baskets, premises)
    passes = first.passing(min_support, min_confidence)
    if lag == 0:
        for row, premise in enumerate(premises):
            passes[row, list(premise)] = False
    rows, items = np.nonzero(passes)
    best = np.argsort(-first.direction_z[rows, items], kind="stable")[:keep]
    rows, items = rows[best], items[best]
    kept = [premises[row] for row in rows]
    second, cells = scored(later, kept), (np.arange(len(kept)), items)
    table = pd.DataFrame({"premise": pd.Series(kept, dtype=object), "conclusion": items})
    for name in ("support", "confidence", "lift"):
        table[name] = getattr(first, name)[rows, items]
    for name in ("support", "confidence", "lift"):
        table[f"later_{name}"] = getattr(second, name)[cells]
    table["later_p"] = np.minimum(1, ndtr(-second.direction_z[cells]) * len(kept))
    return table, int(passes.sum())
