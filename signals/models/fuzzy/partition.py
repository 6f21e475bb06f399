"""Cuts a series' range into intervals. A value's state is the number of its interval."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from feeds.errors import InputError

_MAX_INTERVALS = 100_000
_CROWDED_POINTS, _CROWDED_SUCCESSORS, _REFINEMENTS = 6, 2, 3


@dataclass(frozen=True, eq=False)
class Partition:
    """Half-open intervals. Beyond the edges the grid goes on, in steps of `length`."""

    edges: np.ndarray
    length: float

    @classmethod
    def of_length(cls, length: float, low: float, high: float) -> "Partition":
        """Intervals from `low`, as many as it takes to reach `high`."""
        count = max(1, math.ceil(round((high - low) / length, 9)))
        if count > _MAX_INTERVALS:
            raise InputError(
                f"A length of {length:g} cuts {low:g} to {high:g} into {count:,} intervals. "
                "Use a longer one."
            )
        return cls(low + length * np.arange(count + 1), length)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def states(self, values: np.ndarray) -> np.ndarray:
        """Counted from 0: negative below the first edge, `len(self)` or more from the last."""
        inside = np.searchsorted(self.edges, values, side="right") - 1
        beyond = values - np.minimum(np.maximum(values, self.edges[0]), self.edges[-1])
        return np.maximum(inside, 0) + np.floor(beyond / self.length).astype(np.int64)

    def starts(self, states: np.ndarray) -> np.ndarray:
        nearest = np.minimum(np.maximum(states, 0), len(self))
        return self.edges[nearest] + (states - nearest) * self.length

    def midpoints(self, states: np.ndarray) -> np.ndarray:
        return (self.starts(states) + self.starts(states + 1)) / 2

    def split_by_frequency(self, values: np.ndarray) -> "Partition":
        """Jilani and Burney: the fullest interval in four, the next in three, the third in two."""
        fullest = np.argsort(self._counts(self.states(values)), kind="stable")[::-1][:3]
        parts = np.ones(len(self), int)
        parts[fullest] = [4, 3, 2][: len(fullest)]
        return self._split(parts)

    def refined(self, values: np.ndarray, successors: np.ndarray) -> "Partition":
        """Halve the crowded intervals whose values lead to many states, up to three times."""
        partition = self
        for _ in range(_REFINEMENTS):
            states, following = partition.states(values), partition.states(successors)
            _, distinct = np.unique(states + 1j * following, return_index=True)
            crowded = (partition._counts(states) >= _CROWDED_POINTS) & (
                partition._counts(states[distinct]) > _CROWDED_SUCCESSORS
            )
            partition = partition._split(1 + crowded)
        return partition

    def _counts(self, states: np.ndarray) -> np.ndarray:
        return np.bincount(states[(states >= 0) & (states < len(self))], minlength=len(self))

    def _split(self, parts: np.ndarray) -> "Partition":
        old_places = np.concatenate([[0], np.cumsum(parts)])
        edges = np.interp(np.arange(old_places[-1] + 1), old_places, self.edges)
        return Partition(edges, self.length)


def huarng_length(differences: np.ndarray, basis: Literal["average", "distribution"]) -> float:
    """Huarng's interval length, from a series' first `differences`.

    The `basis` "average" is half their mean size, rounded to one digit. "distribution" is the
    largest round length that at least half of them exceed. A series that never moves gets 1.

    Example:
        from signals import huarng_length
        huarng_length([508, 304, 829, 764, -149], "average")  # 300.0
    """
    sizes = np.sort(np.abs(differences))
    if not sizes.any():
        return 1.0
    typical = sizes.mean() / (2 if basis == "average" else 1)
    base = 10.0 ** (math.ceil(math.log10(typical)) - 1)
    if basis == "average":
        return base * math.floor(typical / base + 0.5)
    return base * max(1, math.ceil(round(sizes[len(sizes) // 2] / base, 9)) - 1)
