"""Seeded random markets, targets and rules, all at once."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import InputError, backtest
from feeds import load_market, simulate_market
from tests.helpers import ragged, trade


def scenario(seed):
    random = np.random.default_rng(seed)

    def sometimes(value, otherwise=None):
        return value if random.random() < 0.4 else otherwise

    market = simulate_market(
        120,
        int(random.choice([1, 1, 2, 5])),
        seed=seed,
        volatility=random.choice([0.01, 0.04, 0.1]),
    )
    if random.random() < 0.6:
        market = ragged(market, random)
    targets = random.choice([-1, -0.4, 0, 0, 0.25, 0.7, 1, 1], market.close.shape)
    targets[random.random(targets.shape) > random.choice([0.05, 0.3, 1])] = np.nan
    targets[5] = 1
    settings = {
        "costs": {
            "commission_bps": sometimes(25, 2),
            "slippage_bps": sometimes(60, 0),
            "min_fee": sometimes(7.5, 0),
            "sell_tax_bps": sometimes(30, 0),
            "borrow_rate": sometimes(0.2, 0),
            "lot": sometimes(int(random.choice([1, 10]))),
        },
        "cash": 100_000.0,
        "cash_rate": sometimes(0.05, 0.0),
        "hold_bars": sometimes(int(random.integers(1, 9))),
        "stop_loss": sometimes(random.uniform(0.003, 0.1)),
        "take_profit": sometimes(random.uniform(0.005, 0.15)),
        "trailing_stop": sometimes(random.uniform(0.01, 0.1)),
        "size": sometimes(0.6, 1.0),
        "target_volatility": sometimes(0.15),
        "rebalance_bars": sometimes(int(random.integers(1, 15))),
        "allow_short": bool(random.random() < 0.6),
        "compound": bool(random.random() < 0.8),
    }
    return market, targets, settings


@pytest.mark.parametrize("batch", range(6))
def test_the_engines_agree(batch):
    reasons = set()
    for seed in range(batch * 40, batch * 40 + 40):
        market, targets, settings = scenario(seed)
        reference = trade(market, targets, "backtrader", **settings)
        compiled = trade(market, targets, "compiled", **settings).account
        assert not reference.log.rejected, seed
        assert reference.account.equity == approx(compiled.equity, rel=1e-9), seed
        table = compiled.trade_table()
        pd.testing.assert_frame_equal(
            reference.account.trade_table(), table, rtol=1e-9, atol=1e-7, obj=f"seed {seed}"
        )
        reasons |= set(table.exit_reason)
    assert reasons >= {"signal", "stop_loss", "take_profit", "trailing_stop", "open"}


def test_the_books_balance_and_nothing_is_bought_on_credit():
    for seed in range(300):
        market, targets, settings = scenario(seed)
        account = trade(market, targets, "compiled", **settings | {"cash_rate": 0.0}).account
        assert account.trades["pnl"].sum() == approx(account.equity[-1] - 100_000, abs=1e-5), seed
        if not settings["allow_short"] and not settings["costs"]["min_fee"]:
            assert account.weights.min() >= 0 and account.weights.sum(axis=1).max() <= 1 + 1e-9


def test_the_rules_skip_no_bar_that_matters(monkeypatch):
    def look_at_everything(bar, changes, rules, book):
        book.look_at[:] = 0
        return bar + 1

    monkeypatch.setattr("strategies.core.trading.strategy.next_look", look_at_everything)
    for seed in range(1000, 1080):
        market, targets, settings = scenario(seed)
        skipping, looking = (
            trade(market, targets, engine, **settings).account
            for engine in ("compiled", "backtrader")
        )
        assert skipping.equity == approx(looking.equity, rel=1e-9), seed


def test_cutting_the_data_leaves_every_earlier_fill_unchanged():
    for seed in range(100):
        market, targets, settings = scenario(seed)
        whole = trade(market, targets, "compiled", **settings).account
        for count in (45, 70, 101):
            cut = trade(market.head(count), targets, "compiled", **settings).account
            assert np.array_equal(cut.equity, whole.equity[: len(cut.equity)]), seed
            assert np.array_equal(cut.fills, whole.fills[: len(cut.fills)]), seed


@pytest.mark.parametrize("end", ["2003-02-18", "2008-10-10", "2011-06-01"])
def test_cutting_the_sample_leaves_the_trees_targets_and_trades_unchanged(end):
    whole, cut = (backtest("bias_tree", "MSFT", end=last, quick=True) for last in (None, end))
    pd.testing.assert_frame_equal(cut.signals, whole.signals[:end])
    closed = cut.trades[cut.trades.exit_reason != "open"]
    assert len(closed)
    pd.testing.assert_frame_equal(closed, whole.trades[: len(closed)])


@pytest.mark.parametrize(
    ("freq", "per_year"), [("B", 252), ("D", 365), ("W", 52), ("MS", 12), ("h", 8760), ("bh", 2016)]
)
def test_any_spacing_annualises_to_the_calendar(freq, per_year):
    bars = simulate_market(int(per_year * 0.9) + 2, freq=freq, seed=1).bars()
    result = backtest("buy_and_hold", bars, quick=True, engine="compiled")
    assert result.window.bars_per_year == approx(per_year, rel=0.01)
    returns = result.equity.strategy.pct_change()
    assert result.metrics.sharpe == approx(returns.mean() / returns.std() * per_year**0.5, rel=0.01)


def test_a_market_with_its_own_calendar_is_annualised_by_it():
    bars = simulate_market(1500, seed=1).bars()  # every weekday: 261 a year
    result = backtest("buy_and_hold", bars, quick=True)
    years = (bars.index[-1] - bars.index[0]).days / 365.25
    assert (1 + result.metrics.cagr) ** years == approx(1 + result.metrics.total_return)


def test_five_hundred_stocks_equal_an_independent_calculation(real_data):
    path = real_data / "panel" / "sp500_2012_2017.csv.gz"
    with pytest.raises(InputError, match=r"(?s)BHF.*--exclude") as stop:
        load_market(path)
    suspects = str(stop.value).split("--exclude ")[1].split()[0].rstrip(".,;").split(",")
    market = load_market(path, exclude=suspects)
    result = backtest("momentum_rank", market, quick=True, commission_bps=0, slippage_bps=0)

    raw = pd.read_csv(path, parse_dates=["Date"]).dropna().query("Ticker not in @suspects")
    raw["Open"] *= raw["Adj Close"] / raw["Close"]
    opens, closes = (
        raw.pivot(index="Date", columns="Ticker", values=c) for c in ("Open", "Adj Close")
    )
    opens = opens.where(pd.DataFrame(market.true_open, market.index, market.tickers), closes)
    shares, cash, previous = pd.Series(dtype=float), 100_000.0, set()
    for row in range(147, len(closes) - 1, 21):
        best = set((closes.iloc[row - 21] / closes.iloc[row - 147]).nlargest(10).index)
        price, sold, bought = opens.iloc[row + 1], list(previous - best), list(best - previous)
        cash += (shares[sold] * price[sold]).sum()
        shares, previous = shares.drop(sold), best
        if bought:
            each = min((cash + (shares * price).sum()) / 10, cash / len(bought))
            shares, cash = pd.concat([shares, each / price[bought]]), cash - each * len(bought)
    assert result.metrics.final_equity == approx(cash + (shares * closes.iloc[-1]).sum(), rel=1e-9)

    can_buy = (
        opens.where(closes.notna().cummax().shift(fill_value=False)).iloc[148:].bfill().iloc[0]
    )
    held = (closes.ffill().iloc[-1] / can_buy).mean() - 1
    assert result.buy_and_hold.total_return == approx(held, rel=1e-9)
    assert sum(row.pnl for row in result.by_ticker) == approx(result.metrics.final_equity - 100_000)
