"""Runs a strategy in backtrader."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import backtrader as bt
import numpy as np

from backtests.core.errors import LookAheadError
from backtests.core.progress import hushed, is_hushed
from backtests.core.sparing import handles_spared
from backtests.engine.account import Account
from backtests.engine.broker import CANCEL, Placed, RecordingBroker
from backtests.engine.past_only import Opening, hide_the_future
from backtests.engine.plan import Plan, PlannedOrder
from backtests.engine.remedies import remedy_for
from backtests.engine.simulation import FILL
from backtests.engine.sizers import parse_sizer
from backtests.engine.window import Window
from feeds.backtrader_feed import feeds_of, timeframe_of
from feeds.intervals import Interval
from feeds.market import Market
from signals.targets import Targets
from strategies.core.plugins.plugin import Plugin, ready_on
from strategies.core.trading.strategy import Venue


class _Enough(BaseException):
    """Ends a rerun without the strategy's `stop`, which reports, and can trade no more."""


class _Cerebro(bt.Cerebro):
    until: float  # the last row that is run
    revealed: bool
    opening: Opening | None = None

    @property
    def opens(self) -> bool:
        return bool(self.broker.supervise and (self.p.cheat_on_open or self._timerscheat))

    def _check_timers(self, runstrats: Any, dt0: float, cheat: bool = False) -> None:
        """With `cheat`, this is the first thing to happen on a bar."""
        if cheat:
            broker = self.broker
            broker.note_edits()
            if len(broker.equity) > self.until:
                raise _Enough
            # A resampled feed gives its unfinished bar a turn of its own.
            if len(broker.equity) == len(broker.window.market):
                broker.finish()
            broker.is_at_open = broker.waiting is None
            if self.opens:
                opened = (feed for feed in self.datas if len(feed) and feed.datetime[0] == dt0)
                self.opening = Opening(opened, self.revealed)
        if self._pretimers:
            super()._check_timers(runstrats, dt0, cheat)

    def _brokernotify(self) -> None:
        if self.opening:
            self.opening.end()
            self.opening = None
        super()._brokernotify()

    def _runonce(self, runstrats: Any) -> None:
        super()._runonce(runstrats)
        self._finish()

    def _runnext(self, runstrats: Any) -> None:
        super()._runnext(runstrats)
        self._finish()

    def _finish(self) -> None:
        self.broker.note_edits()
        self.broker.finish()
        if is_hushed():
            raise _Enough


