"""Seeded random markets, targets and rules, all at once."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from backtests import InputError, backtest
from feeds import load_market, simulate_market
from feeds.sessions import session_ends
from strategies.core.trading.book import DELISTED, OPEN, RUIN
from tests.helpers import GivenSetup, ragged, trade

pytestmark = pytest.mark.usefixtures("few_random_purchases")


def scenario(seed):
    random = np.random.default_rng(seed)
    often = random.choice([0.1, 0.4, 0.8])

    def sometimes(value, otherwise=None):
        return value if random.random() < often else otherwise

    freq = random.choice(["B", "B", "bh"])
    market = simulate_market(
        120,
        int(random.choice([1, 1, 2, 5])),
        seed=seed,
        volatility=random.choice([0.01, 0.04, 0.1]),
        freq=freq,
    )
    if random.random() < 0.6:
        market = ragged(market, random)
    shape, leverage = market.close.shape, sometimes(float(random.choice([0.8, 2, 4])), 1.0)
    targets = random.choice([-1, -0.4, 0, 0, 0.25, 0.7, 1, 1], shape) * max(leverage, 1)
    targets[random.random(shape) > random.choice([0.05, 0.3, 1])] = np.nan
    targets[5] = 1
    settings = {
        "costs": {
            "commission_bps": sometimes(25, 2),
            "slippage_bps": sometimes(60, 0),
            "min_fee": sometimes(7.5, 0),
            "sell_tax_bps": sometimes(30, 0),
            "borrow_rate": sometimes(0.2, 0),
            "lot": sometimes(int(random.choice([1, 10]))),
            "margin_rate": sometimes(0.3),
            "impact": sometimes(2.0, 0.0),
            "max_volume_share": sometimes(random.choice([1e-4, 1e-3])),
        },
        "cash": 100_000.0,
        "cash_rate": sometimes(0.05, 0.0),
        "paid": sometimes((random.choice([-9000.0, 5000.0]), "week")),
        "hold_bars": sometimes(int(random.integers(1, 9))),
        "max_bars": sometimes(int(random.integers(8, 20))),
        "stop_loss": sometimes(random.uniform(0.003, 0.1)),
        "take_profit": sometimes(random.uniform(0.005, 0.15)),
        "trailing_stop": sometimes(random.uniform(0.01, 0.1)),
        "stop_atr": sometimes(random.uniform(0.3, 3)),
        "trailing_atr": sometimes(random.uniform(0.5, 3)),
        "size": sometimes(0.6, 1.0),
        "max_positions": sometimes(int(random.integers(1, 4))),
        "target_volatility": sometimes(0.15),
        "portfolio_volatility": sometimes(0.4),
        "leverage": leverage,
        "allow_short": bool(random.random() < 0.6),
        "compound": bool(random.random() < 0.8),
        "basket": bool(random.random() < often / 2),
    }
    settings |= sometimes(
        {"rebalance_bars": int(random.integers(1, 15))}, sometimes({"rebalance": "week"}, {})
    )
    if settings["stop_loss"] or settings["stop_atr"]:
        settings["risk_per_trade"] = sometimes(0.02)
    timings = [{"fill": "close"}, {"session": "day"}, {"session": "night"}]
    timings += [{"fill": "close", "session": "day"}] * (freq == "bh")
    settings |= random.choice(timings) if random.random() < 0.4 else {}
    if random.random() < 0.4:
        parts = {"exit": random.random(shape) < 0.2, "priority": random.random(shape)}
        if not (settings["basket"] or "fill" in settings or settings.get("session") == "night"):
            parts["entry price"] = market.close * random.normal(1, 0.02, shape)
        parts = {name: part for name, part in parts.items() if random.random() < 0.7}
        targets = GivenSetup(rows=np.nan_to_num(targets), parts=parts)
    return market, targets, settings


@pytest.mark.parametrize("batch", range(6))
def test_the_engines_agree(batch):
    reasons = set()
    for seed in range(batch * 70, batch * 70 + 70):
        market, targets, settings = scenario(seed)
        reference = trade(market, targets, "backtrader", **settings)
        compiled = trade(market, targets, "compiled", **settings).account
        assert not reference.log.rejected, seed
        assert reference.account.equity == approx(compiled.equity, rel=1e-9), seed
        assert reference.account.balance == approx(compiled.balance, rel=1e-9), seed
        table = compiled.trade_table()
        pd.testing.assert_frame_equal(
            reference.account.trade_table(), table, rtol=1e-9, atol=1e-7, obj=f"seed {seed}"
        )
        reasons |= set(table.exit_reason)
    stops = {"stop_loss", "take_profit", "trailing_stop", "time_limit"}
    assert reasons >= {"signal", "holding_period", "session_end", "open", *stops}


def test_the_books_balance_and_every_limit_holds():
    for seed in range(300):
        market, targets, settings = scenario(seed)
        settings["costs"]["margin_rate"], settings["cash_rate"] = 0.0, 0.0
        account = trade(market, targets, "compiled", **settings).account
        profit, held = account.balance[-1] - 100_000 - account.flows.sum(), account.weights
        assert account.trades["pnl"].sum() == approx(profit, rel=1e-9, abs=1e-5), seed
        assert np.count_nonzero(held, axis=1).max() <= (settings["max_positions"] or 5), seed
        assert settings["allow_short"] or held.min() >= 0, seed
        costs = settings["costs"]
        if not (settings["allow_short"] or costs["min_fee"] or settings["paid"]):
            assert settings["leverage"] > 1 or held.sum(axis=1).max() <= 1 + 1e-9, seed
        if most := costs["max_volume_share"]:
            volume = pd.DataFrame(
                {t: market.bars(t).volume.rolling(20, 1).mean().shift() for t in market.tickers},
                market.index,
            )
            fills = account.fills[~np.isin(account.fills["reason"], [DELISTED, RUIN])]
            usual = volume.to_numpy()[fills["bar"] + account.window.start, fills["ticker"]]
            assert (np.abs(fills["shares"]) <= most * usual * (1 + 1e-9)).all(), seed
        elif settings.get("session") == "day":
            assert not held[session_ends(market)[account.window.start :]].any(), seed


def test_the_rules_skip_no_bar_that_matters(monkeypatch):
    def look_at_everything(tape, changes, book):
        book.look_at[:] = 0
        return 1

    monkeypatch.setattr("strategies.core.trading.strategy.next_look", look_at_everything)
    for seed in range(1000, 1150):
        market, targets, settings = scenario(seed)
        skipping, looking = (
            trade(market, targets, engine, **settings).account
            for engine in ("compiled", "backtrader")
        )
        assert skipping.equity == approx(looking.equity, rel=1e-9), seed


def test_cutting_the_data_leaves_every_earlier_fill_unchanged():
    for seed in range(200):
        market, targets, settings = scenario(seed)
        whole = trade(market, targets, "compiled", **settings).account
        for count in (48, 72, 104):  # whole sessions: a ticker's last trade is its closing price
            cut = trade(market.head(count), targets, "compiled", **settings).account
            assert np.array_equal(cut.equity, whole.equity[: len(cut.equity)]), seed
            assert cut.fills.tobytes() == whole.fills[: len(cut.fills)].tobytes(), seed


def test_the_orders_at_an_open_know_nothing_else_of_that_bar():
    compared = 0
    for seed in range(300):
        market, targets, settings = scenario(seed)
        market = replace(market, true_open=np.ones_like(market.true_open)).head(40 + seed % 70)
        other = {name: getattr(market, name).copy() for name in ("high", "low", "close", "volume")}
        for name, factor in zip(other, (1.5, 0.5, 0.8, 0.01), strict=True):
            other[name][-1] *= factor
        one, two = (
            fills[(fills["bar"] == len(account.equity) - 1) & (fills["kind"] == OPEN)]
            for prices in (market, replace(market, **other))
            for account in [trade(prices, targets, "compiled", **settings).account]
            for fills in [account.fills]
        )
        assert one.tobytes() == two.tobytes(), seed
        compared += len(one)
    assert compared > 80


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
    shares, cash = pd.Series(dtype=float), 100_000.0
    for row in range(147, len(closes) - 1, 21):
        best = (closes.iloc[row - 21] / closes.iloc[row - 147]).nlargest(10).index
        price = opens.iloc[row + 1]
        shares, cash = (cash + (shares * price).sum()) / 10 / price[best], 0.0
    assert result.metrics.final_equity == approx(cash + (shares * closes.iloc[-1]).sum(), rel=1e-9)

    can_buy = (
        opens.where(closes.notna().cummax().shift(fill_value=False)).iloc[148:].bfill().iloc[0]
    )
    held = (closes.ffill().iloc[-1] / can_buy).mean() - 1
    assert result.buy_and_hold.total_return == approx(held, rel=1e-9)
    assert sum(row.pnl for row in result.by_ticker) == approx(result.metrics.final_equity - 100_000)


def test_the_plan_at_each_close_is_what_the_next_open_does():
    """Without gaps, and on a flat last bar, so that even the shares match."""
    compared = 0
    for seed in range(400):
        market, targets, settings = scenario(seed)
        count = 48 + 8 * (seed % 8)
        market = market.head(count + 1)
        if not market.has_bar[-1].all() or not market.has_bar[-2].all():
            continue
        prices = {name: getattr(market, name).copy() for name in ("open", "high", "low", "close")}
        for table in prices.values():
            table[-1] = market.close[-2]
        market = replace(market, **prices)
        account = trade(market, targets, "compiled", **settings).account
        fills = account.fills[account.fills["bar"] == len(account.equity) - 1]
        orders = trade(market.head(count), targets, "compiled", **settings).plan().orders
        waiting = {order.ticker for order in orders if order.price}
        sure = sorted((o.ticker, o.shares, o.reason) for o in orders if o.ticker not in waiting)
        made = sorted(fills[["ticker", "shares", "reason"]].tolist())
        assert np.ravel(sure) == approx(np.ravel(made), rel=1e-9), seed
        compared += len(fills)
    assert compared > 150
