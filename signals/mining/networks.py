"""The small networks that the studies share, on scikit-learn."""

import warnings
from typing import Any

import numpy as np


def fit_network(
    X: np.ndarray,
    y: np.ndarray,
    *,
    classify: bool,
    decay: float,
    hidden: int = 10,
    iterations: int = 100,
    seed: int = 0,
) -> Any:
    """One layer of sigmoid units on standardised inputs. Scale a numeric target to about 1.

    Weight decay and a fixed budget stand in for early stopping, because scikit-learn would
    validate on a shuffled split, into which overlapping labels leak.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network = (MLPClassifier if classify else MLPRegressor)(
        hidden_layer_sizes=(hidden,),
        activation="logistic",
        solver="lbfgs",
        alpha=decay,
        max_iter=iterations,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return make_pipeline(StandardScaler(), network).fit(X, y)
