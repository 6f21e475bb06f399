"""backtrader's broker, charging our costs and keeping a record of all that it does."""

from collections import deque
from functools import partial
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from backtests.engine.own_terms import OwnTermsBroker
from backtests.engine.window import Window
from feeds.errors import InputError
from strategies.core.trading import book, pricing, rules
from strategies.core.trading.strategy import Ruled

MOST_EXPOSURE = 2.0  # a margin account's usual limit; backtrader alone lets shorts grow without end

CANCEL = "Cancel"  # the kind of a `Placed` that takes an order back

_NO_CASH = (
    "cost more than the cash at hand (backtrader sizes at the close and ignores costs and the "
    "overnight gap: aim at about 95%, and sell before you buy)"
)
_BY_KIND = {  # the book's kind, and the reason of an exit
    bt.Order.Close: (book.CLOSE, book.SIGNAL),
    bt.Order.Stop: (book.STOP, book.STOP_LOSS),
    bt.Order.StopLimit: (book.STOP, book.STOP_LOSS),
    bt.Order.StopTrail: (book.STOP, book.TRAILING_STOP),
    bt.Order.StopTrailLimit: (book.STOP, book.TRAILING_STOP),
    bt.Order.Limit: (book.LIMIT, book.TAKE_PROFIT),
}


class Placed(NamedTuple):
    """An order as it was sent, at the close of `bar` or at its open. Contracts are in units."""

    bar: int
    at_open: bool
    ticker: int
    kind: str
    shares: float
    price: float
    follows: float  # the shares of the bracket's entry, while that is still waiting


