"""Runs a strategy in backtrader."""

import ast
from collections import Counter
from dataclasses import dataclass
from typing import Any

import backtrader as bt
import numpy as np

from backtests.engine.account import Account
from backtests.engine.broker import Placed, RecordingBroker
from backtests.engine.ledger import FILL
from backtests.engine.past_only import hide_the_future
from backtests.engine.window import Window
from feeds.backtrader_feed import feeds_of
from feeds.errors import InputError, did_you_mean
from signals.targets import Targets
from strategies.core.plugins.plugin import Plugin
from strategies.core.trading.inputs import changes_of
from strategies.core.trading.rules import Book
from strategies.core.trading.strategy import Prepared


@dataclass(frozen=True)
class OrderLog:
    """Bars are rows of the whole market."""

    placed: list[Placed]
    pending: list[Placed]  # still alive after the last close
    rejected: Counter[str]  # by cause
    desk: Book | None  # of a `SignalStrategy`, as the last bar left it


class WarmingUp(Exception):
    """The bars ran out before a backtrader strategy's indicators were ready."""

    def __init__(self, bars_needed: int) -> None:
        self.bars_needed = bars_needed


class _Starter(bt.Analyzer):
    """Keeps a plain strategy in `prenext` until the window starts, and notes when it leaves."""

    params = (("bars", 0),)
    first_bar: int | None = None

    def start(self) -> None:
        periods, feeds = self.strategy._minperiods, self.strategy.datas
        # backtrader's own complaint about too few bars is an IndexError.
        if any(period > feed.buflen() for period, feed in zip(periods, feeds, strict=True)):
            raise WarmingUp(max(periods) - 1)
        periods[0] = max(periods[0], self.p.bars)

    def nextstart(self) -> None:
        if self.first_bar is None:
            self.first_bar = len(self.strategy) - 1


def run_backtrader(
    plugin: Plugin, window: Window, targets: Targets | None, sizer: Any = None
) -> tuple[Account, OrderLog]:
    """A plain strategy has no `targets`, and its account starts when it can first trade."""
    market = window.market
    named = {feed.p.name: feed for feed in feeds_of(market)}
    feeds = [named.get(ticker) for ticker in market.tickers]
    cerebro = bt.Cerebro(stdstats=False)
    for name, feed in named.items():
        cerebro.adddata(feed, name)
        if not plugin.compilable:
            hide_the_future(feed)
    cerebro.broker = broker = RecordingBroker(window, feeds, supervise=targets is None)
    params = dict(plugin.params)
    if targets is not None and plugin.signal is not None:
        changes = changes_of(targets, plugin.trading, market, window.start)
        rules = window.rules(plugin.trading)
        params["prepared"] = Prepared(
            plugin.signal, plugin.trading, window.start, window.tape, changes, rules, feeds
        )
    else:
        cerebro.p.cheat_on_open = plugin.strategy.next_open is not bt.Strategy.next_open
        first_feed = market.has_bar[:, market.has_bar.any(axis=0).argmax()]
        cerebro.addanalyzer(
            _Starter, bars=int(first_feed[: window.start].sum()) + 1, _name="starter"
        )
    if sizer is not None:
        kind, options = parse_sizer(sizer)
        cerebro.addsizer(kind, **options)
    cerebro.addstrategy(plugin.strategy, **params)
    (strategy,) = cerebro.run()

    fills = np.array(broker.fills, FILL)
    if targets is None:
        starts = [strategy.analyzers.starter.first_bar, *(fills["bar"][:1] - 1)]
        first = min((int(bar) for bar in starts if bar is not None), default=len(market) - 1)
        window = Window(market, max(window.start, first), window.terms)
    fills["bar"] -= window.start
    # A strategy may end the run early with `runstop`. What it holds then stays as it was valued.
    equity = np.pad(broker.equity, (0, len(market) - len(broker.equity)), "edge")[window.start :]
    equity += window.terms.cash - equity[0]  # interest from before a plain strategy was ready
    pending = [broker.describe(order) for order in (*broker.submitted, *broker.pending)]
    rejected = Counter(cause for bar, cause in broker.rejections if bar > window.start)
    return Account(window, equity, fills), OrderLog(
        broker.placed, pending, rejected, None if targets is None else strategy._desk
    )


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
