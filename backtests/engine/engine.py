"""An account on the compiled broker: advance it, or ask what it would do at the next open."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from backtests.engine.account import Account
from backtests.engine.simulation import FILL, MOST_FILLS_A_BAR, advance, execute, open_account
from backtests.engine.window import Window
from signals.targets import Targets
from strategies.core.trading.book import ORDER, SIGNAL, Book, Rules
from strategies.core.trading.inputs import NO_CHANGES, changes_of, holdable, rules_of
from strategies.core.trading.settings import Trading

_ACTIONS = ("sell", "cover", "buy", "short", "hold")  # sales first, since they pay for the rest
_NEAR_ENOUGH = 0.01  # a real holding this close to the right size is not worth an order


class PlannedOrder(NamedTuple):
    """In adjusted shares and prices. A `price` of 0 is the market's."""

    ticker: int
    before: float  # the position that it changes
    shares: float
    reason: int = SIGNAL
    kind: str = "market"
    price: float = 0.0
    follows_entry: bool = False  # an exit of a bracket whose entry is still waiting

    @property
    def action(self) -> Literal["sell", "cover", "buy", "short", "hold"]:
        after = self.before + self.shares
        if self.shares > 0:
            return "cover" if self.before < 0 and after <= 0 else "buy"
        if self.shares < 0:
            return "sell" if self.before > 0 and after >= 0 else "short"
        return "hold"


@dataclass(frozen=True)
class Plan:
    """The orders for the open after a window, worked out at its last close."""

    window: Window
    held: np.ndarray  # shares, before the orders
    orders: list[PlannedOrder]
    equity: float
    book: Book | None = None  # after the orders, if they came from the trading rules

    @classmethod
    def of_fills(cls, window: Window, fills: np.ndarray, equity: float, book: Book) -> "Plan":
        """From the fills of one bar more, on which each ticker stands at its last close."""
        position, orders = book.shares.copy(), []
        for fill in fills[::-1]:
            position[fill.ticker] -= fill.shares
            orders.append(
                PlannedOrder(fill.ticker, position[fill.ticker], fill.shares, fill.reason)
            )
        orders.sort(key=lambda order: (_ACTIONS.index(order.action), order.ticker))
        return cls(window, position, orders, equity, book)

    @property
    def shares_after(self) -> np.ndarray:
        """Once the orders that are sure to fill have done so."""
        after = self.held.copy()
        for order in self.orders:
            after[order.ticker] += order.shares * (order.kind in ("market", "close"))
        return after

    @property
    def weights_after(self) -> np.ndarray:
        return (
            self.shares_after * self.window.tape.mark[-1] * (self.equity > 0) / (self.equity or 1)
        )

    def from_holdings(self, shares: np.ndarray, cash: float) -> "Plan":
        """Move real holdings to the weights that this plan leaves. Its stops hold for them too."""
        mark, engine = self.window.tape.mark[-1], Engine(self.window)
        weights = self.weights_after
        equity, book = cash + shares @ mark, engine.book
        near_enough = np.isclose(shares * mark, weights * equity, rtol=_NEAR_ENOUGH, atol=0)
        book.shares[:], book.status["cash"], book.status["bar"] = shares, cash, len(self.window)
        book.positions["target"] = weights
        book.positions["acted_on"] = np.where(near_enough, weights, np.nan)
        return replace(engine.plan(), equity=equity, book=self.book)


class Engine:
    """It starts flat at the window's first close."""

    def __init__(self, window: Window) -> None:
        self.window, self.book = window, Book.flat(len(window.market.tickers))
        self.equity, self._fills = np.empty(len(window)), list[np.ndarray]()
        self._changes, self._rules = NO_CHANGES, Rules()
        open_account(self.book, float(window.terms.cash), self.equity)

    def follow(self, targets: Targets, trading: Trading) -> "Engine":
        """New rules take over the shares as they are, and measure stops from the last close."""
        window, book = self.window, self.book
        self._changes = changes_of(targets, trading, window.market, window.start)
        self._rules = rules_of(trading, window.terms.cash)
        if book.status[0].bar > 1:
            for part in (book.positions, book.resting, book.look_at, book.status["next_change"]):
                part[:] = 0
            book.positions["acted_on"] = np.nan
        return self

    def advance(self, last: int | None = None) -> "Engine":
        """Up to the close of bar `last`; by default, to the end of the window."""
        window, equity = self.window, self.equity[: None if last is None else last + 1]
        room = 2 * len(self._changes.bar) + 4 * MOST_FILLS_A_BAR * len(self.book.shares)
        while self.book.status[0].bar < len(equity):
            fills, setting = np.empty(room, FILL), (self._changes, self._rules, window.costs)
            count = advance(window.tape, window.rates, *setting, self.book, equity, fills)
            self._fills.append(fills[:count])
            room *= 2  # rebalancing makes fills that no change of target foretells
        return self

    def execute(
        self, bar: int, ticker: int, kind: int, reason: int, shares: float, quote: float
    ) -> None:
        """An order of the caller's own, on the bar that was advanced to last."""
        window, book, fills = self.window, self.book, np.empty(1, FILL)
        order = np.array((ticker, kind, reason, shares, quote), ORDER)[()]
        paid = execute(bar, order, quote, window.tape, self._rules, window.costs, book, fills, 0)
        book.status["cash"] -= paid
        self.equity[bar] += shares * window.tape.mark[bar, ticker] - paid
        self._fills.append(fills)

    def account(self) -> Account:
        fills = self._fills[0] if len(self._fills) == 1 else np.concatenate(self._fills)
        return Account(self.window, self.equity, fills.view(FILL))

    def plan(self) -> Plan:
        """Of an engine that has reached the end of its window. It stays as it is."""
        ahead = Engine(self.window.one_bar_on())
        ahead.book = Book(*(part.copy() for part in self.book))
        ahead.book.look_at[:], ahead._changes, ahead._rules = 0, self._changes, self._rules
        fills = ahead.advance().account().fills
        return Plan.of_fills(self.window, fills, ahead.equity[-1], ahead.book)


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
