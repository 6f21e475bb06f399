"""Small back-propagation networks, trained by scikit-learn and averaged."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from feeds.errors import InputError

_LARGEST_DEVIATION = 4.0
_DIVERGED_LOSS = 5.0  # forecasting the mean of a standardised target loses 0.5


@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardises by the training rows, and clips so that one crash cannot steer a fit."""

    centre: np.ndarray
    scale: np.ndarray  # 0 for a column that never varied

    @classmethod
    def of(cls, values: np.ndarray) -> "Scaler":
        scale = values.std(axis=0)
        return cls(values.mean(axis=0), np.where(scale > 1e-12, scale, 0.0))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        deviations = (values - self.centre) / np.where(self.scale > 0, self.scale, np.inf)
        return deviations.clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION)


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer of tanh units and a linear output."""

    hidden_weights: np.ndarray
    output_weights: np.ndarray
    hidden_bias: np.ndarray
    output_bias: np.ndarray

    @classmethod
    def from_sklearn(cls, regressor: Any) -> "Network":
        return cls(*(part.astype(float) for part in regressor.coefs_ + regressor.intercepts_))

    def predict(self, X: np.ndarray) -> np.ndarray:
        hidden = np.tanh(X @ self.hidden_weights + self.hidden_bias)
        return (hidden @ self.output_weights + self.output_bias)[:, 0]


def train(
    X: np.ndarray,
    y: np.ndarray,
    held_out: tuple[np.ndarray, np.ndarray] | None,
    epochs: int,
    **options: Any,
) -> Network:
    """Full-batch gradient descent on standardised rows, with `MLPRegressor`'s `options`.

    With `held_out` rows, the epoch that forecast them best is the one kept.
    """
    from sklearn.neural_network import MLPRegressor

    regressor = MLPRegressor(
        activation="tanh",
        solver="sgd",
        batch_size=len(X),
        shuffle=False,
        nesterovs_momentum=False,
        max_iter=epochs,
        n_iter_no_change=epochs,
        **options,
    )
    if held_out is None:
        return _descend(regressor, regressor.fit, X, y, epochs)
    later_X, later_y = held_out
    stages = (_descend(regressor, regressor.partial_fit, X, y, 1) for _ in range(epochs))
    return min(stages, key=lambda network: np.square(network.predict(later_X) - later_y).sum())


def _descend(regressor: Any, fit: Any, X: np.ndarray, y: np.ndarray, epochs: int) -> Network:
    from sklearn import config_context

    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore")  # a fixed budget is not meant to converge
        try:
            fit(X, y)
        except ValueError:
            if regressor.loss_ < _DIVERGED_LOSS:
                raise
    if regressor.n_iter_ < epochs:
        raise KeyboardInterrupt  # scikit-learn swallows it, and would leave a half-trained network
    if not regressor.loss_ < _DIVERGED_LOSS:
        raise InputError(
            f"The network's training diverged with learning_rate={regressor.learning_rate_init}. "
            "Lower learning_rate or momentum."
        )
    return Network.from_sklearn(regressor)
