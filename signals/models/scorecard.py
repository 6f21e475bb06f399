"""How rules did in training, beside how they did on the bars that followed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from signals.models.trees import Tree


@dataclass(frozen=True)
class HitCount:
    """How many cases there were, and in how many the hoped-for thing happened."""

    cases: int
    hits: int

    @classmethod
    def of(cls, outcomes: np.ndarray) -> "HitCount":
        return cls(len(outcomes), int(outcomes.sum()))

    @property
    def rate(self) -> float:
        return self.hits / self.cases if self.cases else np.nan

    def __str__(self) -> str:
        return f"{self.rate:.0%} of {self.cases:,}" if self.cases else "none"


def percent(fraction: float) -> str:
    """Three significant digits, so that the small moves of intraday bars stay readable."""
    return f"{100 * fraction:.3g}%"


def score(
    rule: str, says: str, training: HitCount, returns: np.ndarray, min_gain: float = 0.0
) -> dict[str, Any]:
    """One row of an `assess` table. `returns` came later; a hit is one above `min_gain`."""
    return {
        "rule": rule,
        "says": says,
        "training_cases": training.cases,
        "training_hit_rate": training.rate,
        "later_cases": len(returns),
        "later_hit_rate": HitCount.of(returns > min_gain).rate,
        "later_mean_return": returns.mean() if len(returns) else np.nan,
    }


def score_leaves(
    tree: Tree, threshold: float, yes: str, X: np.ndarray, returns: np.ndarray, min_gain: float
) -> list[dict[str, Any]]:
    """A row for each leaf, on the later rows `X` and their `returns`."""
    leaves, rows = tree.leaves_of(X), []
    for leaf, rule in tree.rules().items():
        training = HitCount(int(tree.cases[leaf]), int(tree.hits[leaf]))
        says = tree.verdict(leaf, threshold, yes)
        rows.append(score(rule, says, training, returns[leaves == leaf], min_gain))
    return rows


def pooled(scores: pd.DataFrame, period: str) -> HitCount:
    """The total of these rows of `assess` tables, in "training" or "later"."""
    cases = scores[f"{period}_cases"]
    return HitCount(int(cases.sum()), round((cases * scores[f"{period}_hit_rate"]).sum()))


def mean_return(scores: pd.DataFrame) -> float:
    """The mean return of all the later cases in these rows of `assess` tables."""
    cases = scores["later_cases"]
    return (cases * scores["later_mean_return"]).sum() / cases.sum()
