"""Facts that are known of these files, from their sources and from the literature."""

import pytest

from backtests import backtest, mine
from feeds import load_market


@pytest.fixture(scope="module")
def panel(real_data):
    return load_market(real_data / "panel/sp500_1998_2001.csv.gz", allow_suspects=True)


def test_clusters_find_the_sectors_without_the_bad_prints(real_data, panel):
    result = mine("clusters", panel, labels=real_data / "panel/sectors_2013.csv", grid=False)
    assert not {"URBN", "FLIR", "VAR"} & set(result.data.series)
    assert result.found
    assert result.measures["similarity"] > 2 * result.measures["chance_similarity"]


def test_the_largest_clique_is_of_one_sector(real_data, panel):
    result = mine("graph", panel, labels=real_data / "panel/sectors_2013.csv", windows=2)
    largest = result.tables["partition"].iloc[0]
    assert largest.main_label == f"Energy ({largest.stocks})"


def test_sectors_move_together_but_do_not_foretell_each_other(real_data):
    measures = mine("associations", real_data / "sector_etfs").measures
    assert measures["same_period_held"] > 400
    assert measures["lagged_held"] == 0


def test_the_first_macro_factor_is_real_activity(real_data):
    result = mine("factors", real_data / "macro")
    assert "INDPRO" in result.tables["factors"].most_correlated[0]
    assert any("CRSP_SPvw" in note for note in result.data.notes)


def test_spy_leads_dia_on_their_shared_minutes(real_data):
    result = mine("lead-lag", real_data / "intraday", ticker="DIA_1min,SPY_1min")
    assert (result.data.rows, result.measures["leader"]) == (7848, "SPY_1min")


def test_the_index_has_a_leverage_effect(real_data):
    result = mine("volatility", real_data / "daily/SPY.csv", start="2005", end="2014")
    assert result.found
    assert result.tables["parameters"].set_index("model").gamma["EGARCH"] < -0.05


def test_the_most_important_point_of_spy_is_the_low_of_2009(real_data):
    dates = mine("points", real_data / "daily/SPY.csv").tables["points"].date
    assert str(dates[2].date()) == "2009-03-09"


def test_nyse_trades_cluster(real_data):
    trades = real_data / "intraday/trades_nyse_2018.csv"
    result = mine("round-prices", trades, timezone="America/New_York")
    assert result.found
    assert result.tables["by_time"].time[0] == "09:30"


def test_ratios_tell_bankrupt_polish_firms(real_data):
    result = mine("classify", real_data / "distress", folds=2)
    assert result.data.rows == 5910 - 60
    assert 0.75 < result.measures["balanced_accuracy"] < 0.9


@pytest.mark.parametrize("strategy", ["association_rules", "cluster_portfolio", "info_gain_net"])
def test_the_plugins_trade_the_sector_funds(real_data, strategy):
    funds = real_data / "sector_etfs"
    result = backtest(strategy, funds, ticker="XLB,XLE,XLK,XLU", end="2003", quick=True)
    assert result.metrics.trades > 0
