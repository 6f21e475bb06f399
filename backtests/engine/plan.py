"""The orders for the bar after a window."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from backtests.engine.account import Account
from backtests.engine.window import Window
from strategies.core.trading.book import LIMIT, SIGNAL, Book

KINDS = ("market", "close", "limit", "stop")  # by the book's numbers
_SEQUENCE = ("market", "limit", "stop", "close")
_ACTIONS = ("sell", "cover", "buy", "short", "hold")  # sales first, since they pay for the rest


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
    """It is worked out at the window's last close."""

    window: Window
    held: np.ndarray  # shares, before the orders
    orders: list[PlannedOrder]
    equity: float  # in money
    book: Book | None = None  # after the orders, if they came from the trading rules
    levels: np.ndarray | None = None  # tickers x the stop and the profit target, after the entries
    units: np.ndarray | None = None  # of the shares here, in one contract of each ticker

    @classmethod
    def of_fills(cls, window: Window, ahead: Account, equity: float) -> "Plan":
        """From the fills of one bar more, on which each ticker stands at its last close."""
        book, fills = ahead.book, ahead.fills[ahead.fills["bar"] == len(window)]
        position, orders, levels = book.shares.copy(), [], book.resting["price"][:, 1:].copy()
        unsure = fills["ticker"][fills["kind"] >= LIMIT]
        for fill in fills[::-1]:
            if not position[fill.ticker] and KINDS[fill.kind] == "close":
                gain = -np.sign(fill.shares) * (ahead.trading.take_profit or np.nan)
                levels[fill.ticker] = (
                    fill.stop,
                    book.positions[fill.ticker].entry_price * (1 + gain),
                )
            position[fill.ticker] -= fill.shares
            kind, before = KINDS[fill.kind], position[fill.ticker]
            price = fill.quote if kind in ("limit", "stop") else 0.0
            follows = kind == "close" and fill.ticker in unsure
            orders.append(
                PlannedOrder(fill.ticker, before, fill.shares, fill.reason, kind, price, follows)
            )
        orders.sort(key=lambda o: (_SEQUENCE.index(o.kind), _ACTIONS.index(o.action), o.ticker))
        return cls(window, position, orders, equity, book, levels)

    def shares_after(self, *kinds: str) -> np.ndarray:
        after = self.held.copy()
        for order in self.orders:
            after[order.ticker] += order.shares * (order.kind in kinds and not order.follows_entry)
        return after

    def weights_of(self, shares: np.ndarray) -> np.ndarray:
        return shares * self.window.tape.mark[-1] * (self.equity > 0) / (self.equity or 1)

    @property
    def weights_after(self) -> np.ndarray:
        """What is sure to be held in the coming bar: after its open, or else after its close."""
        at_open, at_close = self.shares_after("market"), self.shares_after("market", "close")
        is_day_trade = (self.held == 0) & (at_open != 0)
        return self.weights_of(np.where(is_day_trade, at_open, at_close))
