import numpy as np
import pandas as pd
import pytest
from pytest import approx

from feeds.errors import InputError
from signals import FuzzyForecaster, huarng_length
from signals.models.fuzzy.partition import Partition
from signals.models.fuzzy.sets import centre_of_gravity, membership, set_centres

# fmt: off
ENROLLMENTS = pd.Series(
    [13055, 13563, 13867, 14696, 15460, 15311, 15603, 15861, 16807, 16919, 16388,
     15433, 15497, 15145, 15163, 15984, 16859, 18150, 18970, 19328, 19337, 18876],
    index=range(1971, 1993),
)
# fmt: on
UNIVERSE = (13000, 20000)
METHODS = ["chen", "weighted", "refined", "type2", "two_factor", "jilani_burney"]


def alabama(method, length=1000, **settings):
    return FuzzyForecaster(method=method, length=length, universe=UNIVERSE, **settings)


def in_sample(forecaster):
    return forecaster.fit(ENROLLMENTS).forecast(ENROLLMENTS).shift(1).dropna()


def mse(forecasts, actual=ENROLLMENTS):
    return ((forecasts - actual) ** 2).mean()


def test_chen_reproduces_the_enrollment_table():
    groups = alabama("chen").fit(ENROLLMENTS).groups
    numbered = {key + 1: {state + 1 for state in group} for (key,), group in groups.items()}
    assert numbered == {1: {1, 2}, 2: {3}, 3: {3, 4}, 4: {3, 4, 6}, 6: {6, 7}, 7: {6, 7}}
    forecasts = in_sample(alabama("chen"))
    table = np.repeat(
        [14000, 15500, 16000, 16833.33, 16000, 16833.33, 19000], [3, 1, 4, 3, 5, 1, 4]
    )
    assert forecasts.to_numpy() == approx(table, abs=0.005)
    assert mse(forecasts) == approx(407_521.34, abs=0.005)
    assert mse(forecasts.round()) == approx(407_507.29, abs=0.005)
    assert (forecasts / ENROLLMENTS - 1).abs().mean() == approx(0.031101, abs=5e-7)
    assert mse(ENROLLMENTS.shift(1)) == approx(387_844.24, abs=0.005)


def test_yu_weighs_later_relations_more():
    fit = alabama("weighted").fit(ENROLLMENTS)
    by_state = fit.forecast([13500, 14500, 15500, 16500, 18500, 19500]).to_numpy()
    assert by_state == approx([14000, 15500, 15788.89, 17000, 19166.67, 18833.33], abs=0.005)
    assert mse(in_sample(alabama("weighted"))) == approx(407_304.41, abs=0.005)


@pytest.mark.parametrize(
    ("method", "length", "expected"),
    [("chen", 1000, 669_992.24), ("weighted", 1000, 673_705.32), ("chen", 300, 373_149.38)],
)
def test_errors_when_each_year_learns_from_earlier_years_only(method, length, expected):
    pasts = {year: ENROLLMENTS.loc[: year - 1] for year in ENROLLMENTS.index[1:]}
    forecaster = alabama(method, length)
    forecasts = {year: forecaster.fit(past).forecast(past).iloc[-1] for year, past in pasts.items()}
    assert mse(pd.Series(forecasts)) == approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("basis", "length", "error"), [("average", 300, 78_792.24), ("distribution", 400, 124_706.52)]
)
def test_huarngs_lengths(basis, length, error):
    differences = np.diff(ENROLLMENTS)
    assert huarng_length(differences, basis) == length
    assert huarng_length(differences / 1e6, basis) == approx(length / 1e6)
    assert mse(in_sample(alabama("chen", basis))) == approx(error, abs=0.005)


