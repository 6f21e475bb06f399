"""backtrader's broker, charging our costs and keeping a record of all that it does."""

from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from backtests.engine.window import Window
from feeds.backtrader_feed import day_numbers
from feeds.errors import InputError
from strategies.core.trading import book, pricing

MOST_EXPOSURE = 2.0  # a margin account's usual limit; backtrader alone lets shorts grow without end

_FORCED = (book.RUIN, book.DELISTED, book.NOT_MEMBER)
_NO_CASH = (
    "cost more than the cash at hand (backtrader sizes at the close and ignores costs and the "
    "overnight gap: aim at about 95%, and sell before you buy)"
)
_REASON_BY_KIND = {
    bt.Order.Stop: book.STOP_LOSS,
    bt.Order.StopLimit: book.STOP_LOSS,
    bt.Order.StopTrail: book.TRAILING_STOP,
    bt.Order.StopTrailLimit: book.TRAILING_STOP,
    bt.Order.Limit: book.TAKE_PROFIT,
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
        self.tickers = {id(feed): ticker for ticker, feed in enumerate(feeds)}
        self.whole = Window(window.market, 0, window.terms)
        self.commission = _Commission(costs=window.costs)
        self.equity: list[float] = []
        self.fills: list[tuple[Any, ...]] = []
        self.placed: list[Placed] = []
        self.rejections: list[tuple[int, str]] = []
        self._days = day_numbers(window.market.index).tolist()
        self._earns = bool(self.whole.cash_return.any())
        self._short_value, self._ruined = 0.0, False
        self._quote: float | None = None
        super().set_cash(float(window.terms.cash))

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
        if order.exectype == bt.Order.Historical and order.info.get("reason") not in _FORCED:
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
        bar, carry = len(self.equity), 0.0
        if bar > self.window.start and (self._earns or self._short_value):
            rates = self.whole.cash_return[bar], self.whole.elapsed_years[bar]
            carry = pricing.carry(self.window.costs, self.cash, self._short_value, *rates)
        if self.supervise:
            self._close_what_must_close(bar)
        if self.pending or self.submitted or self._toactivate:
            super().next()
        self.cash += carry
        self._revalue()
        self.equity.append(self._value)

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
                send = self.sell if position.size > 0 else self.buy
                owner = self.cerebro.runningstrats[0]
                reason = book.DELISTED if gone else book.RUIN if self._ruined else book.NOT_MEMBER
                send(
                    owner, feed, abs(position.size), float(quote),
                    exectype=bt.Order.Historical, _checksubmit=False, reason=reason,
                )  # fmt: skip

    def _try_exec(self, order: bt.Order) -> None:
        # On a holiday or in a halt a feed still shows a bar, and backtrader would fill against it.
        is_open = self.whole.tape.open[len(self.equity), self._ticker(order.data)] > 0
        if is_open or order.exectype == bt.Order.Historical:
            self._quote = None
            super()._try_exec(order)

    def _slip_up(self, pmax: float, price: float, doslip: bool = True, lim: bool = False) -> float:
        """Slippage is not cut to the bar's range, but stops at a limit order's limit."""
        self._quote, slipped = price, pricing.fill_price(self.window.costs, price, 1.0)
        return min(slipped, pmax) if lim else slipped

    def _slip_down(
        self, pmin: float, price: float, doslip: bool = True, lim: bool = False
    ) -> float:
        self._quote, slipped = price, pricing.fill_price(self.window.costs, price, -1.0)
        return max(slipped, pmin) if lim else slipped

    def _execute(self, order: bt.Order, ago: Any = None, price: Any = None, **details: Any) -> Any:
        if ago is None:
            return super()._execute(order, ago, price, **details)
        quote = self._quote or price
        if order.exectype in (bt.Order.Close, bt.Order.Historical):
            price = pricing.fill_price(self.window.costs, float(price), float(order.size))
        before, charged = self.positions[order.data].size, order.executed.comm
        if refusal := self._refusal(order, before, price):
            order.addinfo(refusal=refusal)
            order.margin()
            self.notify(order)
            self._ococheck(order)
            return self._bracketize(order, cancel=True)
        super()._execute(order, ago, price, **details)
        after, charged = self.positions[order.data].size, order.executed.comm - charged
        reason = order.info.get("reason", _REASON_BY_KIND.get(order.exectype, book.SIGNAL))
        moved = order.executed.size if order.status == order.Completed else after - before
        for shares in (-before, after) if before * after < 0 else (moved,):
            if shares:
                where = (len(self.equity), self._ticker(order.data), reason)
                self.fills.append((*where, shares, price, quote, charged * shares / moved))
        return None

    def _refusal(self, order: bt.Order, held: float, price: float) -> str | None:
        if len(self.equity) <= self.window.start:
            return "came before the start"
        if not self.supervise or order.info.get("reason") in _FORCED:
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
