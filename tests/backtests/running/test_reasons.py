"""Why a trade was made, and what to do next."""

import pandas as pd
import pytest

from backtests import backtest
from backtests.report.daily import instruction
from feeds import simulate_market
from signals import Model, Setup

MARKET = simulate_market(400, 3)


class Dated(Model):
    min_train_bars: int = 50
    refit_bars: int = 70

    def features(self, bars):
        return pd.DataFrame({"rise": bars.close.pct_change(5), "close": bars.close})

    def label(self, bars):
        return bars.close.shift(-1) / bars.close

    def fit(self, X, y):
        return X.index[-1]

    def decide(self, fitted, X):
        return X.rise > 0

    def reason(self, fitted, row):
        return f"{fitted.date()} {row.close.item()}"


class Always(Setup):
    def entries(self, bars):
        return bars.close > 0


@pytest.mark.parametrize("pooled", [False, True])
def test_a_trade_has_the_reason_of_its_own_fit_ticker_and_bar(pooled):
    trades = backtest(Dated(pooled=pooled), MARKET, quick=True, engine="compiled").trades[:-3]
    close = MARKET.panel().close
    for trade in trades.itertuples():
        row = close.index.get_loc(trade.entry_date) - 1
        learned_to = close.index[49 + (row - 49) // 70 * 70 - 1].date()
        assert trade.entry_reason == f"{learned_to} {close[trade.ticker].iloc[row]}"
    assert len(trades) > 50


def test_other_kinds_give_what_they_can():
    ranked = backtest("momentum_rank", MARKET, params={"top": 1}, quick=True).trades
    assert set(ranked.entry_reason) == {"the target is 1, as it ranks 1 of 3"}
    setup = backtest(Always(), simulate_market(10), quick=True).trades
    assert list(setup.entry_reason) == ["its entry has come"]


def test_the_next_order_is_one_instruction():
    def said(end, strategy="sma_cross"):
        return instruction(backtest(strategy, "MSFT", end=end, quick=True).next_orders)

    first = backtest("sma_cross", "MSFT", end="2002", quick=True).trades.iloc[0]
    day = pd.Timedelta(days=1)
    assert said(first.entry_date) == "Do nothing: stay fully invested."
    assert said(first.exit_date) == "Do nothing: stay in cash."
    assert said(first.exit_date - day).startswith("Sell ")
