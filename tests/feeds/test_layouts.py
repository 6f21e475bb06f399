"""Every file in layouts/ holds the same six invented bars, as one vendor would write them."""

import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, load_market, read_table
from feeds.tables import files

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

LAYOUTS = Path(__file__).with_name("layouts")
BARS = pd.DataFrame(
    [
        (1204.5, 1219.25, 1198.0, 1215.75, 1520000.0),
        (1217.0, 1231.5, 1210.25, 1228.5, 1340000.0),
        (1226.25, 1229.0, 1201.5, 1205.0, 2110000.0),
        (1203.5, 1212.75, 1189.0, 1193.25, 1870000.0),
        (1196.0, 1208.5, 1192.75, 1207.5, 980000.0),
        (1209.25, 1224.0, 1206.5, 1221.0, 1250000.0),
    ],
    pd.bdate_range("2024-01-09", periods=6, name="date", unit="us"),
    ["open", "high", "low", "close", "volume"],
)
TWO = {"LOW": BARS, "C": BARS * 2}  # tickers that are also names of columns


def assert_bars(actual, expected=BARS):
    pd.testing.assert_frame_equal(actual.iloc[:, :5], expected, check_freq=False, rtol=1e-12)


@pytest.mark.parametrize("path", sorted(LAYOUTS.iterdir()), ids=lambda path: path.name)
def test_vendor_layout(path):
    assert_bars(load_market(path).bars())


def test_the_manual_lists_every_layout():
    manual = (LAYOUTS.parents[2] / "docs/data.md").read_text(encoding="utf-8")
    listed = re.findall(r"\| `(\w+\.(?:csv|tsv|txt))` \|", manual)
    assert sorted(listed) == sorted(path.name for path in LAYOUTS.iterdir())


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv.gz", "zip"])
def test_containers(suffix):
    path = Path(f"2330.TW.{suffix}")
    if suffix == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["an export"]}).to_excel(book, sheet_name="Cover")
            BARS.to_excel(book, sheet_name="Prices", startrow=2, startcol=1)
    elif suffix == "parquet":
        BARS.tz_localize("Asia/Taipei").to_parquet(path)
    elif suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("inner.csv", BARS.to_csv())
    else:
        path.write_bytes(gzip.compress(BARS.to_csv().encode()))
    market = load_market(path)
    assert market.tickers == ("2330.TW",)
    assert_bars(market.bars())


