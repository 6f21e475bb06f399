"""Each study recovers what was planted, and reports nothing in noise."""

import numpy as np
import pytest

from backtests import mine
from backtests.studies.catalogue import STUDIES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.mark.parametrize("study", STUDIES)
def test_noise_shows_nothing_and_still_gets_a_page(make, study):
    results = [mine(study, make(study, planted=False, seed=seed)) for seed in range(4)]
    quiet = [result for result in results if not result.found]
    assert len(quiet) >= 3  # a test at the 5% level may raise one false alarm
    assert "No evidence" in quiet[0].to_html()


def test_clusters(make, sectors):
    result = mine("clusters", make("clusters"), labels=sectors | {"S0": "C"})
    members = result.tables["members"]
    assert result.found
    assert members.groupby("cluster").ticker.agg(lambda t: t.map(sectors).nunique()).eq(1).all()
    assert result.measures["similarity"] == pytest.approx((14 / 15 + 1 + 16 / 17) / 3)
    assert result.tables["strays"].to_numpy().tolist() == [["S0", "C", "A", "A"]]
    grid = result.tables["grid"].set_index(["series", "normalise", "reduce"]).similarity
    assert len(grid) == 24
    assert grid["differences", "piecewise", "none"] > grid["raw", "none", "none"]
    assert (len(result.tables["weekly"]), len(result.tables["methods"])) == (8, 6)


def test_clusters_count_themselves_without_labels(make):
    assert mine("clusters", make("clusters")).tables["clusters"].stocks.tolist() == [8, 8, 8]


def test_graph(make, sectors):
    result = mine("graph", make("graph"), labels=sectors, window=250, windows=3)
    assert result.found
    assert sorted(result.tables["partition"].main_label) == ["A (8)", "B (8)", "C (8)"]
    windows = result.tables["windows"]
    assert windows[["edges", "clique", "independent_set"]].to_numpy().tolist() == [[84, 8, 3]] * 3


def test_associations(make):
    result = mine("associations", make("associations"), max_premises=1)
    held = result.tables["lagged_rules"].query("later_p < 0.05")
    assert result.found
    assert set(held.premise + " -> " + held.conclusion) == {"S0 up -> S1 up", "S0 down -> S1 down"}


def test_associations_make_portfolios_of_what_moves_together(make, sectors):
    result = mine("associations", make("clusters"), period="day", max_premises=1)
    portfolios = result.tables["portfolios"].members.str.split(", ")
    assert sorted("".join({sectors[t] for t in each}) for each in portfolios) == ["A", "B", "C"]


def test_factors(make):
    result = mine("factors", make("factors"), horizon=1)
    measures, first_block = result.measures, {f"x{n}" for n in range(12)}
    assert measures["factors"] == 3  # the market and its variance move together too
    assert measures["return"]["out_of_sample_r_squared"] > 0.6
    assert measures["risk_return_slope"] == pytest.approx(0.04 / 0.008, rel=0.15)
    assert set() < set(measures["return"]["selected"]) <= first_block
    assert set(result.tables["information_gain"].series[:12]) == first_block
    assert "forecast return and volatility" in result.headline


def test_factors_do_not_forecast_with_figures_that_are_not_yet_published(make):
    late = mine("factors", make("factors"), horizon=1, lag=2).measures
    assert late["return"]["p_value"] > 0.05


def test_lead_lag(make):
    result = mine("lead-lag", make("lead-lag"))
    assert (result.measures["cointegrated"], result.measures["leader"]) == (True, "S0")
    assert result.measures["information_shares"]["S0"][0] > 0.95
    assert result.measures["half_life_bars"] in (2, 3)
    assert any("5 nights and holes" in note for note in result.data.notes)


def test_volatility(make):
    calm = make("volatility", planted=False).S0 ** 0.3
    result = mine("volatility", make("volatility").assign(CALM=calm), horizon=5)
    assert result.headline.endswith("for S0.")
    entropy = result.tables["entropy"].set_index("ticker")
    assert (entropy.loc["CALM"] < entropy.loc["S0"]).all()
    constant = result.tables["forecasts"].query("ticker == 'CALM'").constant.iloc[0]
    assert constant == pytest.approx(0.003 * 261**0.5, rel=0.06)


def test_points(make):
    prices = make("points")
    result = mine("points", prices, count=5)
    positions = np.sort(prices.index.get_indexer(result.tables["points"].date))
    assert result.found
    assert positions == pytest.approx([0, 100, 230, 380, 499], abs=2)
    assert mine("points", prices, error=0.03).measures["S0"]["largest_error"] <= 0.03


def test_round_prices(make):
    result = mine("round-prices", make("round-prices"))
    shares = result.tables["by_time"].set_index("time").round_share
    assert result.found
    assert shares["09:30"] == pytest.approx(0.6, abs=0.05)
    assert shares.drop("09:30").between(0.15, 0.25).all()
    assert result.measures["opening_p_value"] < 0.001


def test_classify(make):
    result = mine("classify", make("classify"))
    best = result.tables["rules"].iloc[0]
    assert result.found
    assert set(result.tables["attributes"].attribute[:2]) == {"debt", "cash"}
    assert best.says == "failed = yes"
    assert "debt > 0.7" in best.rule
    assert any("row numbers" in note and "id" in note for note in result.data.notes)
