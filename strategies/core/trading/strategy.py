"""The backtrader strategy that trades a signal."""

from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from feeds.backtrader_feed import market_of
from feeds.errors import InputError
from signals.targets import AnySignal, compute_targets
from strategies.core.trading.costs import Costs
from strategies.core.trading.inputs import changes_of, first_target, rules_of, tape_of
from strategies.core.trading.rules import (
    DELISTED,
    TAKE_PROFIT,
    Changes,
    Rules,
    Tape,
    new_book,
    plan_open,
)
from strategies.core.trading.settings import Trading


class Prepared(NamedTuple):
    """What a runner has worked out already. `feeds` is None for a ticker without bars."""

    signal: AnySignal
    trading: Trading
    start: int
    tape: Tape
    changes: Changes
    rules: Rules
    feeds: list[Any]


class SignalStrategy(bt.Strategy):
    """Set `signal` and, if you wish, `trading`. It runs in any `Cerebro` with preloaded data.

    It turns on cheat-on-open so that it can size each order from its fill price. The signal never
    sees that open.
    """

    signal: AnySignal
    trading: Trading = Trading()
    params = (("prepared", None),)

    def _start(self) -> None:
        # Here and not in `start` or `__init__`, which subclasses override without calling ours.
        self._sizes_from_broker = self.p.prepared is None
        self._prepared: Prepared = self.p.prepared or self._prepare()
        self.signal, self.trading = self._prepared.signal, self._prepared.trading
        self.cerebro.p.cheat_on_open = True
        self.broker.set_coo(True)
        self.broker.set_checksubmit(False)
        self._desk = new_book(len(self._prepared.feeds))
        self._wake, self._clock_line = 1, self.lines.datetime
        self._traded: set[int] = set()
        self._resting: dict[int, tuple[tuple[float, ...], list[bt.Order]]] = {}
        super()._start()

    def prenext_open(self) -> None:
        self.next_open()

    def next_open(self) -> None:
        prepared, desk = self._prepared, self._desk
        bar = self._clock_line.lencount - prepared.start
        if bar < self._wake:
            return
        for ticker in self._traded:
            held = self.broker.getposition(prepared.feeds[ticker]).size
            if held != desk.shares[ticker]:  # a stop, or an order from a subclass
                desk.shares[ticker], desk.look_at[ticker] = held, bar
        rules = self._brokers_rules(bar) if self._sizes_from_broker else prepared.rules
        count, self._wake = plan_open(
            bar, float(self.broker.getcash()), prepared.tape, prepared.changes, rules, desk
        )
        for ticker, shares, quote, reason in desk.orders[:count].tolist():
            self._cancel_resting(ticker)
            # A delisted feed has no bar to trade on, so it is given up at its last close.
            kind = bt.Order.Historical if reason == DELISTED else bt.Order.Market
            self._order(ticker, shares, exectype=kind, price=quote, reason=reason)
            desk.shares[ticker] += shares
            self._traded.add(ticker)
        if rules.stop_loss or rules.take_profit or rules.trailing_stop:
            for ticker in np.flatnonzero(desk.shares).tolist():
                if not np.isnan(prepared.tape.open[bar, ticker]):
                    self._protect(ticker)

    def _order(self, ticker: int, shares: float, **details: Any) -> bt.Order:
        send = self.buy if shares > 0 else self.sell
        return send(data=self._prepared.feeds[ticker], size=abs(shares), **details)

    def _protect(self, ticker: int) -> None:
        """Rest a stop and a target at the book's levels. The stop goes first, so it wins."""
        entry, shares = self._desk.book[ticker], float(self._desk.shares[ticker])
        stop, limit = np.nan_to_num([entry["stop"], entry["limit"]]).tolist()
        if ticker in self._resting and self._resting[ticker][0] == (shares, stop, limit):
            return
        self._cancel_resting(ticker)
        orders: list[bt.Order] = []
        for kind, price, reason in (
            (bt.Order.Stop, stop, int(entry["stop_reason"])),
            (bt.Order.Limit, limit, TAKE_PROFIT),
        ):
            if price > 0:
                other = orders[0] if orders else None
                orders.append(
                    self._order(
                        ticker, -shares, exectype=kind, price=price, oco=other, reason=reason
                    )
                )
        self._resting[ticker] = (shares, stop, limit), orders

    def _cancel_resting(self, ticker: int) -> None:
        for order in self._resting.pop(ticker, ((), []))[1]:
            if order.alive():
                self.cancel(order)

    def _prepare(self) -> Prepared:
        name = type(self).__name__
        if not self.cerebro._dopreload:
            raise InputError(
                f"{name} needs preloaded data. Leave Cerebro's preload on, and use no exactbars, "
                "live, replayed or resampled feed."
            )
        if not hasattr(self, "signal"):
            raise InputError(f"{name} has no signal. Add a line such as `signal = MySignal()`.")
        market = market_of(self.datas)
        targets = compute_targets(self.signal, market)
        start = first_target(targets, self.trading)
        start = len(market) - 1 if start is None else min(start, len(market) - 1)
        rules = rules_of(self.trading, Costs(), self.broker.getcash())
        changes = changes_of(targets, self.trading, market, start)
        return Prepared(
            self.signal, self.trading, start, tape_of(market, start), changes, rules, self.datas
        )

    def _brokers_rules(self, bar: int) -> Rules:
        """Size for the dearest costs that someone else's broker could charge on this bar."""
        value, settings = max(self.broker.getvalue(), 1.0), self.broker.p
        commission = min_fee = 0.0
        slippage = float(settings.slip_perc)
        for feed, quote in zip(self._prepared.feeds, self._prepared.tape.open[bar], strict=True):
            if not np.isnan(quote):
                charge = self.broker.getcommissioninfo(feed).getcommission
                commission = max(commission, charge(value / quote, quote) / value)
                min_fee = max(min_fee, charge(1e-9, quote))
                slippage = max(slippage, settings.slip_fixed / quote)
        return self._prepared.rules._replace(
            commission=float(commission), min_fee=float(min_fee), slippage=float(slippage)
        )
