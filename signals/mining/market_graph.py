"""The market graph of Boginski and others (2006): correlated stocks are linked."""

import numpy as np

from signals.mining.representations import correlations


def market_graph(returns: np.ndarray, threshold: float) -> np.ndarray:
    """Link the rows whose correlation is at least `threshold`."""
    graph = correlations(returns) >= threshold
    np.fill_diagonal(graph, False)
    return graph


def chance_of_edges(graph: np.ndarray, threshold: float, dates: int) -> tuple[float, float]:
    """The edges expected between unrelated stocks, and the chance of as many as there are."""
    from scipy.special import bdtrc, stdtr

    pairs = len(graph) * (len(graph) - 1) // 2
    chance = stdtr(dates - 2, -threshold * np.sqrt((dates - 2) / (1 - threshold**2)))
    return float(pairs * chance), float(bdtrc(graph.sum() // 2 - 1, pairs, chance))


def degree_law(degrees: np.ndarray) -> tuple[float, float]:
    """The slope and R squared of log count against log degree. NaN under three distinct degrees.

    A power law gives a falling straight line.
    """
    values, counts = np.unique(degrees[degrees > 0], return_counts=True)
    if len(values) < 3 or np.ptp(counts) == 0:
        return np.nan, np.nan
    x, y = np.log(values), np.log(counts)
    return float(np.polyfit(x, y, 1)[0]), float(np.corrcoef(x, y)[0, 1] ** 2)
