"""`next` in daily use: stale prices, a replay of each day, and the forward test's error rates.

python benchmarks/mornings.py [calendars] [replays] [forward]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import backtrader as bt
import exchange_calendars
import numpy as np
import pandas as pd
from calibration import share
from calibration_cases import Trend, awkward_market
from markdown_table import Row, show

from backtests import InputError, next_order
from backtests.core.settings import Settings
from backtests.daily import freshness
from backtests.daily.forward import forward_test, promise_of
from backtests.daily.paper import Paper
from backtests.running.preparation import prepare
from backtests.workers import Workers
from feeds import simulate_market
from feeds.market import Market
from signals import Setup, UniverseSignal
from strategies import SignalStrategy
from strategies.core.trading import book
from strategies.sma_cross import SmaCross

EXCHANGES = ("XNYS", "XLON", "XETR", "XTKS", "XHKG", "XSHG", "XKRX", "XASX", "XSAU", "XTAE")


def mistakes(code: str, days: pd.DatetimeIndex) -> tuple[int, int, int]:
    """Fresh prices refused, stale ones accepted, and wrong sessions named, at 7:00 and at 22:00.

    The prices are a file's: only their dates tell the exchange.
    """
    calendar = exchange_calendars.get_calendar(code, start="2022-01-01", end="2026-06-30")
    refused = accepted = misnamed = 0
    for moment in (day + pd.Timedelta(hours=hour) for day in days for hour in (7, 22)):
        now = moment.tz_localize(calendar.tz)
        closed = calendar.sessions[calendar.closes <= now]
        for missing in (0, 1):
            dates = closed[-600 : len(closed) - missing]
            market = replace(simulate_market(len(dates)), index=dates.as_unit("us"))
            with patch.object(freshness, "now", lambda now=now: now):
                try:
                    (found := freshness.Freshness(market, Settings())).require_fresh()
                except InputError:
                    refused += not missing
                    continue
            accepted += missing
            misnamed += found.next_bar.session != calendar.next_session(dates[-1])
    return refused, accepted, misnamed


def calendars() -> Iterator[Row]:
    year = pd.date_range("2025-01-01", "2025-12-31")
    counts = Workers().map(partial(mistakes, days=year), EXCHANGES)
    for code, found in zip(EXCHANGES, counts, strict=True):
        headings = ("Fresh refused", "Stale accepted", "Wrong session")
        yield {"Exchange": code, "Calls": 4 * len(year), **dict(zip(headings, found, strict=True))}


class Dip(Setup):
    def entries(self, bars):
        return bars.close < bars.close.shift()

    def exits(self, bars):
        return bars.close > bars.close.shift()


class Bid(Dip):
    def entry_price(self, bars):
        return bars.close * 0.995


class MonthEnds(UniverseSignal):
    def generate(self, panel):
        gains = panel.close.resample("ME").last().pct_change().dropna()
        return (gains.rank(axis=1) > 1) * 0.5


class Logged(SignalStrategy):
    signal = SmaCross(fast=1, slow=3)

    def notify_trade(self, trade):
        pass


class Plain(bt.Strategy):
    def next(self):
        self.order_target_size(target=100 * (self.data[0] > self.data[-1]))


class AtTheOpen(bt.Strategy):
    def next_open(self):
        self.order_target_size(target=100 * (self.data.close[-1] > self.data.close[-2]))


_RULES = (
    {"size": 2, "leverage": 2}, {"allow_short": True}, {"compound": False}, {"max_positions": 2},
    {"risk_per_trade": 0.01, "stop_loss": 0.02}, {"target_volatility": 0.1},
    {"portfolio_volatility": 0.1}, {"rebalance": "week"}, {"rebalance_bars": 2}, {"hold_bars": 3},
    {"max_bars": 2}, {"stop_loss": 0.01, "take_profit": 0.01}, {"trailing_stop": 0.01},
    {"stop_atr": 0.5}, {"trailing_atr": 0.5}, {"fill": "close"}, {"session": "day"},
    {"session": "night"}, {"basket": True, "stop_loss": 0.005},
)  # fmt: skip
_CROSS, _MODEL = {"fast": 1, "slow": 3}, {"min_train_bars": 100, "refit_bars": 5}
CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    **{
        ",".join(one) + f"{n}": ("sma_cross", {"params": _CROSS | one})
        for n, one in enumerate(_RULES)
    },
    "deposits": ("buy_and_hold", {"contribute": "1000/week"}),
    "volume cap": ("sma_cross", {"params": _CROSS, "max_volume_share": 0.0001}),
    "setup": (Dip, {}),
    "limit entries": (Bid, {}),
    "month ends": (MonthEnds, {}),
    "ranking": ("momentum_rank", {"params": {"lookback": 3, "skip": 0, "top": 1, "every": 2}}),
    "model": ("logistic", {"params": _MODEL}),
    "pooled model": ("logistic", {"params": _MODEL | {"pooled": True}}),
    "own methods": (Logged, {}),
    "backtrader": (Plain, {}),
    "backtrader at the open": (AtTheOpen, {}),
}


def replay(case: str, days: int) -> int:
    """Sets each evening's orders, from the bars up to then, against the backtest's next fills.

    Nothing gaps overnight, so that the shares match too. Returns the number of fills.
    """
    strategy, options = CASES[case]
    market = simulate_market(177 + days // 2, 3, seed=2, volatility=0.02)  # a month ends in it
    market = market.head(min(len(market), 175 + days // 2))
    opens = np.vstack([market.open[:1], market.close[:-1] * (1 + 1e-7)])
    high, low = np.maximum(market.high, opens), np.minimum(market.low, opens)
    market, options = replace(market, open=opens, high=high, low=low), options | {"lot": 1e-6}
    account = prepare(strategy, market, Settings.checked(options))[0].fastest()(market).account
    compared = 0
    for row in range(len(market) - days - 1, len(market) - 1):
        known: Market = replace(market.head(row + 1), next_stamp=None)
        orders = next_order(strategy, known, end=market.index[row], **options).orders
        fills = account.fills[account.fills["bar"] == row + 1 - account.window.start]
        compared += len(fills)
        for column, ticker in enumerate(market.tickers):
            _require_same(
                [one for one in orders if one.ticker == ticker], fills[fills["ticker"] == column]
            )
    return compared


def _require_same(orders: list[Any], fills: np.ndarray) -> None:
    def signed(kind: str) -> list[float]:
        sent = [one for one in orders if one.kind == kind]
        return [one.shares * (1 if one.action in ("buy", "cover") else -1) for one in sent]

    at_open, at_close = (fills["shares"][fills["kind"] == kind] for kind in (book.OPEN, book.CLOSE))
    np.testing.assert_allclose(sum(signed("market")), at_open.sum(), 1e-3, 0.01)
    assert np.sign(signed("close")).tolist() == np.sign(at_close).tolist()  # sized at that close
    levels = [
        level for one in orders for level in (one.stop_price, one.take_profit_price, one.price)
    ]
    for quote in fills["quote"][fills["kind"] >= book.LIMIT]:
        assert any(level and abs(quote / level - 1) < 1e-5 for level in levels)
    for one in orders:
        assert not (one.action == "buy" and ("stay out" in one.rule or one.rule.endswith("is 0")))


def replays() -> Iterator[Row]:
    counts = list(Workers().map(partial(replay, days=60), list(CASES)))
    yield {"Cases": len(CASES), "Evenings": 60 * len(CASES), "Fills, all foretold": sum(counts)}


_BEFORE, _AFTER = 2520, 1260
FUTURES = {  # the trend's strength in the backtest, and after it
    "No edge, before or after": (0.0, 0.0),
    "A strong edge that lasts": (0.004, 0.004),
    "A strong edge that ends": (0.004, 0.0),
    "A weak edge that lasts": (0.0015, 0.0015),
}


def forward_outcome(name: str, seed: int) -> tuple[str, float]:
    """The word for one who looks every day, and after how many years it was first given."""
    before, after = (
        awkward_market(bars, seed=2 * seed + at, pattern="trend", strength=FUTURES[name][at])
        for at, bars in enumerate((_BEFORE, _AFTER + 50))
    )
    pipeline = prepare(Trend, before, Settings())[0].fastest()
    paper = Paper.of(pipeline(after).account)
    status, since, *_ = forward_test(paper, promise_of(pipeline(before).account))
    return status, np.nan if since is None else paper.window.index.get_loc(since) / 252


def forward() -> Iterator[Row]:
    for name in FUTURES:
        found = pd.DataFrame(Workers().map(partial(forward_outcome, name), range(1000)))
        yield {
            "Strategy": name,
            "Broken": share(found[0] == "broken"),
            "Keeping up": share(found[0] == "keeping_up"),
            "Median years to that word": f"{found[1].median():.1f}",
        }


if __name__ == "__main__":
    sections = {"calendars": calendars, "replays": replays, "forward": forward}
    for section in sys.argv[1:] or sections:
        show(sections[section]())