@dataclass(frozen=True, eq=False)
class BacktraderJob:
    """A strategy without `targets` has an account only from when it can first trade."""

    plugin: Plugin
    window: Window
    targets: Targets | None
    sizer: Any = None
    intervals: tuple[Interval, ...] = ()  # of further, resampled feeds

    def run(self) -> "BacktraderRun":
        job = self
        if self.targets is None and self.window.tape.flow:  # deposits wait until it can trade
            with hushed():
                job = replace(self, window=replace(self.window, start=self._start(self._ran())))
        return job._outcome(job._ran())

    def _start(self, cerebro: _Cerebro) -> int:
        window = self.window
        ready = ready_on(cerebro) if self.targets is None else window.start
        first_fill = [bar - 1 for bar, *_ in cerebro.broker.fills[:1]]
        return max(
            window.start, min([len(window.market) - 1 if ready is None else ready, *first_fill])
        )

    def _outcome(self, cerebro: _Cerebro) -> "BacktraderRun":
        broker, market, start = cerebro.broker, self.window.market, self._start(cerebro)
        fills = np.array(broker.fills, FILL)
        window = Window(market, start, broker.terms_met(broker.feeds, fills))
        fills["bar"] -= window.start
        # A strategy may end the run early with `runstop`. What it holds then stays as valued.
        equity = np.pad(broker.equity, (0, len(market) - len(broker.equity)), "edge")
        equity = equity[window.start :] + (window.terms.cash - equity[window.start])
        rejected = Counter(cause for bar, cause in broker.rejections if bar > start or not bar)
        account = Account(window, equity, fills, broker.book, self.plugin.trading)
        if broker.is_geared:  # backtrader makes no margin call, so the baselines get room too
            leverage = max(1.0, 2 * float(np.abs(account.weights).sum(axis=1).max()))
            account = replace(
                account, trading=account.trading.model_copy(update={"leverage": leverage})
            )
        units = np.array([1.0 if feed is None else broker.units(feed) for feed in broker.feeds])
        logs = broker.placed, broker.waiting or [], rejected
        return BacktraderRun(self, account, *logs, units, broker.in_words(), cerebro.opens)

    def orders(self, market: Market, until: int, revealed: bool = False) -> list[Placed]:
        """On other prices, to the close of row `until`. `revealed` shows a bar at its open."""
        job = replace(self, window=replace(self.window, market=market))
        return job._ran(until=until, revealed=revealed).broker.placed

    def _ran(self, until: float = np.inf, revealed: bool = False) -> _Cerebro:
        window, plugin, cerebro = self.window, self.plugin, _Cerebro(stdstats=False)
        cerebro.until, cerebro.revealed = until, revealed
        named = {feed.p.name: feed for feed in feeds_of(window.market)}
        feeds = [named.get(ticker) for ticker in window.market.tickers]
        for name, feed in named.items():
            cerebro.adddata(feed, name)
            if not plugin.compilable:
                hide_the_future(feed)
        for interval in self.intervals:
            for name, feed in named.items():
                cerebro.resampledata(feed, f"{name}_{interval}", **timeframe_of(interval))
        cerebro.broker = broker = RecordingBroker(window, feeds, supervise=self.targets is None)
        plugin.set_up(cerebro, resamples=not self.intervals)
        if self.sizer is not None:
            kind, options = parse_sizer(self.sizer)
            cerebro.addsizer(kind, **options)
        terms = window.tape, window.costs, window.terms.cash, feeds, broker.book
        venue = Venue(window.market, window.start, *terms, broker.match_orders, broker.pay_in)
        try:
            names = vars(plugin.source.module()) if plugin.source and is_hushed() else {}
            with suppress(_Enough), handles_spared(names):
                plugin.run_in(cerebro, venue, self.targets)
        except ZeroDivisionError as error:
            if cerebro.opening and not cerebro.revealed:
                raise LookAheadError(
                    f"{plugin.name} divides by this bar's volume or range at its open, when there "
                    "is none yet. Use [-1] there, or decide in `next`."
                ) from error
            raise remedy_for(error, plugin, len(cerebro.datas)) or error from None
        except (AttributeError, LookupError, NameError) as error:
            if remedy := remedy_for(error, plugin, len(cerebro.datas)):
                raise remedy from None
            raise
        return cerebro


@dataclass(frozen=True, eq=False)
class BacktraderRun:
    """An account, and the orders behind it. Their bars are rows of the whole market."""

    job: BacktraderJob
    account: Account
    placed: list[Placed]
    pending: list[Placed]  # still alive after the last close
    rejected: Counter[str]  # by cause
    units: np.ndarray  # in a contract of each ticker
    own_terms: list[str]  # in words
    sees_opens: bool  # whether a plain strategy had a turn before each bar's orders were filled

    def plan(self) -> Plan:
        """backtrader cannot be resumed, so what is sent at an open takes a run of one bar more."""
        own, pending, window, targets = (
            self.account,
            self.pending,
            self.job.window,
            self.job.targets,
        )
        if targets or any(order.at_open for order in self.placed):
            later = {
                "window": window.one_bar_on(own.trading),
                "targets": targets and targets.one_bar_on(),
            }
            ahead = replace(self.job, **later).run()  # type: ignore[arg-type]
            if targets:
                return Plan.of_fills(window, ahead.account, ahead.account.balance[-1])
            sent = [one for one in ahead.placed if one.at_open and one.bar == len(window.market)]
            gone = {(one.ticker, one.shares) for one in sent if one.kind == CANCEL}
            pending = [one for one in pending if (one.ticker, one.shares) not in gone]
            pending += [one for one in sent if one.kind != CANCEL]
        orders = [
            PlannedOrder(
                one.ticker, own.shares[one.ticker] + one.follows, one.shares, kind=one.kind.lower(),
                price=one.price, follows_entry=bool(one.follows),
            )
            for one in pending
        ]  # fmt: skip
        return Plan(own.window, own.shares, orders, own.balance[-1], units=self.units)
