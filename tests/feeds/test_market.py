from pathlib import Path

import numpy as np

from feeds import Market, load_market
from tests.helpers import flat_bars


def test_calendars_are_joined_and_each_ticker_keeps_its_own_bars():
    early, late = flat_bars(1, 2, 3).iloc[:2], flat_bars(7, 8, 9).iloc[1:]
    market = Market.from_bars({"A": early, "B": late})
    np.testing.assert_array_equal(market.close, [[1, np.nan], [2, 8], [np.nan, 9]])
    assert market.bars("B").equals(late) and market.select(["B"]).index.equals(late.index)
    assert list(market.last_known(market.close)) == [2, 9]
    assert market.head(1).tickers == ("A", "B") and market.head(2).sha256 != market.sha256


def test_a_ticker_is_found_without_its_files_bar_size():
    Path("bars").mkdir()
    for name in ("SPY_1d", "BRK_B"):
        flat_bars(10, 10).to_csv(f"bars/{name}.csv")
    assert load_market("bars", ticker="spy").tickers == ("SPY_1d",)


def test_a_bar_in_a_name_is_not_the_separator():
    Path("t.csv").write_text("date,ticker,close\n2024-01-02,A|B,10\n2024-01-03,A|B,11\n")
    assert load_market("t.csv").tickers == ("A|B",)
