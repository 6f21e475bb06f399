"""Yahoo's real faults, against yfinance's corrected copies; and made-up ones, worked by hand."""

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, load_market, simulate_bars

FAULTY = {
    "1398-HK-1d-bad-div": ("Asia/Hong_Kong", "HKD"),
    "ADIG-L-1d-bad-div": ("Europe/London", "GBP"),
    "AET-L-1d-100x-error": ("Europe/London", "GBP"),
    "CLC-L-1d-bad-div": ("Europe/London", "GBP"),
    "DEX-AX-1d-bad-stock-split": ("Australia/Sydney", "AUD"),
    "JENYX-1d-cg-double-count": ("America/New_York", "USD", "MUTUALFUND"),
    "SPM-MI-1d-bad-stock-split": ("Europe/Rome", "EUR"),
    "TENT-L-1d-bad-div": ("Europe/London", "GBP"),
}
CLEAN = {
    "IBE-MC-1d-no-bad-divs": ("Europe/Madrid", "EUR"),
    "KMR-L-1d-no-bad-divs": ("Europe/London", "GBP"),
}


def history(folder, name):
    table = pd.read_csv(folder / "yahoo_faults" / f"{name}.csv.gz", index_col=0)
    return table.set_axis(pd.to_datetime(table.index.str[:10])).sort_index()


@pytest.mark.parametrize("way", ["file", "download"])
@pytest.mark.parametrize("name", FAULTY | CLEAN)
def test_a_real_history_comes_within_3_percent_of_the_right_one(real_data, yahoo, name, way):
    right = history(real_data, name + "-fixed" * (name in FAULTY))["Adj Close"].dropna()
    source = real_data / "yahoo_faults" / f"{name}.csv.gz"
    if way == "download":
        yahoo.serve_bars(source := "DEMO", history(real_data, name), *(FAULTY | CLEAN)[name])
    market = load_market(source)
    ratios = (market.bars().close / right).dropna()
    if name.startswith("CLC"):  # its corrected copy still has six days in other units
        ratios = ratios.drop(ratios["2024-07-29":"2024-08-05"].index)
    assert len(ratios) > 0.95 * len(right) and ratios.max() / ratios.min() < 1.03
    assert any("ended" in note for note in market.notes) == (name in FAULTY)


def paying(dividend, taken):
    """Every 50th bar opens 2% down, and `taken` of that is in the adjusted close."""
    right, paid = simulate_bars(600, volatility=0.004), np.arange(600) % 50 == 49
    bars = right.copy()
    bars.iloc[:, :4] *= 0.98 ** paid.cumsum()[:, None]
    adjusted = bars.close / (1 - taken) ** paid.cumsum()
    dividends = bars.close.shift().fillna(0) * paid * dividend
    return bars.assign(adj_close=adjusted, dividend=dividends), right.close


@pytest.mark.parametrize(
    ("dividend", "taken"),
    [(0.02, 0.02), (0.02, 0.0002), (0.0002, 0.0002), (0.02, 0.04), (2, 0.02), (0.02, 0.3)],
)
def test_the_prices_settle_what_the_columns_dispute(dividend, taken):
    bars, right = paying(dividend, taken)
    ratios = load_market(bars).bars().close / right
    assert ratios.max() / ratios.min() == pytest.approx(1, abs=1e-6)


def test_a_dispute_that_they_cannot_settle_stops_with_a_remedy():
    bars, right = paying(0.02, 0.013)
    with pytest.raises(InputError, match="--columns adj_close=-"):
        load_market(bars)
    ratios = load_market(bars, columns="adj_close=-").bars().close / right
    assert ratios.max() / ratios.min() == pytest.approx(1, abs=1e-6)


def test_what_the_prices_are_is_said():
    bars, _ = paying(0.02, 0.02)
    assert load_market(bars).basis == load_market("IBM").basis == "with dividends"
    assert load_market(bars.iloc[:, :5]).basis.startswith("as given, so without dividends")
    assert load_market(bars.iloc[:, :5].assign(split=0)).basis == "without dividends"


@pytest.mark.parametrize(("ratio", "move"), [(0.2, 0.2), (0.1, 10), (1.5, 2 / 3)])
def test_news_soon_after_a_split_is_left_alone(ratio, move):
    bars = simulate_bars(120).assign(volume=1e6, split=np.where(np.arange(120) == 40, ratio, 0))
    bars.iloc[60:, :4] *= move
    np.testing.assert_allclose(load_market(bars, split="2000-03-27=1").close[:, 0], bars.close)
    bars.iloc[60, 4] *= 30
    np.testing.assert_allclose(load_market(bars).close[:, 0], bars.close)


def test_a_right_adjusted_close_stays_however_the_dividends_are_listed():
    bars, _ = paying(0.02, 0.02)
    before = np.arange(600) < 410
    as_paid = bars.assign(dividend=bars.dividend * np.where(before, 20, 1), split=0.0)
    as_paid.loc[bars.index[410], "split"] = 20
    monthly = bars.copy()
    monthly.iloc[before, :4] *= 2
    monthly = monthly.resample("ME").last().assign(dividend=0.5)
    for table in as_paid, bars.assign(dividend=bars.dividend.shift(10)), monthly:
        np.testing.assert_allclose(load_market(table).close[:, 0], table.adj_close)