SHAPES = {
    "long": pd.concat(TWO, names=["Symbol"]),
    "ticker over field": pd.concat(TWO, axis=1),
    "field over ticker": pd.concat(TWO, axis=1).swaplevel(axis=1).sort_index(axis=1),
    "joined names": pd.concat([bars.add_suffix(f"_{t}") for t, bars in TWO.items()], axis=1),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("saved", [False, True])
def test_many_tickers(shape, saved):
    SHAPES[shape].to_csv("all.csv")
    market = load_market("all.csv" if saved else SHAPES[shape])
    assert set(market.tickers) == set(TWO)
    for ticker, bars in TWO.items():
        assert_bars(market.bars(ticker), bars)


def test_wide_closes_with_a_late_listing():
    closes = pd.DataFrame(dict.fromkeys(("LOW", "MSFT", "DT", "2330.TW", "IBM"), BARS.close))
    closes.iloc[:2, 1] = np.nan
    closes.rename_axis(None).to_csv("wide.csv")
    market = load_market("wide.csv", allow_suspects=True)
    pd.testing.assert_frame_equal(market.panel().close, closes, check_freq=False)
    assert not market.true_open[market.has_bar].any()


def test_a_long_table_of_closes_is_not_taken_for_a_wide_one():
    closes = BARS[["close", "volume"]].set_axis(["PRC", "VOL"], axis=1)
    market = load_market(closes.assign(PERMNO=10107, TICKER="DEMO"))
    assert market.tickers == ("DEMO",)
    assert_bars(market.bars()[["close", "volume"]], BARS[["close", "volume"]])


def test_a_ticker_called_na_is_not_a_missing_value():
    pd.concat({"NA": BARS, "0005": BARS}, names=["ticker"]).to_csv("long.csv")
    assert load_market("long.csv").tickers == ("0005", "NA")


@pytest.mark.parametrize(
    "frame",
    [
        BARS.rename(columns=str.title).reset_index(),
        BARS.to_period("D"),
        BARS.set_axis(BARS.index.date),
        BARS.convert_dtypes(),
        BARS.reset_index().convert_dtypes(dtype_backend="pyarrow"),
        BARS.astype(str).iloc[::-1],
        pd.concat({"DEMO": BARS}, axis=1).swaplevel(axis=1),
    ],
)
def test_dataframes_are_read_and_left_untouched(frame):
    before = frame.copy()
    assert_bars(load_market(frame).bars())
    pd.testing.assert_frame_equal(frame, before)


def test_closes_alone_make_flat_bars_without_opens():
    Path("fund.csv").write_text(BARS.close.rename("NAV").to_csv())
    market = load_market("fund.csv", ticker="fund")
    assert market.tickers == ("FUND",)
    assert (market.open == market.close).all() and not market.true_open.any()
    assert not market.volume.any()


def test_a_folder_with_a_file_for_each_ticker_or_year():
    Path("prices").mkdir()
    BARS.to_csv("prices/A.csv")
    BARS[:3].assign(ticker="B").to_csv("prices/first.csv")
    BARS[3:].assign(ticker="B").to_csv("prices/second.csv")
    Path("prices/broken.csv").write_text("")
    Path("prices/README.md").write_text("notes")
    with pytest.raises(InputError, match=r"broken.csv: it is empty.*--exclude broken"):
        load_market("prices")
    market = load_market("prices", exclude="broken")
    assert market.tickers == ("A", "B")
    assert_bars(market.bars("B"))
    assert load_market("prices", ticker="a").tickers == ("A",)


@pytest.mark.parametrize(
    ("text", "message", "columns"),
    [
        (
            BARS[["close", "high", "low", "open", "volume"]].to_csv(header=False),
            "no header",
            "date,close,high,low,open,volume",
        ),
        (
            BARS.set_axis(["Avaus", "Ylin", "Alin", "Päätös", "Vaihto"], axis=1).to_csv(),
            "no closing price",
            "open=Avaus,high=Ylin,low=4,close=päätös,volume=Vaihto",
        ),
        (BARS.rename(columns={"open": "Ïðîáà"}).to_csv(), "no open, unless", "open=2"),
        (
            BARS.rename(columns={"close": "Close (bid)"}).assign(**{"Close (ask)": 1300}).to_csv(),
            "two columns for the close",
            {"close": "Close (bid)"},
        ),
    ],
)
def test_unclear_columns_stop_until_named(text, message, columns):
    Path("odd.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"{message}.*--columns"):
        load_market("odd.csv")
    assert_bars(load_market("odd.csv", columns=columns).bars())


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["yahoo.csv", "bloomberg.csv", "nasdaq_com.csv", "korea.csv"])
def test_a_large_file_is_read_in_place_with_the_same_result(monkeypatch, name, line_end):
    monkeypatch.setattr(files, "_MAPPED_BYTES", 0)
    Path(name).write_bytes(line_end.encode().join((LAYOUTS / name).read_bytes().splitlines()))
    assert_bars(load_market(name).bars())


@pytest.mark.parametrize("form", ['"{}"', "{};;"])
def test_lines_that_a_spreadsheet_held_in_one_cell(form):
    Path("p.csv").write_text("\n".join(map(form.format, BARS.to_csv().splitlines())))
    assert_bars(load_market("p.csv").bars())


def test_columns_that_only_look_like_the_close_or_the_open():
    bars = BARS.rename(columns={"close": "Last", "open": "Bgn"})
    market = load_market(bars.assign(**{"Close (prev)": BARS.close.shift() * 2}))
    assert market.close[:, 0].tolist() == BARS.close.tolist()
    assert "Found no open. If among Bgn, add --columns open=NAME." in market.notes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ticker,shares\nA,n/a\nB,40-\n  \nCASH,5\n", [["A", "?"], ["B", -40], ["CASH", 5]]),
        ("# Exported: 2024-01-09\nticker,sector\nA,Oil\nB,Gas\n", [["A", "Oil"], ["B", "Gas"]]),
    ],
)
def test_a_table_without_dates_keeps_its_rows_and_gains_none(text, expected):
    Path("t.csv").write_text(text)
    assert read_table("t.csv").frame.astype(object).fillna("?").to_numpy().tolist() == expected


@pytest.mark.parametrize("tickers", [("BTC", "ETH"), ("DE", "MSFT", "PX")])
def test_tickers_that_are_also_decorations(tickers):
    wide = pd.concat(dict.fromkeys(tickers, BARS), axis=1)
    assert load_market(wide).tickers == load_market(wide.swaplevel(axis=1)).tickers == tickers
