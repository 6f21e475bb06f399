"""Files that hold several tables, or hold one in another wrapping."""

import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from feeds import InputError, load_market, read_table, simulate_bars
from feeds.options import parse_names

A, B = simulate_bars(60, seed=1).round(4), simulate_bars(300, seed=2).round(4)
FRENCH = """This file was made up.

  Average Value Weighted Returns -- Monthly
,Food ,Soda
192607,  10.00, -99.99
192608, -50.00,   1.00
192609,  20.00,   2.00

  Number of Firms
,Food ,Soda
192607,      3,      0
192608,      3,      1
192609,   many,      1

Copyright nobody
"""


def assert_holds(market, ticker, bars):
    np.testing.assert_allclose(market.bars(ticker).iloc[:, :5], bars)
    assert market.bars(ticker).index.equals(bars.index)


def workbook(**sheets):
    with pd.ExcelWriter("book.xlsx") as writer:
        for title, table in sheets.items():
            table.to_excel(writer, sheet_name=title)
    return "book.xlsx"


def test_a_sheet_for_each_ticker():
    path = workbook(IBM=A, MSFT=B, About=pd.DataFrame({"note": ["mine"]}))
    assert load_market(path).tickers == ("IBM", "MSFT")
    assert_holds(load_market(path, ticker="ibm"), "IBM", A)
    with pytest.raises(InputError, match="no 'AAPL'"):
        load_market(path, ticker="AAPL")
    assert len(read_table(path, table="ibm").frame) == 60


def test_a_sheet_for_each_year_and_a_workbook_in_a_zip():
    with zipfile.ZipFile("book.zip", "w") as archive:
        archive.write(workbook(**{year: B.loc[year] for year in ("2000", "2001")}))
    assert_holds(load_market("book.zip"), "book", B)


def test_bare_days_count_from_1904_if_the_workbook_does():
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    for row in ("date", "close"), (43831, 5), (43832, 6):
        book.active.append(row)
    book.save("mac.xlsx")
    assert load_market("mac.xlsx").index[0] == pd.Timestamp("1904-01-01") + pd.Timedelta(43831, "D")


def test_partitioned_parquet():
    table = pd.concat([A.assign(ticker="0050"), B.assign(ticker="X")]).reset_index()
    table.assign(year=table.date.dt.year).to_parquet("lake", partition_cols=["ticker", "year"])
    assert_holds(load_market("lake"), "0050", A)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "table"])
def test_json(orient):
    table = A.reset_index() if orient == "records" else A
    text = table.to_json(orient=orient, date_format="iso")
    Path("a.json").write_text(json.dumps({"status": "OK", "results": json.loads(text)}))
    assert_holds(load_market("a.json"), "a", A)


def test_windows_korean():
    names = {"open": "시가", "high": "고가", "low": "저가", "close": "종가", "volume": "거래량"}
    A.rename(columns=names).rename_axis("일자").to_csv("a.csv", encoding="cp949")
    assert_holds(load_market("a.csv"), "a", A)


def test_returns_in_tables_under_one_another_worked_by_hand():
    Path("f.csv").write_text(FRENCH)
    market = load_market("f.csv", returns="percent")
    np.testing.assert_allclose(market.close, [[110, np.nan], [55, 101], [66, 103.02]])
    assert (market.tickers, str(market.index[0].date())) == (("Food", "Soda"), "1926-07-31")
    assert read_table("f.csv", table="firms").frame.Soda.tolist() == [0, 1, 1]
    for options, message in [
        ({}, "add --returns"),
        ({"returns": "fraction"}, "try --returns percent"),
        ({"returns": "percent", "table": "2"}, "line 13: 'many'"),
        ({"table": "yearly"}, "2 'Number of Firms'"),
    ]:
        with pytest.raises(InputError, match=message):
            load_market("f.csv", **options)


@pytest.mark.parametrize(
    ("name", "skip"),
    [("49_Industry_Portfolios", 1), ("F-F_Research_Data_Factors_daily", 4)],
)
def test_kenneth_frenchs_own_files(real_data, name, skip):
    market = load_market(path := real_data / f"french/{name}.CSV.gz", returns="percent")
    plain = pd.read_csv(path, skiprows=skip, nrows=len(market), index_col=0, na_values=-99.99)
    returns = market.panel().close.pct_change().to_numpy()
    known = ~np.isnan(returns)
    assert len(market) > 1100 and known.mean() > 0.9
    np.testing.assert_allclose(100 * returns[known], plain.to_numpy()[known], atol=1e-9)


@pytest.mark.parametrize(
    "text", ["MSFT\nBRK-B  # mine\n", "MSFT, BRK-B", 'Name;Symbol\n"A; B";MSFT\nC;BRK-B\n']
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_of_tickers(text, encoding):
    Path("list").write_text(text, encoding)
    assert parse_names("@list") == ["MSFT", "BRK-B"]


def test_a_dated_remark_above_a_wide_table_is_no_row():
    Path("r.csv").write_text("# Made: 2016-01-22\ndate,Food,Soda\n2020-01-31,1,2\n2020-02-29,3,4\n")
    assert load_market("r.csv", returns="percent").tickers == ("Food", "Soda")


def test_sheets_and_members_that_are_no_tickers():
    fields = {name: pd.DataFrame({"X": A[name], "Y": A[name] * 2}) for name in ("close", "volume")}
    np.testing.assert_allclose(load_market(workbook(**fields)).close, fields["close"])
    path = workbook(Weekly=B.resample("W-MON").last(), Daily=B)
    with pytest.raises(InputError, match="Daily has daily bars, Weekly has weekly"):
        load_market(path)
    assert len(load_market(path, table="2")) == 300
    rows = {"A": A, "B": B}
    rows = {
        k: json.loads(v.reset_index().to_json(orient="records", date_format="iso"))
        for k, v in rows.items()
    }
    Path("both.json").write_text(json.dumps(rows))
    with pytest.raises(InputError, match=r"1 'A', 2 'B'. Pick one with --table"):
        load_market("both.json", ticker="A")
    assert_holds(load_market("both.json", table="A"), "both", A)


def test_a_faulty_sheet_that_is_asked_for_is_not_replaced_by_another():
    path = workbook(IBM=A[:5].assign(close="soon"), MSFT=B)
    with pytest.raises(InputError, match="sheet IBM"):
        load_market(path, ticker="IBM")
