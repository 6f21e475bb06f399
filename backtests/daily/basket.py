"""Orders as a file for a broker's basket import, in the columns of Interactive Brokers'."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from backtests.core.records import Forecast, Order
from backtests.store.folders import write_csv
from feeds.errors import InputError

_COLUMNS = (
    "Action", "Quantity", "Symbol", "SecType", "Exchange", "Currency", "TimeInForce", "OrderType",
    "LmtPrice", "AuxPrice", "OcaGroup", "OrderId", "ParentOrderId", "BasketTag",
)  # fmt: skip
_TYPES = {"market": "MKT", "close": "MOC", "limit": "LMT", "stop": "STP"}


def check_basket(path: Path) -> None:
    """It replaces only an earlier basket."""
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(b"Action,Quantity,")):
        raise InputError(f"{path} is there already, and holds no orders. Give --csv another name.")


def write_basket(forecasts: Sequence[Forecast], path: Path) -> None:
    numbers = count(1)
    rows = [row for forecast in forecasts for row in _rows(forecast, numbers)]
    try:
        write_csv(pd.DataFrame(rows, columns=_COLUMNS, dtype=object), path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _rows(forecast: Forecast, numbers: Iterator[int]) -> Iterator[dict[str, Any]]:
    """A position's exits cancel one another, and wait for the order that enters it."""
    theirs = {ticker: symbol for symbol, ticker in forecast.symbols.items()}
    is_daily = len(forecast.as_of) == len("2000-01-01")
    entries, groups = dict[str, str](), dict[str, str]()
    for order in (one for given in forecast.orders for one in _with_exits(given) if one.shares):
        if order.kind not in _TYPES:
            raise InputError(
                f"The basket cannot hold {order.ticker}'s {order.kind} order. Place it by hand, "
                "and leave out --csv."
            )
        number, is_exit = str(next(numbers)), order.kind != "market" and not order.position_after
        symbol = theirs.get(order.ticker, "")
        if not symbol or re.fullmatch(r"[A-Z]{2}\w{10}", symbol):  # an ISIN is no symbol there
            symbol = re.sub(r"-(?=[A-Z]$)", " ", order.ticker)
        yield {
            "Action": "BUY" if order.action in ("buy", "cover") else "SELL",
            "Quantity": f"{order.shares:.8f}".rstrip("0").rstrip("."),
            "Symbol": symbol,
            "SecType": "STK",
            "Exchange": "SMART",
            "Currency": forecast.data.currency,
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
