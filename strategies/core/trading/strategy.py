"""The backtrader strategy that trades a signal."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from feeds.backtrader_feed import market_of
from feeds.errors import InputError
from feeds.market import Market
from signals.base import BaseSignal
from signals.targets import Targets
from strategies.core.trading.book import (
    CLOSE,
    ENTRY_ORDER,
    LIMIT,
    OPEN,
    ORDER,
    STOP,
    STOP_LOSS,
    Book,
    Tape,
)
from strategies.core.trading.costs import Costs
from strategies.core.trading.inputs import tape_of
from strategies.core.trading.playbook import Playbook, first_target
from strategies.core.trading.pricing import CostModel, fill_price, impact_at
from strategies.core.trading.rules import next_look, plan, take_fill, trades_at_close
from strategies.core.trading.settings import Trading
from strategies.core.trading.stops import touched

_KINDS = {OPEN: bt.Order.Market, LIMIT: bt.Order.Limit, STOP: bt.Order.Stop}


class Ruled(NamedTuple):
    """An order of the trading rules: a row of `ORDER`. backtrader's carries it as `info.ruled`."""

    ticker: int
    kind: int
    reason: int
    shares: float
    quote: float
    stop: float = np.nan


class Venue(NamedTuple):
    """Where a strategy trades, from row `start` on. `feeds` is None for a ticker without bars."""

    market: Market
    start: int
    tape: Tape
    costs: CostModel
    cash: float
    feeds: Sequence[Any]
    book: Book
    match_orders: Callable[[], None]  # fills, at once, the waiting orders that this bar fills
    pay_in: Callable[[], None] = lambda: None  # this bar's deposit, ahead of its orders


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
        self._playbook = Playbook.of(targets, self.trading, venue.market, venue.start, venue.cash)
        self.cerebro.p.cheat_on_open = True
        self.broker.set_coo(True)
        self.broker.set_checksubmit(False)
        self._wake, self._clock_line, self._costs = 1, self.lines.datetime, venue.costs
        self._traded: set[int] = set()
        self._resting: dict[int, tuple[list[Ruled], list[bt.Order]]] = {}
        super()._start()

    def _stop(self) -> None:
        self._catch_up(self._clock_line.lencount - self._venue.start)
        super()._stop()

    def prenext_open(self) -> None:
        self.next_open()

    def next_open(self) -> None:
        venue = self._venue
        bar = self._clock_line.lencount - venue.start
        if bar < self._wake and (bar < 1 or self.broker.getcash() >= 0):
            return
        book, tape, (changes, _, overlay) = venue.book, venue.tape, self._playbook
        if self._sizes_from_broker:
            self._costs = self._brokers_costs(bar)
        self._catch_up(bar - 1)
        if tape.flow:
            venue.pay_in()
        self._trade(bar, OPEN)
        if overlay is not None:
            for ticker in np.flatnonzero((book.shares != 0) & (tape.open[bar] > 0)).tolist():
                self._rest(ticker)
            for ticker in np.flatnonzero(book.resting["price"][:, ENTRY_ORDER] > 0).tolist():
                self._enter_within(bar, ticker)
            if trades_at_close(overlay):
                venue.match_orders()
                self._catch_up(bar)
                self._trade(bar, CLOSE)
        self._wake = next_look(tape, changes, book)

    def _trade(self, bar: int, moment: int) -> None:
        venue, cash = self._venue, float(self.broker.getcash())
        count = plan(bar, moment, cash, venue.tape, *self._playbook, self._costs, venue.book)
        for order in map(Ruled._make, venue.book.orders[:count].tolist()):
            self._cancel_resting(order.ticker)
            # Its price is known, and its stops must be with the broker before this bar is traded.
            price = self._enter_in_book(bar, order)
            self._send(order, None if order.kind == OPEN else price)

    def _enter_within(self, bar: int, ticker: int) -> None:
        """backtrader would not make a bracket's stop live until the bar after its entry."""
        venue = self._venue
        for which in range(3):
            if quote := touched(bar, ticker, which, venue.tape, venue.book):
                order = Ruled(*venue.book.resting[ticker, which].tolist())._replace(quote=quote)
                self._send(order, self._enter_in_book(bar, order))

    def _enter_in_book(self, bar: int, order: Ruled) -> float:
        tape, price, (_, rules, overlay) = self._venue.tape, order.quote, self._playbook
        if order.kind != LIMIT:
            price = fill_price(self._costs, price, order.shares, impact_at(tape, bar, order.ticker))
        record = np.array(tuple(order), ORDER)[()]
        take_fill(bar, record, price, tape, rules, overlay, self._costs, self._venue.book)
        self._traded.add(order.ticker)
        return price

    def _catch_up(self, bar: int) -> None:
        """Enter what the broker has done by itself up to this bar."""
        book = self._venue.book
        for ticker in self._traded:
            held = self.broker.getposition(self._venue.feeds[ticker]).size
            if held != book.shares[ticker]:
                for order, sent in zip(*self._resting.get(ticker, ((), ())), strict=True):
                    if sent.status == sent.Completed:
                        self._enter_in_book(bar, order)
                self._cancel_resting(ticker)
                if (
                    book.shares[ticker] and not held
                ):  # by a subclass's order, which counts as a stop
                    self._enter_in_book(
                        bar, Ruled(ticker, STOP, STOP_LOSS, -book.shares[ticker], 0.0)
                    )
                book.shares[ticker], book.look_at[ticker] = held, bar + 1

    def _send(self, order: Ruled, fill: float | None = None, oco: Any = None) -> bt.Order:
        """With `fill`, at that price: backtrader has no order that fills later in the same bar."""
        send, feed = self.buy if order.shares > 0 else self.sell, self._venue.feeds[order.ticker]
        kind = _KINDS[order.kind] if fill is None else bt.Order.Historical
        return send(
            feed, abs(order.shares), fill or order.quote, exectype=kind, oco=oco, ruled=order
        )

    def _rest(self, ticker: int) -> None:
        """Keep the broker's stop and limit as the book has them. The first one sent wins."""
        exits = map(Ruled._make, self._venue.book.resting[ticker, ENTRY_ORDER + 1 :].tolist())
        wanted = [order for order in exits if order.quote > 0 and order.shares]
        if ticker not in self._resting or repr(self._resting[ticker][0]) != repr(wanted):  # NaN too
            self._cancel_resting(ticker)
            sent: list[bt.Order] = []
            for order in wanted:
                sent.append(self._send(order, None, *sent[:1]))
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
        if self.trading.leverage > 1:
            raise InputError(
                f"{name} borrows, and backtrader's own broker lends nothing. Run it with "
                "`backtests.backtest`, or keep leverage at 1."
            )
        market = market_of(self.datas)
        targets = self.signal.targets_on(market)
        start = first_target(targets, self.trading)
        start = len(market) - 1 if start is None else min(start, len(market) - 1)
        tape, terms = tape_of(market, start), (CostModel.of(Costs()), self.broker.getcash())
        venue = Venue(market, start, tape, *terms, self.datas, Book.flat(tape), self.broker.next)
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
