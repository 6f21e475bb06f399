"""What is left out is counted, and a mistake names its remedy."""

import numpy as np
import pandas as pd
import pytest

from backtests import InputError, mine, studies


def notes(result):
    return " ".join(result.data.notes)


def test_a_folder_of_tables_names_the_files_to_choose_from(make, tmp_path):
    for name in ("monday.csv", "tuesday.csv"):
        make("round-prices").to_csv(tmp_path / name)
    with pytest.raises(InputError, match=r"one file: monday\.csv, tuesday\.csv"):
        mine("round-prices", tmp_path)


def test_late_listings_holes_and_bad_prints_are_left_out_and_counted(make):
    prices = make("clusters")
    prices.iloc[:150, 0] = prices.iloc[200:, 1] = prices.iloc[50:80, 2] = prices.iloc[9, 3] = np.nan
    prices.iloc[100, 4] *= 7
    result = mine("clusters", prices)
    assert result.data.series == ["S3", *(f"S{n}" for n in range(5, 24))]
    for words in ("late: S0", "early: S1", "dates: S2", "1 missing value", "suspect prices: S4"):
        assert words in notes(result)


def test_a_bad_print_is_kept_when_asked_or_when_it_is_before_the_start(make):
    prices = make("clusters")
    prices.iloc[100, 4] *= 7
    kept = mine("clusters", prices, allow_suspects=True)
    assert "S4" in kept.data.series
    assert "Suspect prices in S4" in notes(kept)
    later = mine("clusters", prices, start="2000-07-03")
    assert "S4" in later.data.series
    assert later.data.first == "2000-07-03"


def test_a_bad_print_stops_a_study_that_cannot_do_without_the_ticker(make):
    prices = make("points")
    prices.iloc[100] *= 7
    with pytest.raises(InputError, match="suspect move"):
        mine("points", prices)


def test_a_late_listing_joins_the_graph_once_it_has_a_whole_window(make):
    prices = make("graph")
    prices.iloc[:60, 0] = np.nan
    result = mine("graph", prices, window=200, windows=2)
    assert result.tables["windows"].stocks.tolist() == [23, 24]


def test_labels_are_matched_whatever_their_column_and_spelling(make, sectors):
    prices = make("clusters").rename(columns={"S0": "BRK-B"})
    tickers = ["brk.b", *list(sectors)[1:]]
    table = pd.DataFrame({"Sector": sectors.values(), "Code": tickers, "Town": "Ulm"})
    table[:-1].to_csv("labels.csv", index=False)
    result = mine("clusters", prices, labels="labels.csv", grid=False)
    assert result.measures["similarity"] == 1
    assert "1 have none: S23" in notes(result)


def test_labels_turn_stocks_into_equal_weight_indices(make, sectors):
    prices = make("clusters")
    falls = prices.pct_change().iloc[1:].T.groupby(sectors).mean().T < -0.01
    result = mine(
        "associations",
        prices,
        labels=sectors,
        period="day",
        holdout=0,
        min_confidence=0,
        min_support=0.01,
    )
    rules = result.tables["rules"].set_index(["premise", "conclusion"])
    assert rules.support["A down", "B down"] == pytest.approx((falls.A & falls.B).mean())
    assert not result.found


def test_copied_rows_cannot_be_recognised_in_a_test_fold(make):
    table = make("classify", planted=False).drop(columns="id")
    result = mine("classify", pd.concat([table] * 4, ignore_index=True))
    assert "1,800 copied rows" in notes(result)
    assert not result.found


def test_months_quoted_in_sixteenths_do_not_pass_for_clustering(make):
    cents = make("round-prices", planted=False)
    sixteenths = ((cents * 16).round() / 16).shift(-60, "D")
    result = mine("round-prices", pd.concat([sixteenths, cents]))
    assert "4,000 trades of months that had another tick" in notes(result)
    assert not result.found


def test_a_lag_longer_than_the_holdout_confirms_nothing(make):
    assert mine("associations", make("associations"), lag=200).measures["lagged_held"] == 0


def test_utc_trades_move_to_the_exchanges_clock(make):
    result = mine("round-prices", make("round-prices"), timezone="Asia/Tokyo")
    assert result.tables["by_time"].time[0] == "18:30"


def test_each_study_is_a_function_and_takes_values_as_text(make):
    result = studies.points(make("points"), params={"count": "7"}, seed=3)
    assert (result.params["count"], result.seed, len(result.tables["points"])) == (7, 3, 7)


@pytest.mark.parametrize(
    ("study", "data", "options", "message"),
    [
        ("clustres", "clusters", {}, "Did you mean 'clusters'"),
        ("clusters", "clusters", {"methd": "ward"}, "Did you mean 'method'"),
        ("clusters", "clusters", {"method": "best"}, "'ward'"),
        ("clusters", "clusters", {"clusters": 24}, "more tickers than"),
        ("clusters", "clusters", {"end": "2000-01-20"}, "40 dates"),
        ("clusters", "clusters", {"labels": {"X": "a", "Y": "b"}}, "holds the tickers"),
        ("clusters", "clusters", {"labels": {"S0": "a", "S1": "b"}}, "does not group"),
        ("clusters", "points", {}, "needs 4 tickers"),
        ("graph", "points", {}, "needs 3 tickers"),
        ("associations", "clusters", {"period": "month"}, "shorter period"),
        ("lead-lag", "clusters", {}, "--ticker A,B"),
        ("volatility", "points", {"end": "2000-06"}, r"needs \d+ bars"),
        ("points", "points", {"labels": {"S0": "a"}}, "no use for labels"),
        ("factors", "factors", {"target": "markt"}, "Did you mean 'market'"),
        ("factors", "factors", {"horizon": 24}, "shorter horizon"),
        ("factors", "classify", {}, "has no dates"),
        ("round-prices", "round-prices", {"tick": 0.05}, "unadjusted prices"),
        ("round-prices", "round-prices", {"tick": 0.001}, "tick=0.01"),
        ("round-prices", "round-prices", {"timezone": "Mars"}, "America/New_York"),
        ("round-prices", "clusters", {}, "price_column"),
        ("classify", "classify", {"target": "debt"}, "not 2"),
        ("classify", "classify", {"positive": "maybe"}, "never maybe"),
        ("classify", "classify", {"ticker": "MSFT"}, "reads a table"),
    ],
)
def test_a_mistake_names_its_remedy(make, study, data, options, message):
    with pytest.raises(InputError, match=message):
        mine(study, make(data), **options)
