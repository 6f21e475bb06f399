"""An account on the compiled broker: advance it, or ask what it would do at the next open."""

from dataclasses import replace

import numpy as np

from backtests.engine.account import Account
from backtests.engine.plan import Plan
from backtests.engine.simulation import FILL, MOST_FILLS_A_BAR, advance, execute, open_account
from backtests.engine.window import Window
from feeds.sessions import session_ends
from signals.targets import Targets
from strategies.core.trading.book import (
    CLOSE,
    ENTRY_ORDER,
    IDLE,
    ORDER,
    SESSION_END,
    STOP_ORDER,
    Book,
    Rules,
)
from strategies.core.trading.inputs import holdable
from strategies.core.trading.playbook import Playbook
from strategies.core.trading.pricing import whole_lots
from strategies.core.trading.settings import MAINTENANCE, Trading

_NEAR_ENOUGH = 0.01  # a real holding this close to the right size is not worth an order
_PLAIN = Trading()


class Engine:
    """It starts flat at the window's first close. `leverage` holds until it follows targets."""

    def __init__(self, window: Window, leverage: float = 1 / MAINTENANCE) -> None:
        self.window, self.book = window, Book.flat(window.tape)
        self.equity, self._fills = np.empty(len(window)), list[np.ndarray]()
        self._playbook, self._trading = Playbook(rules=Rules(leverage=leverage)), _PLAIN
        self._targets: Targets | None = None
        open_account(self.book, float(window.terms.cash), self.equity)

    def follow(self, targets: Targets, trading: Trading) -> "Engine":
        """New rules take over the shares as they are, and measure stops from the last close."""
        book, self._targets, self._trading = self.book, targets, trading
        self._playbook = self.window.playbook(targets, trading)
        if book.status[0].bar > 1:
            entered = book.positions["target"] * (book.shares != 0)
            for part in (book.positions, book.resting, book.look_at, book.status["next_change"]):
                part[:] = 0
            book.status["basket_paid"], book.status["basket_best"] = 0.0, 1.0
            book.positions["works_at"], book.positions["acted_on"] = IDLE, np.nan
            book.positions["target"] = entered * targets.are_entries
        return self

    def advance(self, last: int | None = None) -> "Engine":
        """Up to the close of bar `last`; by default, to the end of the window."""
        window, equity = self.window, self.equity[: None if last is None else last + 1]
        room = 2 * len(self._playbook.changes.bar) + 4 * MOST_FILLS_A_BAR * len(self.book.shares)
        while self.book.status[0].bar < len(equity):
            fills, setting = np.empty(room, FILL), (*self._playbook, window.costs)
            count = advance(window.tape, window.rates, *setting, self.book, equity, fills)
            self._fills.append(fills[:count])
            room *= 2  # rebalancing makes fills that no change of target foretells
        return self

    def execute(
        self, bar: int, ticker: int, kind: int, reason: int, shares: float, quote: float
    ) -> None:
        """An order of the caller's own, on the bar that was advanced to last."""
        window, book, fills = self.window, self.book, np.empty(1, FILL)
        stop = book.resting[ticker, STOP_ORDER].price
        order = np.array((ticker, kind, reason, shares, quote, stop), ORDER)[()]
        setting = self._playbook.rules, self._playbook.overlay, window.costs
        paid = execute(bar, order, quote, window.tape, *setting, book, fills, 0)
        book.status["cash"] -= paid
        self.equity[bar] += (shares * window.tape.mark[bar, ticker] - paid) / book.status[0].units
        self._fills.append(fills)

    def balance(self, bar: int) -> float:
        """In money, at the close that was advanced to last."""
        return float(self.equity[bar] * self.book.status[0].units)

    def account(self) -> Account:
        fills = self._fills[0] if len(self._fills) == 1 else np.concatenate(self._fills)
        return Account(self.window, self.equity, fills.view(FILL), self.book, self._trading)

    def plan(self) -> Plan:
        """Of an engine that has reached the end of its window. It stays as it is."""
        ahead, bar = (
            Engine(self.window.one_bar_on(self._trading), self._playbook.rules.leverage),
            len(self.window),
        )
        if self._targets is not None:
            ahead.follow(self._targets.one_bar_on(), self._trading)
        ahead.book = book = Book(*(part.copy() for part in self.book))
        book.look_at[:] = 0
        ahead.advance()
        worth = book.status[0].cash + book.shares @ self.window.tape.mark[-1]
        is_day = self._trading.session == "day"
        closes = session_ends(ahead.window.market)[-1] if is_day else np.zeros(len(book.shares))
        for ticker, kind, reason, shares, price, _ in book.resting[:, ENTRY_ORDER].tolist():
            if price > 0:  # as if it were reached, so that its exits are known too
                ahead.execute(bar, ticker, kind, reason, shares, price)
                if closes[ticker]:
                    close = self.window.tape.mark[-1, ticker]
                    ahead.execute(bar, ticker, CLOSE, SESSION_END, -shares, close)
        return Plan.of_fills(self.window, ahead.account(), worth)


def plan_from_holdings(plan: Plan, shares: np.ndarray, cash: float) -> Plan:
    """Move real holdings to the weights that the plan holds. Its stops hold for them too."""
    window = replace(plan.window, terms=replace(plan.window.terms, contribution=None))
    mark, weights = window.tape.mark[-1], plan.weights_of(plan.shares_after("market"))
    engine = Engine(window, leverage=max(1.0, float(np.abs(weights).sum())))
    equity, book = cash + shares @ mark, engine.book
    near_enough = np.isclose(shares * mark, weights * equity, rtol=_NEAR_ENOUGH, atol=0)
    opened = {order.ticker for order in plan.orders if order.kind == "market"}
    near_enough[[o.ticker for o in plan.orders if o.kind == "close" and o.ticker not in opened]] = (
        True
    )
    book.shares[:], book.status["cash"], book.status["bar"] = shares, cash, len(window)
    book.positions["target"] = weights
    book.positions["acted_on"] = np.where(near_enough, weights, np.nan)
    own = engine.plan()
    orders, held = list(own.orders), own.shares_after("market")
    for order in plan.orders:
        if order.kind != "market":
            at, wanted = order.ticker, (order.before + order.shares) * equity / plan.equity
            size = whole_lots(window.costs, abs(wanted - held[at]), window.tape.unadjusted[-1, at])
            amount = np.sign(wanted - held[at]) * size if wanted else -held[at]
            orders += [order._replace(before=held[at], shares=amount)] * bool(amount)
            held[at] += amount
    return replace(plan, held=shares, orders=orders, equity=equity)


def buy_and_hold(window: Window) -> Account:
    """The `buy_and_hold` strategy, on the same dates, costs and engine.

    Members are held in equal parts, which are evened out whenever their number changes.
    """
    market = window.market
    if market.has_outsiders:
        targets, trading = Targets(holdable(market) * 1.0, 1 / len(market.tickers)), Trading()
    else:
        listed = np.logical_or.accumulate(market.has_bar, axis=0)
        share = 1 / market.has_bar[window.start + 1 :].any(axis=0).sum()
        targets, trading = Targets(np.where(listed, 1.0, np.nan), share), Trading(compound=False)
    return Engine(window).follow(targets, trading).advance().account()
