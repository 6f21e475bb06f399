"""Ways to describe a price series before measuring distances. Each row is one stock.

After Gavrilov and others (2000) and Wittman (2002).
"""

from typing import Literal

import numpy as np

Normalisation = Literal["none", "global", "piecewise", "by_date"]
Reduction = Literal["none", "pca", "aggregation", "fourier"]

_FLAT = 1e-12  # of the row's size: what is left of a constant after rounding


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Centre each row and scale it to length 1. A flat row becomes zeros."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    length = np.linalg.norm(centred, axis=1, keepdims=True)
    moves = length > _FLAT * np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(centred, length, out=np.zeros_like(centred), where=moves)


def correlations(rows: np.ndarray) -> np.ndarray:
    """Between each pair of rows. A flat row is correlated with nothing."""
    unit = unit_rows(rows)
    return unit @ unit.T


def normalise(rows: np.ndarray, how: Normalisation, window: int = 15) -> np.ndarray:
    """`piecewise` treats each `window` columns alone; `by_date` compares the stocks of a date."""
    if how == "global":
        return unit_rows(rows)
    if how == "piecewise":
        # A last block under half the window joins the one before, or its noise would be blown up.
        cuts = list(range(window, rows.shape[1] - (window - 1) // 2, window))
        return np.hstack([unit_rows(block) for block in np.split(rows, cuts, axis=1)])
    if how == "by_date":
        return unit_rows(rows.T).T
    return rows


def reduce(rows: np.ndarray, how: Reduction, dimensions: int) -> np.ndarray:
    """Describe each row by at most `dimensions` numbers."""
    if how == "none" or dimensions >= rows.shape[1]:
        return rows
    if how == "pca":
        return principal_components(rows - rows.mean(axis=0), dimensions)[0]
    if how == "aggregation":
        blocks = np.array_split(rows, dimensions, axis=1)
        return np.column_stack([block.mean(axis=1) for block in blocks])
    terms = np.fft.rfft(rows, axis=1, norm="ortho")
    # Each wave stands for its mirror too.
    waves = np.ascontiguousarray(terms[:, 1:] * 2**0.5).view(float)
    return np.hstack([terms[:, :1].real, waves])[:, :dimensions]


def principal_components(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' scores on the first components, and every component's sum of squares."""
    wide = centred.shape[0] < centred.shape[1]
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    squares, vectors = squares[::-1].clip(0), vectors[:, ::-1][:, :count]
    return (vectors * np.sqrt(squares[:count]) if wide else centred @ vectors), squares


def distances(rows: np.ndarray) -> np.ndarray:
    """Euclidean, as a square matrix. One matrix product is far quicker than scipy's pdist."""
    centred = rows - rows.mean(axis=0)
    squared = centred @ centred.T
    lengths = squared.diagonal().copy()
    squared *= -2
    squared += np.add.outer(lengths, lengths)
    return np.sqrt(squared.clip(0, out=squared), out=squared)
