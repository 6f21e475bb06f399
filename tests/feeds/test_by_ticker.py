"""Outside figures that belong to one ticker, or to one group."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backtests import InputError
from backtests.engine.window import Terms
from backtests.evidence.mirror import Mirror
from feeds import load_market, simulate_market

MARKET = simulate_market(300, 3)
EARNINGS = """date,ticker,eps
2000-01-20,sim0,1.0
2000-02-03,SIM1,5.0
2000-04-19,SIM0,1.5
2000-05-04,SIM1,4.0
2000-07-20,SIM0,2.0
2000-07-20,OTHER,9.0
"""


def loaded(text, lag="", **options):
    Path("extra.csv").write_text(text)
    return load_market(MARKET, extra=[f"own=extra.csv{lag}", *options.pop("more", [])], **options)


@pytest.mark.parametrize(
    ("lag", "known"), [(":1d", "2000-04-20"), (":0d", "2000-04-20"), (":30d", "2000-05-19")]
)
def test_each_ticker_gets_its_own_from_the_day_that_it_is_known(lag, known):
    market = loaded(EARNINGS, lag)
    table = market.panel().extras["own.eps"]
    assert list(table) == list(MARKET.tickers) and table.SIM2.isna().all()
    assert (table.SIM0 == 1.5).idxmax() == pd.Timestamp(known) and table.SIM1.iloc[-1] == 4
    assert market.bars("SIM1")["own.eps"].equals(table.SIM1)
    assert market.head(80).panel().extras["own.eps"].equals(table[:80])


def test_it_stands_beside_a_series_for_all_and_may_be_a_groups():
    pd.DataFrame({"value": np.arange(300)}, MARKET.index).to_csv("all.csv")
    text = "date,sector,sales\n" + "".join(
        f"2000-0{n}-01,{name},{n * k}\n"
        for n in (1, 2, 3)
        for name, k in (("Chips", 1), ("Oil", 10))
    )
    labels = {"SIM0": "Chips", "SIM1": "Oil", "SIM2": "Chips"}
    panel = loaded(text, ":10d", labels=labels, more=["all=all.csv:0d"]).panel()
    assert list(panel.extras["own.sales"].loc["2000-03-09"]) == [
        1,
        10,
        1,
    ]  # February's comes a day later
    assert list(panel.extras["own.sales"].loc["2000-03-10"]) == [2, 20, 2]
    assert panel.extras["all.value"].iloc[-1] == 299 and dict(panel.groups) == labels


@pytest.mark.parametrize(
    ("text", "lag", "message"),
    [
        (EARNINGS, "", "needs a lag"),
        (EARNINGS + "2000-01-20,SIM0,7\n", ":1d", "other values for SIM0 on 2000-01-20"),
        (EARNINGS.replace("SIM", "X").replace("sim", "X"), ":1d", "none of them is among"),
    ],
)
def test_bad_files_name_their_cause(text, lag, message):
    with pytest.raises(InputError, match=message):
        loaded(text, lag)


def test_a_ratio_to_its_own_price_follows_that_price_in_the_mirror():
    market = simulate_market(1000, 30, correlation=0)
    yields = (1 / market.panel().close.iloc[62::63]).rename_axis(columns="ticker").stack()
    market = load_market(market, extra={"value": (yields.rename("earned"), "1d")})
    mirror = Mirror(market, Terms())(np.random.default_rng(0))
    mirrored = mirror.extras[0].table["earned"] * mirror.panel().close.iloc[62::63]
    assert np.log(mirrored / mirrored.iloc[0]).abs().max().max() < 0.01
    assert np.log(mirror.close[-1] / market.close[-1]).std() > 0.2


def first_seen(market, ticker, value, column="own.eps"):
    return str((market.panel().extras[column][ticker] == value).idxmax().date())


def test_each_figure_of_each_ticker_has_its_own_period():
    months = [f"2000-{month:02}-01,SIM0,{month}," for month in range(1, 10)]
    quarters = [f"2000-{month:02}-01,SIM1,{month},{month}" for month in (1, 4, 7)]
    others = ["2000-02-15,SIM2,7,", "2000-03-17,OTHER,9,9"]
    market = loaded("\n".join(["date,ticker,eps,sales", *months, *quarters, *others]), ":3d")
    assert first_seen(market, "SIM0", 4) == "2000-05-03"
    assert (
        first_seen(market, "SIM1", 4) == first_seen(market, "SIM1", 4, "own.sales") == "2000-07-03"
    )
    assert first_seen(market, "SIM2", 7) == "2000-02-18"


def test_of_two_dates_the_later_counts():
    text = """period_end,ticker,report_date,eps
2000-03-31,SIM0,2000-04-25,1
2000-03-31,SIM1,2000-08-08,5
2000-06-30,SIM0,2000-07-25,2
2000-06-30,SIM1,2000-08-08,6
2000-09-30,SIM0,,3
"""
    market = loaded(text, ":1d")
    assert first_seen(market, "SIM0", 2) == "2000-07-26"
    assert first_seen(market, "SIM1", 6) == "2000-08-09"
    assert list(market.panel().extras["own.eps"].iloc[-1][:2]) == [2, 6]
    assert any("dated by 'report_date'" in note for note in market.notes)