def test_jilani_and_burneys_intervals_and_fuzzy_metric():
    partition = alabama("jilani_burney", None).fit(ENROLLMENTS).partition
    edges = [13, 14, 15, 15.25, 15.5, 15.75, 16, 16 + 1 / 3, 16 + 2 / 3, 17, 18, 18.5, 19, 20]
    assert partition.edges == approx(1000 * np.array(edges))
    centres = [13817.6, 14382.2, 15024.2, 15373.0, 15623.0, 15883.1, 16174.1]
    centres += [16496.6, 16909.0, 17506.5, 18176.4, 18802.0, 19243.4]
    assert set_centres(partition, np.arange(13), harmonic=True) == approx(centres, abs=0.05)


def test_jilani_burney_is_accurate_only_when_told_the_years_own_interval():
    plain = alabama("jilani_burney", None, use_relations=False, trend=False)
    leaning = alabama("jilani_burney", None, use_relations=False)
    assert mse(in_sample(plain)) == approx(424_797.51, abs=0.005)
    assert mse(in_sample(leaning).loc[1974:]) == approx(418_581.72, abs=0.005)

    fit = plain.fit(ENROLLMENTS)
    assert mse(fit.forecast(ENROLLMENTS)) == approx(40_809.17, abs=0.005)
    trends = np.sign(ENROLLMENTS.diff().diff()).shift(1).dropna().astype(int)
    states = pd.Series(fit.partition.states(ENROLLMENTS.to_numpy()), ENROLLMENTS.index)
    leaked = {
        year: set_centres(fit.partition, states[[year]].to_numpy(), trend, harmonic=True)[0]
        for year, trend in trends.items()
    }
    assert mse(pd.Series(leaked)) == approx(30_167.34, abs=0.005)


def test_jilani_burney_averages_the_metric_over_the_states_that_followed():
    # 15250-15500 was followed by 15311, 15603, 15497 and 15145.
    fit = alabama("jilani_burney", None, trend=False).fit(ENROLLMENTS)
    assert fit.forecast([15300])[0] == approx((2 * 15373.0 + 15623.0 + 15024.2) / 4, abs=0.05)


@pytest.mark.parametrize(
    ("method", "errors"),
    [
        ("chen", [139.17, 191.80, 137.56, 101.14, 73.81, 83.60]),
        ("weighted", [140.43, 192.25, 133.49, 96.20, 72.10, 69.02]),
        ("type2", [126.46, 158.02, 139.74, 83.85, 72.63, 86.33]),
        ("yesterday", [111.83, 150.44, 113.34, 66.39, 53.14, 54.93]),
    ],
)
def test_taiex_errors_in_november_and_december(real_data, method, errors):
    found = [taiex_error(real_data, year, method, 100) for year in range(1999, 2005)]
    assert found == approx(errors, abs=0.005)


@pytest.mark.parametrize(
    ("method", "errors"), [("chen", [72.05, 51.87]), ("weighted", [67.01, 50.99])]
)
def test_taiex_errors_with_average_based_lengths(real_data, method, errors):
    found = [taiex_error(real_data, year, method, "average") for year in (1995, 1996)]
    assert found == approx(errors, abs=0.005)


def taiex_error(real_data, year, method, length):
    days = pd.read_csv(real_data / "daily/TAIEX.csv", index_col=0, parse_dates=True).loc[str(year)]
    forecasts = days.Close
    if method != "yesterday":
        fit = FuzzyForecaster(method=method, length=length).fit(days.Close[: f"{year}-10"])
        forecasts = fit.forecast(days.Close, high=days.Highest, low=days.Lowermost)
    return mse(forecasts.shift(1)[f"{year}-11" :], days.Close) ** 0.5


def test_type2_by_hand():
    # Groups: 0 -> {1, 2}, 1 -> {0}, 2 -> {2, 3}; midpoints 5, 15, 25, 35.
    fit = FuzzyForecaster(method="type2", length=10).fit([5, 15, 5, 25, 25, 35])
    forecasts = fit.forecast([5, 15], high=[25, 25], low=[5, 5])
    # Union {1, 2, 3} and intersection {2}; then union {0, 1, 2, 3} and nothing, so its own state.
    assert forecasts.to_numpy() == approx([25, (20 + 15) / 2])


