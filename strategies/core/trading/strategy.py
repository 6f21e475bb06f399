"""The backtrader strategy that trades a signal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from feeds.backtrader_feed import market_of
from feeds.errors import InputError
from feeds.market import Market
from signals.base import BaseSignal
from signals.targets import Targets
from strategies.core.trading.book import CLOSE, LIMIT, OPEN, STOP, STOP_LOSS, Book, Tape
from strategies.core.trading.costs import Costs
from strategies.core.trading.inputs import changes_of, first_target, rules_of, tape_of
from strategies.core.trading.pricing import CostModel, fill_price
from strategies.core.trading.rules import next_look, plan_open, take_fill
from strategies.core.trading.settings import Trading

# A delisted feed has no bar to trade on, so its order names the last close as its price.
_KINDS = {
    OPEN: bt.Order.Market,
    CLOSE: bt.Order.Historical,
    LIMIT: bt.Order.Limit,
    STOP: bt.Order.Stop,
}


class Venue(NamedTuple):
    """Where a strategy trades, from row `start` on. `feeds` is None for a ticker without bars."""

    market: Market
    start: int
    tape: Tape
    costs: CostModel
    cash: float
    feeds: Sequence[Any]


class SignalStrategy(bt.Strategy):
    """Set `signal` and, if you wish, `trading`. It runs in any `Cerebro` with preloaded data.

    It turns on cheat-on-open so that it can size each order from its fill price. The signal never
    sees that open.

    Example:
        from backtests import backtest
        from signals import FilterRule
        from strategies import SignalStrategy, Trading

        class Careful(SignalStrategy):
            signal = FilterRule()
            trading = Trading(stop_loss=0.08)

        backtest(Careful, "MSFT", quick=True)
    """

    signal: BaseSignal
    trading: Trading = Trading()
    params = (("prepared", None),)  # a runner's signal, trading rules, venue and targets

    def _start(self) -> None:
        # Here and not in `start` or `__init__`, which subclasses override without calling ours.
        self._sizes_from_broker = self.p.prepared is None
        self.signal, self.trading, venue, targets = self.p.prepared or self._prepare()
        self._venue: Venue = venue
        self._changes = changes_of(targets, self.trading, venue.market, venue.start)
        self._rules = rules_of(self.trading, venue.cash)
        self.cerebro.p.cheat_on_open = True
        self.broker.set_coo(True)
        self.broker.set_checksubmit(False)
        self._book = Book.flat(len(venue.feeds))
        self._wake, self._clock_line = 1, self.lines.datetime
        self._traded: set[int] = set()
        self._resting: dict[int, tuple[list[Any], list[bt.Order]]] = {}
        super()._start()

    def prenext_open(self) -> None:
        self.next_open()

    def next_open(self) -> None:
        venue, book, rules, tape = self._venue, self._book, self._rules, self._venue.tape
        bar = self._clock_line.lencount - venue.start
        if bar < self._wake:
            return
        for ticker in self._traded:
            held = self.broker.getposition(venue.feeds[ticker]).size
            if held != book.shares[ticker]:
                if not held:  # by a stop, or by an order from a subclass, which counts as one
                    take_fill(bar, ticker, -book.shares[ticker], 0.0, STOP_LOSS, tape, rules, book)
                book.shares[ticker], book.look_at[ticker] = held, bar
        costs = self._brokers_costs(bar) if self._sizes_from_broker else venue.costs
        count = plan_open(
            bar, float(self.broker.getcash()), tape, self._changes, rules, costs, book
        )
        for ticker, kind, reason, shares, quote in book.orders[:count].tolist():
            self._cancel_resting(ticker)
            self._send(ticker, kind, reason, shares, quote)
            # Its price is known, and its stops must be with the broker before this bar is traded.
            take_fill(
                bar, ticker, shares, fill_price(costs, quote, shares), reason, tape, rules, book
            )
            self._traded.add(ticker)
        if rules.stop_loss or rules.take_profit or rules.trailing_stop:
            for ticker in np.flatnonzero((book.shares != 0) & (tape.open[bar] > 0)).tolist():
                self._rest(ticker)
        self._wake = next_look(bar, self._changes, rules, book)

    def _send(
        self, ticker: int, kind: int, reason: int, shares: float, price: float, oco: Any = None
    ) -> bt.Order:
        send, feed = self.buy if shares > 0 else self.sell, self._venue.feeds[ticker]
        return send(feed, abs(shares), price, exectype=_KINDS[kind], oco=oco, reason=reason)

    def _rest(self, ticker: int) -> None:
        """Keep the broker's stop and limit as the book has them. The first one sent wins."""
        wanted = [one for one in self._book.resting[2 * ticker :][:2].tolist() if one[-1] > 0]
        if ticker not in self._resting or self._resting[ticker][0] != wanted:
            self._cancel_resting(ticker)
            sent: list[bt.Order] = []
            for order in wanted:
                sent.append(self._send(*order, *sent[:1]))
            self._resting[ticker] = wanted, sent

    def _cancel_resting(self, ticker: int) -> None:
        for order in self._resting.pop(ticker, ((), []))[1]:
            if order.alive():
                self.cancel(order)

    def _prepare(self) -> tuple[BaseSignal, Trading, Venue, Targets]:
        name = type(self).__name__
        if not self.cerebro._dopreload:
            raise InputError(
                f"{name} needs preloaded data. Leave Cerebro's preload on, and use no exactbars, "
                "live, replayed or resampled feed."
            )
        if not hasattr(self, "signal"):
            raise InputError(f"{name} has no signal. Add a line such as `signal = MySignal()`.")
        market = market_of(self.datas)
        targets = self.signal.targets_on(market)
        start = first_target(targets, self.trading)
        start = len(market) - 1 if start is None else min(start, len(market) - 1)
        terms = CostModel.of(Costs()), self.broker.getcash()
        venue = Venue(market, start, tape_of(market, start), *terms, self.datas)
        return self.signal, self.trading, venue, targets

    def _brokers_costs(self, bar: int) -> CostModel:
        """Size for the dearest costs that someone else's broker could charge on this bar."""
        value, settings = max(self.broker.getvalue(), 1.0), self.broker.p
        commission = min_fee = 0.0
        slippage = float(settings.slip_perc)
        for feed, quote in zip(self._venue.feeds, self._venue.tape.open[bar], strict=True):
            if not np.isnan(quote):
                charge = self.broker.getcommissioninfo(feed).getcommission
                commission = max(commission, charge(value / quote, quote) / value)
                min_fee = max(min_fee, charge(1e-9, quote))
                slippage = max(slippage, settings.slip_fixed / quote)
        return self._venue.costs._replace(
            commission=float(commission), min_fee=float(min_fee), slippage=float(slippage)
        )
