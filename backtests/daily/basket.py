"""Orders as a file for a broker's basket import, in the columns of Interactive Brokers'."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from backtests.core.records import Forecast, Order
from backtests.store.folders import write_csv
from feeds.currencies import whole_currency, without_exchange
from feeds.errors import InputError

_COLUMNS = (
    "Action", "Quantity", "Symbol", "SecType", "Exchange", "Currency", "TimeInForce", "OrderType",
    "LmtPrice", "AuxPrice", "OcaGroup", "OrderId", "ParentOrderId", "BasketTag",
)  # fmt: skip
_TYPES = {"market": "MKT", "close": "MOC", "limit": "LMT", "stop": "STP"}
_HEADER = b"Action,Quantity,"
_NO_SHARE = re.compile(r"^\^|=[XF]$|-[A-Z]{3,4}$")  # Yahoo's indices, currencies, futures and coins


class Basket:
    """It empties an earlier basket at once, so that a failure leaves no old orders to send."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not (path.is_file() and path.read_bytes().startswith(_HEADER)):
            raise InputError(
                f"{path} is there already, and holds no orders. Give --csv another name."
            )
        self._path, self._numbers, self._rows = path, count(1), list[dict[str, Any]]()
        self._write()

    def add(self, forecast: Forecast) -> None:
        """All of its orders, or none."""
        self._rows += list(_rows(forecast, self._numbers))
        self._write()

    def _write(self) -> None:
        try:
            write_csv(pd.DataFrame(self._rows, columns=_COLUMNS, dtype=object), self._path)
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror or error}.") from None


def _rows(forecast: Forecast, numbers: Iterator[int]) -> Iterator[dict[str, Any]]:
    """A position's exits cancel one another, and wait for the order that enters it."""
    theirs = {ticker: symbol for symbol, ticker in forecast.symbols.items()}
    is_daily = len(forecast.as_of) == len("2000-01-01")
    entries, groups = dict[str, str](), dict[str, str]()
    for order in (one for given in forecast.orders for one in _with_exits(given) if one.shares):
        if order.kind not in _TYPES or _NO_SHARE.search(order.ticker):
            raise InputError(
                "The basket holds only market, limit and stop orders for shares, and so not the "
                f"{order.kind} order for {order.ticker}. Place this strategy's orders by hand."
            )
        number, is_exit = str(next(numbers)), order.kind != "market" and not order.position_after
        symbol = theirs.get(order.ticker, "")
        if not symbol or re.fullmatch(r"[A-Z]{2}\w{10}", symbol):  # an ISIN is no symbol there
            symbol = re.sub(r"[-.](?=[A-Z]$)", " ", without_exchange(order.ticker))
        yield {
            "Action": "BUY" if order.action in ("buy", "cover") else "SELL",
            "Quantity": f"{order.shares:.8f}".rstrip("0").rstrip("."),
            "Symbol": symbol,
            "SecType": "STK",
            "Exchange": "SMART",
            "Currency": whole_currency(order.currency or forecast.data.currency),
            "TimeInForce": "OPG" if is_daily and order.kind == "market" else "DAY",
            "OrderType": _TYPES[order.kind],
            "LmtPrice": _on_a_tick(order.price) if order.kind == "limit" else None,
            "AuxPrice": _on_a_tick(order.price) if order.kind == "stop" else None,
            "OcaGroup": groups.setdefault(order.ticker, f"exit{number}") if is_exit else None,
            "OrderId": number,
            "ParentOrderId": entries.get(order.ticker) if is_exit else None,
            "BasketTag": forecast.strategy,
        }
        if not is_exit:
            entries[order.ticker] = number


def _with_exits(order: Order) -> Iterator[Order]:
    yield order
    held = order.position_after
    leaving = {"action": "sell" if held > 0 else "cover", "shares": abs(held), "position_after": 0}
    for kind, price in (("stop", order.stop_price), ("limit", order.take_profit_price)):
        if price and order.kind != "close":  # what is bought at the close has no day left
            yield order.updated(kind=kind, price=price, **leaving)


def _on_a_tick(price: float) -> str:
    digits = 2 if price >= 1 else 4 if price >= 0.01 else 10
    return f"{price:.{digits}f}"
