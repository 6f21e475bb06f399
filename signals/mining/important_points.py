"""Perceptually important points and their tree, after Fu and others (2008).

A point's importance depends on later prices. To trade on it, append one bar at a time and read
the tree after each.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Distance = Literal["vertical", "perpendicular", "euclidean"]


@dataclass(frozen=True)
class ImportantPoint:
    """The point farthest from the chord between the points `left` and `right`."""

    index: int
    value: float
    distance: float
    left: int
    right: int
    error: float  # the largest vertical gap between that chord and the series


class PointTree:
    """The points of a series of `values`, ranked by their `distance` from a chord.

    A node's children are the winners of the segments on either side of it. Each segment is searched
    once, when it is first read. So after an append only the segments that end at the new point, or
    at a new winner, are searched; the other subtrees are kept. `bar_width` is one step in time in
    the units of the values, for the "perpendicular" and "euclidean" distances.

    Example:
        from signals.mining.important_points import PointTree
        PointTree([10, 12, 11, 15, 9]).by_count(3)  # [0, 4, 3]
    """

    def __init__(
        self, values: ArrayLike, distance: Distance = "vertical", bar_width: float = 1.0
    ) -> None:
        self.values = np.array(values, float)
        self.distance = distance
        self.bar_width = bar_width
        self._winners: dict[tuple[int, int], ImportantPoint] = {}

    def append(self, value: float) -> None:
        """Add `value` at the end of the series."""
        self.values = np.append(self.values, value)

    def ranked(self) -> Iterator[ImportantPoint]:
        """The inner points, most important first."""
        return (node for node, _ in self._read(np.inf))

    def by_count(self, count: int) -> list[int]:
        """The positions of the `count` most important points. The two ends come first."""
        inner = islice(self.ranked(), max(count - 2, 0))
        return [*self._ends(), *(node.index for node in inner)]

    def by_error(self, error: float) -> list[int]:
        """The fewest leading points whose line stays within `error` of every value."""
        points = self._ends()
        for node, segments_too_far in self._read(error):
            if not segments_too_far:
                break
            points.append(node.index)
        return points

    def line(self, points: list[int]) -> np.ndarray:
        """The series as these `points` draw it."""
        ordered = sorted(points)
        return np.interp(np.arange(len(self.values)), ordered, self.values[ordered])

    def _ends(self) -> list[int]:
        return sorted({0, len(self.values) - 1})

    def _read(self, error: float) -> Iterator[tuple[ImportantPoint, int]]:
        """Each next node, with the number of segments that are off by over `error` without it."""
        heap: list[tuple[float, int, ImportantPoint]] = []
        too_far = 0
        segments = [(0, len(self.values) - 1)]
        while True:
            for node in (self._winner(left, right) for left, right in segments if right - left > 1):
                heapq.heappush(heap, (-node.distance, node.index, node))
                too_far += node.error > error
            if not heap:
                return
            *_, node = heapq.heappop(heap)
            yield node, too_far
            too_far -= node.error > error
            segments = [(node.left, node.index), (node.index, node.right)]

    def _winner(self, left: int, right: int) -> ImportantPoint:
        if (left, right) not in self._winners:
            self._winners[left, right] = self._search(left, right)
        return self._winners[left, right]

    def _search(self, left: int, right: int) -> ImportantPoint:
        rise = self.values[left + 1 : right] - self.values[left]
        run = np.arange(1, right - left) * self.bar_width
        height, width = self.values[right] - self.values[left], (right - left) * self.bar_width
        away = gaps = np.abs(rise - run * (height / width))
        if self.distance == "perpendicular":
            away = gaps * (width / np.hypot(width, height))
        elif self.distance == "euclidean":
            away = np.hypot(run, rise) + np.hypot(width - run, height - rise)
        best = int(away.argmax())
        index = left + 1 + best
        return ImportantPoint(
            index, self.values[index], float(away[best]), left, right, float(gaps.max())
        )


def share_drawn(tree: PointTree, count: int) -> float:
    """The share of the series' squared distance from its chord that `count` points account for."""
    whole, left = (np.sum((tree.values - tree.line(tree.by_count(n))) ** 2) for n in (2, count))
    return float(1 - left / whole) if whole > 0 else 0.0


def mirrored_shares(tree: PointTree, count: int, walks: int, seed: int) -> np.ndarray:
    """`share_drawn` for random walks with the series' own drift and sizes of step."""
    random = np.random.default_rng(seed)
    steps = np.diff(tree.values)
    shares = np.empty(walks)
    for walk in range(walks):
        flipped = steps.mean() + (steps - steps.mean()) * random.choice([-1, 1], len(steps))
        values = np.append(0, flipped.cumsum())
        shares[walk] = share_drawn(PointTree(values, tree.distance, tree.bar_width), count)
    return shares
