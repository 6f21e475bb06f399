"""How rules did in training, beside how they did on the bars that followed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from signals.models.trees import Tree


@dataclass(frozen=True)
class Tally:
    """How many cases there were, and in how many the hoped-for thing happened."""

    cases: int
    hits: int

    @classmethod
    def of(cls, outcomes: np.ndarray) -> "Tally":
        return cls(len(outcomes), int(outcomes.sum()))

    @property
    def rate(self) -> float:
        return self.hits / self.cases if self.cases else np.nan

    def __str__(self) -> str:
        return f"{self.rate:.0%} of {self.cases:,}" if self.cases else "none"


def score(rule: str, says: str, training: Tally, later: Tally) -> dict[str, Any]:
    """One row of an `assess` table."""
    return {
        "rule": rule,
        "says": says,
        "training_cases": training.cases,
        "training_hit_rate": training.rate,
        "later_cases": later.cases,
        "later_hit_rate": later.rate,
    }


def score_leaves(
    tree: Tree, verdicts: np.ndarray, X: np.ndarray, outcomes: np.ndarray
) -> list[dict[str, Any]]:
    """A row for each leaf. `verdicts` says what each node does; `X` and `outcomes` came later."""
    leaves = tree.leaves_of(X)
    return [
        score(
            rule,
            str(verdicts[leaf]),
            Tally(int(tree.cases[leaf]), int(tree.hits[leaf])),
            Tally.of(outcomes[leaves == leaf]),
        )
        for leaf, rule in tree.rules().items()
    ]


def pooled(scores: pd.DataFrame, period: str) -> Tally:
    """The total of these rows of `assess` tables, in "training" or "later"."""
    cases = scores[f"{period}_cases"]
    return Tally(int(cases.sum()), round((cases * scores[f"{period}_hit_rate"]).sum()))
