"""The fuzzy sets on a partition, and the ways back from them to a number."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from signals.models.fuzzy.partition import Partition

_NEIGHBOURHOOD = np.array([-1, 0, 1])


@cache
def membership(trend: int = 0) -> np.ndarray:
    """A set's grades on the interval below, its own and the one above: 0.5, 1 and 0.5.

    A `trend` of 1 leans the triangle upwards (0.25, 1, 0.75), and -1 downwards.
    """
    from skfuzzy import trimf

    below, above = 0.5 - trend / 4, 0.5 + trend / 4
    return trimf(_NEIGHBOURHOOD, [-1 / (1 - below), 0, 1 / (1 - above)])


def mean_of_maxima(partition: Partition, states: np.ndarray) -> float:
    """Unite these states' sets, and defuzzify the union where its membership is greatest."""
    from skfuzzy import defuzz

    members = (states[:, None] + _NEIGHBOURHOOD).ravel()
    universe, places = np.unique(members, return_inverse=True)
    union = np.zeros(len(universe))
    np.maximum.at(union, places, np.tile(membership(), len(states)))
    return defuzz(partition.midpoints(universe), union, "mom")


def centre_of_gravity(points: Sequence[float], grades: Sequence[float]) -> float:
    """Defuzzify a set that has these grades on these points."""
    from skfuzzy import centroid

    # scikit-fuzzy integrates an outline, so each point becomes a triangle of the same width.
    half_width = max(map(abs, points)) or 1.0
    outline, heights = [], []
    for point, grade in zip(points, grades, strict=True):
        outline += [point / half_width - 1, point / half_width, point / half_width + 1]
        heights += [0, grade, 0]
    return half_width * float(centroid(outline, heights))


def set_centres(
    partition: Partition, states: np.ndarray, trend: int = 0, harmonic: bool = False
) -> list[float]:
    """The centre of gravity of each state's set. Neighbours beyond the edges are left out.

    `harmonic` gives Jilani and Burney's fuzzy metric, which needs positive values.
    """
    members = states[:, None] + _NEIGHBOURHOOD
    inside = (members >= 0) & (members < len(partition))
    grades = membership(trend) * (inside & inside[:, [1]] | (_NEIGHBOURHOOD == 0))
    midpoints = partition.midpoints(np.where(grades > 0, members, states[:, None]))
    powers = np.where(inside[:, 1] & harmonic, -1, 1)
    sets = zip((midpoints ** powers[:, None]).tolist(), grades.tolist(), strict=True)
    return (np.array([centre_of_gravity(*each) for each in sets]) ** powers).tolist()
