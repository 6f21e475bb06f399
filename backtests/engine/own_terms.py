"""A broker on the run's terms, or on those that a plain backtrader strategy sets for itself."""

import copy
from dataclasses import replace
from typing import Any

import backtrader as bt
import numpy as np

from backtests.core.text import money
from backtests.engine.window import Terms, Window
from feeds.errors import InputError
from feeds.settings import flag
from strategies.core.trading import pricing

_NEXT_TO_NOTHING = 1e-9  # shares, whose fee is the least that an order pays


class _Commission(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED), ("costs", None))

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return pricing.fee(self.p.costs, float(price), float(size))


class OwnTermsBroker(bt.brokers.BackBroker):
    """What the strategy sets replaces a default, but never a flag that was typed.

    One that trades by our rules is sized from the run's costs, so it `may_set` nothing.
    """

    cash: float
    _value: float
    _valuelever: float

    def __init__(self, window: Window, may_set: bool) -> None:
        super().__init__()
        self.window, self._may_set, self._typed = window, may_set, window.terms.typed
        self.comminfo: dict[str | None, Any] = {None: _Commission(costs=window.costs)}
        self.schemes: dict[str | None, bt.CommInfoBase] = {}  # its own, by the name of their feed
        self.overruled: dict[str, None] = {}
        self.has_begun = self._has_set_slippage = False
        super().set_cash(float(window.terms.cash))

    def _is_heeded(self, *flags: str) -> bool:
        if not self._may_set:
            raise InputError(
                f"A SignalStrategy is sized from the run's terms, and cannot set the broker's. "
                f"Remove that, and use {flag(flags[0])}."
            )
        self.overruled |= dict.fromkeys(typed := [name for name in flags if name in self._typed])
        return not typed

    def set_cash(self, cash: float) -> None:
        if self.has_begun or not 0 < cash <= 1e15:
            self.add_cash(cash)
        if self._is_heeded("cash"):
            super().set_cash(float(cash))

    setcash = set_cash

    def add_cash(self, cash: Any) -> None:
        raise InputError(
            "The strategy changes the account's cash, which would pass for a return. Remove that, "
            "and use --cash and --contribute."
        )

    set_fund_history = add_cash

    def set_coc(self, coc: bool) -> None:
        if coc:
            raise InputError(
                "The strategy turns on cheat-on-close, which fills at a close that it has already "
                "seen. Remove `set_coc(True)` or `p.coc`: orders then fill at the next open."
            )

    def setcommission(self, *given: Any, **named: Any) -> None:
        (plain := bt.brokers.BackBroker()).setcommission(*given, **named)
        self.addcommissioninfo(*reversed(plain.comminfo.popitem()))

    def addcommissioninfo(self, comminfo: bt.CommInfoBase, name: str | None = None) -> None:
        if min(comminfo.getcommission(1, 100.0), comminfo.p.interest) < 0:
            raise InputError("The strategy is paid for trading. Make its commission 0 or more.")
        is_own, costs = self._is_heeded("commission_bps", "min_fee"), self.window.costs
        self.schemes[name], self.comminfo[name] = comminfo, copy.copy(comminfo)
        ours = costs._replace(commission=0.0, min_fee=0.0) if is_own else costs

        def fee(size: float, price: float, pseudoexec: bool) -> float:
            own = comminfo._getcommission(size, price, pseudoexec) if is_own else 0.0
            # backtrader's size has the sign of the order, whether it opens or closes.
            return own + pricing.fee(ours, float(price), float(size * comminfo.p.mult))

        self.comminfo[name]._getcommission = fee
        if comminfo.p.interest and not self._is_heeded("borrow_rate"):
            self.comminfo[name].get_credit_interest = lambda *_: 0.0

    def set_slippage_perc(self, *given: Any, **named: Any) -> None:
        self._has_set_slippage = True
        super().set_slippage_perc(*given, **named)

    def set_slippage_fixed(self, *given: Any, **named: Any) -> None:
        self._has_set_slippage = True
        super().set_slippage_fixed(*given, **named)

    def set_filler(self, filler: Any) -> None:
        if self._is_heeded("max_volume_share"):
            super().set_filler(filler)

    @property
    def slips_by_itself(self) -> bool:
        """backtrader's own rule then holds, which keeps a price within its bar."""
        if min(self.p.slip_perc, self.p.slip_fixed) < 0:
            raise InputError("The strategy's slippage is in its favour. Make it 0 or more.")
        is_set = self._has_set_slippage or self.p.slip_perc or self.p.slip_fixed
        return bool(is_set) and self._is_heeded("slippage_bps")

    @property
    def borrows_by_itself(self) -> bool:
        """Whether its scheme has all the cost of a short: interest, or none as for futures."""
        own = (one.p.interest or not one.stocklike for one in self.schemes.values())
        return "borrow_rate" not in self._typed and any(own)

    @property
    def is_geared(self) -> bool:
        return any(not one.stocklike or one.p.leverage > 1 for one in self.schemes.values())

    def units(self, feed: Any) -> float:
        """Of the price, in one contract."""
        return self.getcommissioninfo(feed).p.mult

    def terms_met(self, feeds: list[Any], fills: np.ndarray) -> Terms:
        """For the baselines: each of its own costs as the rate that it came to on these fills."""
        terms, changes = self.window.terms, dict[str, float]()
        orders = [(feeds[at], *rest) for at, *rest in fills[["ticker", "shares", "price"]].tolist()]
        if not orders:
            feed = next(feed for feed in feeds if feed is not None)
            orders = [(feed, self.startingcash / feed.close[0], feed.close[0])]
        value = sum(abs(shares) * price for _, shares, price in orders)
        if self.schemes and not self._typed & {"commission_bps", "min_fee"}:
            least, once, twice = (self._fees(orders, times) for times in (_NEXT_TO_NOTHING, 1, 2))
            changes["min_fee"] = round(least / len(orders), 2)
            changes["commission_bps"] = 1e4 * (twice - once) / value
        if self.slips_by_itself:
            slipped = fills["shares"] @ (fills["price"] - fills["quote"]) / value
            stated = self.p.slip_perc or self.p.slip_fixed / orders[0][2]
            changes["slippage_bps"] = 1e4 * (slipped if len(fills) else stated)
        if self.borrows_by_itself:
            changes["borrow_rate"] = max(one.p.interest for one in self.schemes.values())
        if self.is_geared and "margin_rate" not in self._typed:
            changes["margin_rate"] = 0.0  # as backtrader charges none
        rounded = {name: min(max(float(f"{x:.4g}"), 0.0), 1000.0) for name, x in changes.items()}
        return replace(terms, cash=self.startingcash, costs=terms.costs.but(**rounded))

    def _fees(self, orders: list[tuple[Any, float, float]], times: float) -> float:
        return sum(
            self.schemes.get(feed._name, self.schemes.get(None, self.comminfo[None])).getcommission(
                times * shares / self.units(feed), price
            )
            for feed, shares, price in orders
        )

    def in_words(self) -> list[str]:
        """The terms that are the strategy's own."""
        has_own_fees = not self._typed & {"commission_bps", "min_fee"}
        cash = self.startingcash
        parts: list[Any] = [cash != self.window.terms.cash and f"cash {money(cash)}"]
        for name, scheme in self.schemes.items():
            if name and name not in (feed._name for feed in self.cerebro.datas):
                parts.append(f"its scheme for '{name}' is unused, as no feed has that name")
                continue
            p, is_standard = scheme.p, type(scheme) in (bt.CommInfoBase, bt.CommissionInfo)
            fee = f"{p.commission:g} a {'share' if scheme.stocklike else 'contract'}"
            fee = f"{p.commission * 100:g}%" if scheme._commtype == scheme.COMM_PERC else fee
            parts += [
                not is_standard and f"the scheme {type(scheme).__name__}",
                is_standard and has_own_fees and f"commission {fee}",
                p.mult != 1 and f"{p.mult:g} units a contract (trades count units)",
                not scheme.stocklike
                and not p.automargin
                and f"margin {money(p.margin)} a contract",
                p.leverage != 1 and f"leverage {p.leverage:g}",
                p.interest and self.borrows_by_itself and f"interest {p.interest * 100:g}%",
            ]
        if self.slips_by_itself:
            amount = (
                f"{self.p.slip_fixed:g}" if self.p.slip_fixed else f"{self.p.slip_perc * 100:g}%"
            )
            parts.append(f"slippage {amount}" + ", within the bar" * (not self.p.slip_out))
        said = [", ".join(dict.fromkeys(part for part in parts if part))] * any(parts)
        return said + [f"{flag(name)} wins over its own" for name in self.overruled]
