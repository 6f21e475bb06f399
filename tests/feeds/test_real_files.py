"""Real vendors' files, against figures read from them with plain pandas or by eye."""

import numpy as np
import pandas as pd
import pytest

from backtests import backtest
from feeds import InputError, load_market, read_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

LAST_BARS = {  # bars, and the last one's date, close and volume
    "exports/akshare_600519.csv": (43, "2020-10-30", 1562.13, 210025),
    "exports/alphavantage_MSFT.csv": (400, "2003-12-02", 17.0785, 85121700),
    "exports/binance_BTCUSDT_1h.csv": (400, "2023-06-17 15:00", 26410.82, 2671.95511),
    "exports/investing_com_DAX.csv": (400, "2021-01-29", 13432.87, 103.42e6),
    "exports/mt4_EURUSD.csv": (400, "2018-09-25", 1.17655, 84246),
    "exports/nasdaq_nordic_FSKRS.csv": (250, "2019-10-09", 12.10, 19609),
    "exports/nse_india_RELIANCE.csv": (248, "2025-09-05", 1375.0, 5777575),
    "exports/quandl_wiki_AAPL.csv": (400, "2015-03-25", 119.76092380092, 51655177),
    "exports/stooq_AAPL.txt": (400, "2026-03-18", 249.94, 35757874),
    "exports/tiingo_AAPL.csv": (400, "2015-03-24", 119.4482327, 32842304),
    "exports/tradingview_SPX.csv": (400, "2021-12-07", 4686.76, 2.4e9),
    "exports/twse_TAIEX_big5.csv": (20, "2025-04-30", 20235.03, 0),
    "exports/vietnam_ABT.csv": (400, "2018-04-26", 36.25, 50),
    "exports/yahoo_old_DAX.csv": (400, "2016-11-01", 10526.160156, 75642800),
    "exports/yfinance_3row_XLK.csv": (400, "2019-08-05", 35.699615478515625, 55653200),
    "exports/yfinance_tz_CALM.csv": (400, "2023-08-07", 44.050376892089844, 510800),
    "daily/SSEC_netease_gbk.csv": (6680, "2018-04-13", 3159.0521, 127552310),
    "intraday/SPY_1min.csv": (8360, "2020-01-16 15:59", 330.9, 2097968),
    "intraday/DIA_1min.csv": (8526, "2020-01-17 15:59", 293.25, 93853),
}


@pytest.mark.parametrize("name", LAST_BARS)
def test_exports(real_data, name):
    count, date, close, volume = LAST_BARS[name]
    split = "2024-10-28=2" if "RELIANCE" in name else ()
    bars = load_market(real_data / name, split=split).bars()
    assert (len(bars), bars.index[-1]) == (count, pd.Timestamp(date))
    assert bars.iloc[-1, 3:5].tolist() == pytest.approx([close, volume], rel=1e-9)
    assert "SSEC" in name or bars.close.pct_change().abs().max() < 0.3


@pytest.mark.parametrize(
    "name", ["GSPC", "IBM", "INTC", "IXIC", "MSFT", "SPY", "SSEC_yahoo", "TAIEX"]
)
def test_daily_files_need_no_flags(real_data, name):
    path = real_data / f"daily/{name}.csv"
    raw = pd.read_csv(path).dropna(subset="Close")
    np.testing.assert_allclose(load_market(path).close[:, 0], raw.get("Adj Close", raw.Close))


def test_intraday_bars_from_yfinance_get_their_dividend(real_data):
    market = load_market(real_data / "intraday/SPY_1min.csv")
    assert market.close[0, 0] == pytest.approx(316.54 * (1 - 1.57 / 320.9), rel=1e-4)


def test_the_index_has_no_true_opens_before_2006(real_data):
    market = load_market(real_data / "daily/GSPC.csv")
    true_open = pd.Series(market.true_open[:, 0], market.index)
    assert true_open["1999":"2005"].mean() < 0.01 and true_open["2014":].all()


def test_a_bonus_issue_stops_a_run(real_data):
    with pytest.raises(InputError, match=r"(?s)1 suspect move.*--split 2024-10-28=2"):
        load_market(real_data / "exports/nse_india_RELIANCE.csv")


@pytest.mark.parametrize(
    ("name", "suspects"), [("2012_2017", "BHF,DHR,DXC,UA"), ("1998_2001", "APH,FLIR,URBN,VAR")]
)
def test_panels_stop_at_their_bad_prints_alone(real_data, name, suspects):
    with pytest.raises(InputError, match=f"--exclude {suspects}\n"):
        load_market(real_data / f"panel/sp500_{name}.csv.gz")


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("macro/fred_md_2024.csv", (782, 126), pd.Timestamp("1959-01-01")),
        ("macro/goyal_welch_monthly.csv", (1824, 17), pd.Timestamp("1871-01-01")),
        ("intraday/trades_nyse_2018.csv", (7168, 4), pd.Timestamp("2018-01-02 14:30:00.125")),
        ("distress/polish_5year.arff.gz", (5910, 65), 0),
        ("panel/gics_2017.csv", (505, 8), 0),
    ],
)
def test_tables(real_data, name, shape, first):
    frame = read_table(real_data / name).frame
    assert (frame.shape, frame.index[0]) == (shape, first)


@pytest.mark.parametrize("name", [name for name, (count, *_) in LAST_BARS.items() if count == 400])
def test_an_export_of_400_rows_runs_the_bias_tree(real_data, name):
    result = backtest("bias_tree", real_data / name, quick=True, engine="compiled")
    assert result.data.bars == 400
    assert np.isfinite(result.metrics.final_equity)
