"""Entropy, information gain and entropy discretisation."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, entr

_BITS = np.log(2)


def shannon(shares: np.ndarray) -> float:
    """In nats."""
    return float(entr(shares).sum())


def renyi(shares: np.ndarray, q: float) -> float:
    return shannon(shares) if q == 1 else float(np.log(np.sum(shares**q)) / (1 - q))


def tsallis(shares: np.ndarray, q: float) -> float:
    return shannon(shares) if q == 1 else float((1 - np.sum(shares**q)) / (q - 1))


def information_gain(levels: np.ndarray, classes: np.ndarray) -> float:
    """The bits that knowing a row's level tells of its class. Both are numbered from 0."""
    width = int(classes.max()) + 1
    counts = np.bincount(levels * width + classes, minlength=(levels.max() + 1) * width)
    table = counts.reshape(-1, width)
    after = table.sum(axis=1) @ _bits(table) / len(levels)
    return max(0.0, float(_bits(table.sum(axis=0)) - after))


def quantile_gains(X: np.ndarray, classes: np.ndarray, bins: int = 4) -> np.ndarray:
    """Each column's information gain, when it is cut into bins of equal count."""
    edges = np.quantile(X, np.arange(1, bins) / bins, axis=0)
    levels = (X[None] > edges[:, None]).sum(axis=0)
    return np.array([information_gain(column, classes) for column in levels.T])


def rank_by_gain(X: pd.DataFrame, classes: np.ndarray, bins: int = 4) -> pd.DataFrame:
    """Columns by falling gain. `p` is a G-test on independent rows, times the number of columns."""
    gains = quantile_gains(X.to_numpy(), classes, bins)
    chance = chdtrc((bins - 1) * max(classes.max(), 1), 2 * len(X) * _BITS * gains)
    table = {"series": X.columns, "gain_bits": gains, "p": np.minimum(1, chance * X.shape[1])}
    return pd.DataFrame(table).sort_values("gain_bits", ascending=False, ignore_index=True)


def entropy_cuts(values: np.ndarray, classes: np.ndarray) -> list[float]:
    """Fayyad and Irani's cuts: split at the best gain while it pays for its description length.

    NaN is passed over. A column that tells nothing of the class gets no cut.
    """
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ordered, members = values[order], np.eye(int(classes.max()) + 1)[classes[order]]
    cuts, spans = [], [(0, len(order))]
    while spans:
        start, stop = spans.pop()
        if size := _worthwhile_split(ordered[start:stop], members[start:stop]):
            middle = start + size
            cuts.append(float(ordered[middle - 1] + ordered[middle]) / 2)
            spans += [(start, middle), (middle, stop)]
    return sorted(cuts)


def _worthwhile_split(ordered: np.ndarray, members: np.ndarray) -> int:
    """How many rows go to the left, or 0."""
    rows = len(ordered)
    sizes = 1 + np.flatnonzero(ordered[1:] > ordered[:-1])
    if not len(sizes):
        return 0
    whole = members.sum(axis=0)
    left = members.cumsum(axis=0)[sizes - 1]
    after = (sizes * _bits(left) + (rows - sizes) * _bits(whole - left)) / rows
    best = after.argmin()
    parts = np.array([whole, left[best], whole - left[best]])
    kinds = np.count_nonzero(parts, axis=1)
    cost = np.log2(rows - 1) + np.log2(3.0 ** kinds[0] - 2) - kinds * _bits(parts) @ [1, -1, -1]
    return int(sizes[best]) if _bits(whole) - after[best] > cost / rows else 0


def _bits(counts: np.ndarray) -> np.ndarray:
    """The entropy of each row of counts."""
    return entr(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)).sum(axis=-1) / _BITS
