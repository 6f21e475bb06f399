"""Each recipe against a calculation in plain pandas, which shares no code with the engines."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import brentq
from ta.momentum import rsi
from ta.volatility import average_true_range

from backtests import backtest
from feeds import load_market, simulate_market
from tests.helpers import FREE

RECIPES = Path(__file__).parents[1] / "examples" / "recipes"
CASH = 100_000.0
pytestmark = pytest.mark.parametrize("engine", ["backtrader", "compiled"])


def run(name, market, engine, **options):
    options = FREE | {"margin_rate": 0, "quick": True, "engine": engine} | options
    return backtest(RECIPES / f"{name}.py", market, **options)


def sample(*tickers):
    """With the few bars that have no open of their own reduced to their close, as brokers do."""
    market = load_market(list(tickers), end="2006-12-31")
    panel = market.panel()
    return (
        market,
        *(t.where(market.true_open, panel.close) for t in (panel.open, panel.high, panel.low)),
        panel.close,
    )


def rebalanced(opens, closes, weights, deposit=0.0, margin_rate=0.0):
    """`weights` are dated at month ends. Also returns the growth of one unit, and the deposits."""
    shares, cash, units, equity, paid = 0 * closes.iloc[0], CASH, 1.0, {}, {}
    days = closes.index[closes.index.searchsorted(weights.index[0], side="right") - 1 :]
    for before, day in pairwise(days):
        interest = min(cash, 0) * ((1 + margin_rate) ** ((day - before).days / 365.25) - 1)
        if day.month != before.month:
            worth = cash + shares @ opens.loc[day]
            units, worth, paid[day] = units * (1 + deposit / worth), worth + deposit, deposit
            shares = weights[:day].iloc[-1 - (day in weights.index)] * worth / opens.loc[day]
            cash = worth - shares @ opens.loc[day]
        cash += interest
        equity[day] = cash + shares @ closes.loc[day]
    return pd.Series(equity), equity[days[-1]] / units / CASH, pd.Series({days[0]: CASH} | paid)


def same_equity(result, expected):
    assert len(expected) > 200 and expected.nunique() > 20
    assert result.equity.strategy[expected.index].to_numpy() == approx(expected, rel=1e-8)


def test_sixty_forty_with_deposits(engine):
    market, opens, _, _, closes = sample("MSFT", "IBM")
    params = {"stocks": "MSFT", "bonds": "IBM"}
    result = run("sixty_forty", market, engine, params=params, contribute="1000/month")
    weights = pd.DataFrame({"MSFT": 0.6, "IBM": 0.4}, closes.resample("ME").last().index)
    equity, growth, paid = rebalanced(opens, closes, weights, 1000)
    same_equity(result, equity)
    assert result.metrics.total_return == approx(growth - 1, rel=1e-8)
    assert result.metrics.contributed == result.buy_and_hold.contributed == 1000 * (len(paid) - 1)
    years = (equity.index[-1] - paid.index).days.to_numpy() / 365.25
    rate = brentq(lambda rate: paid @ (1 + rate) ** years - equity.iloc[-1], -0.5, 0.5)
    assert result.metrics.money_weighted_return == approx(rate, rel=1e-8)
    unpaid = run("sixty_forty", market, engine, params=params)
    assert result.buy_and_hold.total_return == approx(unpaid.buy_and_hold.total_return, rel=1e-8)


def test_dual_momentum(engine):
    market, opens, _, _, closes = sample("MSFT", "IBM", "AAPL")
    monthly = closes.resample("ME").last()
    rise = (monthly / monthly.shift(12) - 1).dropna()
    weights = rise.eq(rise.max(axis=1).clip(lower=0), axis=0) * 1.0
    assert set(weights.sum(axis=1)) == {0, 1}
    same_equity(run("dual_momentum", market, engine), rebalanced(opens, closes, weights)[0])


def test_inverse_volatility_levered(engine):
    market = simulate_market(1200, 4, seed=3, volatility=0.007)
    panel, weights = market.panel(), {}
    returns = panel.close.pct_change()
    for end in pd.date_range("2000-03-31", market.index[-1], freq="ME"):
        recent = returns[:end].tail(60)
        calm = 1 / recent.std() / (1 / recent.std()).sum()
        weights[end] = calm * min(2, 0.1 / np.sqrt(252 * calm @ recent.cov() @ calm))
    weights = pd.DataFrame(weights).T
    assert weights.sum(axis=1).max() == approx(2) and weights.sum(axis=1).min() < 1.3
    result = run("inverse_volatility", market, engine, margin_rate=0.05)
    same_equity(result, rebalanced(panel.open, panel.close, weights, margin_rate=0.05)[0])
    assert result.metrics.volatility == approx(0.1, abs=0.015)


def test_rsi2_with_ten_slots(engine):
    market = simulate_market(600, 40, seed=1, correlation=0.6, drift=0.001)
    opens, closes = market.panel().open, market.panel().close
    strength = closes.apply(rsi, window=2)
    exits = closes > closes.rolling(5).mean()
    entries = (closes > closes.rolling(200).mean()) & (strength < 5) & ~exits
    held, cash, equity, dropped = {}, CASH, {}, 0
    for before, day in pairwise(closes.index):
        price = opens.loc[day]
        wanted = strength.loc[before][entries.loc[before]].drop(list(held), errors="ignore")
        for ticker in [ticker for ticker in held if exits.loc[before, ticker]]:
            cash += held.pop(ticker) * price[ticker]
        bought = wanted.nsmallest(10 - len(held)).index
        dropped += len(wanted) - len(bought)
        worth = cash + sum(shares * price[ticker] for ticker, shares in held.items())
        each = min(worth / 10, cash / max(len(bought), 1))
        held |= {ticker: each / price[ticker] for ticker in bought}
        cash -= each * len(bought)
        equity[day] = cash + sum(shares * closes.loc[day, name] for name, shares in held.items())
    assert dropped > 10
    same_equity(run("rsi2", market, engine), pd.Series(equity))


def test_turtle(engine):
    market, *prices = sample("MSFT")
    o, h, l, c = (table.MSFT for table in prices)  # noqa: E741
    bars = market.bars()
    atr = average_true_range(bars.high, bars.low, c, 20)
    up, down = (
        {n: c > bars.high.shift().rolling(n).max() for n in (10, 20)},
        {n: c < bars.low.shift().rolling(n).min() for n in (10, 20)},
    )
    shares, cash, stop, equity, stops = 0.0, CASH, 0.0, {}, []
    for before, day in pairwise(c.index[19:]):
        if shares and (down if shares > 0 else up)[10][before]:
            shares, cash = 0.0, cash + shares * o[day]
        elif not shares and (side := int(up[20][before]) - int(down[20][before])):
            shares = side * min(0.01 * cash / (2 * atr[before]), cash / o[day])
            cash, stop = cash - shares * o[day], o[day] - side * 2 * atr[before]
        if (shares > 0 and l[day] <= stop) or (shares < 0 and h[day] >= stop):
            fill = min(stop, o[day]) if shares > 0 else max(stop, o[day])
            shares, cash = 0.0, cash + shares * fill
            stops.append(stop)
        equity[day] = cash + shares * c[day]
    result = run("turtle_breakout", market, engine)
    same_equity(result, pd.Series(equity))
    stopped = result.trades.query("exit_reason == 'stop_loss'")
    assert list(stopped.stop_price) == approx(stops) and set(stopped.side) == {"long", "short"}
    clean = stopped[np.isclose(stopped.exit_price, stopped.stop_price)]
    before = result.equity.strategy.shift()[clean.entry_date].to_numpy()
    assert (clean.pnl / before).to_numpy() == approx(-0.01)


def test_a_pair_is_stopped_whole(engine):
    market, opens, _, _, closes = sample("MSFT", "IBM")
    ratio = np.log(closes.MSFT / closes.IBM)
    z = (ratio - ratio.rolling(60).mean()) / ratio.rolling(60).std()
    shares, cash, side, taken, equity, profits, stops = 0 * closes.iloc[0], CASH, 0, 0, {}, [], 0
    for earlier, before, day in zip(z.index, z.index[1:], z.index[2:], strict=False):
        side = (
            0 if z[earlier] * z[before] < 0 else -np.sign(z[before]) if abs(z[before]) > 2 else side
        )
        is_stopped = shares.any() and equity[before] <= 0.97 * profits[-1][0] and side == taken
        if shares.any() and (side != taken or is_stopped):
            shares, cash, stops = 0 * shares, cash + shares @ opens.loc[day], stops + is_stopped
            profits[-1][1] = cash
        if side and side != taken:
            shares = side * pd.Series({"MSFT": 0.5, "IBM": -0.5}) * cash / opens.loc[day]
            profits.append([cash, None])
        taken, equity[day] = side, cash + shares @ closes.loc[day]
    result = run("pair", market, engine)
    same_equity(result, pd.Series(equity)[result.window.start :])
    legs = result.trades.groupby("basket")
    assert (legs.size() == 2).all() and (legs.exit_date.nunique() == 1).all()
    assert (legs.exit_reason.first() == "stop_loss").sum() == stops > 3
    wins = [(end or result.metrics.final_equity) > start for start, end in profits]
    assert (result.metrics.trades, result.metrics.win_rate) == (len(wins), approx(np.mean(wins)))


def opening_range(bars):
    cash, equity = CASH, {}
    for _, day in bars.groupby(bars.index.date):
        breaks = np.flatnonzero(day.close > day.high[:30].max())
        if len(breaks) and breaks[0] + 1 < len(day):
            cash *= day.close.iloc[-1] / day.open.iloc[breaks[0] + 1]
        equity[day.index[-1]] = cash
    return pd.Series(equity)


def test_an_opening_range_is_flat_at_every_close(engine):
    bars = simulate_market(288 * 300, freq="5min", volatility=0.001, drift=0).bars()
    bars = bars.between_time("9:30", "15:55")
    bars = bars[(bars.index.day % 7 > 0) | (bars.index.hour < 13)]  # half days
    result = run("opening_range", bars, engine)
    same_equity(result, opening_range(bars))
    assert (result.trades.entry_date.dt.date == result.trades.exit_date.dt.date).all()
    assert set(result.trades.exit_date.dt.strftime("%H:%M")) == {"12:55", "15:55"}


def test_an_opening_range_on_real_minutes_with_christmas_eve(engine, real_data):
    market = load_market(real_data / "intraday" / "DIA_1min.csv")
    bars = market.bars()
    expected = opening_range(bars.assign(open=bars.open.where(market.true_open[:, 0], bars.close)))
    result = run("opening_range", market, engine)
    assert result.equity.strategy[expected.index[:-1]].to_numpy() == approx(expected[:-1], rel=1e-8)
    days = backtest("buy_and_hold", market, params={"session": "day"}, quick=True, engine=engine)
    assert list(days.trades.exit_date.dt.date) == list(expected.index.date)
    assert pd.Timestamp("2019-12-24 12:59") in set(days.trades.exit_date)  # 13:00 has no volume


def test_overnight(engine):
    market, opens, _, _, closes = sample("MSFT")
    nights = (opens.MSFT / closes.MSFT.shift())[2:]
    result = run("overnight", market, engine)
    same_equity(result, CASH * nights.cumprod())
    assert result.metrics.exposure == approx(0.5, abs=1e-3)
    # Every night is taken, so random nights are the same nights.
    assert result.random_purchase.median_return == approx(result.metrics.total_return, rel=1e-8)
    assert result.random_purchase.percentile is None
