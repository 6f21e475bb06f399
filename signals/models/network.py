"""The small networks of the models and the studies, trained by scikit-learn."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

_LARGEST_DEVIATION = 4.0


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


def train(
    X: np.ndarray,
    y: np.ndarray,
    held_out: tuple[np.ndarray, np.ndarray] | None,
    epochs: int,
    learning_rate: float,
    **options: Any,
) -> Network:
    """Full-batch gradient descent on standardised rows, with `MLPRegressor`'s `options`.

    With `held_out` rows, the epoch that forecast them best is the one kept. Training that ends
    with a higher loss than it began with has overshot, and is repeated with half the step.
    """
    from sklearn import config_context
    from sklearn.neural_network import MLPRegressor

    regressor = MLPRegressor(
        activation="tanh",
        solver="sgd",
        learning_rate_init=learning_rate,
        batch_size=len(X),
        shuffle=False,
        nesterovs_momentum=False,
        max_iter=epochs,
        n_iter_no_change=epochs,
        **options,
    )
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore")  # a fixed budget is not meant to converge
        try:
            network = _descend(regressor, X, y, held_out)
        except ValueError:  # how scikit-learn reports weights that overflowed
            if not _overshot(regressor):
                raise
    if _overshot(regressor):
        return train(X, y, held_out, epochs, learning_rate / 2, **options)
    return network


def _descend(
    regressor: Any, X: np.ndarray, y: np.ndarray, held_out: tuple[np.ndarray, np.ndarray] | None
) -> Network:
    if held_out is None:
        stages = [Network.from_sklearn(regressor.fit(X, y))]
    else:
        stages = [
            Network.from_sklearn(regressor.partial_fit(X, y)) for _ in range(regressor.max_iter)
        ]
        later_X, later_y = held_out
        stages.sort(key=lambda network: np.square(network.predict(later_X) - later_y).sum())
    if len(regressor.loss_curve_) < regressor.max_iter:
        raise KeyboardInterrupt  # scikit-learn swallows it, and would leave a half-trained network
    return stages[0]


def _overshot(regressor: Any) -> bool:
    losses = getattr(regressor, "loss_curve_", None)
    return bool(losses and not losses[-1] <= losses[0])