class RecordingBroker(OwnTermsBroker):
    """Bars are rows of the whole market. No order fills until after the window's first close.

    With `supervise`, for a strategy that does not use our rules, it also limits shorts, gives up
    delisted holdings, keeps to the members and stops at ruin.
    """

    def __init__(self, window: Window, feeds: list[Any], supervise: bool) -> None:
        super().__init__(window, may_set=supervise)
        self.supervise, self.feeds = supervise, feeds
        self.tickers = {id(feed): ticker for ticker, feed in enumerate(feeds)}
        self.whole = Window(window.market, 0, window.terms)
        self.equity: list[float] = []
        self.fills: list[tuple[Any, ...]] = []
        self.placed: list[Placed] = []
        self.waiting: list[Placed] | None = None  # the orders that outlived the bars
        self.rejections: list[tuple[int, str]] = []
        self.book = book.Book.flat(window.tape)
        self._earns = bool(self.whole.cash_return.any())
        self._short_value, self._ruined, self._interest, self._cash_left = 0.0, False, 0.0, 0.0
        self._quote: float | None = None
        self._trying: bt.Order = None
        self._is_matching = self.is_at_open = False
        self._sent: dict[int, tuple[Any, ...]] = {}  # the terms of each live order, as last seen
        self._entered: dict[int, tuple[float, float, float]] = {}  # this bar, since an order's fill
        self._is_capped = supervise and bool(len(window.tape.most_shares))
        if self._is_capped:
            self.p.filler = self._fillable

    # A resampled feed stands for its ticker. Its own bars would fill an order at a past open.
    def buy(self, owner: Any, data: Any, *given: Any, **named: Any) -> bt.Order:
        return super().buy(owner, _traded(data), *given, **named)

    def sell(self, owner: Any, data: Any, *given: Any, **named: Any) -> bt.Order:
        return super().sell(owner, _traded(data), *given, **named)

    def getposition(self, data: Any) -> bt.Position:
        return self.positions[_traded(data)]

    def get_value(self, datas: Any = None, *given: Any, **named: Any) -> float:
        return super().get_value(datas and list(map(_traded, datas)), *given, **named)

    getvalue = get_value

    def submit(self, order: bt.Order, check: bool = True) -> bt.Order:
        if order.exectype == bt.Order.Historical and "ruled" not in order.info:
            raise InputError(
                "The strategy sends a Historical order, which names its own fill price. "
                "Use a market, limit or stop order."
            )
        if self.waiting is None:
            self.placed.append(self.describe(order))
            self._sent[order.ref] = _terms(order)
        return super().submit(order, check)

    def cancel(self, order: bt.Order, bracket: bool = False) -> bool:
        if not self._is_matching and self.waiting is None and order in self.pending:
            # backtrader may fill a close order late, once the next session has begun.
            if order.pannotated and order.data.datetime[0] > order.dteos:
                return False
            self.placed.append(self.describe(order)._replace(kind=CANCEL))
        return super().cancel(order, bracket)

    def note_edits(self) -> None:
        """An order that was changed where it lay counts as taken back and sent again."""
        for order in (*self.submitted, *self.pending) if self.supervise else ():
            terms = _terms(order)
            if self.waiting is None and self._sent.get(order.ref, terms) != terms:
                self._sent[order.ref], edited = terms, self.describe(order)
                self.placed += [edited._replace(kind=CANCEL), edited]

    def finish(self) -> None:
        """What is sent after the last bar, as in `stop`, is no decision."""
        if self.waiting is None:
            self.waiting = [self.describe(order) for order in (*self.submitted, *self.pending)]

    def describe(self, order: bt.Order) -> Placed:
        at_open, units = self.is_at_open, self.units(order.data)
        price = 0.0 if order.exectype in (bt.Order.Market, bt.Order.Close) else order.created.price
        ticker, kind = self._ticker(order.data), order.getordername()
        follows = order.parent.size if order.parent is not None and order.parent.alive() else 0.0
        bar = len(self.equity) - (not at_open)
        shares = order.executed.remsize * units
        return Placed(bar, at_open, ticker, kind, shares, price, follows * units)

    def notify(self, order: bt.Order) -> None:
        if order.status in (order.Margin, order.Rejected):
            cause = _NO_CASH if order.status == order.Margin else "belonged to a rejected bracket"
            self.rejections.append((len(self.equity), order.info.get("refusal", cause)))
        super().notify(order)

    def next(self) -> None:
        bar, window = len(self.equity), self.window
        if self.waiting is not None:
            return
        self.note_edits()
        self.set_coc(self.p.coc)
        if self.supervise and self.has_begun and self.cash != self._cash_left:
            self.add_cash(self.cash)
        self.has_begun = True
        if window.tape.flow:
            self.pay_in()
        if self.supervise:
            self._close_what_must_close(bar)
        self.match_orders()
        self.is_at_open = False
        self._cash_left = self.cash = self.cash + self._interest
        self._revalue()
        self.equity.append(
            self._value / self.book.status[0].units if window.tape.flow else self._value
        )
        self._interest, cash, costs = 0.0, self.cash, window.costs
        if self.schemes:
            cash -= (self._valuelever - self._value) * ("margin_rate" in window.terms.typed)
            costs = costs._replace(borrow_rate=0.0) if self.borrows_by_itself else costs
        is_running = window.start <= bar < len(window.market) - 1 and self._value > 0
        if is_running and (self._earns or self._short_value or cash < 0):
            self._interest = pricing.carry(
                costs, self.whole.rates, bar + 1, cash, self._short_value
            )

    def match_orders(self) -> None:
        if self.pending or self.submitted or self._toactivate or self.schemes:
            self._is_matching = True
            super().next()
            self._is_matching, self._entered = False, {}
            if self.supervise:  # trailing stops have moved, and some orders are partly filled
                self._sent = {one.ref: _terms(one) for one in (*self.submitted, *self.pending)}

    def _bracketize(self, order: bt.Order, cancel: bool = False) -> None:
        """A bracket's exits are live from its entry on. backtrader would wait for the next bar.

        A bar does not tell the order of its high and low, so the worse is assumed, as in our rules.
        """
        super()._bracketize(order, cancel)
        if self._toactivate and order.exectype != bt.Order.Close and not cancel:
            data, entry = order.data, self._quote or order.executed.price
            first, high, low = data.tick_open or data.open[0], data.high[0], data.low[0]
            if data.tick_open:
                high = low = first
            elif order.exectype == bt.Order.Limit and entry != first:
                sure = sorted((entry, data.close[0]))
                high, low = (sure[1], low) if order.isbuy() else (high, sure[0])
            exits = [one for one in self._toactivate if one.parent == order]
            is_stopped = any(
                _BY_KIND.get(one.exectype, (None,))[0] == book.STOP
                and (high >= one.created.price if one.isbuy() else low <= one.created.price)
                for one in exits
            )
            for one in exits:
                self._toactivate.remove(one)
                one.activate()
                comes_late = is_stopped and one.exectype == bt.Order.Limit
                self._entered[one.ref] = (entry,) * 3 if comes_late else (entry, high, low)

    def pay_in(self) -> None:
        window = self.window
        bar = len(self.equity) - window.start
        if bar >= window.tape.flow_bars[self.book.status[0].next_flow]:
            self.book.shares[:] *= not self.supervise
            for feed, position in self.positions.items() if self.supervise else ():
                if position.size:
                    self.book.shares[self._ticker(feed)] = position.size * self.units(feed)
            self.cash += rules.pay_in(bar, self.cash, window.tape, window.costs, self.book)
            if self.supervise and self.cash < 0:
                self._raise_cash(len(self.equity))

    def _raise_cash(self, bar: int) -> None:
        """For a withdrawal, from all the long positions alike."""
        opens, costs = self.whole.tape.open[bar], self.window.costs
        longs = np.flatnonzero((self.book.shares > 0) & (opens > 0)).tolist()
        if len(longs):
            prices = [self._slipped(at, opens[at], -self.book.shares[at]) for at in longs]
            worth = self.book.shares[longs] @ prices * (1 - costs.commission - costs.sell_tax)
            part = min((len(longs) * costs.min_fee - self.cash) / worth * (1 + 1e-9), 1.0)
            for at in longs:
                self._force(
                    Ruled(at, book.OPEN, book.CASH_FLOW, -part * self.book.shares[at], opens[at])
                )
            waiting: Any = self.submitted
            self.submitted: Any = deque()
            self.match_orders()  # so that its own orders are checked against the new cash
            self.submitted = waiting

    def _force(self, order: Ruled) -> None:
        send, owner = self.buy if order.shares > 0 else self.sell, self.cerebro.runningstrats[0]
        price, feed = (
            self._slipped(order.ticker, order.quote, order.shares),
            self.feeds[order.ticker],
        )
        send(
            owner, feed, abs(order.shares) / self.units(feed), price,
            exectype=bt.Order.Historical, _checksubmit=False, ruled=order,
        )  # fmt: skip

    def _fillable(self, order: bt.Order, price: float, ago: int) -> float:
        most = self.whole.tape.most_shares[len(self.equity), self._ticker(order.data)]
        most /= self.units(order.data)
        return min(abs(order.executed.remsize), np.inf if "ruled" in order.info else most)

    def _revalue(self) -> None:
        """What backtrader's `_get_value` comes to for unlevered shares, at a fifth of its cost."""
        value = self._short_value = 0.0
        for feed, position in self.positions.items():
            if position.size:
                held = position.size * feed.lines.close[0]
                value += held
                if held < 0 and self.getcommissioninfo(feed).stocklike:
                    self._short_value -= held
        if self.schemes or not self.p.shortcash:
            self._get_value()
            return
        self._valuemkt = self._valuemktlever = value
        self._value = self._valuelever = self.cash + value
        self._fundval = self._value / self._fundshares

    def _ticker(self, feed: Any) -> int:
        return self.tickers[id(feed)]

    def _is_barred(self, ticker: int) -> bool:
        members = self.window.market.members
        return members is not None and not members[max(len(self.equity) - 1, 0), ticker]

    def _close_what_must_close(self, bar: int) -> None:
        self._ruined |= self._value <= 0
        for feed, position in list(self.positions.items()):
            if not position.size:
                continue
            ticker = self._ticker(feed)
            gone = bar >= self.whole.tape.delisted_at[ticker]
            quote = self.whole.tape.mark[bar, ticker] if gone else self.whole.tape.open[bar, ticker]
            if gone or ((self._ruined or self._is_barred(ticker)) and not np.isnan(quote)):
                reason = book.DELISTED if gone else book.RUIN if self._ruined else book.NOT_MEMBER
                self._force(
                    Ruled(
                        ticker, book.OPEN, reason, -position.size * self.units(feed), float(quote)
                    )
                )

    def _try_exec(self, order: bt.Order) -> None:
        # On a holiday or in a halt a feed still shows a bar, and backtrader would fill against it.
        is_open = self.whole.tape.open[len(self.equity), self._ticker(order.data)] > 0
        if is_open or order.exectype == bt.Order.Historical:
            self._quote, self._trying = None, order
            order.data.rest_of_bar = self._entered.get(order.ref)
            super()._try_exec(order)
            order.data.rest_of_bar = None

    def _slipped(self, ticker: int, quote: float, shares: float) -> float:
        tape, bar, costs, impact = self.whole.tape, len(self.equity), self.window.costs, 0.0
        if len(tape.impact):
            impact = tape.impact[bar, ticker]
        if self.slips_by_itself:
            costs = costs._replace(slippage=0.0)
        return pricing.fill_price(costs, float(quote), float(shares), impact)

    def _slipped_on(self, order: bt.Order, quote: float, own: Any = None) -> Any:
        """`own` gives the price by backtrader's rule, or None for no fill."""
        shares, self._quote = order.executed.remsize, quote
        if self._is_capped:
            shares = np.sign(shares) * self._fillable(order, quote, 0)
        price = own() if own and self.slips_by_itself else quote
        ticker, units = self._ticker(order.data), self.units(order.data)
        return price and self._slipped(ticker, price, shares * units)

    def _slip_up(self, pmax: float, price: float, doslip: bool = True, lim: bool = False) -> Any:
        """Our slippage is not cut to the bar's range, but stops at a limit order's limit."""
        own = partial(super()._slip_up, pmax, price, doslip, lim)
        fill = self._slipped_on(self._trying, price, own)
        return min(fill, pmax) if lim and not self.slips_by_itself else fill

    def _slip_down(self, pmin: float, price: float, doslip: bool = True, lim: bool = False) -> Any:
        own = partial(super()._slip_down, pmin, price, doslip, lim)
        fill = self._slipped_on(self._trying, price, own)
        return max(fill, pmin) if lim and not self.slips_by_itself else fill

    def _execute(self, order: bt.Order, ago: Any = None, price: Any = None, **details: Any) -> Any:
        if ago is None or price is None:
            return super()._execute(order, ago, price, **details)
        if order.exectype == bt.Order.Close:
            price = self._slipped_on(order, price)
        before, done = self.positions[order.data].size, order.executed
        # backtrader adds the interest of a short to its last fee, and our trades count it apart.
        charged, left = done.comm + self.d_credit.get(order.data, 0.0), done.remsize
        if refusal := self._refusal(order, before, price):
            order.addinfo(refusal=refusal)
            order.margin()
            self.notify(order)
            self._ococheck(order)
            return self._bracketize(order, cancel=True)
        kind, reason = _BY_KIND.get(order.exectype, (book.OPEN, book.SIGNAL))
        quote, stop, loan = (
            self._quote or price,
            order.created.price if kind == book.STOP else np.nan,
            0.0,
        )
        if "ruled" in order.info:  # the rules keep to their leverage; backtrader lends nothing
            _, kind, reason, _, planned, stop = order.info.ruled
            quote = planned if order.exectype == bt.Order.Historical else quote
            loan = 2 * max(abs(left) * price * 1.2 + self.window.costs.min_fee - self.cash, 0.0)
        self.cash += loan
        super()._execute(order, ago, price, **details)
        self.cash -= loan
        after, charged, moved = (
            self.positions[order.data].size,
            done.comm + self.d_credit.get(order.data, 0.0) - charged,
            left - done.remsize,
        )
        for shares in (-before, after) if before * after < -1e-12 * before**2 else (moved,):
            if shares:
                where = (len(self.equity), self._ticker(order.data), kind, reason)
                fee, units = charged * shares / moved, self.units(order.data)
                self.fills.append((*where, shares * units, price, quote, fee, stop))
        return None

    def _refusal(self, order: bt.Order, held: float, price: float) -> str | None:
        if len(self.equity) <= self.window.start:
            return "came before the start"
        if not self.supervise or "ruled" in order.info:
            return None
        if self._ruined:
            return "came after the account was ruined"
        after = held + order.executed.remsize
        if abs(after) <= abs(held) and after * held >= 0:
            return None
        if self._is_barred(self._ticker(order.data)):
            return "would have held a ticker that was no member"
        scheme, marks = (
            self.getcommissioninfo(order.data),
            self.whole.tape.mark[len(self.equity) - 1],
        )
        if not (scheme.stocklike and (after < 0 or self._short_value)):
            return None
        others = sum(
            abs(position.size) * marks[self._ticker(feed)]
            for feed, position in self.positions.items()
            if feed is not order.data and position.size
        )
        most = MOST_EXPOSURE * scheme.p.leverage
        if others + abs(after) * price > most * self._value:
            return f"would have held more than {most:g} times the account's equity"
        return None


def _terms(order: bt.Order) -> tuple[Any, ...]:
    return order.exectype, order.created.price, order.created.pricelimit, order.executed.remsize


def _traded(feed: Any) -> Any:
    return feed.data if feed._clone else feed
