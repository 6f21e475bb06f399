"""A pruned tree and boosted trees on discretised ratios: Sun and Li (2008), Lu and Chen (2009)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from signals.mining.induction import MISSING, Attribute, learn_attributes
from signals.models.trees import BinnedFeatures, Tree

_YES_OR_NO = 0.5


@dataclass(frozen=True)
class Learning:
    attributes: int = 15
    max_depth: int = 5
    min_leaf: int = 5
    rounds: int = 10
    seed: int = 0


@dataclass(frozen=True)
class Classifier:
    attributes: list[Attribute]
    tree: Tree
    boosted: Any

    def leaves(self, table: pd.DataFrame) -> np.ndarray:
        return self.tree.leaves_of(_inputs(table, self.attributes)[0])

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        X, grid = _inputs(table, self.attributes)
        tree = self.tree.probability(X) > 0.5
        boosted = tree if self.boosted is None else self.boosted.predict(grid.codes) == 1
        return pd.DataFrame({"tree": tree, "boosted trees": boosted})

    def rules(self) -> dict[int, str]:
        """Each leaf's conditions in words."""
        rules = self.tree.rules()
        for attribute in self.attributes:
            for level in (*attribute.categories, MISSING):
                yes, no = f"{attribute.name} is {level}", f"{attribute.name} is not {level}"
                for leaf, rule in rules.items():
                    rule = rule.replace(f"{yes} <= {_YES_OR_NO}", no)
                    rules[leaf] = rule.replace(f"{yes} > {_YES_OR_NO}", yes)
        return rules


def fit_classifier(table: pd.DataFrame, classes: np.ndarray, how: Learning) -> Classifier:
    """Learn the levels from all rows, and the trees from equal numbers of each class.

    Without that matching, calling every firm healthy would be hard to beat.
    """
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    attributes = learn_attributes(table, classes)[: how.attributes]
    _, grid = _inputs(table, attributes)
    random, size = np.random.default_rng(how.seed), np.bincount(classes).min()
    matched = np.concatenate(
        [random.choice(np.flatnonzero(classes == side), size, replace=False) for side in (0, 1)]
    )
    tree = grid.grow(
        classes, matched, max_depth=how.max_depth, min_leaf=how.min_leaf, seed=how.seed
    )
    shallow = DecisionTreeClassifier(criterion="entropy", max_depth=3)
    boosted = AdaBoostClassifier(shallow, n_estimators=how.rounds, random_state=how.seed)
    try:
        boosted.fit(grid.codes[matched], classes[matched])
    except ValueError:  # its first tree was no better than chance, so there is nothing to boost
        boosted = None
    return Classifier(attributes, tree.pruned(), boosted)


def cross_validate(
    table: pd.DataFrame, classes: np.ndarray, groups: np.ndarray | None, folds: int, how: Learning
) -> pd.DataFrame:
    """Each row's predictions by models, cuts and attributes that never saw it or its group."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    splits = splitter(folds, shuffle=True, random_state=how.seed).split(table, classes, groups)
    parts = [
        fit_classifier(table.iloc[seen], classes[seen], how)
        .predict(table.iloc[unseen])
        .set_axis(unseen)
        for seen, unseen in splits
        if len(unseen)
    ]
    return pd.concat(parts).sort_index()


def error_rates(
    flagged: np.ndarray, classes: np.ndarray, base_rate: float, groups: np.ndarray | None = None
) -> dict[str, float]:
    """Type I misses a case of class 1; Type II flags one of class 0.

    `precision` is the share of flags that are right where class 1 has this `base_rate`.
    `p` is Fisher's exact test that flags and classes are unrelated. Rows of one group are
    not independent, so it counts only a group's first row of each class.
    """
    from scipy.stats import hypergeom

    missed, false_alarms = 1 - flagged[classes == 1].mean(), flagged[classes == 0].mean()
    caught = base_rate * (1 - missed)
    flags = caught + (1 - base_rate) * false_alarms
    if groups is not None:
        firsts = np.unique(2 * groups + classes, return_index=True)[1]
        flagged, classes = flagged[firsts], classes[firsts]
    chance = hypergeom.sf(classes[flagged].sum() - 1, len(classes), classes.sum(), flagged.sum())
    return {
        "type_1_error": missed,
        "type_2_error": false_alarms,
        "balanced_accuracy": 1 - (missed + false_alarms) / 2,
        "precision": caught / flags if flags else np.nan,
        "p": chance,
    }


def _inputs(table: pd.DataFrame, attributes: list[Attribute]) -> tuple[np.ndarray, BinnedFeatures]:
    """A column for each ratio, and a yes-or-no column for each category and missing value.

    A missing ratio counts as the training median; its own column lets a tree tell the two apart.
    """
    columns: dict[str, tuple[Any, tuple[float, ...]]] = {}
    for attribute in attributes:
        values = table[attribute.name]
        if attribute.cuts:
            columns[attribute.name] = values.fillna(attribute.median), attribute.cuts
        for category in attribute.categories:
            columns[f"{attribute.name} is {category}"] = values == category, (_YES_OR_NO,)
        columns[f"{attribute.name} is {MISSING}"] = values.isna(), (_YES_OR_NO,)
    X = np.column_stack([values.to_numpy(float) for values, _ in columns.values()])
    edges = np.full((len(columns), max(len(cuts) for _, cuts in columns.values())), np.inf)
    for row, (_, cuts) in enumerate(columns.values()):
        edges[row, : len(cuts)] = cuts
    codes = np.asfortranarray((X[:, :, None] > edges).sum(axis=2), np.float32)
    return X, BinnedFeatures(tuple(columns), edges, codes)
