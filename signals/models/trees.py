"""Yes-or-no decision trees: grown by scikit-learn, pruned as C4.5 prunes, and told in words."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from signals.indicators import name_and_unit

STAY_OUT = "stay out"
_LEAF = -1


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with one entry for each node. Node 0 is the root; `value <= threshold` goes left."""

    names: tuple[str, ...]
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray  # -1 at a leaf
    right: np.ndarray
    cases: np.ndarray  # training rows that reached the node
    hits: np.ndarray  # those of them labelled yes

    @classmethod
    def from_sklearn(cls, estimator: Any, names: Sequence[str]) -> "Tree":
        """Read a scikit-learn tree fitted, without weights or NaN, to bools or to 0 and 1."""
        nodes = estimator.tree_
        cases = nodes.n_node_samples
        share = nodes.value[:, 0] @ (getattr(estimator, "classes_", np.ones(1)) == 1)
        children = nodes.children_left, nodes.children_right
        hits = np.rint(share * cases).astype(int)
        return cls(tuple(names), nodes.feature, nodes.threshold, *children, cases, hits)

    @cached_property
    def posterior(self) -> np.ndarray:
        """Each node's chance of yes, with Laplace's correction for small counts."""
        return (self.hits + 1) / (self.cases + 2)

    def leaves_of(self, X: np.ndarray) -> np.ndarray:
        """The leaf that each row falls in."""
        leaves = np.zeros(len(X), np.intp)
        pending = [(0, np.arange(len(X)))]
        while pending:
            node, rows = pending.pop()
            if self.left[node] == _LEAF:
                leaves[rows] = node
            else:
                low = X[rows, self.feature[node]] <= self.threshold[node]
                pending += [(self.left[node], rows[low]), (self.right[node], rows[~low])]
        return leaves

    def probability(self, X: np.ndarray) -> np.ndarray:
        """Each row's chance of yes."""
        return self.posterior[self.leaves_of(X)]

    def pruned(self, confidence: float = 0.25, break_even: float = 0.5) -> "Tree":
        """Bottom-up, make a leaf of each node whose estimated errors would not rise.

        Errors weigh by their cost, which is even when the chance of yes is `break_even`.
        """
        yes, no = self.hits * (1 - break_even), (self.cases - self.hits) * break_even
        wrong = self.cases * np.minimum(yes, no) / (yes + no)
        errors = self.cases * error_bound(wrong, self.cases, confidence)
        left = self.left.copy()
        for node in np.flatnonzero(left != _LEAF)[::-1]:  # children come after their parent
            if_split = errors[left[node]] + errors[self.right[node]]
            if errors[node] <= if_split:
                left[node] = _LEAF
            else:
                errors[node] = if_split
        return replace(self, left=left)

    def rules(self) -> dict[int, str]:
        """Each leaf's conditions in words, the likeliest yes first."""
        paths = sorted(self._paths(0, {}), key=lambda path: -self.posterior[path[0]])
        return {
            leaf: " and ".join(_in_words(self.names[i], *span) for i, span in spans.items())
            or "always"
            for leaf, spans in paths
        }

    def verdict(self, leaf: int, threshold: float, yes: str) -> str:
        """`yes` if the leaf's chance reaches the threshold."""
        return yes if self.posterior[leaf] >= threshold else STAY_OUT

    def sentences(self, threshold: float, yes: str, outcome: str) -> dict[int, str]:
        """Each leaf as "RSI(14) <= 31 -> buy: 64% of 85 cases rose"."""
        return {
            leaf: f"{rule} -> {self.verdict(leaf, threshold, yes)}: "
            f"{self.hits[leaf] / self.cases[leaf]:.0%} of {self.cases[leaf]:,} cases {outcome}"
            for leaf, rule in self.rules().items()
        }

    def _paths(
        self, node: int, spans: dict[int, tuple[float, float]]
    ) -> Iterator[tuple[int, dict[int, tuple[float, float]]]]:
        if self.left[node] == _LEAF:
            yield int(node), spans
            return
        feature, threshold = self.feature[node], self.threshold[node]
        above, up_to = spans.get(feature, (-np.inf, np.inf))
        yield from self._paths(self.left[node], spans | {feature: (above, threshold)})
        yield from self._paths(self.right[node], spans | {feature: (threshold, up_to)})


@dataclass(frozen=True, eq=False)
class BinnedFeatures:
    """Training rows, with each feature's candidate thresholds: round numbers near its quantiles.

    Trees grow several times faster on the few distinct values, and the threshold that a rule
    prints is exactly the one that it uses.
    """

    names: tuple[str, ...]
    edges: np.ndarray  # features x thresholds, ascending
    codes: np.ndarray  # rows x features: how many of the edges lie below the value

    @classmethod
    def of(cls, X: np.ndarray, names: Sequence[str], bins: int = 16) -> "BinnedFeatures":
        ordered = np.sort(X.T)
        edges = ordered[:, np.arange(1, bins) * (len(X) - 1) // bins]
        spread = edges[:, -1 - len(edges.T) // 4] - edges[:, len(edges.T) // 4]
        spread = np.where(spread > 0, spread, ordered[:, -1] - ordered[:, 0])
        digits = 2 - np.floor(np.log10(np.maximum(spread, 1e-9))).astype(int)
        codes = np.empty(X.shape, np.float32, order="F")
        for column, places in enumerate(digits):
            edges[column] = edges[column].round(places) + 0.0  # adding 0 turns -0 into 0
            codes[:, column] = edges[column].searchsorted(X[:, column])
        return cls(tuple(names), edges, codes)

    def grow(
        self,
        y: np.ndarray,
        rows: np.ndarray | slice = slice(None),
        *,
        max_depth: int | None,
        min_leaf: int,
        criterion: Literal["entropy", "gini"] = "entropy",
        seed: int = 0,
    ) -> Tree:
        """An unpruned tree for the yes-or-no labels `y`, from these rows of the grid."""
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        # Squared error on 0 and 1 is Gini impurity, and the regressor has half the overhead.
        random = _generator(threading.get_ident())
        random.seed(seed)
        options = {"max_depth": max_depth, "min_samples_leaf": min_leaf, "random_state": random}
        if criterion == "gini":
            estimator = DecisionTreeRegressor(**options)
        else:
            estimator = DecisionTreeClassifier(criterion=criterion, **options)
        with config_context(skip_parameter_validation=True, assume_finite=True):
            estimator.fit(self.codes[rows], y[rows].astype(np.intp), check_input=False)
        tree = Tree.from_sklearn(estimator, self.names)
        splits = tree.left != _LEAF
        threshold = np.zeros(len(splits))
        threshold[splits] = self.edges[tree.feature[splits], tree.threshold[splits].astype(int)]
        return replace(tree, threshold=threshold)


@lru_cache(maxsize=64)
def _generator(thread: int) -> np.random.RandomState:
    """Making one for each tree would take a fifth of the tree's time. Seeding it again does not."""
    return np.random.RandomState()


def error_bound(errors: Any, cases: Any, confidence: float = 0.25) -> Any:
    """C4.5's pessimistic error rate: the upper binomial limit after `errors` in `cases`."""
    from scipy.special import betaincinv

    return betaincinv(errors + 1, cases - errors, 1 - confidence)


def _in_words(name: str, above: float, up_to: float) -> str:
    name, unit = name_and_unit(name)
    if above == -np.inf:
        return f"{name} <= {up_to:.10g}{unit}"
    if up_to == np.inf:
        return f"{name} > {above:.10g}{unit}"
    return f"{above:.10g}{unit} < {name} <= {up_to:.10g}{unit}"
