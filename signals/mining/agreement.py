"""How far the stocks' behaviour agrees with their sectors. Groups are numbered from 0."""

import numpy as np

from signals.models.network import fit_network

RECALLS = np.linspace(0.1, 1, 10)
_FOLDS = 5


def similarity(groups: np.ndarray, others: np.ndarray) -> float:
    """Gavrilov's measure: the mean, over `groups`, of the best overlap with one of `others`.

    The overlap of A and B is 2|A and B| / (|A| + |B|). Swapping the arguments changes the result.
    """
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (groups, others))
    shared = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(shared, (rows, columns), 1)
    overlap = 2 * shared / np.add.outer(shared.sum(axis=1), shared.sum(axis=0))
    return float(overlap.max(axis=1).mean())


def chance_similarity(sectors: np.ndarray, clusters: np.ndarray, seed: int = 0) -> float:
    """The mean similarity of the sectors to clusters of these sizes, dealt at random."""
    random = np.random.default_rng(seed)
    return float(np.mean([similarity(sectors, random.permutation(clusters)) for _ in range(20)]))


def precision_at_recall(apart: np.ndarray, sectors: np.ndarray) -> np.ndarray:
    """List a stock's neighbours until each of RECALLS of its sector is found: what share is of it?

    The mean over the stocks that have a peer.
    """
    precisions = []
    for stock, row in enumerate(apart):
        order = np.argsort(row)
        ranks = 1 + np.flatnonzero(sectors[order[order != stock]] == sectors[stock])
        if len(ranks):
            found = np.ceil(RECALLS * len(ranks) - 1e-9).astype(int)
            precisions.append(found / ranks[found - 1])
    return np.mean(precisions, axis=0) if precisions else np.full(len(RECALLS), np.nan)


def strays(apart: np.ndarray, sectors: np.ndarray, neighbours: int = 5) -> dict[int, int]:
    """Stock -> the other sector that holds all but at most one of its nearest neighbours.

    A stock with a peer among them, or with no peer at all, is no stray.
    """
    found = {}
    sizes = np.bincount(sectors)
    for stock, row in enumerate(apart):
        order = np.argsort(row)
        votes = np.bincount(sectors[order[order != stock][:neighbours]], minlength=len(sizes))
        own = sectors[stock]
        if sizes[own] > 1 and votes[own] == 0 and votes.max() >= neighbours - 1:
            found[stock] = int(votes.argmax())
    return found


def predict_sectors(rows: np.ndarray, sectors: np.ndarray, seed: int = 0) -> np.ndarray:
    """Wittman's ten-unit network. Each stock's sector comes from a fit that did not see it."""
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    folds = np.empty(len(rows), int)
    folds[shuffled[np.argsort(sectors[shuffled], kind="stable")]] = np.arange(len(rows)) % _FOLDS
    predicted = np.empty_like(sectors)
    for fold in np.unique(folds):
        unseen = folds == fold
        network = fit_network(
            rows[~unseen], sectors[~unseen], classify=True, decay=1.0, iterations=60, seed=seed
        )
        predicted[unseen] = network.predict(rows[unseen])
    return predicted
