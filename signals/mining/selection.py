"""Selects factors that are independent and important, after Wang and Kuo (2004)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd

from signals.mining.regression import against_the_mean
from signals.mining.representations import correlations
from signals.models.network import fit_network

SubsetSearch = Literal["forward", "backward", "genetic"]
Subset = frozenset[int]
Cost = Callable[[Subset], float]

_POPULATION, _GENERATIONS, _ELITE = 40, 60, 2
_SHUFFLES = 20


@dataclass(frozen=True)
class FactorSelection:
    redundant: dict[str, str]  # a dropped factor -> the kept one that it repeats
    importance: pd.Series  # of each chosen factor: the held-out R squared lost by shuffling it
    held_out_r_squared: float
    p_value: float

    @property
    def undiscovered_share(self) -> float:
        """What the chosen factors leave unexplained."""
        return min(1.0, 1 - self.held_out_r_squared)


def select_factors(
    X: pd.DataFrame,
    y: np.ndarray,
    train_rows: int,
    *,
    search: SubsetSearch = "forward",
    min_independence: float = 0.3,
    seed: int = 0,
) -> FactorSelection:
    """Choose on the first `train_rows`; a network fitted there is scored on the other rows."""
    past, y_past = X.to_numpy()[:train_rows], y[:train_rows]
    repeats = redundant_columns(past, y_past, min_independence)
    redundant = {X.columns[dropped]: X.columns[kept] for dropped, kept in repeats.items()}
    free = np.array([column for column in range(X.shape[1]) if column not in repeats])
    cost = information_criterion(past[:, free], y_past, searched=len(free))
    chosen = free[best_subset(cost, len(free), search, seed)]
    if not len(chosen):
        return FactorSelection(redundant, pd.Series(dtype=float), 0.0, 1.0)

    target = (y - y_past.mean()) / y_past.std()
    network = fit_network(
        past[:, chosen], target[:train_rows], classify=False, decay=1.0, hidden=5, seed=seed
    )
    later, actual = X.to_numpy()[train_rows:, chosen], target[train_rows:]
    r_squared, p_value = against_the_mean(actual, network.predict(later), 0.0)
    from sklearn.inspection import permutation_importance

    shuffled = permutation_importance(
        network, later, actual, n_repeats=_SHUFFLES, random_state=seed
    )
    importance = pd.Series(shuffled.importances_mean, X.columns[chosen])
    return FactorSelection(redundant, importance.sort_values(ascending=False), r_squared, p_value)


def redundant_columns(X: np.ndarray, y: np.ndarray, min_independence: float) -> dict[int, int]:
    """Independence is 1 - |correlation|. Of a dependent pair, the one nearer to `y` stays."""
    related = np.abs(correlations(np.vstack([X.T, y])))
    kept: list[int] = []
    repeats = {}
    for column in map(int, np.argsort(-related[-1, :-1], kind="stable")):
        nearest = max(kept, key=related[column].__getitem__, default=None)
        if nearest is not None and 1 - related[column, nearest] < min_independence:
            repeats[column] = nearest
        else:
            kept.append(column)
    return repeats


def information_criterion(X: np.ndarray, y: np.ndarray, searched: int = 1) -> Cost:
    """The BIC of regressing `y` on a subset of the columns.

    The best of many useless columns passes the plain BIC, so each column also costs twice the
    log of the number `searched` (the extended BIC).
    """
    related = correlations(np.vstack([X.T, y]))
    related += 1e-9 * np.eye(len(related))  # lets flat and repeated columns be solved for
    penalty = np.log(len(y)) + 2 * np.log(searched)

    @cache
    def cost(subset: Subset) -> float:
        columns = sorted(subset)
        with_target = related[columns, -1]
        if len(subset) > len(y) / 2:  # so many would fit anything: shed the least related first
            return float(1e6 * len(subset) - with_target @ with_target)
        explained = with_target @ np.linalg.solve(related[np.ix_(columns, columns)], with_target)
        return float(len(y) * np.log(max(1 - explained, 1e-12)) + penalty * len(columns))

    return cost


def best_subset(
    cost: Cost, columns: int, search: SubsetSearch = "forward", seed: int = 0
) -> list[int]:
    """The cheapest subset that the search meets."""
    everything = frozenset(range(columns))
    if search == "genetic":
        return sorted(_evolve(cost, columns, np.random.default_rng(seed)))
    if search == "backward":
        path = [everything]
        while path[-1]:
            path.append(min((path[-1] - {column} for column in sorted(path[-1])), key=cost))
        return sorted(min(path, key=cost))
    best: Subset = frozenset()
    while True:
        grown = min([best, *(best | {column} for column in sorted(everything - best))], key=cost)
        if grown == best:
            return sorted(best)
        best = grown


def _evolve(cost: Cost, columns: int, random: np.random.Generator) -> Subset:
    """Tournaments of two, uniform crossover and about one mutation a child."""

    def subset(genes: np.ndarray) -> Subset:
        return frozenset(np.flatnonzero(genes).tolist())

    population = random.random((_POPULATION, columns)) < min(0.5, 3 / columns)
    population[0] = False
    for _ in range(_GENERATIONS):
        population = population[np.argsort([cost(subset(genes)) for genes in population])]
        parents = random.integers(_POPULATION, size=(2, 2, _POPULATION - _ELITE)).min(axis=0)
        mothers, fathers = population[parents]
        children = np.where(random.random(mothers.shape) < 0.5, mothers, fathers)
        population[_ELITE:] = children ^ (random.random(children.shape) < 1 / columns)
    return min(map(subset, population), key=cost)
