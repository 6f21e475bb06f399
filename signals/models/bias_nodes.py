"""The two kinds of classifier that can serve as a layer of the bias tree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from signals.indicators import name_and_unit


class LayerClassifier(Protocol):
    def probability(self, X: np.ndarray) -> np.ndarray:
        """Each row's posterior chance of the favourable class."""


# Fits a node on the chosen rows of one training set.
LayerLearner = Callable[[np.ndarray], LayerClassifier]


@dataclass(frozen=True, eq=False)
class GaussianNode:
    """Bayes' rule with a normal density for each class, on standardised features."""

    names: tuple[str, ...]
    centre: np.ndarray
    scale: np.ndarray
    prior: float
    densities: Any  # None if a class had too few rows to estimate one; the prior then stands

    @classmethod
    def fit(
        cls, X: np.ndarray, y: np.ndarray, names: Sequence[str], shrinkage: float
    ) -> "GaussianNode":
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        centre, scale, hits = X.mean(axis=0), X.std(axis=0), int(y.sum())
        scale[scale < 1e-9] = np.inf  # a feature that never varied says nothing
        densities = None
        if min(hits, len(y) - hits) > X.shape[1]:
            densities = QuadraticDiscriminantAnalysis(reg_param=shrinkage, tol=0.0)
            densities.fit((X - centre) / scale, y)
        return cls(tuple(names), centre, scale, (hits + 1) / (len(y) + 2), densities)

    def probability(self, X: np.ndarray) -> np.ndarray:
        if self.densities is None or not len(X):
            return np.full(len(X), self.prior)
        return self.densities.predict_proba((X - self.centre) / self.scale)[:, 1]

    def describe(self, yes: str, no: str) -> list[str]:
        """The class means of the features that differ most between the classes."""
        if self.densities is None:
            return [f"Too few cases of one class to tell them apart: {yes} {self.prior:.0%}."]
        lines = []
        means = self.densities.means_
        for column in np.argsort(-np.abs(means[1] - means[0]), kind="stable")[:4]:
            if np.isfinite(scale := self.scale[column]):
                name, unit = name_and_unit(self.names[column])
                low, high = self.centre[column] + scale * means[:, column]
                lines.append(
                    f"{name} averaged {high:.3g}{unit} where it {yes}, "
                    f"and {low:.3g}{unit} where it {no}"
                )
        return lines