def test_two_factor_by_hand():
    main, second = [5, 15, 25, 5, 15, 35, 5, 15, 25], [0, 0, 0, 0, 0, 0, 0, 9, 0]
    fit = FuzzyForecaster(method="two_factor", length=10, order=2).fit(main, second)
    top = (0.5 * 25 + 35) / 1.5
    assert fit.forecast([5, 15], [0, 0]).tolist() == approx([np.nan, (25 + top) / 2], nan_ok=True)
    assert fit.forecast([5, 15], [0, 9])[1] == approx(25)
    assert fit.forecast([35, 15], [0, 0])[1] == approx((35 + 2 * 15) / 3)  # an unseen key


def test_refining_halves_only_crowded_intervals_that_lead_to_many_states():
    values = np.array([1.0, 2, 3, 6, 7, 8, 11, 12, 13, 16, 17, 18])
    successors = np.array([5.0, 15, 25, 5, 15, 25, 2, 2, 2, 25, 25, 25])
    refined = Partition.of_length(10, 0, 30).refined(values, successors)
    assert refined.edges.tolist() == [0, 5, 10, 20, 30]
    # Of the enrollments' intervals only 15000-16000 holds six years, and it leads to two states.
    assert len(alabama("refined").fit(ENROLLMENTS).partition) == 7
    steps = np.tile([1, 15, 3, 25, 6, 35, 8, 45], 10)
    fit = FuzzyForecaster(method="refined", length=10).fit(steps)
    assert fit.forecast([1, 8]).tolist() == [20, 40]


def test_the_grid_goes_on_beyond_the_training_range():
    fit = alabama("chen").fit(ENROLLMENTS)
    values = [9100, 12000, 12999, 13000, 20000, 25400]
    assert fit.forecast(values).tolist() == [9500, 12500, 12500, 14000, 20500, 25500]


def test_the_sets_grades_and_their_centre():
    grades = np.array([membership(trend) for trend in (-1, 0, 1)])
    assert grades == approx(np.array([[0.75, 1, 0.25], [0.5, 1, 0.5], [0.25, 1, 0.75]]))
    points, weights = np.random.default_rng(0).random((2, 9))
    for scale in (1e-9, 1, -1e9):
        found = centre_of_gravity(list(scale * points), list(weights))
        assert found == approx(scale * np.average(points, weights=weights), rel=1e-12, abs=0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_a_cycle_and_copes_with_gaps_and_constants(method):
    cycle = pd.Series(np.tile([110.0, 150, 190, 130, 170], 30)).mask(lambda s: s.index == 42)
    fit = FuzzyForecaster(method=method, length=5).fit(cycle[:100], cycle[:100])
    forecasts = fit.forecast(cycle, cycle, cycle, cycle)
    assert np.isnan(forecasts[42])
    assert (forecasts.shift(1) - cycle)[100:].abs().max() < 5
    flat = [7.0] * 10
    forecast = FuzzyForecaster(method=method).fit(flat, flat).forecast(flat, flat, flat, flat)
    assert forecast[9] == approx(7, abs=0.5)


@pytest.mark.parametrize(
    ("settings", "series", "message"),
    [
        ({}, [1, -2, 3], "positive"),
        ({}, [], "no values"),
        ({}, [1, np.inf], "infinite"),
        ({"method": "two_factor"}, [1, 2, 3], "second series"),
        ({"method": "type2"}, [1, 2, 3], "high and low"),
        ({"length": 1e-9}, [1, 2, 3], "longer"),
        ({"universe": (3, 1)}, [1, 2, 3], "empty"),
    ],
)
def test_bad_input_is_named(settings, series, message):
    with pytest.raises(InputError, match=message):
        FuzzyForecaster(**settings).fit(series).forecast(series)
