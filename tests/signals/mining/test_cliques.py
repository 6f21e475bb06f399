import networkx as nx
import numpy as np
import pytest

from signals.mining import cliques
from signals.mining.market_graph import chance_of_edges, degree_law, market_graph


def random_graph(size, density, seed):
    return nx.to_numpy_array(nx.gnp_random_graph(size, density, seed), dtype=bool, weight=None)


def share_linked(graph, members):
    return graph[np.ix_(members, members)].sum() / (len(members) * (len(members) - 1))


@pytest.mark.parametrize("density", [0.1, 0.3, 0.5, 0.7, 0.9])
def test_exact_searches_agree_with_networkx(density):
    for seed in range(6):
        graph = random_graph(35, density, seed)
        theirs = nx.from_numpy_array(graph)
        clique = cliques.largest_clique(graph, 10**6)
        apart = cliques.largest_independent_set(graph, 10**6)
        assert clique.proven and apart.proven
        assert len(clique.members) == nx.max_weight_clique(theirs, None)[1]
        assert len(apart.members) == nx.max_weight_clique(nx.complement(theirs), None)[1]
        assert (share_linked(graph, clique.members), share_linked(graph, apart.members)) == (1, 0)


def test_a_search_that_runs_out_says_so_and_still_gives_a_clique():
    graph = random_graph(200, 0.9, 0)
    found = cliques.largest_clique(graph, 2000)
    assert not found.proven
    assert len(found.members) > 25
    assert share_linked(graph, found.members) == 1


def test_the_partition_covers_each_vertex_once_with_cliques():
    graph = random_graph(60, 0.2, 1)
    parts = cliques.clique_partition(graph, 10**5)
    assert sorted(vertex for part in parts for vertex in part) == list(range(60))
    assert all(share_linked(graph, part) == 1 for part in parts if len(part) > 1)


def test_a_quasi_clique_takes_in_the_vertex_that_lacks_one_edge():
    graph = np.zeros((8, 8), bool)
    graph[:6, :6] = ~np.eye(6, dtype=bool)
    graph[[0, 5], [5, 0]] = False
    graph[[6, 1], [1, 6]] = True
    assert cliques.quasi_clique(graph, [0, 1, 2, 3, 4], 0.9) == [0, 1, 2, 3, 4, 5]
    assert cliques.quasi_clique(graph, [0, 1, 2, 3, 4], 1.0) == [0, 1, 2, 3, 4]


def test_the_degree_law_of_an_exact_power_law():
    degrees = np.repeat([0, 1, 2, 4, 8], [9, 64, 16, 4, 1])
    assert degree_law(degrees) == pytest.approx((-2, 1))


def test_chance_explains_the_edges_of_noise_but_not_of_groups(grouped_returns):
    noise = market_graph(np.random.default_rng(0).standard_normal((150, 50)), 0.3)
    expected, p_value = chance_of_edges(noise, 0.3, 50)
    assert noise.sum() / 2 == pytest.approx(expected, rel=0.15)
    assert p_value > 0.05
    assert chance_of_edges(market_graph(grouped_returns()[0], 0.4), 0.4, 300)[1] < 1e-9
