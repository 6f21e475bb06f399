"""Chaotic map clustering, after Basalto and others (2005).

Each stock drives one chaotic map, coupled to those of its nearest neighbours. Maps of one
cluster fall into step, which shows as mutual information between their signs.
"""

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.special import entr

_BURN_IN = 1_000
_THRESHOLDS = np.linspace(0.02, 0.98, 49) * np.log(2)
_STABLE_ENTROPY = 0.05  # nats


def chaotic_clusters(
    correlation: np.ndarray, neighbours: int = 5, steps: int = 10_000, seed: int = 0
) -> np.ndarray:
    """Link the maps whose mutual information passes a threshold; clusters are the components.

    The threshold is the middle of the longest run over which the entropy of cluster sizes
    stays level, leaving aside one cluster for all and one for each.
    """
    information = mutual_information(_signs(_couplings(correlation, neighbours), steps, seed))
    tree = hierarchy.linkage(np.log(2) - squareform(information, checks=False), "single")
    tree[:, 2] = tree[:, 2].clip(0)
    splits = [hierarchy.fcluster(tree, np.log(2) - level, "distance") for level in _THRESHOLDS]
    splits = [split for split in splits if 1 < split.max() < len(split)] or splits
    entropy = np.array([entr(np.bincount(split) / len(split)).sum() for split in splits])
    ends = np.searchsorted(entropy, entropy + _STABLE_ENTROPY, side="right")
    start = int(np.argmax(ends - np.arange(len(splits))))
    return splits[(start + ends[start] - 1) // 2]


def mutual_information(bits: np.ndarray) -> np.ndarray:
    """Between each pair of columns, from 0 to ln 2."""
    ones = bits.astype(np.float32)
    both = ones.T @ ones / np.float32(len(bits))
    share = both.diagonal().copy()
    joint = entr(both)
    for cell in (share[:, None] - both, share - both, 1 - share[:, None] - share + both):
        joint += entr(cell.clip(0))
    alone = entr(share) + entr(1 - share)
    return alone[:, None] + alone - joint


def _couplings(correlation: np.ndarray, neighbours: int) -> sparse.csr_array:
    """Each row sums to 1. A stock with no positively correlated neighbour drives itself."""
    count = len(correlation)
    others = correlation - 3 * np.eye(count)
    neighbours = min(neighbours, count - 1)
    nearest = np.argpartition(-others, neighbours - 1, axis=1)[:, :neighbours]
    rho = np.take_along_axis(others, nearest, axis=1)
    distance = np.sqrt(2 * (1 - rho).clip(0))
    strength = np.exp(-(distance**2) / (2 * distance.mean() ** 2 + 1e-12)) * (rho > 0)
    strength = np.column_stack([strength, strength.sum(axis=1) == 0])
    strength /= strength.sum(axis=1, keepdims=True)
    columns = np.column_stack([nearest, np.arange(count)])
    rows = np.repeat(np.arange(count), neighbours + 1)
    return sparse.csr_array((strength.ravel(), (rows, columns.ravel())), shape=(count, count))


def _signs(couplings: sparse.csr_array, steps: int, seed: int) -> np.ndarray:
    state = np.random.default_rng(seed).uniform(-1, 1, couplings.shape[0])
    signs = np.empty((_BURN_IN + steps, len(state)), bool)
    for step in range(len(signs)):
        state = couplings @ (1 - 2 * np.minimum(state * state, 1))  # rounding may pass 1
        signs[step] = state > 0
    return signs[_BURN_IN:]
