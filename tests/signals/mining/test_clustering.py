import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score, silhouette_score

from signals.mining import agreement
from signals.mining.chaotic_maps import mutual_information
from signals.mining.clustering import cluster, likely_count, persistence, silhouette
from signals.mining.coverage import common_span, complete_columns
from signals.mining.representations import distances, normalise, reduce, unit_rows

ROWS = np.random.default_rng(0).standard_normal((12, 33))


def test_similarity_matches_the_case_worked_by_hand():
    whole, split = np.array([0, 0, 0, 0]), np.array([0, 0, 0, 1])
    assert agreement.similarity(whole, split) == pytest.approx(6 / 7)
    assert agreement.similarity(split, whole) == pytest.approx(22 / 35)


def test_piecewise_normalisation_treats_each_window_alone_and_guards_flat_ones():
    rows = np.array([[1.0, 2, 3, 0.1, 0.1, 0.1]])
    assert normalise(rows, "piecewise", 3)[0] == pytest.approx([-(0.5**0.5), 0, 0.5**0.5, 0, 0, 0])


def test_normalising_by_date_compares_stocks():
    by_date = normalise(ROWS, "by_date")
    assert by_date.mean(axis=0) == pytest.approx(0)
    assert np.linalg.norm(by_date, axis=0) == pytest.approx(1)


@pytest.mark.parametrize("rows", [ROWS, ROWS.T])
def test_pca_agrees_with_scikit_learn(rows):
    assert np.abs(reduce(rows, "pca", 4)) == pytest.approx(np.abs(PCA(4).fit_transform(rows)))


def test_aggregation_takes_block_means():
    assert reduce(np.arange(6.0)[None], "aggregation", 2).tolist() == [[1, 4]]


def test_fourier_keeps_the_distance_between_slow_waves_and_drops_fast_ones():
    time = np.arange(64) * 2 * np.pi / 64
    slow = np.array([np.sin(time), 1 + np.cos(2 * time)])
    noisy = slow + [[1], [-1]] * np.sin(20 * time)
    assert distances(reduce(noisy, "fourier", 5)) == pytest.approx(cdist(slow, slow), abs=1e-6)


def test_distances_and_silhouette_agree_with_the_libraries():
    clusters = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3])
    assert distances(ROWS) == pytest.approx(cdist(ROWS, ROWS))
    assert silhouette(distances(ROWS), clusters) == pytest.approx(silhouette_score(ROWS, clusters))


def test_mutual_information_agrees_with_scikit_learn():
    bits = (ROWS.T[:, :3] + ROWS.T[:, :1]) > 0.3
    expected = [[mutual_info_score(a, b) for a in bits.T] for b in bits.T]
    assert mutual_information(bits) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward", "kmeans", "chaotic"])
def test_each_method_finds_planted_groups_and_their_number(grouped_returns, method):
    returns, truth = grouped_returns()
    assert agreement.similarity(cluster(unit_rows(returns), method, None), truth) == 1


@pytest.mark.parametrize("groups", [3, 12])
def test_the_eigenvalues_count_the_groups(grouped_returns, groups):
    assert likely_count(grouped_returns(groups)[0]) == groups


def test_only_real_groups_persist(grouped_returns):
    def p_value(strength, seed):
        returns, _ = grouped_returns(strength=strength, seed=seed, dates=200)
        return persistence(
            cluster(unit_rows(returns[:, :100]), "ward", 4), returns[:, 100:]
        ).p_value

    assert p_value(0.5, 0) == 0.001
    assert sum(p_value(0, seed) <= 0.05 for seed in range(12)) <= 2


def test_precision_at_recall_by_hand():
    apart = distances(np.array([[0.0], [1], [2.5], [10]]))
    # The peer is the 2nd, 3rd, 2nd and 2nd neighbour.
    precision = agreement.precision_at_recall(apart, np.array([0, 1, 0, 1]))
    assert precision == pytest.approx((1 / 2 + 1 / 3 + 1 / 2 + 1 / 2) / 4)


def test_a_mislabelled_stock_is_the_only_stray(grouped_returns):
    returns, sectors = grouped_returns()
    sectors[3] = 2
    assert agreement.strays(distances(unit_rows(returns)), sectors) == {3: 0}


def test_the_network_is_scored_on_unseen_stocks(grouped_returns):
    def accuracy(strength):
        returns, truth = grouped_returns(strength=strength, dates=80)
        return (agreement.predict_sectors(returns, truth) == truth).mean()

    assert accuracy(1) > 0.9
    assert accuracy(0) < 0.45


def test_late_listings_and_holes_are_counted():
    table = pd.DataFrame(1.0, range(100), list("ABCDEFGHIJKL"))
    table.loc[:59, "A"] = table.loc[50:, "B"] = table.loc[10:19, "C"] = table.loc[5, "D"] = np.nan
    coverage = complete_columns(common_span(table), 0.02)
    assert (coverage.late, coverage.ended, coverage.gappy) == (["A"], ["B"], ["C"])
    assert (coverage.carried, coverage.table.shape) == (1, (100, 9))


def test_one_old_series_does_not_push_the_others_out():
    table = pd.DataFrame(1.0, range(100), list("ABC"))
    table.loc[:69, ["B", "C"]] = np.nan
    assert common_span(table).index[0] == 70
