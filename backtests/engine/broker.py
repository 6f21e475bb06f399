"""backtrader's broker, charging our costs and keeping a record of all that it does."""

from collections import deque
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from backtests.engine.window import Window
from feeds.backtrader_feed import day_numbers
from feeds.errors import InputError
from strategies.core.trading import book, pricing, rules
from strategies.core.trading.strategy import Ruled

MOST_EXPOSURE = 2.0  # a margin account's usual limit; backtrader alone lets shorts grow without end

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
    """An order as it was sent, at the close of `bar` or at its open."""

    bar: int
    at_open: bool
    ticker: int
    kind: str
    shares: float
    price: float
    follows: float  # the shares of the bracket's entry, while that is still waiting


class _Commission(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED), ("costs", None))

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return pricing.fee(self.p.costs, float(price), float(size))


class RecordingBroker(bt.brokers.BackBroker):
    """Bars are rows of the whole market. No order fills until after the window's first close.

    With `supervise`, for a strategy that does not use our rules, it also limits shorts, gives up
    delisted holdings, keeps to the members and stops at ruin.
    """

    def __init__(self, window: Window, feeds: list[Any], supervise: bool) -> None:
        super().__init__()
        self.window, self.supervise = window, supervise
        self._feeds = feeds
        self.tickers = {id(feed): ticker for ticker, feed in enumerate(feeds)}
        self.whole = Window(window.market, 0, window.terms)
        self.commission = _Commission(costs=window.costs)
        self.equity: list[float] = []
        self.fills: list[tuple[Any, ...]] = []
        self.placed: list[Placed] = []
        self.rejections: list[tuple[int, str]] = []
        self._days = day_numbers(window.market.index).tolist()
        self.book = book.Book.flat(window.tape)
        self._earns = bool(self.whole.cash_return.any())
        self._short_value, self._ruined, self._interest = 0.0, False, 0.0
        self._quote: float | None = None
        self._trying: bt.Order = None
        super().set_cash(float(window.terms.cash))
        if supervise and len(window.tape.most_shares):
            self.set_filler(self._fillable)

    def getcommissioninfo(self, data: Any) -> bt.CommInfoBase:
        return self.commission

    def set_coc(self, coc: bool) -> None:
        if coc:
            raise InputError(
                "The strategy turns on cheat-on-close, which fills at a close that it has already "
                "seen. Remove `set_coc(True)`: orders then fill at the next open."
            )

    def set_cash(self, cash: float) -> None:
        raise InputError("The strategy changes the account's cash. Remove that, and use --cash.")

    setcash = add_cash = set_cash

    def submit(self, order: bt.Order, check: bool = True) -> bt.Order:
        if order.exectype == bt.Order.Historical and "ruled" not in order.info:
            raise InputError(
                "The strategy sends a Historical order, which names its own fill price. "
                "Use a market, limit or stop order."
            )
        self.placed.append(self.describe(order))
        return super().submit(order, check)

    def describe(self, order: bt.Order) -> Placed:
        at_open = self._has_opened(order.data)
        price = 0.0 if order.exectype == bt.Order.Market else order.created.price
        ticker, kind = self._ticker(order.data), order.getordername()
        follows = order.parent.size if order.parent is not None and order.parent.alive() else 0.0
        bar = len(self.equity) - (not at_open)
        return Placed(bar, at_open, ticker, kind, order.size, price, follows)

    def _has_opened(self, feed: Any) -> bool:
        """Whether the feed shows a bar that the broker has yet to finish."""
        bar = len(self.equity)
        return bar < len(self._days) and len(feed) > 0 and feed.datetime[0] == self._days[bar]

    def notify(self, order: bt.Order) -> None:
        if order.status in (order.Margin, order.Rejected):
            cause = _NO_CASH if order.status == order.Margin else "belonged to a rejected bracket"
            self.rejections.append((len(self.equity), order.info.get("refusal", cause)))
        super().notify(order)

    def next(self) -> None:
        bar, window = len(self.equity), self.window
        if window.tape.flow:
            self.pay_in()
        if self.supervise:
            self._close_what_must_close(bar)
        self.match_orders()
        self.cash += self._interest
        self._revalue()
        self.equity.append(
            self._value / self.book.status[0].units if window.tape.flow else self._value
        )
        self._interest = 0.0
        is_running = window.start <= bar < len(self._days) - 1 and self._value > 0
        if is_running and (self._earns or self._short_value or self.cash < 0):
            owed = self.cash, self._short_value
            self._interest = pricing.carry(window.costs, self.whole.rates, bar + 1, *owed)

    def match_orders(self) -> None:
        if self.pending or self.submitted or self._toactivate:
            super().next()

    def pay_in(self) -> None:
        window = self.window
        bar = len(self.equity) - window.start
        if bar >= window.tape.flow_bars[self.book.status[0].next_flow]:
            for feed, position in self.positions.items() if self.supervise else ():
                self.book.shares[self._ticker(feed)] = position.size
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
            super().next()  # so that the strategy's own orders are checked against the new cash
            self.submitted = waiting

    def _force(self, order: Ruled) -> None:
        send, owner = self.buy if order.shares > 0 else self.sell, self.cerebro.runningstrats[0]
        price = self._slipped(order.ticker, order.quote, order.shares)
        send(
            owner, self._feeds[order.ticker], abs(order.shares), price,
            exectype=bt.Order.Historical, _checksubmit=False, ruled=order,
        )  # fmt: skip

    def _fillable(self, order: bt.Order, price: float, ago: int) -> float:
        most = self.whole.tape.most_shares[len(self.equity), self._ticker(order.data)]
        return min(abs(order.executed.remsize), np.inf if "ruled" in order.info else most)

    def _revalue(self) -> None:
        """What backtrader's `_get_value` comes to for unlevered shares, at a fifth of its cost."""
        value = self._short_value = 0.0
        for feed, position in self.positions.items():
            if position.size:
                held = position.size * feed.lines.close[0]
                value += held
                self._short_value -= min(held, 0.0)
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
                self._force(Ruled(ticker, book.OPEN, reason, -position.size, float(quote)))

    def _try_exec(self, order: bt.Order) -> None:
        # On a holiday or in a halt a feed still shows a bar, and backtrader would fill against it.
        is_open = self.whole.tape.open[len(self.equity), self._ticker(order.data)] > 0
        if is_open or order.exectype == bt.Order.Historical:
            self._quote, self._trying = None, order
            super()._try_exec(order)

    def _slipped(self, ticker: int, quote: float, shares: float) -> float:
        tape, bar, impact = self.whole.tape, len(self.equity), 0.0
        if len(tape.impact):
            impact = tape.impact[bar, ticker]
        return pricing.fill_price(self.window.costs, float(quote), float(shares), impact)

    def _slipped_on(self, order: bt.Order, quote: float) -> float:
        shares = order.executed.remsize
        if self.p.filler:
            shares = np.sign(shares) * self._fillable(order, quote, 0)
        self._quote = quote
        return self._slipped(self._ticker(order.data), quote, shares)

    def _slip_up(self, pmax: float, price: float, doslip: bool = True, lim: bool = False) -> float:
        """Slippage is not cut to the bar's range, but stops at a limit order's limit."""
        return min(self._slipped_on(self._trying, price), pmax if lim else np.inf)

    def _slip_down(
        self, pmin: float, price: float, doslip: bool = True, lim: bool = False
    ) -> float:
        return max(self._slipped_on(self._trying, price), pmin if lim else 0.0)

    def _execute(self, order: bt.Order, ago: Any = None, price: Any = None, **details: Any) -> Any:
        if ago is None:
            return super()._execute(order, ago, price, **details)
        if order.exectype == bt.Order.Close:
            price = self._slipped_on(order, price)
        before, done = self.positions[order.data].size, order.executed
        charged, left = done.comm, done.remsize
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
            done.comm - charged,
            left - done.remsize,
        )
        for shares in (-before, after) if before * after < -1e-12 * before**2 else (moved,):
            if shares:
                where = (len(self.equity), self._ticker(order.data), kind, reason)
                self.fills.append((*where, shares, price, quote, charged * shares / moved, stop))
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
        marks = self.whole.tape.mark[len(self.equity) - 1]
        others = sum(
            abs(position.size) * marks[self._ticker(feed)]
            for feed, position in self.positions.items()
            if feed is not order.data
        )
        if (after < 0 or self._short_value) and others + abs(
            after
        ) * price > MOST_EXPOSURE * self._value:
            return f"would have held more than {MOST_EXPOSURE:g} times the account's equity"
        return None
