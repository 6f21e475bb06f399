from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, load_market

DAYS = pd.bdate_range("2020-01-13", periods=10)
PRICES = pd.DataFrame(100.0 + np.arange(30).reshape(10, 3), DAYS, ["AAA", "BRK-B", "CCC"])
SPELLS = """ticker,start_date,end_date
AAA,2019-05-21,2020-01-15
AAA,2020-01-22,
brk.b,2020-01-14,2020-01-18
GONE,2001-01-30,2020-01-20
OLD,2001-01-30,2005-01-20
"""
# A spell's last bar is the one whose close sends the sale, and the 18th is a Saturday.
WANTED = [[1, 1, 0, 0, 0, 0, 0, 1, 1, 1], [0, 1, 1, 1, 0, 0, 0, 0, 0, 0], [0] * 10]


def members(text, **options):
    Path("m.csv").write_text(text)
    return load_market(PRICES, members="m.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        SPELLS,
        SPELLS.replace(",", ";"),
        SPELLS.replace("AAA,2020", "\uff21AA.,2020"),
        SPELLS.replace("-", ""),
        SPELLS.replace("22,", "22,9999-12-31"),
        SPELLS.replace("22,", "22,Present"),
        SPELLS.replace("22,", "22,present").replace("-", ""),
        SPELLS.replace("ticker,start_date,end_date", "Symbol,Date added,Date removed"),
        "Index members\n\n" + SPELLS + "\nSource: the exchange\n",
    ],
)
def test_spells_become_dates_by_tickers(text):
    market = members(text)
    assert market.panel().members.T.astype(int).to_numpy().tolist() == WANTED
    assert "Of the 3 members that m.csv lists for these dates, 1 (33%) have no" in market.notes[-2]
    assert market.notes[-1].endswith("never held: CCC.")


def test_a_dataframe_no_ends_and_all():
    frame = pd.DataFrame({"ticker": ["CCC"], "start_date": [DAYS[8]], "end_date": [None]})
    assert load_market(PRICES, members=frame).members.sum(axis=0).tolist() == [0, 0, 2]
    assert members("ticker,start_date,end_date\nAAA,2020-01-01,\n").members[:, 0].all()
    assert load_market(PRICES, members="all").members.all()
    assert load_market(PRICES).members is None
    assert load_market(PRICES).panel().members.to_numpy().all()


def test_members_are_cut_with_the_bars():
    market = members(SPELLS)
    assert market.head(3).members.tolist() == market.members[:3].tolist()
    assert market.select(["BRK-B"]).members[:, 0].tolist() == WANTED[1]
    assert load_market(market, interval="1wk").members[:, 0].tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,sector\nAAA,Banks\nCCC,Oil\n", "needs the columns ticker,start_date,end_date"),
        (SPELLS.replace("end_date", "finish"), "needs the columns"),
        (SPELLS + "CCC,2020-01-20,2019-01-20\n", "line 7 ends before it starts"),
        (SPELLS + "CCC,,2019-01-20\n", "line 7 has no start date"),
        (SPELLS + "CCC,2019-01-20,soon\n", "line 7 has a date that does not fit"),
        ("ticker,start_date,end_date\nZZZ,2020-01-01,2021-01-01\n", "none of AAA"),
        ("ticker,start,end\nAAA,03/04/2019,05/01/2020\nCCC,07/02/2018,\n", "--date-format"),
    ],
)
def test_bad_files(text, message):
    with pytest.raises(InputError, match=f"--members: .*{message}"):
        members(text)
