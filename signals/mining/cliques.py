"""Cliques, quasi-cliques and independent sets of a graph, by a search of bounded effort.

The exact problems are NP-hard, and networkx's searches cannot be stopped part-way. Effort is
counted in vertices visited, not seconds, so that the answer is the same on every machine.
A graph is a symmetric boolean matrix with a false diagonal.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class VertexSet:
    members: list[int]
    proven: bool  # False if the search ran out of effort, so that a larger set may exist


def largest_clique(graph: np.ndarray, effort: int) -> VertexSet:
    """Vertices that are all linked to each other."""
    search = _BranchAndBound(graph)
    clique, proven = search.largest(search.everyone, effort)
    return VertexSet(search.named(clique), proven)


def largest_independent_set(graph: np.ndarray, effort: int) -> VertexSet:
    """Vertices of which no two are linked."""
    return largest_clique(~graph & ~np.eye(len(graph), dtype=bool), effort)


def clique_partition(graph: np.ndarray, effort: int) -> list[list[int]]:
    """Remove the largest clique found, again and again. Lone vertices come last."""
    search = _BranchAndBound(graph)
    left = search.everyone
    cliques: list[list[int]] = []
    while left := sum(1 << vertex for vertex in _members(left) if search.links[vertex] & left):
        clique, _ = search.largest(left, effort >> len(cliques))  # in all, twice the effort
        cliques.append(search.named(clique))
        left &= ~clique
    alone = set(range(len(graph))).difference(*cliques)
    return sorted(cliques, key=len, reverse=True) + [[vertex] for vertex in sorted(alone)]


def quasi_clique(graph: np.ndarray, clique: list[int], density: float) -> list[int]:
    """Grow a clique by the best-linked vertex while `density` of its pairs stay linked."""
    members = list(clique)
    links = graph[members].sum(axis=0)
    edges = len(members) * (len(members) - 1) // 2
    while len(members) < len(graph):
        links[members] = -1
        best = int(links.argmax())
        edges += links[best]
        if links[best] == 0 or edges < density * len(members) * (len(members) + 1) / 2:
            break
        members.append(best)
        links += graph[best]
    return sorted(members)


class _BranchAndBound:
    """Branch and bound with a colouring bound (Tomita), on sets held as the bits of an int."""

    def __init__(self, graph: np.ndarray) -> None:
        self._order = np.argsort(-graph.sum(axis=0), kind="stable")
        packed = np.packbits(graph[self._order][:, self._order], axis=1, bitorder="little")
        self.links = [int.from_bytes(row.tobytes(), "little") for row in packed]
        self.everyone = (1 << len(graph)) - 1

    def named(self, vertices: int) -> list[int]:
        return sorted(int(self._order[vertex]) for vertex in _members(vertices))

    def largest(self, among: int, effort: int) -> tuple[int, bool]:
        best = self._greedy(among)
        if effort < among.bit_count():
            return best, False
        stack = [(0, among, self._coloured(among))]
        while stack and effort > 0:
            clique, candidates, untried = stack.pop()
            if not untried or clique.bit_count() + untried[-1][1] <= best.bit_count():
                continue
            vertex, _ = untried.pop()
            stack.append((clique, candidates & ~(1 << vertex), untried))
            clique, candidates = clique | 1 << vertex, candidates & self.links[vertex]
            best = max(best, clique, key=int.bit_count)
            effort -= 1 + candidates.bit_count()
            stack.append((clique, candidates, self._coloured(candidates)))
        return best, not stack

    def _greedy(self, among: int) -> int:
        clique = 0
        while among:
            degrees = {v: (self.links[v] & among).bit_count() for v in _members(among)}
            linked_to_all = among.bit_count() - 1
            chosen = [vertex for vertex, degree in degrees.items() if degree == linked_to_all]
            for vertex in chosen or [max(degrees, key=degrees.__getitem__)]:
                clique, among = clique | 1 << vertex, among & self.links[vertex]
        return clique

    def _coloured(self, vertices: int) -> list[tuple[int, int]]:
        """(vertex, colour) by rising colour. A clique has at most one vertex of each colour."""
        coloured, colour = [], 0
        while vertices:
            colour += 1
            free = vertices
            while free:
                lowest = free & -free
                vertex = lowest.bit_length() - 1
                coloured.append((vertex, colour))
                vertices ^= lowest
                free &= ~(lowest | self.links[vertex])
        return coloured


def _members(vertices: int) -> Iterator[int]:
    while vertices:
        lowest = vertices & -vertices
        yield lowest.bit_length() - 1
        vertices ^= lowest
