"""Runs a strategy in backtrader."""

import ast
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import backtrader as bt
import numpy as np

from backtests.engine.account import Account
from backtests.engine.broker import Placed, RecordingBroker
from backtests.engine.past_only import hide_the_future
from backtests.engine.plan import Plan, PlannedOrder
from backtests.engine.simulation import FILL
from backtests.engine.window import Window
from feeds.backtrader_feed import feeds_of
from feeds.errors import InputError, did_you_mean
from signals.targets import Targets
from strategies.core.plugins.plugin import Plugin
from strategies.core.trading.strategy import Venue


@dataclass(frozen=True)
class BacktraderRun:
    """An account, and the orders behind it. Their bars are rows of the whole market."""

    account: Account
    placed: list[Placed]
    pending: list[Placed]  # still alive after the last close
    rejected: Counter[str]  # by cause

    @classmethod
    def of(
        cls, plugin: Plugin, window: Window, targets: Targets | None, sizer: Any = None
    ) -> "BacktraderRun":
        """A strategy without `targets` has an account only from when it can first trade."""
        market, cerebro = window.market, bt.Cerebro(stdstats=False)
        named = {feed.p.name: feed for feed in feeds_of(market)}
        feeds = [named.get(ticker) for ticker in market.tickers]
        for name, feed in named.items():
            cerebro.adddata(feed, name)
            if not plugin.compilable:
                hide_the_future(feed)
        cerebro.broker = broker = RecordingBroker(window, feeds, supervise=targets is None)
        if sizer is not None:
            kind, options = parse_sizer(sizer)
            cerebro.addsizer(kind, **options)
        terms = window.tape, window.costs, window.terms.cash, feeds, broker.book
        venue = Venue(market, window.start, *terms, broker.match_orders, broker.pay_in)
        ready = plugin.run_in(cerebro, venue, targets)

        fills = np.array(broker.fills, FILL)
        start = max(window.start, int(min([ready, *fills["bar"][:1] - 1])))
        if window.tape.flow_bars[0] <= start - window.start and start < len(market) - 1:
            return cls.of(plugin, replace(window, start=start), targets, sizer)  # paid in too soon
        window = replace(window, start=start)
        fills["bar"] -= window.start
        # A strategy may end the run early with `runstop`. What it holds then stays as valued.
        equity = np.pad(broker.equity, (0, len(market) - len(broker.equity)), "edge")
        equity = equity[window.start :] + (window.terms.cash - equity[window.start])
        pending = [broker.describe(order) for order in (*broker.submitted, *broker.pending)]
        rejected = Counter(cause for bar, cause in broker.rejections if bar > window.start)
        account = Account(window, equity, fills, broker.book, plugin.trading)
        return cls(account, broker.placed, pending, rejected)

    def plan(
        self, rerun: Callable[..., "BacktraderRun"], window: Window, targets: Targets | None
    ) -> Plan:
        """backtrader cannot be resumed, so what is sent at an open takes a run of one bar more."""
        own, pending = self.account, self.pending
        if targets or any(order.at_open for order in self.placed):
            ahead = rerun(window.one_bar_on(own.trading), targets and targets.one_bar_on())
            if targets:
                return Plan.of_fills(window, ahead.account, ahead.account.balance[-1])
            pending = pending + [
                o for o in ahead.placed if o.at_open and o.bar == len(window.market)
            ]
        orders = [
            PlannedOrder(
                one.ticker, own.shares[one.ticker] + one.follows, one.shares, kind=one.kind.lower(),
                price=one.price, follows_entry=bool(one.follows),
            )
            for one in pending
        ]  # fmt: skip
        return Plan(own.window, own.shares, orders, own.balance[-1])


def parse_sizer(sizer: Any) -> tuple[type[bt.Sizer], dict[str, Any]]:
    """A sizer class, or text such as `PercentSizer:percents=95`, `percent:95` or `fixed:100`."""
    if isinstance(sizer, type) and issubclass(sizer, bt.Sizer):
        return sizer, {}
    known: dict[str, Any] = {
        name: kind
        for name, kind in vars(bt.sizers).items()
        if isinstance(kind, type) and issubclass(kind, bt.Sizer) and kind is not bt.Sizer
    } | {"percent": bt.sizers.PercentSizer, "fixed": bt.sizers.FixedSize}
    name, _, arguments = str(sizer).partition(":")
    if name not in known:
        raise InputError(
            f"There is no sizer '{name}'.{did_you_mean(name, known)} Write percent:95, fixed:100, "
            "or one of backtrader's, such as PercentSizerInt:percents=95."
        )
    keys, options = list(known[name].params._getkeys()), {}
    for argument in filter(None, arguments.split(",")):
        key, _, value = argument.rpartition("=")
        try:
            options[keys[keys.index(key or keys[0])]] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            raise InputError(
                f"--sizer {name} takes numbers for {', '.join(keys)}, but got '{argument}'."
            ) from None
    return known[name], options
