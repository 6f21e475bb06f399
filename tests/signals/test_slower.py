import numpy as np
import pandas as pd
import pytest

from feeds import InputError, load_market, simulate_bars
from signals import on_slower_bars

DAYS = load_market("MSFT", end="2000-12-31").bars()
HOURS = [day + pd.Timedelta(hours=h) for day in DAYS.index[:30] for h in range(10, 16)]


def test_a_week_counts_from_friday_or_from_the_bar_after_a_holiday():
    weeks = on_slower_bars(DAYS, "1wk")
    assert weeks.high["2000-04-14"] == DAYS.high["2000-04-10":"2000-04-14"].max()
    assert weeks.close["2000-04-20"] == DAYS.close["2000-04-14"]  # the eve of Good Friday
    assert weeks.close["2000-04-24"] == DAYS.close["2000-04-20"]
    average = on_slower_bars(DAYS, "1wk", lambda slow: slow.close.rolling(4).mean())
    assert average["2000-06-09"] == DAYS.close.resample("W-FRI").last()[:"2000-06-09"][-4:].mean()


@pytest.mark.parametrize(
    ("bars", "interval"),
    [
        (DAYS, "1wk"),
        (DAYS, "1mo"),
        (simulate_bars(120, freq="D"), "1wk"),
        (DAYS[:180].set_axis(HOURS), "1d"),
        (DAYS[:180].set_axis(HOURS), "2h"),
        (DAYS[:180].set_axis(HOURS), "1wk"),
    ],
)
def test_cutting_the_bars_changes_nothing_before(bars, interval):
    whole = on_slower_bars(bars, interval)
    assert (whole.close == bars.close).sum() >= 0.7 * whole.close.nunique() > 3
    for count in np.random.default_rng(0).integers(8, len(bars), 25):
        pd.testing.assert_frame_equal(on_slower_bars(bars[:count], interval), whole[:count])


def test_it_cannot_make_faster_bars():
    with pytest.raises(InputError, match="slower than daily"):
        on_slower_bars(DAYS, "1h")
