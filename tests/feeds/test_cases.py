"""Small files that each stand for a kind of fault. `NAME.expected.csv` has the right bars."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backtests import backtest
from feeds import InputError, load_market

CASES = Path(__file__).with_name("cases")
OPTIONS = {
    "session_over_midnight": {"interval": "1d"},
    "trades_no_header": {"columns": "date,close,volume"},
    "lost_3_for_2_split": {"split": "2024-02-13=3:2"},
}
NAMES = sorted(path.name.removesuffix(".expected.csv") for path in CASES.glob("*.expected.csv"))


@pytest.mark.parametrize("name", NAMES)
def test_the_bars_are_right_up_to_one_scale(name):
    (path,) = (path for path in CASES.glob(f"{name}.*") if ".expected" not in path.name)
    bars = load_market(path, **OPTIONS.get(name, {})).bars()
    expected = pd.read_csv(CASES / f"{name}.expected.csv", index_col=0, parse_dates=True)
    assert bars.index.tolist() == expected.index.tolist()
    scale = expected.close.iloc[-1] / bars.close.iloc[-1]
    np.testing.assert_allclose(bars.iloc[:, :4] * scale, expected.iloc[:, :4], rtol=1e-4)
    np.testing.assert_allclose(bars.volume, expected.volume, rtol=1e-5)


def test_a_split_that_the_vendor_lost_stops_the_run():
    with pytest.raises(InputError, match="--split 2024-02-13=3:2"):
        load_market(CASES / "lost_3_for_2_split.csv")


def test_a_negative_price_before_the_start_only_shortens_the_history():
    with pytest.raises(InputError, match=r"line 12 .* -12.4 .* --start 2024-01-17"):
        load_market(CASES / "negative_oil.csv")
    market = load_market(CASES / "negative_oil.csv", start="2024-02-01")
    assert (len(market), str(market.index[0].date())) == (29, "2024-01-17")
    assert any("Left out 11 rows" in note for note in market.notes)


def test_one_series_written_in_two_zones_is_one_series():
    result = backtest(CASES / "two_zones_follow.py", CASES / "two_zones", quick=True)
    assert (result.data.bars, result.metrics.trades) == (60, 0)


@pytest.mark.parametrize(("name", "count"), [("halt_zero_open", 3), ("crsp_negative_prc", 1)])
def test_days_without_trades_are_marked(name, count):
    market = load_market(CASES / f"{name}.csv")
    assert market.halted.sum() == count and not market.volume[market.halted].any()
