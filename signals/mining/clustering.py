"""Groups stocks, and tests whether the groups last. Each row is one stock."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from signals.mining.chaotic_maps import chaotic_clusters
from signals.mining.representations import correlations, distances, principal_components, unit_rows

Linkage = Literal["single", "complete", "average", "ward"]
Method = Literal[Linkage, "kmeans", "chaotic"]

_MOST_CLUSTERS_TRIED = 20
_SHUFFLES = 999


@dataclass(frozen=True)
class Persistence:
    """Mean correlation on dates that the clustering never saw."""

    within: float  # of two stocks in one cluster
    overall: float  # of any two stocks
    p_value: float


def merge_tree(apart: np.ndarray, linkage: Linkage) -> np.ndarray:
    """scipy's linkage matrix, from a square matrix of distances."""
    return hierarchy.linkage(squareform(apart, checks=False), linkage)


def cluster(rows: np.ndarray, method: Method, count: int | None, seed: int = 0) -> np.ndarray:
    """A cluster number for each row, 0 for the largest. With no `count`, the silhouette picks it.

    Chaotic maps find their own count.
    """
    if method == "chaotic":
        return _by_size(chaotic_clusters(correlations(rows), seed=seed))
    apart = distances(rows)
    if method == "kmeans":
        split = partial(_k_means, rows, seed=seed)
    else:
        split = partial(hierarchy.fcluster, merge_tree(apart, method), criterion="maxclust")
    if count is not None:
        return _by_size(split(min(count, len(rows))))
    counts = range(2, max(2, min(_MOST_CLUSTERS_TRIED, len(rows) - 1)) + 1)
    return max((_by_size(split(k)) for k in counts), key=lambda found: silhouette(apart, found))


def likely_count(returns: np.ndarray) -> int:
    """How many of the correlations' eigenvalues pass the largest that noise gives. At least 2.

    Each group adds one (Marchenko and Pastur). The silhouette, on hundreds of stocks, sees only
    the two or three broadest groups.
    """
    stocks, dates = returns.shape
    eigenvalues = principal_components(unit_rows(returns), 0)[1]
    return max(2, int(np.count_nonzero(eigenvalues > (1 + (stocks / dates) ** 0.5) ** 2)))


def silhouette(apart: np.ndarray, clusters: np.ndarray) -> float:
    """Rousseeuw's mean silhouette. Written out, since importing scikit-learn takes far longer."""
    sizes = np.bincount(clusters)
    if len(sizes) < 2:
        return 0.0
    totals = (_membership(clusters) @ apart).T
    own = np.arange(len(clusters)), clusters
    inside = totals[own] / np.maximum(sizes[clusters] - 1, 1)
    totals[own] = np.inf
    outside = (totals / sizes).min(axis=1)
    scale = np.maximum(inside, outside)
    counted = (sizes[clusters] > 1) & (scale > 0)
    return float(((outside - inside)[counted] / scale[counted]).sum() / len(clusters))


def persistence(clusters: np.ndarray, later_returns: np.ndarray, seed: int = 0) -> Persistence:
    """Do members go on moving together more than stocks dealt at random into the same clusters?

    Any method finds clusters in noise, and in a market where all stocks move alike. Neither
    passes this test.
    """
    unit = unit_rows(later_returns).astype(np.float32)
    own = float(np.square(unit, dtype=float).sum())

    def mean_within(groups: np.ndarray) -> float:
        sizes = np.bincount(groups)
        sums = _membership(groups) @ unit
        return (np.square(sums, dtype=float).sum() - own) / max((sizes * (sizes - 1)).sum(), 1)

    random = np.random.default_rng(seed)
    within = mean_within(clusters)
    dealt = np.array([mean_within(random.permutation(clusters)) for _ in range(_SHUFFLES)])
    matches = np.count_nonzero(dealt >= within - 1e-6)
    return Persistence(within, mean_within(clusters * 0), (matches + 1) / (_SHUFFLES + 1))


def _k_means(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # equal rows
        return KMeans(count, n_init=3, random_state=seed).fit_predict(rows)


def _membership(clusters: np.ndarray) -> sparse.csc_array:
    """Clusters x stocks, with a 1 for each member."""
    count = len(clusters)
    return sparse.csc_array((np.ones(count, np.float32), clusters, np.arange(count + 1)))


def _by_size(clusters: np.ndarray) -> np.ndarray:
    _, numbers, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[numbers]
