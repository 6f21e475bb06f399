import backtrader as bt
import pytest
from pytest import approx

from feeds import BarsFeed, simulate_bars
from feeds.market import BAR_COLUMNS


def seen_by_a_strategy(feed, **settings):
    class Looks(bt.Strategy):
        def next(self):
            seen.append([getattr(self.data, name)[0] for name in ("datetime", *BAR_COLUMNS)])

    seen = []
    cerebro = bt.Cerebro(stdstats=False, **settings)
    cerebro.adddata(feed)
    cerebro.addstrategy(Looks)
    cerebro.run()
    return seen


@pytest.mark.parametrize("settings", [{}, {"preload": False}, {"runonce": False}])
@pytest.mark.parametrize("freq", ["B", "5min"])
def test_it_gives_what_pandas_data_gives(settings, freq):
    bars = simulate_bars(30, freq=freq)
    ours = seen_by_a_strategy(BarsFeed(dataname=bars), **settings)
    theirs = seen_by_a_strategy(bt.feeds.PandasData(dataname=bars))
    assert len(ours) == 30
    assert ours == [approx(row, rel=1e-15) for row in theirs]


def test_it_knows_its_timeframe_and_honours_fromdate():
    bars = simulate_bars(30, freq="5min")
    feed = BarsFeed(dataname=bars, fromdate=bars.index[20].to_pydatetime())
    assert (feed._timeframe, feed._compression) == (bt.TimeFrame.Minutes, 5)
    assert len(seen_by_a_strategy(feed)) == 10
